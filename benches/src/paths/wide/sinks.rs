//! Where each sink delivers to, and how its events are counted.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::configuration;
use super::sources::listener;
use crate::bench::{Bench, count_rows};
use crate::bulk_server::BulkServer;

const TEXT: &str = "type = 'files'\npath = 'out'\nformat = 'text'\n";

pub enum Sink {
    Files {
        path: &'static str,
        keys: String,
    },
    /// Plain text, which is published with the last event.
    OneFile,
    Null,
    Logger,
    Elasticsearch,
    /// To a second agent, which shares the cores but whose CPU is not counted.
    Avro {
        compression: &'static str,
    },
    /// To a second agent, as with `Avro`.
    Http {
        format: &'static str,
    },
}

/// A sink's keys, and whatever receives its events.
pub struct Destination<'a> {
    pub keys: String,
    count: Count<'a>,
}

/// Counts the events that arrived, given the standard error of the agent, which has ended.
type Count<'a> = Box<dyn FnOnce(&str) -> Result<u64> + 'a>;

impl<'a> Destination<'a> {
    fn new(keys: String, count: impl FnOnce(&str) -> Result<u64> + 'a) -> Self {
        Self { keys, count: Box::new(count) }
    }

    /// How many events arrived.
    pub fn count(self, stderr: &str) -> Result<u64> {
        (self.count)(stderr)
    }
}

impl Sink {
    pub fn prepare<'a>(
        &self,
        bench: &'a Bench,
        events: u64,
        dir: &'a Path,
    ) -> Result<Destination<'a>> {
        let in_files = move |_: &str| count_rows(&bench.logweir, &dir.join("out"));
        let receiver = |scheme: &str, keys: &str| -> Result<(_, Count<'a>)> {
            let home = dir.join("receiver");
            fs::create_dir(&home)?;
            let mut agent = bench.agent(&home, &configuration(&(listener(scheme) + keys), TEXT))?;
            let address = agent.address_of(scheme)?;
            let count = move |_: &str| {
                agent.stop().and_then(|_| count_rows(&bench.logweir, &home.join("out")))
            };
            Ok((address, Box::new(count)))
        };
        Ok(match self {
            Self::Files { path, keys } => {
                Destination::new(format!("type = 'files'\npath = '{path}'\n{keys}"), in_files)
            }
            Self::OneFile => {
                Destination::new(format!("{TEXT}roll = {{ count = {events}, size = 0 }}"), in_files)
            }
            Self::Null => {
                Destination::new(format!("type = 'null'\nlog_every = {events}"), move |stderr| {
                    Ok(events
                        * stderr.matches(&format!(": {events} events are discarded")).count()
                            as u64)
                })
            }
            Self::Logger => Destination::new("type = 'logger'".into(), |stderr| {
                Ok(stderr.matches("Mozilla").count() as u64)
            }),
            Self::Elasticsearch => {
                let server = BulkServer::start(events)?;
                let endpoint = format!("http://{}", server.address);
                let keys =
                    format!("type = 'elasticsearch'\nindex = 'a'\nendpoints = ['{endpoint}']");
                Destination::new(keys, move |_| server.check().map(|()| events))
            }
            Self::Avro { compression } => {
                let compression = format!("compression = '{compression}'");
                let (address, count) = receiver("avro", &compression)?;
                Destination::new(
                    format!("type = 'avro'\naddress = '{address}'\n{compression}"),
                    count,
                )
            }
            Self::Http { format } => {
                let (address, count) = receiver("http", "")?;
                let keys = format!("type = 'http'\nurl = 'http://{address}'\nformat = '{format}'");
                Destination::new(keys, count)
            }
        })
    }
}
