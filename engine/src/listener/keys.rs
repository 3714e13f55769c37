//! The keys of everything that accepts TCP connections.

use std::path::Path;

use logweir_sinks::Secret;

use super::section::Section;
use super::values;
use crate::{ListenerOptions, Result, ServerTls};

/// Reads all of them but `listen`, over the defaults in `options`.
pub(super) fn read(
    table: &mut Section<'_>,
    base_dir: &Path,
    options: &mut ListenerOptions,
) -> Result<()> {
    table.set("max_connections", &mut options.connections_max, values::positive::<usize>)?;
    table.set("idle_timeout", &mut options.idle_max, |text| {
        values::or_off(text, values::duration)
    })?;
    table.set("max_in_flight", &mut options.in_flight_bytes_max, |text| {
        values::size_from::<usize>(text, 64 << 10)
    })?;
    if let Some(mut table) = table.table("tls")? {
        let mut path = |key| table.value(key, values::path(base_dir));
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
pub(super) fn token(table: &mut Section<'_>) -> Result<Option<Secret>> {
    table.value("token", |text| {
        let token = values::text(text.trim())?;
        match token.bytes().all(|byte| byte.is_ascii_graphic()) {
            true => Ok(token.into()),
            false => Err("give only ASCII letters, digits and punctuation".into()),
        }
    })
}
