//! Flushes the indexes whose writes are not yet durable when the server replies.
//!
//! An index with `index.translog.durability: async` replies before its fsync, and a crash of its
//! node then loses documents that were reported as written.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reqwest::Method;
use serde_json::Value;

use super::endpoint::{Endpoint, EndpointResponse};

const SETTING: &str = "index.translog.durability";
const CACHE_TIME: Duration = Duration::from_secs(5);
const CACHED_INDEXES_MAX: usize = 10_000;
/// A slower flush does not count. A flush waits for a shard that is down, and would then succeed
/// without the lost documents. No node can crash, restart and recover within this time.
const FLUSH_TIME_MAX: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Durability {
    Request,
    Async,
    /// The user may not read the setting.
    Hidden,
}

#[derive(Default)]
pub(super) struct Translogs {
    cache: Mutex<HashMap<String, (Durability, Instant)>>,
    warned: Mutex<Vec<Durability>>,
}

impl Translogs {
    /// Call this right after the reply. On an error, the request must be sent again.
    pub(super) async fn make_durable(
        &self,
        indexes: &BTreeSet<String>,
        endpoint: &Endpoint,
    ) -> Result<(), String> {
        // Serverless has neither the setting nor the flush.
        if endpoint.is_serverless() {
            return Ok(());
        }
        for index in indexes {
            let started = Instant::now();
            if self.durability(index, endpoint).await? == Durability::Async {
                let mut flushed = flush(index, endpoint).await;
                if flushed.is_ok() && started.elapsed() >= FLUSH_TIME_MAX {
                    flushed = Err("it was too slow".into());
                }
                flushed.map_err(|problem| {
                    format!("the index {index} needs a flush, which failed ({problem}); set its {SETTING} to `request`")
                })?;
            }
        }
        Ok(())
    }

    async fn durability(&self, index: &str, endpoint: &Endpoint) -> Result<Durability, String> {
        let cached = self.cache.lock().get(index).copied();
        if let Some((durability, _)) = cached.filter(|(_, asked)| asked.elapsed() < CACHE_TIME) {
            return Ok(durability);
        }
        let path = [index, "_settings", SETTING];
        let EndpointResponse { status, body, .. } =
            endpoint.request(Method::GET, &path, None).await?;
        let durability = match status {
            200 if says_async(&body) => Durability::Async,
            200 => Durability::Request,
            // Not cached, since the index may be created at any moment.
            404 => return Ok(Durability::Request),
            408 | 429 | 500 | 502.. => return Err(endpoint.error(status, &body).to_string()),
            _ => Durability::Hidden,
        };
        self.warn_once(durability, index);
        let mut cache = self.cache.lock();
        if cache.len() == CACHED_INDEXES_MAX {
            cache.clear();
        }
        cache.insert(index.into(), (durability, Instant::now()));
        Ok(durability)
    }

    fn warn_once(&self, durability: Durability, index: &str) {
        let mut warned = self.warned.lock();
        match durability {
            _ if warned.contains(&durability) => return,
            Durability::Request => {}
            Durability::Async => tracing::warn!(
                "the index {index} has an asynchronous translog, so each request is followed by a flush; {SETTING} = request is faster"
            ),
            Durability::Hidden => tracing::warn!(
                "the settings of the index {index} cannot be read, so its translog is taken to be synchronous; grant `view_index_metadata` to have that checked"
            ),
        }
        warned.push(durability);
    }
}

fn says_async(body: &[u8]) -> bool {
    let settings: Value = serde_json::from_slice(body).unwrap_or_default();
    settings.as_object().into_iter().flat_map(|indexes| indexes.values()).any(|index| {
        let durability = index["settings"]["index"]["translog"]["durability"].as_str();
        durability.is_some_and(|durability| durability.eq_ignore_ascii_case("async"))
    })
}

async fn flush(index: &str, endpoint: &Endpoint) -> Result<(), String> {
    let EndpointResponse { status, body, .. } =
        endpoint.request(Method::POST, &[index, "_flush"], None).await?;
    let shards = serde_json::from_slice::<Value>(&body).unwrap_or_default()["_shards"].take();
    let is_whole =
        status == 200 && shards["failed"] == 0 && shards["successful"].as_u64() > Some(0);
    if is_whole { Ok(()) } else { Err(endpoint.error(status, &body).to_string()) }
}
