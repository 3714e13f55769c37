//! The keys with which a sink's client uses TLS.

use std::path::Path;

use logweir_sinks::TlsOptions;

use super::section::Section;
use super::values;
use crate::Result;

pub(super) fn client(table: &mut Section<'_>, base_dir: &Path) -> Result<TlsOptions> {
    let path = values::path(base_dir);
    let mut tls = TlsOptions::default();
    table.set("ca_file", &mut tls.ca_file, path)?;
    let (certificate, key) = (table.value("cert_file", path)?, table.value("key_file", path)?);
    if certificate.is_some() || key.is_some() {
        tls.identity_files = Some((
            table.require("cert_file", certificate, "\"client.pem\"")?,
            table.require("key_file", key, "\"client.key\"")?,
        ));
    }
    Ok(tls)
}

/// For a protocol whose addresses do not say whether it is encrypted, so that `tls` must.
pub(super) fn optional_client(
    table: &mut Section<'_>,
    base_dir: &Path,
) -> Result<Option<TlsOptions>> {
    let (uses_tls, files) = (table.value("tls", values::boolean)?, client(table, base_dir)?);
    let has_files = files.ca_file.is_some() || files.identity_files.is_some();
    if has_files && uses_tls == Some(false) {
        let problem = "it is off, but files for it are given; remove one or the other";
        return Err(table.error("tls", problem));
    }
    Ok(uses_tls.unwrap_or(has_files).then_some(files))
}
