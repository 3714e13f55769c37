//! The Elasticsearch sink's options.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::Url;

use super::{DocumentShape, FailureHandler, Mapper, Operation, Verdict};
use crate::net::http_client;
use crate::sink::shared::{BackoffOptions, require};
use crate::{AwsOptions, Error, Result, Secret, TimeOptions, TlsOptions};

/// The options of an [`ElasticsearchSink`](super::ElasticsearchSink).
///
/// `index`, `id`, `routing`, `pipeline`, `version`, `action` and `document_type` are templates.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ElasticsearchOptions {
    /// Nodes of one cluster, such as `https://host:9200`. They may have `user:password@` in them.
    pub endpoints: Vec<Secret>,
    /// How the sink logs in. Default: no login.
    pub credentials: Option<Credentials>,
    /// The TLS files for `https://` endpoints. Default: the system's authorities.
    pub tls: TlsOptions,
    /// Whether requests are compressed with gzip. Default: false.
    pub gzip: bool,
    /// The index, alias or data stream, such as `orders-%Y-%m`. It is put in lower case.
    pub index: String,
    /// The document's id. Default: the id of the event's commit, and the event's position.
    pub id: Option<String>,
    /// Whether an action without an id of its own gets the default one. Turn it off for a target
    /// that refuses ids. A retry can then make a second document. Default: true.
    pub send_ids: bool,
    /// The routing value, which chooses the shard. Default: none.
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
    /// What is indexed for an event. Default: [`DocumentShape::Body`].
    pub document: DocumentShape,
    /// How the time of an event is found. Default: its `timestamp` header or else the time
    /// received, in UTC.
    pub time: TimeOptions,
    /// Makes the actions, in place of the templates. Default: none.
    pub mapper: Option<Mapper>,
    /// When a request is sent.
    pub flush: Flush,
    /// The most requests in flight, up to 256. Default: 4.
    pub concurrency: usize,
    /// The timeout of each request. Default: 90 seconds, longer than the server waits for a shard.
    pub request_timeout: Duration,
    /// The pause before a retry.
    pub backoff: BackoffOptions,
    /// Verdicts that replace the default ones, by error type. Default: none.
    pub on_error: BTreeMap<String, Verdict>,
    /// Decides about each failed action, overriding `on_error`. Default: none.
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
    /// Signs each request with SigV4. If the region or the service is left out, it is taken from
    /// the first endpoint's host name. If that names no service, it is [`AwsService::Domain`].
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
    /// Each service with its name in signatures, host names and configurations.
    pub const NAMED: [(&str, Self); 2] =
        [(Self::Domain.name(), Self::Domain), (Self::Serverless.name(), Self::Serverless)];

    pub(super) const fn name(self) -> &'static str {
        match self {
            Self::Domain => "es",
            Self::Serverless => "aoss",
        }
    }
}

/// When a bulk request is sent: as soon as it reaches any of these limits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Flush {
    /// The most actions in a request. Default: 1,000.
    pub actions: usize,
    /// The size of a full request in bytes, before compression. Default: 5 MiB.
    pub bytes: usize,
    /// How long a request waits for more actions after its first. Default: 1 second.
    pub interval: Duration,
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
            backoff: BackoffOptions::from_millis(50),
            on_error: BTreeMap::new(),
            failure_handler: None,
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        let example = "give one, such as \"http://127.0.0.1:9200\"";
        require(!self.endpoints.is_empty(), "endpoints", example)?;
        require((1..=256).contains(&self.concurrency), "concurrency", "give 1 to 256")?;
        require(self.flush.actions > 0, "flush.actions", "give 1 or more")?;
        require((1..=1 << 30).contains(&self.flush.bytes), "flush.size", "give up to 1GiB")?;
        self.backoff.check()?;
        require(!self.request_timeout.is_zero(), "request_timeout", "give more than 0")
    }

    pub(super) fn parsed_endpoints(&self) -> Result<Vec<Url>> {
        let urls = self.endpoints.iter().map(|text| http_client::parse_url(text.expose()));
        urls.collect::<Result<_, _>>().map_err(|problem| Error::setting("endpoints", problem))
    }

    /// The endpoints without their secrets, or none if any is invalid.
    pub(super) fn shown_endpoints(&self) -> Vec<String> {
        self.parsed_endpoints().unwrap_or_default().iter().map(http_client::shown).collect()
    }
}
