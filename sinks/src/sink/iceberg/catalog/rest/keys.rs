//! The keys of a sink of type `iceberg` that say how to reach a REST catalog.

use super::{OAuth2Options, RestCredentials, RestOptions};
use crate::Result;
use crate::net::{aws, tls};
use crate::settings::{Section, values};

impl RestOptions {
    pub(crate) fn read(table: &mut Section<'_>) -> Result<Self> {
        let mut options = Self::default();
        table.set("warehouse", &mut options.warehouse, values::text)?;
        table.set("prefix", &mut options.prefix, values::text)?;
        table.set("location", &mut options.location, values::text)?;
        table.set("vended_credentials", &mut options.uses_vended_credentials, values::boolean)?;
        if let Some(headers) = table.table("headers")? {
            let entries = headers.entries()?.into_iter();
            options.headers = entries.map(|(name, text)| (name, text.into())).collect();
        }
        options.tls = tls::keys::client(table)?;
        table.set("connect_timeout", &mut options.connect_timeout, values::timeout)?;
        table.set("request_timeout", &mut options.request_timeout, values::timeout)?;

        let given = [
            table.value("token", values::text)?.map(|token| RestCredentials::Token(token.into())),
            table.table("oauth2")?.map(read_oauth2).transpose()?,
            table.table("aws")?.map(read_aws).transpose()?,
        ];
        let mut given = given.into_iter().flatten();
        options.credentials = given.next();
        match given.next() {
            Some(other) => {
                Err(table.error(other.key(), "give only one of `token`, `oauth2` and `aws`"))
            }
            None => Ok(options),
        }
    }
}

fn read_oauth2(mut table: Section<'_>) -> Result<RestCredentials> {
    let mut client = OAuth2Options::new("", "");
    let id = table.value("client_id", values::text)?;
    let secret = table.value("client_secret", values::text)?;
    table.set("url", &mut client.url, values::text)?;
    table.set("scope", &mut client.scope, |text| Ok(text.to_owned()))?;
    table.set("audience", &mut client.audience, values::text)?;
    table.set("resource", &mut client.resource, values::text)?;
    table.finish()?;
    client.client_id = table.require("client_id", id, "\"logweir\"")?;
    client.client_secret = table.require("client_secret", secret, "\"${CLIENT_SECRET}\"")?.into();
    Ok(RestCredentials::OAuth2(client))
}

fn read_aws(mut table: Section<'_>) -> Result<RestCredentials> {
    let service = table.value("service", values::text)?;
    Ok(RestCredentials::Aws(aws::keys::read_and_finish(&mut table)?, service))
}
