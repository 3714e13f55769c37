//! The connection to one cluster, which is replaced whenever it may have gone bad.
//!
//! hdfs-native leaves tasks and sockets behind when a writer is dropped, and a client that has
//! written never ends. So each client has a runtime of its own, which ends with its last user.
//! A new client also reads the site files and logs in from the keytab anew.

use std::io::{self, ErrorKind};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use hdfs_native::{Client, ClientBuilder};
use parking_lot::Mutex;

use super::client_config::ClientConfig;
use super::errors::explain;
use super::failures::PipelineFailures;
use super::writer::SharedWriter;
use crate::net::remote::{CircuitBreaker, Deadline, Reactor};
use crate::store::HdfsOptions;

/// Calls that waited for a failed attempt to connect share its error.
const FAILURE_SHARED_FOR: Duration = Duration::from_millis(90);

#[derive(Debug)]
pub(super) struct HdfsCluster {
    address: String,
    pub options: Arc<HdfsOptions>,
    deadline: Deadline,
    /// Fails fast after a failed attempt to connect.
    breaker: CircuitBreaker,
    current: Mutex<Option<Arc<RunningClient>>>,
    config_warning: Once,
    pub failures: Mutex<PipelineFailures>,
}

#[derive(Debug)]
struct RunningClient {
    client: Client,
    reactor: Reactor,
    keepalive: Option<Duration>,
}

pub(super) struct HdfsConnection {
    pub cluster: Arc<HdfsCluster>,
    running: Arc<RunningClient>,
}

impl HdfsCluster {
    pub(super) fn new(address: &str, options: Arc<HdfsOptions>) -> Self {
        Self {
            address: address.into(),
            deadline: Deadline::new(options.call_timeout),
            options,
            breaker: CircuitBreaker::new(FAILURE_SHARED_FOR),
            current: Mutex::default(),
            config_warning: Once::new(),
            failures: Mutex::default(),
        }
    }

    pub(super) fn connect(self: Arc<Self>) -> io::Result<HdfsConnection> {
        let mut current = self.current.lock();
        let running = match &*current {
            Some(running) => running,
            None => {
                self.breaker.check()?;
                let trip = |error| self.breaker.trip(ErrorKind::NotConnected, format!("{error}"));
                current.insert(self.start_client().map_err(trip)?.into())
            }
        };
        Ok(HdfsConnection { cluster: self.clone(), running: running.clone() })
    }

    fn start_client(&self) -> io::Result<RunningClient> {
        let files = self.options.kerberos.iter().map(|login| ("keytab", &login.keytab));
        for (what, path) in files.chain(self.options.conf_dir.iter().map(|dir| ("conf_dir", dir))) {
            std::fs::File::open(path).map_err(|error| {
                io::Error::other(format!("the {what} {} cannot be read: {error}", path.display()))
            })?;
        }
        let settings = ClientConfig::read(&self.address, &self.options, self.server_timeout())?;
        if let Some(warning) = &settings.warning {
            self.config_warning.call_once(|| tracing::warn!("{warning}"));
        }
        let (reactor, keepalive) = (Reactor::new("logweir-hdfs")?, settings.keepalive);
        let greet = async {
            let client = self.builder(settings, &reactor).build()?;
            // hdfs-native fails over from a hanging NameNode only for a read. Later writes use the
            // NameNode that answered.
            client.get_file_info("/").await.map(|_| client)
        };
        let client = self.deadline.call(1, &reactor, greet)?;
        let client = client.map_err(|error| explain(error, self.options.kerberos.as_ref()))?;
        Ok(RunningClient { client, reactor, keepalive })
    }

    fn builder(&self, settings: ClientConfig, reactor: &Reactor) -> ClientBuilder {
        let options = &self.options;
        let mut builder = ClientBuilder::new()
            .with_url(settings.url)
            .with_config(settings.properties)
            // The properties are complete, so hdfs-native must not read site files itself.
            .with_config_dir("/dev/null")
            .with_io_runtime(reactor.handle().clone());
        if let Some(user) = &options.user {
            builder = builder.with_user(user);
        }
        if let Some(login) = &options.kerberos {
            builder = builder
                .with_kerberos_principal(login.full_principal())
                .with_kerberos_keytab(login.keytab.to_string_lossy());
        }
        builder
    }

    /// How long one NameNode or DataNode may take, so that there is time to try another.
    pub(super) fn server_timeout(&self) -> Duration {
        self.options.call_timeout / 3
    }

    pub(super) fn recent_failures(&self) -> PipelineFailures {
        self.failures.lock().as_of(Instant::now())
    }
}

impl HdfsConnection {
    pub(super) fn client(&self) -> &Client {
        &self.running.client
    }

    /// Keeps a file's pipeline open while nothing is written, if the cluster needs that.
    pub(super) fn keep_alive(&self, writer: &SharedWriter) {
        if let Some(period) = self.running.keepalive {
            writer.keep_alive(period, self.running.reactor.handle());
        }
    }

    pub(super) fn within_deadline<T>(&self, call: impl Future<Output = T>) -> io::Result<T> {
        self.cluster.deadline.call(1, &self.running.reactor, call).inspect_err(|_| self.retire())
    }

    pub(super) fn call<T>(
        &self,
        call: impl Future<Output = hdfs_native::Result<T>>,
    ) -> io::Result<T> {
        let error = match self.within_deadline(call)? {
            Ok(answer) => return Ok(answer),
            Err(error) => explain(error, self.cluster.options.kerberos.as_ref()),
        };
        if matches!(error.kind(), ErrorKind::Other | ErrorKind::BrokenPipe) {
            self.retire();
        }
        Err(error)
    }

    /// Gives later calls a new client. The old client ends with the last file that it is writing.
    pub(super) fn retire(&self) {
        self.cluster.current.lock().take_if(|current| Arc::ptr_eq(current, &self.running));
    }
}
