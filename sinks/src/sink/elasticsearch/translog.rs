//! Makes a bulk reply durable where the server has not.
//!
//! An index with `index.translog.durability: async` answers before it syncs, and a crash of its
//! node then loses documents that were reported as written.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reqwest::Method;
use serde_json::Value;

use super::cluster::{Answer, Cluster};

const SETTING: &str = "index.translog.durability";
const KNOWN_FOR: Duration = Duration::from_secs(5);
const KNOWN_MAX: usize = 10_000;
/// A flush waits for a shard that is down, and would then succeed without the lost documents.
/// No node dies, starts and recovers within this time.
const FLUSH_TIME_MAX: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Durability {
    Request,
    Async,
    Hidden,
}

#[derive(Default)]
pub(super) struct Translogs {
    known: Mutex<HashMap<String, (Durability, Instant)>>,
    warned: Mutex<Vec<Durability>>,
}

impl Translogs {
    /// Call this right after the reply. On an error, the request must be sent again.
    pub(super) async fn secure(
        &self,
        indexes: &BTreeSet<String>,
        cluster: &Cluster,
        endpoint: usize,
    ) -> Result<(), String> {
        // Serverless has neither the setting nor the flush.
        for index in indexes.iter().filter(|_| !cluster.is_serverless()) {
            let started = Instant::now();
            if self.durability(index, cluster, endpoint).await? == Durability::Async {
                let flushed = flush(index, cluster, endpoint).await.and_then(|()| {
                    (started.elapsed() < FLUSH_TIME_MAX)
                        .then_some(())
                        .ok_or("it was too slow".into())
                });
                flushed.map_err(|problem| {
                    format!("the index {index} needs a flush, which failed ({problem}); set its {SETTING} to `request`")
                })?;
            }
        }
        Ok(())
    }

    async fn durability(
        &self,
        index: &str,
        cluster: &Cluster,
        endpoint: usize,
    ) -> Result<Durability, String> {
        let known = self.known.lock().get(index).copied();
        if let Some((durability, _)) = known.filter(|(_, asked)| asked.elapsed() < KNOWN_FOR) {
            return Ok(durability);
        }
        let path = [index, "_settings", SETTING];
        let answer = cluster.ask(endpoint, Method::GET, &path, None).await;
        let durability = match answer.map_err(|silence| silence.problem)? {
            Answer { status: 200, body } if says_async(&body) => Durability::Async,
            Answer { status: 200, .. } => Durability::Request,
            // Not remembered, since the index may be made at any moment.
            Answer { status: 404, .. } => return Ok(Durability::Request),
            Answer { status: status @ (408 | 429 | 500 | 502..), body } => {
                return Err(cluster.refusal(status, &body).to_string());
            }
            Answer { .. } => Durability::Hidden,
        };
        self.warn_once(durability, index);
        let mut known = self.known.lock();
        if known.len() == KNOWN_MAX {
            known.clear();
        }
        known.insert(index.into(), (durability, Instant::now()));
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

async fn flush(index: &str, cluster: &Cluster, endpoint: usize) -> Result<(), String> {
    let answer = cluster.ask(endpoint, Method::POST, &[index, "_flush"], None).await;
    let Answer { status, body } = answer.map_err(|silence| silence.problem)?;
    let shards = serde_json::from_slice::<Value>(&body).unwrap_or_default()["_shards"].take();
    let is_whole =
        status == 200 && shards["failed"] == 0 && shards["successful"].as_u64() > Some(0);
    is_whole.then_some(()).ok_or_else(|| cluster.refusal(status, &body).to_string())
}
