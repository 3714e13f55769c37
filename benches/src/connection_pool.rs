//! Many connections with small requests, on one thread so that the agent has the rest of the CPU.

use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use logweir_crashtest::real::Client;
use nix::poll::{PollFd, PollFlags, ppoll};

use crate::client;

const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

/// When requests are due.
#[derive(Clone, Copy)]
pub enum Schedule {
    /// Whenever a connection is free.
    Flat,
    /// This many a second, evenly spaced, whether or not earlier requests were answered.
    Steady(f64),
}

/// Open connections, each of which is free or waits for a reply.
pub struct ConnectionPool {
    free: Vec<Client>,
    /// The busy connections, each with the time at which its request was due.
    waiting: Vec<(Client, Instant)>,
}

impl ConnectionPool {
    /// Opens the connections.
    pub fn connect(address: SocketAddr, connections: usize) -> Result<Self> {
        let free = (0..connections).map(|_| client::connect(address)).collect::<Result<_>>()?;
        Ok(Self { free, waiting: Vec::new() })
    }

    /// Sends the requests that fall due within `time`, cycling through `requests`, and returns
    /// their latencies.
    ///
    /// Latency counts from when a request was due, not from when a connection was free for it. So a
    /// stall shows in every request that it delayed, which avoids coordinated omission.
    pub fn post(
        &mut self,
        requests: &[Vec<u8>],
        schedule: Schedule,
        time: Duration,
    ) -> Result<Vec<Duration>> {
        let (started, mut sent, mut latencies) = (Instant::now(), 0, Vec::new());
        loop {
            let now = Instant::now();
            let due = match schedule {
                Schedule::Flat => now,
                Schedule::Steady(rate) => started + Duration::from_secs_f64(sent as f64 / rate),
            };
            let is_over = due >= started + time;
            if is_over && self.waiting.is_empty() {
                return Ok(latencies);
            } else if is_over || self.free.is_empty() {
                let answered = self.receive(REPLY_TIMEOUT, &mut latencies)?;
                ensure!(answered > 0, "no request was answered in {REPLY_TIMEOUT:?}");
            } else if due > now {
                self.receive(due - now, &mut latencies)?;
            } else if let Some(mut connection) = self.free.pop() {
                connection.send(&requests[sent % requests.len()])?;
                self.waiting.push((connection, due));
                sent += 1;
            }
        }
    }

    /// Waits at most `timeout` for replies, and returns how many came.
    fn receive(&mut self, timeout: Duration, latencies: &mut Vec<Duration>) -> Result<usize> {
        let mut polled: Vec<_> = (self.waiting.iter())
            .map(|(connection, _)| PollFd::new(connection.as_fd(), PollFlags::POLLIN))
            .collect();
        ppoll(&mut polled, Some(timeout.into()), None)?;
        let arrived = Instant::now();
        let ready: Vec<_> = (0..polled.len()).filter(|&n| polled[n].any() != Some(false)).collect();
        for &index in ready.iter().rev() {
            let (mut connection, due) = self.waiting.swap_remove(index);
            client::check(&connection.receive()?)?;
            latencies.push(arrived - due);
            self.free.push(connection);
        }
        Ok(ready.len())
    }
}
