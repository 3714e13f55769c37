//! The keys for AWS's region and credentials, in any table that has them.

use super::{AwsAccessKey, AwsOptions};
use crate::settings::{Section, values};
use crate::{Result, Secret};

/// Read the table's other keys first: this also refuses unknown keys.
pub(crate) fn read_and_finish(table: &mut Section<'_>) -> Result<AwsOptions> {
    let secret = |text: &str| values::text(text).map(Secret::from);
    let mut options = AwsOptions::default();
    table.set("region", &mut options.region, values::text)?;
    let key_id = table.value("access_key_id", secret)?;
    let secret_key = table.value("secret_access_key", secret)?;
    table.set("session_token", &mut options.session_token, secret)?;
    table.set("profile", &mut options.profile, values::text)?;
    table.finish()?;

    if key_id.is_some() || secret_key.is_some() || options.session_token.is_some() {
        options.access_key = Some(AwsAccessKey {
            id: table.require("access_key_id", key_id, "\"${AWS_KEY_ID}\"")?,
            secret: table.require("secret_access_key", secret_key, "\"${AWS_SECRET}\"")?,
        });
    }
    Ok(options)
}
