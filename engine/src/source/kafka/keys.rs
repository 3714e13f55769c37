//! The keys of a source or a sink of type `kafka`.

use std::path::Path;
use std::sync::Arc;

use logweir_sinks::kafka::{
    Compression, Connection, CopyHeaders, KafkaSink, KafkaSinkOptions, Mechanism, Sasl, ValueFormat,
};
use logweir_sinks::{BoxError, Sink};

use super::section::{Document, Section};
use super::sinks::{IT_WORKS, SinkSettings};
use super::sources::SourceSettings;
use super::tls;
use super::values::{self, choice, or_off};
use crate::source::AnySource;
use crate::{KafkaOptions, KafkaSource, Result, StartAt, Topics};

const FORMATS: [(&str, ValueFormat); 2] =
    [("body", ValueFormat::Body), ("flume", ValueFormat::Flume)];
const COMPRESSIONS: [(&str, Compression); 5] = [
    ("none", Compression::None),
    ("gzip", Compression::Gzip),
    ("snappy", Compression::Snappy),
    ("lz4", Compression::Lz4),
    ("zstd", Compression::Zstd),
];
/// Whether Kafka sinks get them, and whether the others do.
const TOMBSTONES: [(&str, (bool, bool)); 3] =
    [("forward", (true, false)), ("skip", (false, false)), ("keep", (true, true))];
/// Kerberos has no password.
const MECHANISMS: [(&str, Option<Mechanism>); 4] = [
    ("plain", Some(Mechanism::Plain)),
    ("scram-sha-256", Some(Mechanism::ScramSha256)),
    ("scram-sha-512", Some(Mechanism::ScramSha512)),
    ("gssapi", None),
];

impl SourceSettings for KafkaOptions {
    fn origin(&self) -> String {
        let topics = match &self.topics {
            Topics::Named(names) => names.join(", "),
            Topics::Pattern(pattern) => format!("topics like {pattern}"),
        };
        format!("{topics} at {}, as the group {}", self.connection.brokers.join(", "), self.group)
    }

    fn open(&self) -> Result<AnySource> {
        Ok(AnySource::new(KafkaSource::new(self.clone())?))
    }

    fn try_origin(&self) -> Option<Result<(), BoxError>> {
        Some(KafkaSource::new(self.clone()).map_err(Into::into).and_then(|it| it.try_brokers()))
    }
}

impl SinkSettings for KafkaSinkOptions {
    fn destination(&self) -> String {
        format!("topic {} at {}", self.topic, self.connection.brokers.join(", "))
    }

    fn build(&self) -> Result<Box<dyn Sink>> {
        Ok(Box::new(KafkaSink::new(self.clone())?))
    }

    fn try_destination(&self) -> Result<(), BoxError> {
        self.report_trial().map(drop)
    }

    fn report_trial(&self) -> Result<String, BoxError> {
        let limit = KafkaSink::new(self.clone())?.try_brokers()?;
        Ok(limit.map_or(IT_WORKS.into(), |limit| format!("the brokers answer; {limit}")))
    }
}

pub(super) fn read_source(
    table: &mut Section<'_>,
    base_dir: &Path,
) -> Result<Arc<dyn SourceSettings>> {
    Ok(Arc::new(source_options(table, base_dir)?))
}

/// Reads the keys of a `kafka` source from TOML text. Relative paths start at `base_dir`.
pub fn kafka_options(keys: &str, base_dir: &Path) -> Result<KafkaOptions> {
    source_options(&mut Document::parse(keys, "the Kafka source".as_ref())?.top(), base_dir)
}

fn source_options(table: &mut Section<'_>, base_dir: &Path) -> Result<KafkaOptions> {
    let topics = match (table.list("topics")?, table.value("topic_pattern", values::text)?) {
        (names, None) => Topics::Named(names),
        (names, Some(pattern)) if names.is_empty() => Topics::Pattern(pattern),
        _ => return Err(table.error("topic_pattern", "give either it or `topics`")),
    };
    let mut options = KafkaOptions::new(Connection::default(), topics);
    table.set("group", &mut options.group, values::text)?;
    table.set("start", &mut options.start, |text| {
        choice(text, &[("earliest", StartAt::Earliest), ("latest", StartAt::Latest)])
    })?;
    table.set("format", &mut options.format, |text| choice(text, &FORMATS))?;
    if let Some(mut table) = table.table("headers")? {
        let (names, name) = (&mut options.headers, |text: &str| or_off(text, values::text));
        table.set("topic", &mut names.topic, name)?;
        table.set("timestamp", &mut names.timestamp, name)?;
        table.set("partition", &mut names.partition, name)?;
        table.set("offset", &mut names.offset, name)?;
        table.set("key", &mut names.key, name)?;
        table.finish()?;
    }
    options.copy_headers = copy_headers(table)?;
    if let Some(takers) = table.value("tombstones", |text| choice(text, &TOMBSTONES))? {
        (options.forwards_tombstones, options.keeps_tombstones) = takers;
    }
    table
        .set("batch_size", &mut options.batch_bytes, |text| values::size_from::<usize>(text, 1))?;
    table.set("batch_delay", &mut options.batch_delay, values::duration)?;
    options.connection = finish_with_connection(table, base_dir)?;
    KafkaSource::new(options.clone()).map_err(|error| table.locate(error))?;
    Ok(options)
}

pub(super) fn read_sink(table: &mut Section<'_>, base_dir: &Path) -> Result<Arc<dyn SinkSettings>> {
    let mut options = KafkaSinkOptions::new(Connection::default(), "");
    let topic = table.value("topic", values::text)?;
    table.set("topic_header", &mut options.topic_header, values::text)?;
    if let Some(key) = table.value("key", |text| or_off(text, values::text))? {
        (options.keeps_keys, options.key) = (key.is_some(), key);
    }
    table.set("key_header", &mut options.key_header, values::text)?;
    table.set("partition", &mut options.partition, values::count::<i32>)?;
    table.set("partition_header", &mut options.partition_header, values::text)?;
    table.set("timestamp_header", &mut options.timestamp_header, values::text)?;
    options.copy_headers = copy_headers(table)?;
    table.set("format", &mut options.format, |text| choice(text, &FORMATS))?;
    table.set("time_field", &mut options.time_field, values::text)?;
    table.set("time_format", &mut options.time_format, values::text)?;
    table.set("time_zone", &mut options.time_zone, values::text)?;
    table.set("use_received_time", &mut options.use_received_time, values::boolean)?;
    table.set("compression", &mut options.compression, |text| choice(text, &COMPRESSIONS))?;
    let size = |text: &str| values::size_from::<usize>(text, 1000);
    table.set("max_record_size", &mut options.record_bytes_max, size)?;
    table.set("memory", &mut options.memory_bytes, size)?;
    options.connection = finish_with_connection(table, base_dir)?;
    options.topic = table.require("topic", topic, "\"events\"")?;
    options.build().map_err(|error| table.locate(error))?;
    Ok(Arc::new(options))
}

fn copy_headers(table: &mut Section<'_>) -> Result<CopyHeaders> {
    if let Ok(Some(pairs)) = table.table("copy_headers") {
        return Ok(CopyHeaders::Named(pairs.entries()?));
    }
    let copies_all = table.value("copy_headers", values::boolean)? == Some(true);
    Ok(if copies_all { CopyHeaders::All } else { CopyHeaders::default() })
}

/// Reads the last keys, and refuses unknown ones.
fn finish_with_connection(table: &mut Section<'_>, base_dir: &Path) -> Result<Connection> {
    let brokers = table.list("brokers")?;
    let mut connection =
        Connection::new(brokers.iter().flat_map(|it| it.split(',')).map(str::trim));
    connection.tls = tls::optional_client(table, base_dir)?;
    let mechanism = table.value("sasl", |text| choice(text, &MECHANISMS))?;
    let (user, password) =
        (table.value("user", values::text)?, table.value("password", values::text)?);
    if let Some(properties) = table.table("properties")? {
        let entries = properties.entries()?.into_iter();
        connection.properties = entries.map(|(key, value)| (key, value.into())).collect();
    }
    table.finish()?;

    let has_login = user.is_some() || password.is_some();
    connection.sasl = match mechanism.or(has_login.then_some(Some(Mechanism::Plain))) {
        Some(Some(mechanism)) => Some(Sasl::Password(
            mechanism,
            table.require("user", user, "\"logweir\"")?,
            table.require("password", password, "\"${KAFKA_PASSWORD}\"")?.into(),
        )),
        Some(None) if has_login => {
            return Err(table.error(
                "sasl",
                "Kerberos takes no `user` or `password`; set the `sasl.kerberos.*` properties",
            ));
        }
        Some(None) => Some(Sasl::Gssapi),
        None => None,
    };
    Ok(connection)
}

#[cfg(test)]
mod tests;
