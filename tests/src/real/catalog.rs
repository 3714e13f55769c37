//! Where an Iceberg sink's tables go instead of the configured ones, and how they are found again.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use logweir::wal::LocalDisk;
use serde_json::Value;

use super::PATIENCE;
use crate::Findings;
use crate::iceberg::folder::files_under;
use crate::iceberg::{TableReader, list, location};

#[derive(Debug, Clone)]
pub(super) enum Catalog {
    /// A new folder catalog in the scratch folder.
    Folder,
    Rest(RestCatalog),
}

/// New namespaces in the configured server. The harness removes nothing there.
#[derive(Debug, Clone)]
pub(super) struct RestCatalog {
    url: String,
    /// The start of each namespace's name.
    pub prefix: String,
    /// The configured name, as a table's name without a namespace.
    table: String,
}

impl Catalog {
    pub(super) fn new(catalog: &str, table: &str, unique_name: &str) -> Result<Self> {
        match catalog.split_once("://") {
            None | Some(("file", _)) => Ok(Self::Folder),
            Some(("http", _)) => Ok(Self::Rest(RestCatalog {
                url: catalog.trim_end_matches('/').into(),
                prefix: format!("logweir_crashtest_{unique_name}"),
                table: without_dots(table),
            })),
            Some(_) => bail!(
                "the harness reads only a local catalog or one at `http://`; give one of those"
            ),
        }
    }

    /// Adds what a sink's tables hold. `folder` is the sink's own in the scratch folder.
    pub(super) fn add_findings(
        &self,
        reader: &mut TableReader,
        findings: &mut Findings,
        folder: &Path,
        run: &str,
        sink: &str,
    ) -> Result<()> {
        let Self::Rest(rest) = self else {
            return Ok(reader.add_folder_catalog(findings, &LocalDisk, folder)?);
        };
        let tables = rest.tables(&rest.namespace(run, sink));
        for table in tables.with_context(|| format!("cannot read the tables at {}", rest.url))? {
            let folder = location(&table);
            ensure!(
                folder.starts_with('/'),
                "the harness cannot read {folder}; use a catalog with a local warehouse"
            );
            reader.add_tables(
                findings,
                &LocalDisk,
                [&table],
                files_under(&LocalDisk, folder.as_ref())?,
            );
        }
        Ok(())
    }
}

impl RestCatalog {
    fn namespace(&self, run: &str, sink: &str) -> String {
        // A sink's name may have letters that a catalog refuses or folds.
        let sink: String = sink.bytes().map(|byte| format!("{byte:02x}")).collect();
        format!("{}_{}_{sink}", self.prefix, run.replace('-', "_"))
    }

    /// The sink's `table` for one run.
    pub(super) fn table(&self, run: &str, sink: &str) -> String {
        format!("{}.{}", self.namespace(run, sink), self.table)
    }

    /// The metadata of each table in a namespace.
    fn tables(&self, namespace: &str) -> Result<Vec<Value>> {
        let config = self.get("config")?;
        let prefix = ["overrides", "defaults"].iter().find_map(|it| config[it]["prefix"].as_str());
        let prefix = prefix.map(|prefix| format!("{prefix}/")).unwrap_or_default();
        let path = format!("{prefix}namespaces/{namespace}/tables");
        let load = |table: &Value| {
            let name = table["name"].as_str().context("a table has no name")?;
            Ok(self.get(&format!("{path}/{name}"))?["metadata"].clone())
        };
        list(&self.get(&path)?["identifiers"]).iter().map(load).collect()
    }

    /// Null if there is no such thing. With HTTP/1.0, the reply is not cut into chunks.
    fn get(&self, path: &str) -> Result<Value> {
        let url = format!("{}/v1/{path}", self.url);
        let (host, target) = url["http://".len()..].split_once('/').unwrap_or_default();
        let mut stream = TcpStream::connect(host).or_else(|error| match error.kind() {
            std::io::ErrorKind::InvalidInput => TcpStream::connect((host, 80)),
            _ => Err(error),
        })?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(format!("GET /{target} HTTP/1.0\r\nHost: {host}\r\n\r\n").as_bytes())?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply)?;
        let (head, body) = reply.split_once("\r\n\r\n").context("its reply is cut off")?;
        match head.split(' ').nth(1).unwrap_or_default() {
            "200" => Ok(serde_json::from_str(body)?),
            "404" => Ok(Value::Null),
            status => bail!(
                "it answers {path} with status {status}, and the harness sends no credentials"
            ),
        }
    }
}

/// Replaces each dot that is not in a placeholder.
fn without_dots(template: &str) -> String {
    let part = |part: &str| {
        let (text, placeholder) = part.split_at(part.find("%{").unwrap_or(part.len()));
        text.replace('.', "_") + placeholder
    };
    template.split_inclusive('}').map(part).collect()
}
