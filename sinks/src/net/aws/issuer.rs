//! Keys that another part of logweir gets and renews, such as those that a catalog vends.

use std::fmt;
use std::sync::Arc;

use reqsign_aws_core::Credential;
use reqsign_core::time::Timestamp;
use reqsign_core::{Context, ProvideCredential};

use super::AwsAccessKey;
use crate::Secret;

#[derive(Debug, Clone)]
pub(crate) struct IssuedKeys {
    pub access_key: AwsAccessKey,
    pub session_token: Option<Secret>,
}

/// Gives the keys to sign with now. It is called about once a second while they are in use, on the
/// thread that waits for the request, so it may block.
#[derive(Clone)]
pub(crate) struct KeyIssuer(pub Arc<dyn Fn() -> Result<IssuedKeys, String> + Send + Sync>);

impl fmt::Debug for KeyIssuer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("KeyIssuer")
    }
}

impl ProvideCredential for KeyIssuer {
    type Credential = Credential;

    async fn provide_credential(&self, _: &Context) -> reqsign_core::Result<Option<Credential>> {
        let IssuedKeys { access_key, session_token } =
            self.0().map_err(reqsign_core::Error::unexpected)?;
        Ok(Some(Credential {
            access_key_id: access_key.id.expose().into(),
            secret_access_key: access_key.secret.expose().into(),
            session_token: session_token.map(|token| token.expose().into()),
            // The issuer decides when to renew them, so it is asked again soon.
            expires_in: Some(Timestamp::now()),
        }))
    }
}
