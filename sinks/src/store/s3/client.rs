//! Makes a bucket's client from the settings, the environment and the profile, in that order.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, fmt, fs, io};

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Setting, Checksum};
use object_store::client::{HttpClient, HttpConnector};
use object_store::path::Path as Key;
use object_store::signer::{Method, SignedUrlOptions, Signer};
use object_store::{Attribute, Attributes, ClientOptions, RetryConfig};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::failure::S3Failure;
use crate::TlsOptions;
use crate::net::aws::{AwsCredentials, domain_of, variable};
use crate::net::http_client;
use crate::store::S3Options;

const REREAD_INTERVAL: Duration = Duration::from_secs(1);
/// Equal to the clock skew that S3 tolerates.
const SIGNATURE_LIFETIME: Duration = Duration::from_secs(15 * 60);

fn tls(options: &S3Options) -> TlsOptions {
    let ca_file = options.ca_file.clone().or_else(|| variable("AWS_CA_BUNDLE").map(Into::into));
    TlsOptions { ca_file, ..Default::default() }
}

/// Whether `name` is a directory bucket of S3 Express, or an access point of such a bucket.
pub(super) fn is_directory_bucket(name: &str) -> bool {
    name.ends_with("--x-s3") || name.ends_with("--xa-s3")
}

/// Whether `name` stands for a table of S3 Tables, whose objects cannot be listed or deleted.
pub(crate) fn is_table_bucket(name: &str) -> bool {
    name.ends_with("--table-s3")
}

/// Keeps a client, and makes a new one when `ca_file` or AWS's shared files change.
#[derive(Debug)]
pub(super) struct Connector {
    bucket: String,
    options: Arc<S3Options>,
    current: Mutex<Option<(Arc<S3Client>, Instant)>>,
    /// A bucket with Object Lock requires checksums, and some other servers refuse them.
    sends_checksums: AtomicBool,
}

impl Connector {
    pub(super) fn new(bucket: &str, options: Arc<S3Options>) -> io::Result<Self> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        if !bucket.starts_with(char::is_alphanumeric) || !bucket.chars().all(is_allowed) {
            return Err(io::Error::other(
                "that is no bucket's name; write s3://BUCKET/FOLDER, and give a server as `endpoint`",
            ));
        }
        let wish = variable("AWS_REQUEST_CHECKSUM_CALCULATION").unwrap_or_default();
        let sends_checksums = (!wish.eq_ignore_ascii_case("when_required")).into();
        Ok(Self { bucket: bucket.into(), options, current: Mutex::default(), sends_checksums })
    }

    pub(super) fn bucket(&self) -> &str {
        &self.bucket
    }

    pub(super) fn client(&self) -> io::Result<Arc<S3Client>> {
        let mut current = self.current.lock();
        if let Some((client, read_at)) = &*current
            && read_at.elapsed() < REREAD_INTERVAL
        {
            return Ok(client.clone());
        }
        // If the file cannot be read, making the client reports that.
        let authorities = tls(&self.options).ca_file.and_then(|path| fs::read(path).ok());
        let client = match current.take() {
            Some((old, _)) if old.authorities == authorities && !old.credentials.is_outdated() => {
                old
            }
            _ => S3Client::new(self, authorities)?.into(),
        };
        *current = Some((client.clone(), Instant::now()));
        Ok(client)
    }

    /// Later clients send no checksums.
    pub(super) fn drop_checksums(&self) {
        if self.sends_checksums.swap(false, Relaxed) {
            tracing::debug!("the server of s3://{} takes no checksums", self.bucket);
        }
        self.current.lock().take_if(|(client, _)| client.sends_checksums);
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

pub(super) struct S3Client {
    pub s3: AmazonS3,
    /// object_store would send the encryption headers with an abort too, and S3 refuses them on
    /// requests that make no object.
    pub without_encryption: AmazonS3,
    /// The attributes of every new object, such as its storage class.
    pub attributes: Attributes,
    pub endpoint: String,
    pub credentials: Arc<AwsCredentials>,
    pub sends_checksums: bool,
    http: reqwest::Client,
    /// What `ca_file` held.
    authorities: Option<Vec<u8>>,
}

impl fmt::Debug for S3Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("S3Client").field("endpoint", &self.endpoint).finish_non_exhaustive()
    }
}

impl S3Client {
    fn new(connector: &Connector, authorities: Option<Vec<u8>>) -> io::Result<Self> {
        let (bucket, options) = (connector.bucket(), &*connector.options);
        let credentials = Arc::new(AwsCredentials::new(&options.aws, options.ca_file.clone())?);
        let builder = environment();
        let inherited = |setting: Setting| builder.get_config_value(&setting);
        let region = credentials.region();
        let endpoint = (options.endpoint.clone())
            .or_else(|| inherited(Setting::S3Endpoint))
            .or_else(|| inherited(Setting::Endpoint))
            .or_else(|| credentials.profile_setting("endpoint_url").map(String::from));
        // AWS's certificates do not cover a bucket with dots in the host name.
        let path_style = options.path_style.unwrap_or(endpoint.is_some() || bucket.contains('.'));

        let uses_tls = endpoint.as_ref().is_none_or(|url| !url.starts_with("http://"));
        let has_algorithm = inherited(Setting::Checksum).is_some();
        // Each call has a deadline of its own.
        let http = http_client::client(&tls(options), uses_tls, Duration::MAX);
        let http = http.map_err(io::Error::other)?;
        let mut builder = builder
            .with_bucket_name(bucket)
            .with_region(region)
            .with_credentials(credentials.clone())
            .with_virtual_hosted_style_request(!path_style)
            .with_disable_bulk_delete(true)
            .with_http_connector(SharedHttp(http.clone()))
            // object_store would log each retry, and could start an upload twice.
            .with_retry(RetryConfig { max_retries: 0, ..Default::default() });
        // object_store knows only the domain of AWS's main partition.
        let domain = Some(domain_of(region)).filter(|domain| *domain != "amazonaws.com");
        match endpoint.clone().or(domain.map(|domain| format!("https://s3.{region}.{domain}"))) {
            Some(server) => {
                let url = server_url(&server, (!path_style).then_some(bucket))?;
                builder = builder.with_config(Setting::S3Endpoint, url);
            }
            None if is_directory_bucket(bucket) => builder = builder.with_s3_express(true),
            None => {}
        }
        let sends_checksums = !has_algorithm && connector.sends_checksums.load(Relaxed);
        if sends_checksums {
            // The signature needs this hash anyway.
            builder = builder.with_checksum_algorithm(Checksum::SHA256);
        }
        let without_encryption = builder.clone().build().map_err(io::Error::other)?;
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
            without_encryption,
            attributes: class.collect(),
            endpoint: endpoint.unwrap_or_else(|| format!("S3 in {region}")),
            credentials,
            sends_checksums,
            http,
            authorities,
        })
    }

    /// Asks the bucket something that object_store has no call for.
    pub(super) async fn get<T: DeserializeOwned>(
        &self,
        query: &[(&str, String)],
    ) -> Result<T, S3Failure> {
        let (bucket, options) =
            (Key::default(), SignedUrlOptions::new().with_query(query.to_vec()));
        let url =
            self.s3.signed_url_opts(Method::GET, &bucket, SIGNATURE_LIFETIME, &options).await?;
        let response = self.http.get(url).send().await?;
        let (status, body) = (response.status(), response.text().await?);
        if !status.is_success() {
            return Err(S3Failure::refusal(status.as_u16(), &body));
        }
        quick_xml::de::from_str(&body).map_err(|error| S3Failure::Unreadable(error.to_string()))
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Signing a URL sends nothing.
    #[test]
    fn each_partition_and_kind_of_bucket_has_its_own_address() {
        let cases = [
            ("eu-west-1", "lake", "lake.s3.eu-west-1.amazonaws.com/key"),
            ("cn-north-1", "lake", "lake.s3.cn-north-1.amazonaws.com.cn/key"),
            ("cn-northwest-1", "a.b", "s3.cn-northwest-1.amazonaws.com.cn/a.b/key"),
            ("eusc-de-east-1", "lake", "lake.s3.eusc-de-east-1.amazonaws.eu/key"),
            (
                "us-east-1",
                "a--use1-az4--x-s3",
                "a--use1-az4--x-s3.s3express-use1-az4.us-east-1.amazonaws.com/key",
            ),
        ];
        for (region, bucket, expected) in cases {
            let mut options = S3Options::default();
            options.aws.region = Some(region.into());
            options.aws.access_key =
                Some(crate::AwsAccessKey { id: "id".into(), secret: "secret".into() });
            let client = Connector::new(bucket, options.into()).unwrap().client().unwrap();
            let key = "key".into();
            let signing = client.s3.signed_url(Method::GET, &key, SIGNATURE_LIFETIME);
            let url = futures_lite::future::block_on(signing).unwrap();
            assert_eq!(http_client::shown(&url), format!("https://{expected}"));
        }
    }
}
