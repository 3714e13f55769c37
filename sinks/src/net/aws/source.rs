//! Chooses the one source of credentials.
//!
//! reqsign's own chain goes on to the next source when one fails. A broken profile would then make
//! us act as the machine's role. So the choice is made here, by what is configured, and is final.

use reqsign_aws_core::{
    AssumeRoleWithWebIdentityCredentialProvider as WebIdentity, Credential,
    DefaultCredentialProvider, ECSCredentialProvider, IMDSv2CredentialProvider,
    ProcessCredentialProvider, Profile, SSOCredentialProvider, StaticCredentialProvider,
};
use reqsign_core::{ProvideCredential, ProvideCredentialDyn};

use super::{AwsOptions, domain_of, variable};

const SINGLE_SIGN_ON_KEYS: [&str; 4] =
    ["sso_session", "sso_start_url", "sso_account_id", "sso_role_name"];

pub(super) struct CredentialSource {
    pub provider: Box<dyn ProvideCredentialDyn<Credential = Credential>>,
    /// In words, such as "the environment".
    pub name: String,
    /// What to do if it gives nothing.
    pub remedy: &'static str,
}

impl CredentialSource {
    fn new(
        provider: impl ProvideCredential<Credential = Credential>,
        name: &str,
        remedy: &'static str,
    ) -> Self {
        Self { provider: Box::new(provider), name: name.into(), remedy }
    }

    /// Takes all three parts together, so that a token from one place never joins a key from another.
    fn fixed(name: &str, id: &str, secret: &str, token: Option<&str>) -> Self {
        let provider = StaticCredentialProvider::new(id, secret);
        Self::new(
            token.into_iter().fold(provider, |it, token| it.with_session_token(token)),
            name,
            "",
        )
    }

    pub(super) fn choose(
        options: &AwsOptions,
        profile: &Profile,
        region: &str,
    ) -> Result<Self, String> {
        #[cfg(feature = "iceberg")]
        if let Some(issuer) = &options.issuer {
            return Ok(Self::new(issuer.clone(), "the catalog", "events wait until it gives some"));
        }
        if let Some(key) = &options.access_key {
            let token = options.session_token.as_ref().map(|token| token.expose());
            return Ok(Self::fixed("the settings", key.id.expose(), key.secret.expose(), token));
        }
        if options.profile.is_some() {
            return Self::of_profile(profile, region)?.ok_or_else(|| {
                format!(
                    "the profile `{}` has no credentials; give it keys, `role_arn`, \
                     `credential_process` or `sso_session`",
                    profile.name()
                )
            });
        }
        if let Some(source) = Self::of_environment(region)? {
            return Ok(source);
        }
        Ok(Self::of_profile(profile, region)?.unwrap_or_else(Self::of_machine))
    }

    fn of_environment(region: &str) -> Result<Option<Self>, String> {
        let both = |first, second| match (variable(first), variable(second)) {
            (Some(_), None) => Err(format!("{first} is set, so set {second} too")),
            (first, second) => Ok(first.zip(second)),
        };
        if let Some((id, secret)) = both("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")? {
            let token = variable("AWS_SESSION_TOKEN");
            return Ok(Some(Self::fixed("the environment", &id, &secret, token.as_deref())));
        }
        both("AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID")?;
        Ok(both("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN")?.map(|(file, role)| {
            let provider = web_identity(region).with_role_arn(role);
            let remedy = "check the token and the role's trust policy";
            Self::new(provider.with_web_identity_token_file(file), "the web identity", remedy)
        }))
    }

    /// Tries a profile's kinds of credentials in the same order as AWS's command line.
    fn of_profile(profile: &Profile, region: &str) -> Result<Option<Self>, String> {
        let name = &format!("the profile `{}`", profile.name());
        let get = |key| profile.get(key).filter(|value| !value.is_empty());
        if get("role_arn").is_some() {
            // Given a role, reqsign's chain uses its other providers only if the profile names them.
            let chain = DefaultCredentialProvider::builder()
                .web_identity(web_identity(region))
                .ecs(container())
                .imds(instance())
                .with_profile(profile.name());
            // The exception is keys in the environment, which would win over the role.
            let is_named = get("credential_source") == Some("Environment");
            let chain = if is_named { chain } else { chain.no_env() };
            return Ok(Some(Self::new(
                chain.build(),
                name,
                "check its role and that role's source",
            )));
        }
        if SINGLE_SIGN_ON_KEYS.into_iter().any(|key| get(key).is_some()) {
            let remedy = "check its single sign-on in the `config` file, or log in again";
            return Ok(Some(Self::new(SSOCredentialProvider::new(), name, remedy)));
        }
        match (get("aws_access_key_id"), get("aws_secret_access_key"), get("credential_process")) {
            (Some(id), Some(secret), _) => {
                Ok(Some(Self::fixed(name, id, secret, get("aws_session_token"))))
            }
            (None, None, Some(command)) => {
                let provider = ProcessCredentialProvider::new().with_command(command);
                Ok(Some(Self::new(provider, name, "run its `credential_process` to see why")))
            }
            (None, None, None) => {
                let role_keys = ["source_profile", "credential_source", "web_identity_token_file"];
                match role_keys.into_iter().find(|key| get(key).is_some()) {
                    Some(key) => Err(format!("{name} has `{key}`, so give it `role_arn` too")),
                    None if get("login_session").is_some() => Err(format!(
                        "{name} uses `aws login`, which is not supported; use a profile with \
                         `credential_process = aws configure export-credentials --profile {}`",
                        profile.name()
                    )),
                    None => Ok(None),
                }
            }
            _ => Err(format!(
                "{name} has half a key; give it `aws_access_key_id` and `aws_secret_access_key`"
            )),
        }
    }

    fn of_machine() -> Self {
        let remedy = "set `access_key_id` and `secret_access_key`, or a `profile`";
        let addresses =
            ["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI"];
        match addresses.into_iter().find_map(variable) {
            Some(_) => Self::new(container(), "the container's role", remedy),
            None => Self::new(instance(), "the instance's role", remedy),
        }
    }
}

/// By default, reqsign would send the token to `AWS_ENDPOINT_URL`, which here is the sink's server.
fn web_identity(region: &str) -> WebIdentity {
    WebIdentity::new().with_sts_endpoint(format!("https://sts.{region}.{}", domain_of(region)))
}

/// AWS's own libraries prefer the relative address and the token's file. reqsign does not.
fn container() -> ECSCredentialProvider {
    let mut provider = ECSCredentialProvider::new();
    if let Some(address) = variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") {
        provider = provider.with_relative_uri(address);
    }
    if let Some(file) = variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE") {
        provider = provider.with_auth_token_file(file);
    }
    provider
}

fn instance() -> IMDSv2CredentialProvider {
    let mut provider = IMDSv2CredentialProvider::new();
    // object_store defined `AWS_METADATA_ENDPOINT` and `AWS_IMDSV1_FALLBACK`.
    let endpoints = ["AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_METADATA_ENDPOINT"];
    if let Some(endpoint) = endpoints.into_iter().find_map(variable) {
        provider = provider.with_endpoint(endpoint.trim_end_matches('/'));
    }
    if variable("AWS_IMDSV1_FALLBACK").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        provider = provider.with_imdsv1_fallback();
    }
    provider
}
