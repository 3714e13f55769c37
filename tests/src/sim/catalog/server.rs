//! A REST catalog in memory. It never loses what it has accepted.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::ROOT;
use super::metadata::{self, Refusal, text};

pub(super) type Reply = (u16, Vec<u8>);

#[derive(Debug, Clone)]
pub(super) struct Request {
    pub method: String,
    /// What follows `/v1/` in the URL, without the query.
    pub path: String,
    pub body: Value,
}

#[derive(Debug, Default)]
pub(super) struct Server {
    /// Whether a new table gets other field ids than those of the request.
    pub renumbers: bool,
    /// Whether a table that is created again gets a new folder.
    pub has_unique_locations: bool,
    /// The metadata of each table, by the table's path in a request.
    pub tables: BTreeMap<String, Value>,
    pub namespaces: BTreeSet<String>,
    pub tables_created: u64,
}

impl Server {
    pub(super) fn answer(&mut self, Request { method, path, body }: &Request) -> Reply {
        match (method.as_str(), &Vec::from_iter(path.split('/'))[..]) {
            ("GET", ["config"]) => ok(json!({ "defaults": {}, "overrides": {} })),
            ("GET", ["namespaces"]) => {
                ok(json!({ "namespaces": Vec::from_iter(self.namespaces.iter().map(|it| [it])) }))
            }
            ("POST", ["namespaces"]) => {
                if self.namespaces.insert(text(&body["namespace"][0]).into()) {
                    return ok(json!({ "namespace": body["namespace"] }));
                }
                error(409, "AlreadyExistsException", "the namespace exists")
            }
            ("GET" | "POST", ["namespaces", _, "tables", _]) => self.load_or_commit(path, body),
            (_, ["namespaces", namespace, ..]) if !self.namespaces.contains(*namespace) => {
                error(404, "NoSuchNamespaceException", "there is no such namespace")
            }
            ("GET", ["namespaces", namespace]) => ok(json!({ "namespace": [namespace] })),
            ("POST", ["namespaces", namespace, "tables"]) => self.create(namespace, body),
            _ => error(400, "BadRequestException", &format!("no route for {method} {path}")),
        }
    }

    fn create(&mut self, namespace: &str, request: &Value) -> Reply {
        let name = text(&request["name"]);
        let path = format!("namespaces/{namespace}/tables/{name}");
        if self.tables.contains_key(&path) {
            return error(409, "AlreadyExistsException", "the table exists");
        }
        self.tables_created += 1;
        let uuid = format!("00000000-0000-4000-8000-{:012x}", self.tables_created);
        let mut location = format!("file:{ROOT}/{namespace}/{name}");
        if self.has_unique_locations {
            location += &format!("-{}", self.tables_created);
        }
        self.tables.insert(path.clone(), metadata::create(request, uuid, location, self.renumbers));
        self.load_or_commit(&path, &Value::Null)
    }

    fn load_or_commit(&mut self, path: &str, request: &Value) -> Reply {
        let Some(table) = self.tables.get_mut(path) else {
            return error(404, "NoSuchTableException", "there is no such table");
        };
        if !request.is_null() {
            match metadata::commit(table, request) {
                Ok(changed) => *table = changed,
                Err(Refusal::Conflict(why)) => return error(409, "CommitFailedException", &why),
                Err(Refusal::Invalid(why)) => return error(400, "ValidationException", &why),
            }
        }
        let file = format!("{}/metadata/current.metadata.json", text(&table["location"]));
        let table = serde_json::to_string(table).expect("it is JSON");
        (200, format!(r#"{{"metadata-location":"{file}","metadata":{table}}}"#).into())
    }
}

fn ok(body: Value) -> Reply {
    (200, body.to_string().into())
}

pub(super) fn error(code: u16, kind: &str, message: &str) -> Reply {
    let body = json!({ "error": { "code": code, "type": kind, "message": message } });
    (code, body.to_string().into())
}
