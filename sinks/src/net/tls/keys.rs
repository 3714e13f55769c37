//! The keys with which a sink's client uses TLS.

use super::{TlsIdentity, TlsOptions};
use crate::Result;
use crate::settings::{Section, values};

pub(crate) fn client(table: &mut Section<'_>) -> Result<TlsOptions> {
    let path = values::path(table.base_dir());
    let mut tls = TlsOptions::default();
    table.set("ca_file", &mut tls.ca_file, path)?;
    let (certificate, key) = (table.value("cert_file", path)?, table.value("key_file", path)?);
    if certificate.is_some() || key.is_some() {
        tls.identity = Some(TlsIdentity {
            cert_file: table.require("cert_file", certificate, "\"client.pem\"")?,
            key_file: table.require("key_file", key, "\"client.key\"")?,
        });
    }
    Ok(tls)
}

/// For a protocol whose addresses do not say whether it is encrypted, so the key `tls` must say it.
pub(crate) fn optional_client(table: &mut Section<'_>) -> Result<Option<TlsOptions>> {
    let (uses_tls, files) = (table.value("tls", values::boolean)?, client(table)?);
    let has_files = files.ca_file.is_some() || files.identity.is_some();
    if has_files && uses_tls == Some(false) {
        let problem = "it is off, but files for it are given; remove one or the other";
        return Err(table.error("tls", problem));
    }
    Ok(uses_tls.unwrap_or(has_files).then_some(files))
}
