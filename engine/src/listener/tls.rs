//! The server's side of TLS, from files that may be replaced while it runs.

use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use logweir_sinks::common::throttle::Throttle;
use logweir_sinks::net::tls::pem::{self, PemError};
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::server::TlsStream;

use crate::error::Context;
use crate::{Error, Result};

const HANDSHAKE_TIME_MAX: Duration = Duration::from_secs(10);

/// The PEM files with which a listener speaks TLS. They are read again when they change.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ServerTls {
    /// The file with the server's certificate, followed by its chain.
    pub cert_file: PathBuf,
    /// The file with the certificate's private key, which must not be encrypted.
    pub key_file: PathBuf,
    /// A file of certificate authorities. If it is set, each client must present a certificate that one
    /// of them signed. Default: none.
    pub client_ca_file: Option<PathBuf>,
}

impl ServerTls {
    /// TLS without client certificates.
    pub fn new(cert_file: impl Into<PathBuf>, key_file: impl Into<PathBuf>) -> Self {
        Self { cert_file: cert_file.into(), key_file: key_file.into(), client_ca_file: None }
    }

    fn versions(&self) -> FileVersions {
        [Some(&self.cert_file), Some(&self.key_file), self.client_ca_file.as_ref()].map(|path| {
            let file = path?.metadata().ok()?;
            Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
        })
    }

    fn read(&self) -> Result<Arc<ServerConfig>> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let mut verifier = WebPkiClientVerifier::no_client_auth();
        if let Some(path) = &self.client_ca_file {
            let roots = pem::authorities(path)?.roots.into();
            let built =
                WebPkiClientVerifier::builder_with_provider(roots, provider.clone()).build();
            verifier = built.map_err(io::Error::other).or_io("use the authorities in", path)?;
        }
        let chain = pem::certificates(&self.cert_file)?;
        let key = pem::private_key(&self.key_file)?;
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|builder| {
                builder.with_client_cert_verifier(verifier).with_single_cert(chain, key)
            })
            .map_err(io::Error::other)
            .or_io("use `key_file` with the certificate in", &self.cert_file)?;
        // A client that never reads would close with session tickets unread. That resets the
        // connection, which can lose the client's last bytes.
        config.send_tls13_tickets = 0;
        Ok(config.into())
    }
}

impl From<PemError> for Error {
    fn from(PemError { action, path, cause }: PemError) -> Self {
        Self::Io { action, path, cause }
    }
}

type FileVersions = [Option<(u64, u64, i64, i64)>; 3];

#[derive(Debug)]
pub(super) struct ReloadingTls {
    files: ServerTls,
    current: Mutex<(FileVersions, Arc<ServerConfig>)>,
    throttle: Throttle,
}

impl ReloadingTls {
    pub(super) fn load(files: ServerTls) -> Result<Self> {
        let current = Mutex::new((files.versions(), files.read()?));
        Ok(Self { files, current, throttle: Throttle::default() })
    }

    fn config(&self) -> Arc<ServerConfig> {
        let (known, config) = &mut *self.current.lock();
        let versions = self.files.versions();
        if std::mem::replace(known, versions) != versions {
            match self.files.read() {
                Ok(replaced) => *config = replaced,
                Err(error) => tracing::warn!("{error}; the earlier certificates stay in use"),
            }
        }
        config.clone()
    }

    pub(super) async fn accept(
        &self,
        socket: TcpStream,
        peer: SocketAddr,
    ) -> Option<TlsStream<TcpStream>> {
        let handshake = TlsAcceptor::from(self.config()).accept(socket);
        let secured = tokio::time::timeout(HANDSHAKE_TIME_MAX, handshake).await;
        let warn = |error: &io::Error| {
            // Health checks connect and close without a handshake, which deserves no warning.
            let is_probe = error.kind() == io::ErrorKind::UnexpectedEof;
            if !is_probe && self.throttle.allows() {
                tracing::warn!("the TLS handshake with {peer} failed: {error}");
            }
        };
        secured.unwrap_or_else(|elapsed| Err(elapsed.into())).inspect_err(warn).ok()
    }
}
