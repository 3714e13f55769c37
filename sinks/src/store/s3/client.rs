//! Makes a bucket's client from the settings, the environment and the profile, in that order.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, fmt, fs, io};

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Setting, AwsCredential};
use object_store::client::{HttpClient, HttpConnector};
use object_store::path::Path as Key;
use object_store::signer::{Method, SignedUrlOptions, Signer};
use object_store::{Attribute, Attributes, ClientOptions, RetryConfig, StaticCredentialProvider};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::failure::Failure;
use super::profile::{Profile, variable};
use crate::store::S3Options;
use crate::{TlsOptions, http_client};

const REREAD_INTERVAL: Duration = Duration::from_secs(1);
/// Outside AWS, the instance metadata service may never answer.
const CREDENTIALS_TIMEOUT: Duration = Duration::from_secs(5);
/// As long as S3 lets clocks differ.
const SIGNATURE_LIFETIME: Duration = Duration::from_secs(15 * 60);
const UNSUPPORTED_PROFILE_KEYS: [&str; 4] =
    ["role_arn", "credential_process", "sso_session", "sso_start_url"];

/// What a client is made from that someone may replace while we run.
#[derive(Debug, PartialEq, Eq)]
struct Files {
    profile: Profile,
    authorities: Option<Vec<u8>>,
}

impl Files {
    fn read(options: &S3Options) -> io::Result<Self> {
        // Making the client reports a file that cannot be read.
        let authorities = tls(options).ca_file.and_then(|path| fs::read(path).ok());
        Ok(Self { profile: Profile::read(options.profile.as_deref())?, authorities })
    }
}

fn tls(options: &S3Options) -> TlsOptions {
    let ca_file = options.ca_file.clone().or_else(|| variable("AWS_CA_BUNDLE").map(Into::into));
    TlsOptions { ca_file, ..Default::default() }
}

/// Keeps a client, and makes a new one when its files change.
#[derive(Debug)]
pub(super) struct Connector {
    bucket: String,
    options: Arc<S3Options>,
    current: Mutex<Option<(Arc<Client>, Instant)>>,
}

impl Connector {
    pub(super) fn new(bucket: &str, options: Arc<S3Options>) -> io::Result<Self> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        if !bucket.starts_with(char::is_alphanumeric) || !bucket.chars().all(is_allowed) {
            return Err(io::Error::other(
                "that is no bucket's name; write s3://BUCKET/FOLDER, and give a server as `endpoint`",
            ));
        }
        Ok(Self { bucket: bucket.into(), options, current: Mutex::default() })
    }

    pub(super) fn bucket(&self) -> &str {
        &self.bucket
    }

    pub(super) fn client(&self) -> io::Result<Arc<Client>> {
        let mut current = self.current.lock();
        if let Some((client, read_at)) = &*current
            && read_at.elapsed() < REREAD_INTERVAL
        {
            return Ok(client.clone());
        }
        let files = Files::read(&self.options)?;
        let client = match current.take() {
            Some((client, _)) if client.files == files => client,
            _ => Client::new(&self.bucket, &self.options, files)?.into(),
        };
        *current = Some((client.clone(), Instant::now()));
        Ok(client)
    }
}

/// Lets object_store and our own request share one pool of connections.
#[derive(Debug)]
struct SharedHttp(reqwest::Client);

impl HttpConnector for SharedHttp {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}

pub(super) struct Client {
    pub s3: AmazonS3,
    /// Those of every new object.
    pub attributes: Attributes,
    pub endpoint: String,
    pub region: String,
    /// Where the credentials come from, in words.
    pub credential_source: String,
    http: reqwest::Client,
    files: Files,
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("endpoint", &self.endpoint).finish_non_exhaustive()
    }
}

impl Client {
    fn new(bucket: &str, options: &S3Options, files: Files) -> io::Result<Self> {
        let (builder, credential_source) =
            with_credentials(environment(), options, &files.profile)?;
        let inherited = |setting: Setting| builder.get_config_value(&setting);
        let from_profile = |key| files.profile.get(key).map(String::from);
        let region = options.region.clone().or_else(|| inherited(Setting::Region));
        let region = region.or_else(|| from_profile("region")).unwrap_or("us-east-1".into());
        let endpoint = (options.endpoint.clone())
            .or_else(|| inherited(Setting::S3Endpoint))
            .or_else(|| inherited(Setting::Endpoint))
            .or_else(|| from_profile("endpoint_url"));
        // AWS's certificates do not cover a bucket with dots in the host name.
        let path_style = options.path_style.unwrap_or(endpoint.is_some() || bucket.contains('.'));

        let uses_tls = endpoint.as_ref().is_none_or(|url| !url.starts_with("http://"))
            || inherited(Setting::WebIdentityTokenFile).is_some();
        // Each call has a deadline of its own.
        let http = http_client::client(&tls(options), uses_tls, Duration::MAX);
        let http = http.map_err(io::Error::other)?;
        let mut builder = builder
            .with_bucket_name(bucket)
            .with_region(&region)
            .with_virtual_hosted_style_request(!path_style)
            .with_disable_bulk_delete(true)
            .with_http_connector(SharedHttp(http.clone()))
            // Its retries would each be logged, and would start an upload twice.
            .with_retry(RetryConfig { max_retries: 0, ..Default::default() });
        if let Some(endpoint) = &endpoint {
            let url = server_url(endpoint, (!path_style).then_some(bucket))?;
            builder = builder.with_config(Setting::S3Endpoint, url);
        }
        let encryption = options.kms_key_id.as_ref().map(|_| "aws:kms");
        for (key, value) in [
            ("server_side_encryption", options.encryption.as_deref().or(encryption)),
            ("sse_kms_key_id", options.kms_key_id.as_deref()),
        ] {
            if let Some(value) = value {
                builder = builder.with_config(key.parse().map_err(io::Error::other)?, value);
            }
        }
        let class =
            options.storage_class.iter().map(|name| (Attribute::StorageClass, name.clone()));
        Ok(Self {
            s3: builder.build().map_err(io::Error::other)?,
            attributes: class.collect(),
            endpoint: endpoint.unwrap_or_else(|| format!("S3 in {region}")),
            region,
            credential_source,
            http,
            files,
        })
    }

    /// Fetches a role's credentials if they are due, so that a failure is not blamed on S3.
    pub(super) async fn check_credentials(&self) -> Result<(), Failure> {
        let fetch = self.s3.credentials().get_credential();
        let failure = match tokio::time::timeout(CREDENTIALS_TIMEOUT, fetch).await {
            Ok(Ok(_)) => return Ok(()),
            Ok(Err(error)) => error.into(),
            Err(_) => Failure::Unreachable("no answer".into()),
        };
        Err(Failure::NoCredentials(failure.into()))
    }

    /// Asks the bucket something that object_store has no call for.
    pub(super) async fn get<T: DeserializeOwned>(
        &self,
        query: &[(&str, String)],
    ) -> Result<T, Failure> {
        let (bucket, options) =
            (Key::default(), SignedUrlOptions::new().with_query(query.to_vec()));
        let url =
            self.s3.signed_url_opts(Method::GET, &bucket, SIGNATURE_LIFETIME, &options).await?;
        let response = self.http.get(url).send().await?;
        let (status, body) = (response.status(), response.text().await?);
        if !status.is_success() {
            return Err(Failure::refusal(status.as_u16(), &body));
        }
        quick_xml::de::from_str(&body).map_err(|error| Failure::Unreadable(error.to_string()))
    }
}

/// Unlike `AmazonS3Builder::from_env`, this skips empty variables.
fn environment() -> AmazonS3Builder {
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let settings = names
        .filter(|name| name.starts_with("AWS_"))
        .filter_map(|name| Some((name.to_lowercase().parse().ok()?, variable(&name)?)));
    settings.fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value))
}

/// Also names the source. What is left unset here, object_store finds in the environment.
fn with_credentials(
    builder: AmazonS3Builder,
    options: &S3Options,
    profile: &Profile,
) -> io::Result<(AmazonS3Builder, String)> {
    // As a whole, so that a token from the environment never joins a key from elsewhere.
    let fixed = |builder: AmazonS3Builder, id: &str, secret: &str, token: Option<&str>| {
        let (key_id, secret_key, token) = (id.into(), secret.into(), token.map(Into::into));
        let credential = AwsCredential { key_id, secret_key, token };
        builder.with_credentials(Arc::new(StaticCredentialProvider::new(credential)))
    };
    if let Some((id, secret)) = &options.access_key {
        let token = options.session_token.as_ref().map(|token| token.expose());
        return Ok((fixed(builder, id.expose(), secret.expose(), token), "the settings".into()));
    }
    let has = |setting: Setting| builder.get_config_value(&setting).is_some();
    let in_environment = has(Setting::AccessKeyId) || has(Setting::WebIdentityTokenFile);
    if in_environment && options.profile.is_none() {
        return Ok((builder, "the environment".into()));
    }
    let source = format!("the profile `{}`", profile.name);
    if let Some(key) = UNSUPPORTED_PROFILE_KEYS.iter().find(|key| profile.get(key).is_some()) {
        let problem = format!("{source} uses `{key}`, which is not supported; give it keys");
        return Err(io::Error::other(problem));
    }
    match profile.get("aws_access_key_id").zip(profile.get("aws_secret_access_key")) {
        Some((id, secret)) => {
            Ok((fixed(builder, id, secret, profile.get("aws_session_token")), source))
        }
        None if options.profile.is_some() => Err(io::Error::other(format!(
            "{source} has no keys; give it `aws_access_key_id` and `aws_secret_access_key`"
        ))),
        None => Ok((builder, "the container's or instance's role".into())),
    }
}

/// object_store leaves it to us to put the bucket into a custom endpoint's host name.
fn server_url(endpoint: &str, bucket_in_host: Option<&str>) -> io::Result<String> {
    let parse = || {
        let mut url = http_client::parse_url(endpoint).ok()?;
        if let Some(bucket) = bucket_in_host {
            url.set_host(Some(&format!("{bucket}.{}", url.domain()?))).ok()?;
        }
        (endpoint.contains("://") && !endpoint.contains('@')).then(|| http_client::shown(&url))
    };
    parse().ok_or_else(|| {
        io::Error::other(
            "give the `endpoint` as https://HOST or http://HOST:PORT, without a password; an IP \
             address needs `path_style = true`",
        )
    })
}
