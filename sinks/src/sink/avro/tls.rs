//! The client's side of TLS.

use std::sync::Arc;

use rustls::crypto::aws_lc_rs;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, RootCertStore};

use crate::net::tls::pem;
use crate::{BoxError, TlsOptions};

/// Reads the files anew, for a session with the host of `address`.
pub(crate) fn session(tls: &TlsOptions, address: &str) -> Result<ClientConnection, BoxError> {
    let roots = match &tls.ca_file {
        Some(path) => pem::authorities(path)?.roots,
        None => system_authorities()?,
    };
    let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    let config = match &tls.identity {
        None => builder.with_no_client_auth(),
        Some(identity) => builder.with_client_auth_cert(
            pem::certificates(&identity.cert_file)?,
            pem::private_key(&identity.key_file)?,
        )?,
    };
    let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
    Ok(ClientConnection::new(config.into(), ServerName::try_from(host.to_owned())?)?)
}

fn system_authorities() -> Result<RootCertStore, String> {
    let found = rustls_native_certs::load_native_certs();
    if found.certs.is_empty() {
        let cause = found.errors.first().map(|error| format!(" ({error})")).unwrap_or_default();
        return Err(format!("this system has no list of authorities{cause}; set `ca_file`"));
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    Ok(roots)
}
