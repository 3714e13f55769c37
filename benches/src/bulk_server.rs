//! A bulk server that stores nothing. It shares cores with the agent, so it does as little as it can.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::thread;

use anyhow::{Context, Result, ensure};

const ITEM: &str = r#"{"index":{"_index":"events","status":201}},"#;

/// Serves until the process ends.
pub struct BulkServer {
    /// Where it listens.
    pub address: SocketAddr,
    arrivals_by_id: Arc<[AtomicU8]>,
}

impl BulkServer {
    /// Starts a server that takes the first `events` of the standard workload. It hangs up on
    /// any other, so one for no events is a cluster that is down.
    pub fn start(events: u64) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let arrivals_by_id: Arc<[_]> = (0..events).map(|_| AtomicU8::new(0)).collect();
        let server =
            Self { address: listener.local_addr()?, arrivals_by_id: arrivals_by_id.clone() };
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let arrivals_by_id = arrivals_by_id.clone();
                thread::spawn(move || serve(stream, &arrivals_by_id));
            }
        });
        Ok(server)
    }

    /// Fails unless each event came exactly once.
    pub fn check(&self) -> Result<()> {
        let wrong = self.arrivals_by_id.iter().filter(|count| count.load(Relaxed) != 1).count();
        ensure!(wrong == 0, "{wrong} events did not reach the server exactly once");
        Ok(())
    }
}

fn serve(stream: TcpStream, arrivals_by_id: &[AtomicU8]) -> Result<()> {
    stream.set_nodelay(true)?;
    let (mut stream, mut body) = (BufReader::new(stream), Vec::new());
    loop {
        body.resize(read_head(&mut stream)?, 0);
        stream.read_exact(&mut body)?;
        // A request without a body asks for an index's settings, and finds none in this reply.
        let items = ITEM.repeat(count_arrivals(&body, arrivals_by_id)?);
        let json = format!(r#"{{"items":[{}]}}"#, items.trim_end_matches(','));
        let reply = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{json}", json.len());
        stream.get_mut().write_all(reply.as_bytes())?;
    }
}

/// Returns the length of the body.
fn read_head(stream: &mut impl BufRead) -> Result<usize> {
    let mut length = 0;
    for line in stream.lines() {
        match line?.to_ascii_lowercase().as_str() {
            "" => return Ok(length),
            line => {
                length = line.strip_prefix("content-length: ").map_or(Ok(length), str::parse)?
            }
        }
    }
    anyhow::bail!("the connection was closed")
}

fn count_arrivals(mut lines: &[u8], arrivals_by_id: &[AtomicU8]) -> Result<usize> {
    let mut count = 0;
    while lines.skip_until(b'\n')? > 0 {
        let rest = lines.strip_prefix(br#"{"id":"#).context("a document has no id")?;
        let digits = rest.iter().take_while(|byte| byte.is_ascii_digit());
        let id = digits.fold(0, |id, digit| id * 10 + usize::from(digit - b'0'));
        arrivals_by_id.get(id).context("an id is unknown")?.fetch_add(1, Relaxed);
        lines.skip_until(b'\n')?;
        count += 1;
    }
    Ok(count)
}
