//! Reads certificates and keys from PEM files, for every listener and client that uses rustls.

use std::io;
use std::path::{Path, PathBuf};

use rustls::RootCertStore;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// Why a PEM file cannot be used. It never quotes the file, which may hold a key.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {cause}", path.display())]
pub struct PemError {
    pub action: &'static str,
    pub path: PathBuf,
    #[source]
    pub cause: io::Error,
}

impl PemError {
    /// The parser's own messages may quote a line of a key, so `problem` replaces them.
    fn new(action: &'static str, path: &Path, error: pem::Error, problem: &str) -> Self {
        let cause = match error {
            pem::Error::Io(error) => error,
            _ => io::Error::other(problem),
        };
        Self { action, path: path.into(), cause }
    }
}

/// The certificate authorities of one file, in the two forms that libraries take.
pub struct Authorities {
    pub certificates: Vec<CertificateDer<'static>>,
    pub roots: RootCertStore,
}

/// Reads the authorities to trust. One bad certificate among them is an error.
pub fn authorities(path: &Path) -> Result<Authorities, PemError> {
    let certificates = certificates(path)?;
    let mut roots = RootCertStore::empty();
    for certificate in &certificates {
        roots.add(certificate.clone()).map_err(|error| PemError {
            action: "use the authorities in",
            path: path.into(),
            cause: io::Error::other(error),
        })?;
    }
    Ok(Authorities { certificates, roots })
}

/// Reads all the certificates of a file, which must hold at least one.
pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, PemError> {
    let problem = "it holds no certificates in PEM";
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .and_then(|found| if found.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(found) })
        .map_err(|error| PemError::new("read the certificates in", path, error, problem))
}

/// Reads the first private key of a file.
pub fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>, PemError> {
    let problem = "it holds no unencrypted private key in PEM";
    PrivateKeyDer::from_pem_file(path)
        .map_err(|error| PemError::new("read the key in", path, error, problem))
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_authority_that_is_no_certificate_is_an_error() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
        std::fs::write(&file, text).unwrap();
        let error = super::authorities(file.path()).err().unwrap().to_string();
        assert!(error.starts_with("cannot use the authorities in "), "{error}");
    }
}
