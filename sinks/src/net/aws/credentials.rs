//! Credentials that are fetched at their first use, and renewed before they expire.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;
use std::{env, fmt, io};

use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use reqsign_aws_core::{Profile, SharedConfig};
use reqsign_core::{Context, StaticEnv};
use reqsign_crypto_rustcrypto::RustCryptoProvider;

use super::reqsign_io::{ReqsignIo, SharedFile};
use super::source::CredentialSource;
use super::{AwsOptions, variable};
use crate::net::lease::{Fetched, Lease};

const PROBLEM_CHARS_MAX: usize = 400;
/// reqsign does not say whether a profile exists, so one that has none of these counts as missing.
const PROFILE_KEYS: [&str; 12] = [
    "aws_access_key_id",
    "aws_secret_access_key",
    "role_arn",
    "source_profile",
    "credential_source",
    "credential_process",
    "sso_session",
    "sso_start_url",
    "login_session",
    "region",
    "endpoint_url",
    "output",
];

/// One identity at AWS, and the settings that come with it. In an `Arc`, it is also object_store's
/// `AwsCredentialProvider`.
pub(crate) struct AwsCredentials {
    region: String,
    profile: Profile,
    source: CredentialSource,
    reqsign_io: ReqsignIo,
    context: Context,
    latest: tokio::sync::Mutex<Option<Lease<Arc<AwsCredential>>>>,
}

impl fmt::Debug for AwsCredentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AwsCredentials").field("source", &self.source.name).finish_non_exhaustive()
    }
}

impl AwsCredentials {
    /// Reads the environment and the shared files, and asks no server yet. `ca_file` is for the
    /// servers that give credentials. Its default is `AWS_CA_BUNDLE`, or else the system's.
    pub(crate) fn new(options: &AwsOptions, ca_file: Option<PathBuf>) -> io::Result<Self> {
        let reqsign_io = ReqsignIo::new(ca_file.or(variable("AWS_CA_BUNDLE").map(Into::into)));
        let wanted = options.profile.clone().or_else(|| variable("AWS_PROFILE"));
        let mut variables = variables(&reqsign_io.files);
        variables.extend(wanted.clone().map(|name| ("AWS_PROFILE".into(), name)));

        // Reading the files never waits, so this needs no runtime.
        let context = context_of(&reqsign_io, &variables);
        let [config, keys] = &reqsign_io.files;
        let profile = futures_lite::future::block_on(SharedConfig::new().load(&context))
            .map_err(|error| io::Error::other(format!("{error}; correct {config} or {keys}")))?;
        // A profile that was asked for must exist, or we would go on to act as someone else.
        if let Some(name) = wanted
            && PROFILE_KEYS.iter().all(|key| profile.get(key).is_none())
        {
            return Err(io::Error::other(format!(
                "there is no profile `{name}` with credentials or a region in {config} or {keys}; \
                 add it, or correct `profile` or AWS_PROFILE"
            )));
        }

        let region = options.region.as_deref().or(profile.region()).unwrap_or("us-east-1");
        variables.insert("AWS_REGION".into(), region.into());
        Ok(Self {
            source: CredentialSource::choose(options, &profile, region)
                .map_err(io::Error::other)?,
            region: region.into(),
            context: context_of(&reqsign_io, &variables),
            profile,
            reqsign_io,
            latest: Default::default(),
        })
    }

    pub(crate) fn region(&self) -> &str {
        &self.region
    }

    /// Where the credentials come from, in words, such as "the environment".
    pub(crate) fn source(&self) -> &str {
        &self.source.name
    }

    /// A setting of the profile, such as `endpoint_url`.
    #[cfg(feature = "s3")]
    pub(crate) fn profile_setting(&self, key: &str) -> Option<&str> {
        self.profile.get(key).filter(|value| !value.is_empty())
    }

    /// Whether the shared files have changed, so that the caller should make new credentials. It
    /// reads the files, so ask at most about once a second.
    pub(crate) fn is_outdated(&self) -> bool {
        self.reqsign_io.files != SharedFile::read_both()
    }

    /// The keys to sign with now. The error names the source, the cause and the remedy. It has to
    /// run within a tokio runtime, and is cheap unless the keys must be renewed.
    pub(crate) async fn get(&self) -> Result<Arc<AwsCredential>, String> {
        let mut latest = self.latest.lock().await;
        if let Some(fetched) = latest.as_ref().filter(|it| !it.is_due(SystemTime::now())) {
            return fetched.outcome.clone();
        }
        let (fresh, at) = (self.fetch().await, SystemTime::now());
        let fetched = Lease::after(latest.take(), fresh, at);
        latest.insert(fetched).outcome.clone()
    }

    async fn fetch(&self) -> Fetched<Arc<AwsCredential>> {
        let CredentialSource { provider, name, remedy } = &self.source;
        let fetched = provider.provide_credential_dyn(&self.context).await;
        let cause = self.reqsign_io.take_failure();
        let problem = match fetched {
            Ok(Some(keys)) => {
                let credential = AwsCredential {
                    key_id: keys.access_key_id,
                    secret_key: keys.secret_access_key,
                    token: keys.session_token.filter(|token| !token.is_empty()),
                };
                return Ok((credential.into(), keys.expires_in.map(|time| time.as_system_time())));
            }
            Ok(None) => "it is turned off".into(),
            Err(error) => {
                // Keep one line: later lines of an error about a signature quote the request's session token.
                let text = error.to_string();
                let start = text.lines().next().unwrap_or_default().chars().take(PROBLEM_CHARS_MAX);
                let cause = cause.filter(|cause| *cause != text).map(|cause| format!(" ({cause})"));
                String::from_iter(start).trim_end_matches([' ', ':', '.']).to_owned()
                    + &cause.unwrap_or_default()
            }
        };
        Err(format!("no credentials came from {name}: {problem}; {remedy}"))
    }
}

#[async_trait::async_trait]
impl CredentialProvider for AwsCredentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let failed =
            |why: String| object_store::Error::Generic { store: "AWS", source: why.into() };
        self.get().await.map_err(failed)
    }
}

/// The environment as reqsign is to see it.
fn variables(files: &[SharedFile]) -> HashMap<String, String> {
    // These would override a profile's web identity. `CredentialSource` reads them where they apply.
    let hidden = ["AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE"];
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    names
        .filter(|name| name.starts_with("AWS_") && !hidden.contains(&name.as_str()))
        .filter_map(|name| variable(&name).map(|value| (name, value)))
        .chain(files.iter().map(|file| (file.variable.into(), file.path.clone())))
        .collect()
}

fn context_of(reqsign_io: &ReqsignIo, variables: &HashMap<String, String>) -> Context {
    Context::new()
        .with_env(StaticEnv { home_dir: env::home_dir(), envs: variables.clone() })
        .with_file_read(reqsign_io.clone())
        .with_http_send(reqsign_io.clone())
        .with_command_execute(reqsign_io.clone())
        .with_crypto(RustCryptoProvider::new())
}
