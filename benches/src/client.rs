//! Posts events over HTTP. Requests are built beforehand, since the sender shares the agent's cores.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use logweir_crashtest::real::{Client, Reply};

/// How long one request may keep being refused before the run fails.
const RETRY_TIMEOUT: Duration = Duration::from_secs(120);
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
    request_with(None, &lines.concat())
}

/// Builds a request of JSON lines that have this `Content-Encoding`, if any.
pub fn request_with(encoding: Option<&str>, body: &[u8]) -> Vec<u8> {
    let mut headers = vec![("Content-Type", "application/x-ndjson")];
    headers.extend(encoding.map(|encoding| ("Content-Encoding", encoding)));
    Client::encode_post("/", &headers, body)
}

/// Sends each request until it gets a 200, and returns how many 503s were retried on the way.
pub fn post_all(address: SocketAddr, requests: &[Vec<u8>], connections: usize) -> Result<u64> {
    let next = AtomicUsize::new(0);
    let send = || -> Result<u64> {
        let mut client = connect(address)?;
        let mut retries = 0;
        while let Some(request) = requests.get(next.fetch_add(1, Ordering::Relaxed)) {
            // One failure spoils the run, so it stops the other senders too.
            retries += deliver(&mut client, address, request)
                .inspect_err(|_| next.store(requests.len(), Ordering::Relaxed))?;
        }
        Ok(retries)
    };
    thread::scope(|scope| {
        let senders: Vec<_> = (0..connections).map(|_| scope.spawn(send)).collect();
        senders.into_iter().map(|sender| sender.join().expect("a sender panicked")).sum()
    })
}

/// Connects to an HTTP source.
pub fn connect(address: SocketAddr) -> Result<Client> {
    Client::connect(address).with_context(|| format!("cannot connect to {address}"))
}

/// Sends a request until it gets a 200, and returns how many 503s were retried.
pub fn deliver(client: &mut Client, address: SocketAddr, request: &[u8]) -> Result<u64> {
    let started = Instant::now();
    let mut retries = 0;
    loop {
        let reply = client.request(request).context("a request got no reply")?;
        if reply.header("connection").is_some_and(|value| value.eq_ignore_ascii_case("close")) {
            *client = connect(address)?;
        }
        if reply.status != 503 || started.elapsed() > RETRY_TIMEOUT {
            return check(&reply).map(|()| retries);
        }
        thread::sleep(RETRY_PAUSE);
        retries += 1;
    }
}

/// Fails unless the reply has status 200.
pub fn check(reply: &Reply) -> Result<()> {
    ensure!(reply.status == 200, "a request got status {}: {}", reply.status, reply.body);
    Ok(())
}
