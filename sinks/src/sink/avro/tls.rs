//! The client's side of TLS.

use std::path::Path;
use std::sync::Arc;

use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, ClientConnection, RootCertStore};

use crate::{BoxError, TlsOptions};

/// Reads the files anew, for a session with the host of `address`.
pub(crate) fn session(tls: &TlsOptions, address: &str) -> Result<ClientConnection, BoxError> {
    let authorities = match &tls.ca_file {
        Some(path) => certificates(path)?,
        None => system_authorities()?,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities);
    let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    let config = match &tls.identity_files {
        None => builder.with_no_client_auth(),
        Some((chain, key)) => builder.with_client_auth_cert(
            certificates(chain)?,
            PrivateKeyDer::from_pem_file(key)
                .map_err(|error| unusable(key, error, "unencrypted private key"))?,
        )?,
    };
    let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
    Ok(ClientConnection::new(config.into(), ServerName::try_from(host.to_owned())?)?)
}

fn system_authorities() -> Result<Vec<CertificateDer<'static>>, String> {
    let found = rustls_native_certs::load_native_certs();
    if found.certs.is_empty() {
        let cause = found.errors.first().map(|error| format!(" ({error})")).unwrap_or_default();
        return Err(format!("this system has no list of authorities{cause}; set `ca_file`"));
    }
    Ok(found.certs)
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .and_then(|found| if found.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(found) })
        .map_err(|error| unusable(path, error, "certificate"))
}

/// The parser's own errors may quote a line of a key.
fn unusable(path: &Path, error: pem::Error, wanted: &str) -> String {
    match error {
        pem::Error::Io(error) => format!("{} cannot be used: {error}", path.display()),
        _ => format!("{} cannot be used: it holds no {wanted} in PEM", path.display()),
    }
}
