//! The Elasticsearch sink's settings.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{DocumentShape, FailureHandler, Mapper, Operation, Verdict};
use crate::{AwsOptions, Error, Result, Secret, TimeOptions, TlsOptions};

const CONCURRENCY_MAX: usize = 256;
const FLUSH_BYTES_MAX: usize = 1 << 30;

/// Settings for [`ElasticsearchSink::new`](super::ElasticsearchSink::new).
///
/// `index`, `id`, `routing`, `pipeline`, `version`, `action` and `document_type` are templates.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ElasticsearchOptions {
    /// Nodes of one cluster, such as `https://host:9200`. They may have `user:password@` in them.
    pub endpoints: Vec<Secret>,
    /// Default: none.
    pub credentials: Option<Credentials>,
    /// For `https://`.
    pub tls: TlsOptions,
    /// Whether requests are compressed. Default: no.
    pub gzip: bool,
    /// The index, alias or data stream, such as `orders-%Y-%m`. It is put in lower case.
    pub index: String,
    /// Default: the id of the event's commit, and its position.
    pub id: Option<String>,
    /// Whether an action without an id of its own gets the default one. Turn it off for a target
    /// that refuses ids. A retry can then make a second document. Default: yes.
    pub send_ids: bool,
    /// Default: none.
    pub routing: Option<String>,
    /// An ingest pipeline. Default: none.
    pub pipeline: Option<String>,
    /// An external version: a whole number, or a time, which counts in microseconds. Default: none.
    pub version: Option<String>,
    /// `index`, `create`, `update`, `upsert`, `delete`, or a key of `actions`. Default: `index`.
    pub action: String,
    /// Further words for operations, such as `d` for a delete. Default: none.
    pub actions: BTreeMap<String, Operation>,
    /// The `_type` that Elasticsearch 5 and 6 need. Default: none.
    pub document_type: Option<String>,
    /// Default: [`DocumentShape::Body`].
    pub document: DocumentShape,
    /// How the time of an event is found. Default: its `timestamp` header or else the time
    /// received, in UTC.
    pub time: TimeOptions,
    /// Makes the actions, in place of the templates. Default: none.
    pub mapper: Option<Mapper>,
    /// When a request is sent.
    pub flush: Flush,
    /// How many requests are in flight. Default: 4.
    pub concurrency: usize,
    /// The deadline of each request. Default: 90 seconds, above the server's wait for a shard.
    pub request_timeout: Duration,
    /// The pause before a retry.
    pub backoff: Backoff,
    /// Verdicts that replace the default ones, by error type. Default: none.
    pub on_error: BTreeMap<String, Verdict>,
    /// Has the last word on each failed action. Default: none.
    pub failure_handler: Option<FailureHandler>,
}

/// How the sink proves who it is.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Credentials {
    /// A user's name and password.
    Basic(String, Secret),
    /// An API key, either encoded or as `ID:KEY`.
    ApiKey(Secret),
    /// Signs each request with SigV4. Where the region or the service is left out, the first
    /// endpoint's name may give it. Failing that, the service is a domain.
    Aws(AwsOptions, Option<AwsService>),
}

/// The kind of OpenSearch at AWS.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum AwsService {
    /// A domain of Amazon OpenSearch Service.
    Domain,
    /// A collection of OpenSearch Serverless.
    Serverless,
}

impl AwsService {
    /// Each with its name in a signature, a host name and a configuration.
    pub const NAMED: [(&str, Self); 2] =
        [(Self::Domain.name(), Self::Domain), (Self::Serverless.name(), Self::Serverless)];

    pub(super) const fn name(self) -> &'static str {
        match self {
            Self::Domain => "es",
            Self::Serverless => "aoss",
        }
    }
}

/// A request is sent as soon as any of these is reached.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Flush {
    /// Its number of actions. Default: 1,000.
    pub actions: usize,
    /// Its size before compression. Default: 5 MiB.
    pub bytes: usize,
    /// The time since its first action. Default: 1 second.
    pub interval: Duration,
}

/// The pause starts at `delay`, and doubles up to `delay_max`. Make them equal for a constant one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Backoff {
    /// Default: 50 milliseconds.
    pub delay: Duration,
    /// Default: 10 seconds.
    pub delay_max: Duration,
}

impl ElasticsearchOptions {
    /// The defaults, for these endpoints and this index.
    pub fn new(endpoints: impl IntoIterator<Item = impl Into<Secret>>, index: &str) -> Self {
        Self {
            endpoints: endpoints.into_iter().map(Into::into).collect(),
            credentials: None,
            tls: TlsOptions::default(),
            gzip: false,
            index: index.into(),
            id: None,
            send_ids: true,
            routing: None,
            pipeline: None,
            version: None,
            action: "index".into(),
            actions: BTreeMap::new(),
            document_type: None,
            document: DocumentShape::default(),
            time: TimeOptions::default(),
            mapper: None,
            flush: Flush { actions: 1000, bytes: 5 << 20, interval: Duration::from_secs(1) },
            concurrency: 4,
            request_timeout: Duration::from_secs(90),
            backoff: Backoff {
                delay: Duration::from_millis(50),
                delay_max: Duration::from_secs(10),
            },
            on_error: BTreeMap::new(),
            failure_handler: None,
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        let problems = [
            (self.endpoints.is_empty(), "endpoints", "give one, such as \"http://127.0.0.1:9200\""),
            (!(1..=CONCURRENCY_MAX).contains(&self.concurrency), "concurrency", "give 1 to 256"),
            (self.flush.actions == 0, "flush.actions", "give 1 or more"),
            (!(1..=FLUSH_BYTES_MAX).contains(&self.flush.bytes), "flush.size", "give up to 1GiB"),
            (self.backoff.delay.is_zero(), "backoff.delay", "give more than 0"),
            (self.backoff.delay_max.is_zero(), "backoff.max_delay", "give more than 0"),
            (self.request_timeout.is_zero(), "request_timeout", "give more than 0"),
        ];
        let found = problems.into_iter().find(|(applies, ..)| *applies);
        found.map_or(Ok(()), |(_, key, problem)| Err(Error::setting(key, problem)))
    }
}
