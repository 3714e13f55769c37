//! The metastore's servers, and who we are to them.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fmt};

use super::connection::Connection;
use super::{Client, Failure};
use crate::store::HdfsOptions;
use crate::{Error, MetastoreOptions, Result};

const DEFAULT_PORT: u16 = 9083;

pub(super) struct Server {
    host: String,
    port: u16,
}

impl Server {
    fn parse(uri: &str) -> Option<Self> {
        let address = uri.strip_prefix("thrift://")?.trim_end_matches('/');
        let (host, port) = match address.rsplit_once(':').filter(|_| !address.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok().filter(|port| *port > 0)?),
            None => (address, DEFAULT_PORT),
        };
        let is_host = !host.is_empty() && !host.contains(['/', '@', ',', ' ']);
        is_host.then(|| Self { host: host.to_lowercase(), port })
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "thrift://{}:{}", self.host, self.port)
    }
}

pub(crate) struct Servers {
    pub(super) list: Vec<Server>,
    /// The index of the server to try first.
    preferred: AtomicUsize,
    pub options: MetastoreOptions,
}

impl Servers {
    /// Where `options` have no user or login, those for HDFS apply.
    pub(crate) fn new(mut options: MetastoreOptions, hdfs: &HdfsOptions) -> Result<Self> {
        let list = options.uris.iter().map(|uri| Server::parse(uri)).collect::<Option<Vec<_>>>();
        let Some(list) = list.filter(|list| !list.is_empty()) else {
            let problem = "give one or more servers, as in [\"thrift://hms:9083\"]";
            return Err(Error::setting("metastore.uris", problem));
        };
        match (&options.service_principal, &options.kerberos, &options.user) {
            (None, Some(_), _) => {
                let problem = "Kerberos needs the server's principal; give the value of `hive.metastore.kerberos.principal`, such as \"hive/_HOST@EXAMPLE.COM\"";
                return Err(Error::setting("metastore.service_principal", problem));
            }
            (Some(_), _, Some(_)) => {
                let problem = "with Kerberos, the login is the user; leave it out";
                return Err(Error::setting("metastore.user", problem));
            }
            _ => {}
        }
        options.kerberos = options.kerberos.or(hdfs.kerberos.clone());
        options.user = match options.kerberos.as_ref().zip(options.service_principal.as_ref()) {
            Some((login, _)) => login.principal.split(['/', '@']).next().map(Into::into),
            None => options.user.or(hdfs.user.clone()),
        };
        Ok(Self { list, preferred: AtomicUsize::new(0), options })
    }

    /// The owner of what we create.
    pub(crate) fn user(&self) -> String {
        let from_environment =
            || ["HADOOP_USER_NAME", "USER"].iter().find_map(|it| env::var(it).ok());
        self.options.user.clone().or_else(from_environment).unwrap_or("logweir".into())
    }

    /// Connects to the first server that answers.
    pub(crate) fn connect(&self) -> Result<Client<'_>, Failure> {
        let (first, mut problems) = (self.preferred.load(Ordering::Relaxed), Vec::new());
        for index in (first..self.list.len()).chain(0..first) {
            match self.greet(index) {
                Ok(client) => {
                    self.preferred.store(index, Ordering::Relaxed);
                    return Ok(client);
                }
                Err(failure) => problems.push((index, failure.to_string())),
            }
        }
        problems.sort();
        Err(Failure::Broken(Vec::from_iter(problems.into_iter().map(|it| it.1)).join("; ")))
    }

    /// Makes the next connection start at the next server.
    pub(crate) fn rotate(&self) {
        let next = self.preferred.load(Ordering::Relaxed) + 1;
        self.preferred.store(next % self.list.len(), Ordering::Relaxed);
    }

    fn greet(&self, index: usize) -> Result<Client<'_>, Failure> {
        let (options, server) = (&self.options, &self.list[index]);
        let broken = |error| Failure::Broken(format!("{server}: {error}"));
        let host = server.host.trim_matches(['[', ']']);
        let connection = Connection::open(host, server.port, options.connect_timeout);
        let mut client = Client { connection: connection.map_err(broken)?, server };
        match &options.service_principal {
            Some(principal) => {
                let principal = principal.replace("/_HOST", &format!("/{host}"));
                client.connection.log_in(&principal, options.kerberos.as_ref()).map_err(broken)?;
            }
            None => client.act_as(&self.user())?,
        }
        client.connection.set_timeout(options.call_timeout);
        Ok(client)
    }
}
