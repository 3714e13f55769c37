//! The keys of everything that accepts TCP connections.

use logweir_sinks::Secret;
use logweir_sinks::settings::{Section, values};

use super::{ListenerOptions, ServerTls};
use crate::{Error, Result};

/// Reads every key but `listen`, over the defaults in `options`.
pub(crate) fn read(table: &mut Section<'_>, options: &mut ListenerOptions) -> Result<()> {
    table.set("max_connections", &mut options.connections_max, values::positive::<usize>)?;
    table.set("idle_timeout", &mut options.idle_max, |text| {
        values::or_off(text, values::duration)
    })?;
    table.set("max_in_flight", &mut options.in_flight_bytes_max, |text| {
        values::size_from::<usize>(text, 64 << 10)
    })?;
    if let Some(mut table) = table.table("tls")? {
        let parse = values::path(table.base_dir());
        let mut path = |key| table.value(key, parse);
        let (cert_file, key_file, client_ca_file) =
            (path("cert_file")?, path("key_file")?, path("client_ca_file")?);
        table.finish()?;
        options.tls = Some(ServerTls {
            cert_file: table.require("cert_file", cert_file, "\"server.pem\"")?,
            key_file: table.require("key_file", key_file, "\"server.key\"")?,
            client_ca_file,
        });
    }
    Ok(())
}

/// The bearer token of an HTTP server.
pub(crate) fn token(table: &mut Section<'_>) -> Result<Option<Secret>> {
    Ok(table.value("token", |text| {
        let token = values::text(text.trim())?;
        if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("give only ASCII letters, digits and punctuation".into());
        }
        Ok(token.into())
    })?)
}

/// Reads the required key `listen`. Call it last, since it first refuses unknown keys.
pub(crate) fn finish_with_addresses(table: &mut Section<'_>) -> Result<Vec<String>> {
    let listed = table.list("listen")?;
    table.finish()?;
    table.require("listen", listed.first(), "\"127.0.0.1:5140\"")?;
    let parse = |text: &String| values::address(text).map_err(|why| Error::setting("listen", why));
    listed.iter().map(parse).collect()
}
