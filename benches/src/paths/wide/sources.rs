//! How an input gets into each source.

use std::fs;
use std::io::Write;
use std::net::{Ipv4Addr, TcpStream, UdpSocket};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::inputs::{Input, Packing};
use crate::avro_client;
use crate::client::{self, CONNECTIONS, EVENTS_PER_BATCH};
use crate::input::lines;
use crate::metered::{MeteredAgent, Usage};

const POLL_INTERVAL: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Stdin,
    Exec,
    Sequence,
    Tail,
    Spooldir,
    Http(Packing),
    FlumeJson,
    Avro,
    Tcp,
    Udp,
    Syslog,
}

/// A source's keys, and all that can be done for it before the clock starts.
pub struct Feed<'a> {
    pub keys: String,
    source: Source,
    input: &'a Input,
    requests: Vec<Vec<u8>>,
}

/// The keys of a source that listens on a free port.
pub fn listener(kind: &str) -> String {
    format!("type = '{kind}'\nlisten = '127.0.0.1:0'\n")
}

impl Source {
    pub fn prepare(self, input: &Input) -> Result<Feed<'_>> {
        let (path, dir) = (json!(input.path), json!(input.path.parent()));
        let keys = match self {
            Self::Stdin => "type = 'stdin'".into(),
            Self::Exec => format!("type = 'exec'\ncommand = ['cat', {path}]"),
            Self::Sequence => format!("type = 'sequence'\ncount = {}", input.events),
            Self::Tail => format!("type = 'tail'\npaths = [{path}]"),
            Self::Spooldir => {
                format!("type = 'spooldir'\ndir = {dir}\nwhen_done = 'keep'\nsettle_time = '1ms'")
            }
            Self::Http(_) => listener("http"),
            Self::FlumeJson => listener("http") + "handler = 'flume'",
            Self::Avro => listener("avro"),
            Self::Tcp => listener("tcp"),
            Self::Udp => listener("udp"),
            Self::Syslog => listener("syslog") + "protocol = 'tcp'",
        };
        let lines = lines(&input.bytes);
        let batches = lines.chunks(EVENTS_PER_BATCH);
        let requests = match self {
            Self::Http(packing) => batches.map(|lines| packed(packing, lines)).collect(),
            Self::FlumeJson => Ok(batches.map(flume_json).collect()),
            Self::Avro => avro_client::batches(&lines),
            Self::Udp => Ok(lines.iter().map(|line| line.to_vec()).collect()),
            _ => Ok(Vec::new()),
        }?;
        Ok(Feed { keys, source: self, input, requests })
    }
}

fn packed(packing: Packing, lines: &[&[u8]]) -> Result<Vec<u8>> {
    Ok(client::request_with(packing.content_encoding(), &packing.pack(&lines.concat())?))
}

fn flume_json(lines: &[&[u8]]) -> Vec<u8> {
    let event = |line: &&[u8]| json!({"headers": {"host": "web-01"}, "body": String::from_utf8_lossy(line.trim_ascii_end())});
    client::request_with(
        None,
        json!(Vec::from_iter(lines.iter().map(event))).to_string().as_bytes(),
    )
}

impl Feed<'_> {
    /// Sends the input, and ends the agent. If a source does not acknowledge its input, this first
    /// waits for the sink's one file in `out`.
    pub fn run(&self, mut agent: MeteredAgent, out: &Path) -> Result<Usage> {
        match self.source {
            Source::Stdin | Source::Exec | Source::Sequence => return agent.wait(),
            Source::Tail | Source::Spooldir => wait_for_file(&mut agent, out)?,
            Source::Http(_) | Source::FlumeJson => {
                client::post_all(agent.address()?, &self.requests, CONNECTIONS)?;
            }
            Source::Avro => avro_client::send_all(agent.address_of("avro")?, &self.requests)?,
            Source::Tcp | Source::Syslog => {
                TcpStream::connect(agent.address_of("tcp")?)?.write_all(&self.input.bytes)?;
                wait_for_file(&mut agent, out)?;
            }
            Source::Udp => {
                let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
                socket.connect(agent.address_of("udp")?)?;
                for datagram in &self.requests {
                    socket.send(datagram)?;
                }
            }
        }
        agent.stop()
    }
}

fn wait_for_file(agent: &mut MeteredAgent, out: &Path) -> Result<()> {
    agent.poll_until("a published file", POLL_INTERVAL, || {
        let mut files = fs::read_dir(out).into_iter().flatten().flatten();
        Ok(files.any(|file| file.path().extension() == Some("txt".as_ref())))
    })
}
