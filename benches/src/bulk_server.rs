//! A bulk server that stores nothing. It shares cores with the agent, so it does as little as it can.

use std::io::BufRead;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};
use logweir_crashtest::real::serve_http;

const ITEM: &str = r#"{"index":{"_index":"events","status":201}},"#;

/// Serves until the process ends.
pub struct BulkServer {
    /// The address on which the server listens.
    pub address: SocketAddr,
    arrivals_by_id: Arc<[AtomicU8]>,
}

impl BulkServer {
    /// Starts a server that accepts the first `events` of the standard workload. It closes the
    /// connection on any other event, so with 0 it acts as a cluster that is down.
    pub fn start(events: u64) -> Result<Self> {
        let arrivals_by_id: Arc<[_]> = (0..events).map(|_| AtomicU8::new(0)).collect();
        let counted = arrivals_by_id.clone();
        let address = serve_http(move |body| {
            // A request without a body asks for an index's settings, and finds none in this reply.
            let items = ITEM.repeat(count_arrivals(body, &counted)?);
            Ok(format!(r#"{{"items":[{}]}}"#, items.trim_end_matches(',')))
        })?;
        Ok(Self { address, arrivals_by_id })
    }

    /// Fails unless each event came exactly once.
    pub fn check(&self) -> Result<()> {
        let wrong = self.arrivals_by_id.iter().filter(|count| count.load(Relaxed) != 1).count();
        ensure!(wrong == 0, "{wrong} events did not reach the server exactly once");
        Ok(())
    }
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
