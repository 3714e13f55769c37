//! Posts events over HTTP/1.1. It shares cores with the agent, so it does as little as it can.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

/// How long one request may stall, or keep being refused, before the run fails.
const PATIENCE: Duration = Duration::from_secs(120);
const RETRY_PAUSE: Duration = Duration::from_millis(10);

/// How many events a sender of batches puts in a request.
pub const EVENTS_PER_BATCH: usize = 1000;
/// How many connections a sender of batches has.
pub const CONNECTIONS: usize = 4;

/// Builds requests of a thousand lines each.
pub fn batches(lines: &[&[u8]]) -> Vec<Vec<u8>> {
    lines.chunks(EVENTS_PER_BATCH).map(request).collect()
}

/// Builds a whole request, head and body, from lines that keep their line ends.
pub fn request(lines: &[&[u8]]) -> Vec<u8> {
    request_with("", &lines.concat())
}

/// Builds a request with further `headers`, each of which ends with CRLF.
pub fn request_with(headers: &str, body: &[u8]) -> Vec<u8> {
    let head = format!(
        "POST / HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/x-ndjson\r\n{headers}Content-Length: {}\r\n\r\n",
        body.len()
    );
    [head.as_bytes(), body].concat()
}

/// Sends each request until it gets a 200, and returns how many 503s were retried on the way.
pub fn post_all(address: SocketAddr, requests: &[Vec<u8>], connections: usize) -> Result<u64> {
    let next = AtomicUsize::new(0);
    let send = || -> Result<u64> {
        let mut connection = Connection::open(address)?;
        let mut retries = 0;
        while let Some(request) = requests.get(next.fetch_add(1, Ordering::Relaxed)) {
            // One failure spoils the run, so it stops the other senders too.
            retries += connection
                .deliver(request)
                .inspect_err(|_| next.store(requests.len(), Ordering::Relaxed))?;
        }
        Ok(retries)
    };
    thread::scope(|scope| {
        let senders: Vec<_> = (0..connections).map(|_| scope.spawn(send)).collect();
        senders.into_iter().map(|sender| sender.join().expect("a sender panicked")).sum()
    })
}

/// A keep-alive connection, with at most one request in flight.
pub struct Connection {
    address: SocketAddr,
    stream: BufReader<TcpStream>,
}

struct Reply {
    status: u16,
    body: Vec<u8>,
    closes: bool,
}

impl Reply {
    fn check(&self) -> Result<()> {
        let Self { status, body, .. } = self;
        ensure!(*status == 200, "a request got status {status}: {}", String::from_utf8_lossy(body));
        Ok(())
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.get_ref().as_fd()
    }
}

impl Connection {
    /// Connects.
    pub fn open(address: SocketAddr) -> Result<Self> {
        let stream =
            TcpStream::connect(address).with_context(|| format!("cannot connect to {address}"))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(Self { address, stream: BufReader::new(stream) })
    }

    /// Sends a request, and does not wait.
    pub fn send(&mut self, request: &[u8]) -> Result<()> {
        self.stream.get_mut().write_all(request).context("cannot send a request")
    }

    /// Waits for the reply, which must be a 200.
    pub fn receive(&mut self) -> Result<()> {
        self.read_reply()?.check()
    }

    /// Sends a request until it gets a 200, and returns how many 503s were retried.
    pub fn deliver(&mut self, request: &[u8]) -> Result<u64> {
        let started = Instant::now();
        let mut retries = 0;
        loop {
            self.send(request)?;
            let reply = self.read_reply().context("cannot read a reply")?;
            if reply.closes {
                *self = Self::open(self.address)?;
            }
            if reply.status != 503 || started.elapsed() > PATIENCE {
                return reply.check().map(|()| retries);
            }
            thread::sleep(RETRY_PAUSE);
            retries += 1;
        }
    }

    fn read_reply(&mut self) -> Result<Reply> {
        let line = self.read_line()?;
        let status = line.split(' ').nth(1).and_then(|code| code.parse().ok());
        let status = status.with_context(|| format!("{line:?} is not a status line"))?;
        let mut reply = Reply { status, body: Vec::new(), closes: false };
        while let Some((name, value)) = self.read_line()?.to_ascii_lowercase().split_once(':') {
            match (name, value.trim()) {
                ("content-length", length) => reply.body.resize(length.parse()?, 0),
                ("connection", "close") => reply.closes = true,
                ("transfer-encoding", coding) => bail!("this client cannot read a {coding} reply"),
                _ => {}
            }
        }
        self.stream.read_exact(&mut reply.body)?;
        Ok(reply)
    }

    fn read_line(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(self.stream.read_line(&mut line)? > 0, "the connection was closed");
        Ok(line)
    }
}
