//! The options of a REST catalog.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::RestTransport;
use crate::sink::shared::require;
use crate::{AwsOptions, Result, Secret, TlsOptions};

/// How to reach a REST catalog.
///
/// ```
/// use logweir_sinks::iceberg::{IcebergOptions, OAuth2Options, RestCredentials};
///
/// let mut options = IcebergOptions::new("https://polaris.example/api/catalog", "logs.web");
/// options.rest.warehouse = Some("lake".into());
/// let client = OAuth2Options::new("logweir", "its secret");
/// options.rest.credentials = Some(RestCredentials::OAuth2(client));
/// ```
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct RestOptions {
    /// Which of the server's warehouses to use. Default: the server's choice.
    pub warehouse: Option<String>,
    /// What follows `/v1/` in the paths of requests, unless the server overrides it. Default: the
    /// server's.
    pub prefix: Option<String>,
    /// The URL or the absolute path of the folder in which a new table gets `NAMESPACE/TABLE`.
    /// Default: the catalog chooses.
    pub location: Option<String>,
    /// How to authenticate. Default: SigV4 for Glue and S3 Tables, and otherwise not at all.
    pub credentials: Option<RestCredentials>,
    /// Whether to ask the catalog for keys to each table's files on S3. Default: true.
    pub uses_vended_credentials: bool,
    /// Further request headers, by name. Default: none.
    pub headers: BTreeMap<String, Secret>,
    /// The TLS files for the catalog and the OAuth2 server. Default: the system's authorities.
    pub tls: TlsOptions,
    /// The timeout for connecting. Default: 5 seconds.
    pub connect_timeout: Duration,
    /// The timeout for each answer. Default: 30 seconds.
    pub request_timeout: Duration,
    /// Replaces HTTP.
    #[doc(hidden)]
    pub transport: Option<Arc<dyn RestTransport>>,
}

/// How a client proves to a REST catalog who it is.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum RestCredentials {
    /// A fixed bearer token.
    Token(Secret),
    /// Bearer tokens from an OAuth2 server, which are renewed.
    OAuth2(OAuth2Options),
    /// SigV4, with the name of the service to sign for. The host name gives the defaults of the
    /// service and the region. If it names no service, that is `execute-api`.
    Aws(AwsOptions, Option<String>),
}

/// A client of an OAuth2 server, for the grant of client credentials.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct OAuth2Options {
    /// The client's id.
    pub client_id: String,
    /// The client's secret.
    pub client_secret: Secret,
    /// Where to get tokens. Default: `/v1/oauth/tokens` below the catalog's URL.
    pub url: Option<String>,
    /// The scopes to ask for, with spaces between them. If empty, none is sent. Default: `catalog`.
    pub scope: String,
    /// The `audience` to ask for. Default: none.
    pub audience: Option<String>,
    /// The `resource` to ask for. Default: none.
    pub resource: Option<String>,
}

impl OAuth2Options {
    /// The defaults, for this client.
    pub fn new(client_id: impl Into<String>, client_secret: impl Into<Secret>) -> Self {
        Self {
            client_id: client_id.into(),
            client_secret: client_secret.into(),
            url: None,
            scope: "catalog".into(),
            audience: None,
            resource: None,
        }
    }
}

impl Default for RestOptions {
    fn default() -> Self {
        Self {
            warehouse: None,
            prefix: None,
            location: None,
            credentials: None,
            uses_vended_credentials: true,
            headers: BTreeMap::new(),
            tls: TlsOptions::default(),
            connect_timeout: Duration::from_secs(5),
            request_timeout: Duration::from_secs(30),
            transport: None,
        }
    }
}

impl RestCredentials {
    /// Their key in a configuration.
    pub(super) fn key(&self) -> &'static str {
        match self {
            Self::Token(_) => "token",
            Self::OAuth2(_) => "oauth2",
            Self::Aws(..) => "aws",
        }
    }
}

impl RestOptions {
    /// Fails unless all options have their defaults, since a folder catalog would ignore them.
    pub(crate) fn refuse_for_folder(&self) -> Result<()> {
        let default = Self::default();
        let given = [
            ("warehouse", self.warehouse.is_some()),
            ("prefix", self.prefix.is_some()),
            ("location", self.location.is_some()),
            (self.credentials.as_ref().map_or("", |it| it.key()), self.credentials.is_some()),
            ("vended_credentials", !self.uses_vended_credentials),
            ("headers", !self.headers.is_empty()),
            ("ca_file", self.tls.ca_file.is_some()),
            ("cert_file", self.tls.identity.is_some()),
            ("connect_timeout", self.connect_timeout != default.connect_timeout),
            ("request_timeout", self.request_timeout != default.request_timeout),
        ];
        let problem = "it is for a REST catalog, but `catalog` is a folder; leave it out, or give a URL that starts with https:// or http://";
        given.into_iter().try_for_each(|(key, is_given)| require(!is_given, key, problem))
    }
}
