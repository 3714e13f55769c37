//! The connection to one cluster, which is replaced whenever it may have gone bad.
//!
//! hdfs-native leaves tasks and sockets behind when a writer is dropped, and a client that has
//! written never ends. So each client has a runtime of its own, which ends with its last user.
//! A new client also reads the site files and logs in from the keytab anew.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hdfs_native::{Client, ClientBuilder, HdfsError};
use parking_lot::Mutex;

use super::client_config::Settings;
use super::failures::Failures;
use super::writer::Writer;
use crate::common::Host;
use crate::net::remote::{Deadline, Reactor};
use crate::store::{HdfsOptions, KerberosLogin};

/// Calls that waited for a failed attempt to connect share its error.
const FAILURE_SHARED_FOR: Duration = Duration::from_millis(90);

#[derive(Debug)]
pub(super) struct Cluster {
    address: String,
    pub options: Arc<HdfsOptions>,
    deadline: Deadline,
    link: Mutex<Link>,
    pub failures: Mutex<Failures>,
}

#[derive(Debug)]
enum Link {
    None,
    Up(Arc<Session>),
    Failed { at: Instant, problem: String },
}

#[derive(Debug)]
struct Session {
    client: Client,
    reactor: Reactor,
    keepalive: Option<Duration>,
}

pub(super) struct Connection {
    pub cluster: Arc<Cluster>,
    session: Arc<Session>,
}

impl Cluster {
    pub(super) fn new(address: &str, options: Arc<HdfsOptions>) -> Self {
        Self {
            address: address.into(),
            deadline: Deadline::new(options.call_timeout),
            options,
            link: Mutex::new(Link::None),
            failures: Mutex::default(),
        }
    }

    pub(super) fn connect(self: Arc<Self>) -> io::Result<Connection> {
        let mut link = self.link.lock();
        loop {
            match &*link {
                Link::Up(session) => {
                    return Ok(Connection { cluster: self.clone(), session: session.clone() });
                }
                Link::Failed { at, problem } if at.elapsed() < FAILURE_SHARED_FOR => {
                    return Err(io::Error::new(ErrorKind::NotConnected, problem.clone()));
                }
                _ => {}
            }
            *link = match self.new_session() {
                Ok(session) => Link::Up(session.into()),
                Err(error) => Link::Failed { at: Instant::now(), problem: error.to_string() },
            };
        }
    }

    fn new_session(&self) -> io::Result<Session> {
        let files = self.options.kerberos.iter().map(|login| ("keytab", &login.keytab));
        for (what, path) in files.chain(self.options.conf_dir.iter().map(|dir| ("conf_dir", dir))) {
            std::fs::File::open(path).map_err(|error| {
                io::Error::other(format!("the {what} {} cannot be read: {error}", path.display()))
            })?;
        }
        let settings = Settings::read(&self.address, &self.options, self.patience())?;
        let (reactor, keepalive) = (Reactor::new("logweir-hdfs")?, settings.keepalive);
        let greet = async {
            let client = self.builder(settings, &reactor).build()?;
            // Only a read moves on from a NameNode that hangs. Writes then go where it ended up.
            client.get_file_info("/").await.map(|_| client)
        };
        let client = self.deadline.call(&reactor, greet)?.map_err(|error| self.explain(error))?;
        Ok(Session { client, reactor, keepalive })
    }

    fn builder(&self, settings: Settings, reactor: &Reactor) -> ClientBuilder {
        let options = &self.options;
        let mut builder = ClientBuilder::new()
            .with_url(settings.url)
            .with_config(settings.properties)
            // The settings are complete, so it must find no site files to read by itself.
            .with_config_dir("/dev/null")
            .with_io_runtime(reactor.handle().clone());
        if let Some(user) = &options.user {
            builder = builder.with_user(user);
        }
        if let Some(KerberosLogin { principal, keytab }) = &options.kerberos {
            // As in Hadoop, so that one configuration serves every machine.
            let host = || format!("/{}@", Host::CanonicalName.look_up().to_lowercase());
            let principal = match principal.contains("/_HOST@") {
                true => principal.replace("/_HOST@", &host()),
                false => principal.clone(),
            };
            builder = builder
                .with_kerberos_principal(principal)
                .with_kerberos_keytab(keytab.to_string_lossy());
        }
        builder
    }

    /// Keeps the first line of what Java says, and adds the remedy where there is one.
    fn explain(&self, error: HdfsError) -> io::Error {
        use ErrorKind as Kind;
        let (kind, said, remedy) = match error {
            HdfsError::FileNotFound(said) => (Kind::NotFound, format!("not found: {said}"), ""),
            HdfsError::AlreadyExists(said) => (Kind::AlreadyExists, said, ""),
            HdfsError::PermissionDenied(said) => {
                (Kind::PermissionDenied, said, "grant that access, or set `user`")
            }
            HdfsError::RPCError(class, said) | HdfsError::FatalRPCError(class, said) => {
                let (kind, remedy) = match class.rsplit('.').next().unwrap_or_default() {
                    "SafeModeException" => (Kind::ReadOnlyFilesystem, ""),
                    "DSQuotaExceededException" | "NSQuotaExceededException" => {
                        (Kind::QuotaExceeded, "raise the quota, or free some of it")
                    }
                    "ParentNotDirectoryException" => (Kind::NotADirectory, ""),
                    "InvalidPathException" => (Kind::InvalidFilename, ""),
                    "AccessControlException" => (Kind::Other, "check the Kerberos settings"),
                    _ => (Kind::Other, ""),
                };
                (kind, said, remedy)
            }
            HdfsError::GSSAPIError(.., said) | HdfsError::SASLError(said) => {
                (Kind::Other, format!("{}: {said}", self.failed_login()), "")
            }
            // This is all that hdfs-native tells of a keytab that the KDC did not accept.
            HdfsError::NoSASLMechanism => (
                Kind::Other,
                self.failed_login(),
                "check that the KDC is up and that `kinit` accepts the same credentials",
            ),
            HdfsError::OperationFailed(said) if said.contains("erasure-coded") => (
                Kind::Unsupported,
                "the folder is erasure-coded, and such files cannot be synced".into(),
                "run `hdfs ec -setPolicy -replicate -path FOLDER`, or choose another folder",
            ),
            // The kind of a socket's error says nothing about the file.
            HdfsError::IOError(cause) => {
                (Kind::BrokenPipe, cause.to_string(), "check that HDFS is up")
            }
            HdfsError::DataTransferError(said) => {
                // What may follow is a dump of each node's state.
                let said = said.split(": [").next().unwrap_or_default().into();
                (Kind::BrokenPipe, said, "check that the DataNodes are up")
            }
            other => (Kind::Other, other.to_string(), ""),
        };
        let said = said.lines().next().unwrap_or_default().trim_end_matches('.');
        io::Error::new(
            kind,
            if remedy.is_empty() { said.into() } else { [said, remedy].join("; ") },
        )
    }

    fn failed_login(&self) -> String {
        match &self.options.kerberos {
            Some(KerberosLogin { principal, keytab }) => {
                format!("the login as {principal} with the keytab {} failed", keytab.display())
            }
            None => {
                "no `kerberos_keytab` is set, and the login from the ticket cache failed".into()
            }
        }
    }

    /// Short enough to try another NameNode or DataNode within one deadline.
    pub(super) fn patience(&self) -> Duration {
        self.options.call_timeout / 3
    }

    pub(super) fn recent_failures(&self) -> Failures {
        self.failures.lock().as_of(Instant::now())
    }
}

impl Connection {
    pub(super) fn client(&self) -> &Client {
        &self.session.client
    }

    /// Keeps a file's pipeline open while nothing is written, if the cluster needs that.
    pub(super) fn keep_alive(&self, writer: &Writer) {
        if let Some(period) = self.session.keepalive {
            writer.keep_alive(period, self.session.reactor.handle());
        }
    }

    pub(super) fn within_deadline<T>(&self, call: impl Future<Output = T>) -> io::Result<T> {
        self.cluster.deadline.call(&self.session.reactor, call).inspect_err(|_| self.retire())
    }

    pub(super) fn call<T>(
        &self,
        call: impl Future<Output = hdfs_native::Result<T>>,
    ) -> io::Result<T> {
        let error = match self.within_deadline(call)? {
            Ok(answer) => return Ok(answer),
            Err(error) => self.cluster.explain(error),
        };
        if matches!(error.kind(), ErrorKind::Other | ErrorKind::BrokenPipe) {
            self.retire();
        }
        Err(error)
    }

    /// Gives later calls a new client. This one ends with the last file that it is writing.
    pub(super) fn retire(&self) {
        let mut link = self.cluster.link.lock();
        if matches!(&*link, Link::Up(session) if Arc::ptr_eq(session, &self.session)) {
            *link = Link::None;
        }
    }
}
