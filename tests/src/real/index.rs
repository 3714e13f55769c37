//! A bulk server that keeps each document under its id, as Elasticsearch does.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{Findings, workload};

type Documents = Mutex<HashMap<String, u64>>;

/// Serves until the process ends.
pub(super) struct Index {
    pub address: SocketAddr,
    documents: Arc<Documents>,
}

impl Index {
    pub(super) fn start() -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let index = Self { address: listener.local_addr()?, documents: Arc::default() };
        let documents = index.documents.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let documents = documents.clone();
                thread::spawn(move || serve(stream, &documents));
            }
        });
        Ok(index)
    }

    pub(super) fn findings(&self) -> Findings {
        Findings {
            delivered: self.documents.lock().values().copied().collect(),
            ..Findings::default()
        }
    }
}

/// It ends with an error when the agent hangs up.
fn serve(stream: TcpStream, documents: &Documents) -> Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut body = Vec::new();
        loop {
            let line =
                stream.by_ref().lines().next().context("the agent has gone")??.to_lowercase();
            match line.strip_prefix("content-length: ") {
                Some(length) => body.resize(length.parse()?, 0),
                None if line.is_empty() => break,
                None => {}
            }
        }
        stream.read_exact(&mut body)?;
        let (mut lines, mut items) = (str::from_utf8(&body)?.lines(), Vec::new());
        while let Some((action, document)) = lines.next().zip(lines.next()) {
            let action: Value = serde_json::from_str(action)?;
            let name = action["index"]["_id"].as_str().context("an action has no id")?;
            documents.lock().insert(name.into(), id_of(document).context("it was never sent")?);
            items.push(json!({ "index": { "_index": "events", "status": 201 } }));
        }
        // A request without a body asks for the index's settings, and finds none in this reply.
        let json = json!({ "items": items }).to_string();
        let reply = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{json}", json.len());
        stream.get_mut().write_all(reply.as_bytes())?;
    }
}

/// An event that is no JSON arrives as the text of one field.
fn id_of(document: &str) -> Option<u64> {
    workload::id_of(document).or_else(|| {
        let fields: Value = serde_json::from_str(document).ok()?;
        fields.as_object()?.values().find_map(|value| workload::id_of(value.as_str()?))
    })
}
