//! Headers that say who sent an event, and to which port.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};

use crate::CancellationToken;

const LOOKUP_TIME_MAX: Duration = Duration::from_secs(1);
/// A lookup cannot be cancelled, so it keeps its permit until the resolver gives up.
const LOOKUPS_AT_ONCE: usize = 128;
const NAMES_MAX: usize = 1 << 16;

/// Which headers about its sender each event gets. By default it gets none.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct SenderHeaders {
    /// The name of a header for the sender's IP address.
    pub ip: Option<String>,
    /// The name of a header for the sender's IP address and port.
    pub address: Option<String>,
    /// The name of a header for the sender's host name by reverse DNS, or else its IP address.
    pub name: Option<String>,
    /// The name of a header for the local port on which the event arrived.
    pub port: Option<String>,
}

/// The local port that a sender reached, and the headers that its events get.
#[derive(Debug, Default)]
pub(crate) struct SenderInfo {
    pub port: u16,
    headers: Vec<(String, String)>,
}

impl SenderInfo {
    pub(crate) fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

/// Makes the headers about senders, with a cache of their host names.
#[derive(Debug)]
pub(crate) struct SenderLookup {
    headers: SenderHeaders,
    names: Mutex<HashMap<IpAddr, String>>,
    lookups: Arc<Semaphore>,
}

impl SenderLookup {
    pub(crate) fn new(headers: SenderHeaders) -> Arc<Self> {
        let lookups = Arc::new(Semaphore::new(LOOKUPS_AT_ONCE));
        Arc::new(Self { headers, names: Mutex::default(), lookups })
    }

    /// Once `overdue` is cancelled, the IP address stands in for a name that is not cached.
    pub(super) async fn sender(
        &self,
        peer: SocketAddr,
        local: SocketAddr,
        overdue: &CancellationToken,
    ) -> SenderInfo {
        let (wanted, ip) = (self.headers.clone(), peer.ip().to_canonical());
        let mut headers = Vec::new();
        headers.extend(wanted.ip.map(|header| (header, ip.to_string())));
        let address = SocketAddr::new(ip, peer.port());
        headers.extend(wanted.address.map(|header| (header, address.to_string())));
        headers.extend(wanted.port.map(|header| (header, local.port().to_string())));
        if let Some(header) = wanted.name {
            let name = tokio::select! {
                biased;
                name = self.name_of(ip) => name,
                () = overdue.cancelled() => ip.to_string(),
            };
            headers.push((header, name));
        }
        SenderInfo { port: local.port(), headers }
    }

    pub(crate) async fn name_of(&self, ip: IpAddr) -> String {
        if let Some(known) = self.names.lock().get(&ip) {
            return known.clone();
        }
        let found = tokio::time::timeout(LOOKUP_TIME_MAX, self.look_up(ip)).await;
        let name = found.ok().flatten().unwrap_or_else(|| ip.to_string());
        let mut names = self.names.lock();
        if names.len() == NAMES_MAX {
            names.clear();
        }
        names.entry(ip).or_insert(name).clone()
    }

    /// Uses a thread of its own, since a runtime that shuts down would wait for a blocking task.
    async fn look_up(&self, ip: IpAddr) -> Option<String> {
        let permit = self.lookups.clone().acquire_owned().await;
        let (answer, answered) = oneshot::channel();
        let resolve = move || {
            let _permit = permit;
            answer.send(dns_lookup::lookup_addr(&ip).ok())
        };
        std::thread::Builder::new().name("lookup".into()).spawn(resolve).ok()?;
        answered.await.ok()?
    }
}
