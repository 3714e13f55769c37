//! Whether the indexes that a sink writes to hold any document at all.

use reqwest::Method;
use serde_json::Value;

use super::ElasticsearchSink;
use super::cluster::Cluster;
use crate::net::remote::Reactor;

impl ElasticsearchSink {
    /// Whether each index that the settings can name is known to be missing or empty. That takes the
    /// rights to count and to refresh, and without them the answer is no.
    pub fn has_no_documents(&self) -> bool {
        let (Some(name), Ok(reactor)) =
            (self.mapping.index_wildcard(), Reactor::new("logweir-bulk"))
        else {
            return false;
        };
        let look = |endpoint| reactor.block_on(is_empty(&self.cluster, endpoint, &name));
        let is_empty = (0..self.cluster.endpoint_count()).find_map(look);
        self.cluster.disconnect();
        is_empty == Some(true)
    }
}

/// `None` if the endpoint gives no JSON.
async fn is_empty(cluster: &Cluster, endpoint: usize, name: &str) -> Option<bool> {
    let ask = async |method, names: &[&str]| {
        let answer = cluster.ask(endpoint, method, names, None).await.ok()?;
        serde_json::from_slice::<Value>(&answer.body).ok()
    };
    let is_none = |answer: &Value| {
        answer["count"] == 0 && answer["_shards"]["successful"] == answer["_shards"]["total"]
    };
    let counted = ask(Method::GET, &[name, "_count"]).await?;
    if !is_none(&counted) {
        return Some(counted["error"]["type"] == "index_not_found_exception");
    }
    // A count misses the documents that came since the last refresh.
    Some(
        ask(Method::POST, &[name, "_refresh"]).await?["_shards"]["failed"] == 0
            && is_none(&ask(Method::GET, &[name, "_count"]).await?),
    )
}
