//! The keys that the Kafka source and the Kafka sink share.

use super::{Connection, CopyHeaders, Mechanism, Sasl, ValueFormat};
use crate::Result;
use crate::net::tls;
use crate::settings::Section;
use crate::settings::values::{self, choice};

/// The choices of the key `format`.
pub const FORMATS: [(&str, ValueFormat); 2] =
    [("body", ValueFormat::Body), ("flume", ValueFormat::Flume)];
/// The choices of the key `sasl`. Kerberos is `None`, since it takes no password.
const MECHANISMS: [(&str, Option<Mechanism>); 4] = [
    ("plain", Some(Mechanism::Plain)),
    ("scram-sha-256", Some(Mechanism::ScramSha256)),
    ("scram-sha-512", Some(Mechanism::ScramSha512)),
    ("gssapi", None),
];

/// Reads the key `copy_headers`.
pub fn copy_headers(table: &mut Section<'_>) -> Result<CopyHeaders> {
    if let Ok(Some(pairs)) = table.table("copy_headers") {
        return Ok(CopyHeaders::Named(pairs.entries()?.into_iter().collect()));
    }
    let copies_all = table.value("copy_headers", values::boolean)? == Some(true);
    Ok(if copies_all { CopyHeaders::All } else { CopyHeaders::None })
}

/// Reads the keys of the connection. Call it last, since it also refuses unknown keys.
pub fn finish_with_connection(table: &mut Section<'_>) -> Result<Connection> {
    let brokers = table.list("brokers")?;
    let mut connection =
        Connection::new(brokers.iter().flat_map(|it| it.split(',')).map(str::trim));
    connection.tls = tls::keys::optional_client(table)?;
    let mechanism = table.value("sasl", |text| choice(text, &MECHANISMS))?;
    let (user, password) =
        (table.value("user", values::text)?, table.value("password", values::text)?);
    if let Some(properties) = table.table("properties")? {
        let entries = properties.entries()?.into_iter();
        connection.properties = entries.map(|(key, value)| (key, value.into())).collect();
    }
    table.finish()?;

    let has_login = user.is_some() || password.is_some();
    connection.sasl = match mechanism.or(has_login.then_some(Some(Mechanism::Plain))) {
        Some(Some(mechanism)) => Some(Sasl::Password {
            mechanism,
            user: table.require("user", user, "\"logweir\"")?,
            password: table.require("password", password, "\"${KAFKA_PASSWORD}\"")?.into(),
        }),
        Some(None) if has_login => {
            return Err(table.error(
                "sasl",
                "Kerberos takes no `user` or `password`; set the `sasl.kerberos.*` properties",
            ));
        }
        Some(None) => Some(Sasl::Gssapi),
        None => None,
    };
    Ok(connection)
}
