//! The keys of a sink of type `elasticsearch`.

use std::sync::Arc;
use std::time::Duration;

use super::{
    AwsService, Credentials, DocumentShape, ElasticsearchOptions, ElasticsearchSink, Operation,
    Verdict,
};
use crate::net::{aws, tls};
use crate::settings::values::{self, choice, or_off};
use crate::settings::{Section, pairs};
use crate::{Error, Result, Sink, SinkSettings, TimeOptions};

const VERDICTS: [(&str, Verdict); 5] = [
    ("retry", Verdict::Retry),
    ("wait", Verdict::Wait),
    ("ignore", Verdict::Ignore),
    ("dead-letter", Verdict::DeadLetter),
    ("stop", Verdict::Stop),
];
const SHAPES: [(&str, DocumentShape); 3] = [
    ("body", DocumentShape::Body),
    ("flume-logstash", DocumentShape::FlumeLogstash),
    ("flume-dynamic", DocumentShape::FlumeDynamic),
];

impl SinkSettings for ElasticsearchOptions {
    fn destination(&self) -> String {
        format!("index {} at {}", self.index, self.shown_endpoints().join(", "))
    }

    fn build(&self) -> Result<Box<dyn Sink>> {
        Ok(Box::new(ElasticsearchSink::new(self.clone())?))
    }
}

pub(crate) fn read(table: &mut Section<'_>) -> Result<Arc<dyn SinkSettings>> {
    let mut options = ElasticsearchOptions::new(table.list("endpoints")?, "");
    let index = table.value("index", values::text)?;
    other_keys(table, &mut options)?;
    options.index = table.require("index", index, "\"events-%Y-%m\"")?;
    Ok(Arc::new(options))
}

/// The options for `http://host:9200/INDEX`, with `KEY=VALUE` settings as in a configuration.
pub fn index_options(url: &str, settings: &[String]) -> Result<ElasticsearchOptions> {
    // The last `/` may be inside a password, whose end must not be shown as a bad index name.
    let has_host = |text: &str| text.contains('@') && text.contains(':') && !text.contains("%{");
    let parts = url.rsplit_once('/').filter(|(endpoint, index)| {
        !endpoint.ends_with('/') && !index.is_empty() && !has_host(index)
    });
    let (endpoint, index) = parts.ok_or_else(|| {
        Error::setting("path", "it names no index; write `http://host:9200/INDEX`")
    })?;
    let mut options = ElasticsearchOptions::new([endpoint], index);
    pairs::read("", settings, |table| other_keys(table, &mut options))?;
    Ok(options)
}

fn aws_credentials(mut table: Section<'_>) -> Result<Credentials> {
    let service = table.value("service", |text| choice(text, &AwsService::NAMED))?;
    Ok(Credentials::Aws(aws::keys::read_and_finish(&mut table)?, service))
}

fn other_keys(table: &mut Section<'_>, options: &mut ElasticsearchOptions) -> Result<()> {
    table.set("id", &mut options.id, values::text)?;
    table.set("send_ids", &mut options.send_ids, values::boolean)?;
    table.set("routing", &mut options.routing, values::text)?;
    table.set("pipeline", &mut options.pipeline, values::text)?;
    table.set("version", &mut options.version, values::text)?;
    table.set("action", &mut options.action, values::text)?;
    options.actions = table.choices("actions", &Operation::NAMED)?;
    table.set("document_type", &mut options.document_type, values::text)?;
    table.set("document", &mut options.document, |text| choice(text, &SHAPES))?;
    options.time = TimeOptions::read(table)?;
    options.on_error = table.choices("on_error", &VERDICTS)?;

    if let Some(mut table) = table.table("flush")? {
        let flush = &mut options.flush;
        table.set("actions", &mut flush.actions, |text| {
            Ok(or_off(text, values::count)?.unwrap_or(usize::MAX))
        })?;
        table.set("size", &mut flush.bytes, |text| values::size_from::<usize>(text, 1))?;
        table.set::<Duration, _>("interval", &mut flush.interval, values::duration)?;
        table.finish()?;
    }
    options.backoff.read_keys(table)?;
    table.set("concurrency", &mut options.concurrency, values::positive::<usize>)?;
    table.set("request_timeout", &mut options.request_timeout, values::timeout)?;
    table.set("compression", &mut options.gzip, |text| {
        choice(text, &[("none", false), ("gzip", true)])
    })?;
    options.tls = tls::keys::client(table)?;
    let (user, password) =
        (table.value("user", values::text)?, table.value("password", values::text)?);
    let api_key = table.value("api_key", values::text)?;
    let signed = table.table("aws")?.map(aws_credentials).transpose()?;
    table.finish()?;

    options.credentials = match (user, password, api_key) {
        (None, None, None) => signed,
        _ if signed.is_some() => {
            return Err(table.error("aws", "give either it, or a `user` or an `api_key`"));
        }
        (None, None, Some(key)) => Some(Credentials::ApiKey(key.into())),
        (_, _, Some(_)) => return Err(table.error("api_key", "give either it or a `user`")),
        (user, password, None) => Some(Credentials::Basic(
            table.require("user", user, "\"logweir\"")?,
            table.require("password", password, "\"${ES_PASSWORD}\"")?.into(),
        )),
    };
    Ok(())
}
