//! Whether the indexes that a sink writes to hold any document at all.

use reqwest::Method;
use serde_json::Value;

use super::endpoint::Cluster;

/// Asks the first endpoint that answers with JSON about the indexes that match `pattern`.
pub(super) async fn is_empty(cluster: &Cluster, pattern: &str) -> bool {
    for endpoint in 0..cluster.endpoint_count() {
        if let Some(is_empty) = ask_endpoint(cluster, endpoint, pattern).await {
            return is_empty;
        }
    }
    false
}

async fn ask_endpoint(cluster: &Cluster, endpoint: usize, name: &str) -> Option<bool> {
    let ask = async |method, names: &[&str]| {
        let answer = cluster.request(endpoint, method, names, None).await.ok()?;
        serde_json::from_slice::<Value>(&answer.body).ok()
    };
    let is_zero = |answer: &Value| {
        answer["count"] == 0 && answer["_shards"]["successful"] == answer["_shards"]["total"]
    };
    let counted = ask(Method::GET, &[name, "_count"]).await?;
    if !is_zero(&counted) {
        return Some(counted["error"]["type"] == "index_not_found_exception");
    }
    // A count misses the documents that came since the last refresh.
    Some(
        ask(Method::POST, &[name, "_refresh"]).await?["_shards"]["failed"] == 0
            && is_zero(&ask(Method::GET, &[name, "_count"]).await?),
    )
}
