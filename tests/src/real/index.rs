//! A bulk server that keeps each document under its id, as Elasticsearch does.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::serve_http;
use crate::{Findings, workload};

type Documents = Mutex<HashMap<String, u64>>;

/// Serves until the process ends.
pub(super) struct BulkIndex {
    pub address: SocketAddr,
    documents: Arc<Documents>,
}

impl BulkIndex {
    pub(super) fn start() -> Result<Self> {
        let documents = Arc::<Documents>::default();
        let stored = documents.clone();
        Ok(Self { address: serve_http(move |body| index_bulk(body, &stored))?, documents })
    }

    pub(super) fn findings(&self) -> Findings {
        Findings {
            delivered: self.documents.lock().values().copied().collect(),
            ..Findings::default()
        }
    }
}

fn index_bulk(body: &[u8], documents: &Documents) -> Result<String> {
    let (mut lines, mut items) = (str::from_utf8(body)?.lines(), Vec::new());
    while let Some((action, document)) = lines.next().zip(lines.next()) {
        let action: Value = serde_json::from_str(action)?;
        let name = action["index"]["_id"].as_str().context("an action has no id")?;
        documents.lock().insert(name.into(), id_of(document).context("it was never sent")?);
        items.push(json!({ "index": { "_index": "events", "status": 201 } }));
    }
    // A request without a body asks for the index's settings, and finds none in this reply.
    Ok(json!({ "items": items }).to_string())
}

/// An event that is no JSON arrives as the text of one field.
fn id_of(document: &str) -> Option<u64> {
    workload::id_of(document).or_else(|| {
        let fields: Value = serde_json::from_str(document).ok()?;
        fields.as_object()?.values().find_map(|value| workload::id_of(value.as_str()?))
    })
}
