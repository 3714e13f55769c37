//! The table that the sink's settings describe, and whether an existing one is that table.

use std::collections::HashSet;
use std::io;

use logweir_wal::Cause;
use parking_lot::Mutex;

use super::client::{Client, Failure, Servers};
use super::objects::{FORMATS, HiveFormat, Stored, Table, TableName};
use crate::event::template::Template;
use crate::store::split_url;
use crate::table::hive::{format_name, hadoop_location};
use crate::{Error, FileSinkOptions, Result};

const WARNINGS_MAX: usize = 1000;

/// What all runs of a sink share.
pub(crate) struct MetastoreTable {
    pub(super) servers: Servers,
    pub(super) name: TableName,
    /// The table's folder, as the sink's store spells it.
    pub(super) folder: String,
    /// The partition keys in lower case, as the metastore has them.
    pub(super) keys: Vec<String>,
    format: &'static HiveFormat,
    warned: Mutex<HashSet<String>>,
}

impl MetastoreTable {
    /// `None` for a sink without a metastore.
    pub(crate) fn new(sink: &FileSinkOptions, template: &Template) -> Result<Option<Self>> {
        let Some(options) = &sink.metastore else { return Ok(None) };
        let refuse = |key, problem| Err(Error::setting(key, problem));
        if sink.catalog.is_some() {
            return refuse("metastore", "the table is in a catalog already; leave it out");
        }
        if template.makes_many_tables() {
            let problem = "it makes a table for each value of an escape, and `metastore` names one table; make that folder a partition, as in `service=%{service}`, or give each table a sink with a `filter`";
            return refuse("path", problem);
        }
        if template.has_plain_folders() {
            let problem = "a metastore needs every folder below the table to be `key=value`; write them as in `dt=%Y-%m-%d/hour=%H`";
            return refuse("path", problem);
        }
        let keys = Vec::from_iter(template.partition_keys().iter().map(|key| key.to_lowercase()));
        let is_plain =
            |key: &String| key.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
        let usable =
            HashSet::<_>::from_iter(keys.iter().filter(|it| !it.is_empty() && is_plain(it)));
        if usable.len() < keys.len() {
            let problem = "a metastore needs partition keys that differ, with only letters, digits and `_`; rename them";
            return refuse("path", problem);
        }
        let is_ours = |it: &&HiveFormat| it.name == format_name(&*sink.format);
        let Some(format) = FORMATS.iter().find(is_ours) else {
            return refuse("format", "a table in a metastore needs columns; use orc or parquet");
        };
        let Some(name) = TableName::parse(&options.table) else {
            let problem = "give a database and a table, as in `logs.web`, with only letters, digits and `_` in each";
            return refuse("metastore.table", problem);
        };
        let servers = Servers::new(options.clone(), &sink.store_options.hdfs)?;
        let (base, names) = template.table_names();
        let folder = names.iter().flatten().fold(base.to_owned(), |path, name| path + "/" + name);
        Ok(Some(Self { servers, name, folder, keys, format, warned: Mutex::default() }))
    }

    /// Fails if no server answers, or if its table is not the sink's. It changes nothing.
    pub(crate) fn check(&self) -> Result<()> {
        let found = self.servers.connect().and_then(|mut client| self.find(&mut client));
        found.map(drop).map_err(|failure| self.error(failure))
    }

    /// The table without columns, as we create it.
    pub(super) fn blank(&self) -> Table {
        let (owner, location) = (self.servers.user(), hadoop_location(&self.folder));
        Table::external(&self.name, &owner, &location, self.format, &self.keys)
    }

    /// The metastore's table, if it exists. It fails if that is not the sink's.
    pub(super) fn find(&self, client: &mut Client<'_>) -> Result<Option<Table>, Failure> {
        let table = client.table(&self.name)?;
        let Some(problem) = table.as_ref().and_then(|it| self.contradiction(it)) else {
            return Ok(table);
        };
        Err(Error::Contradiction { table: self.name.to_string(), problem }.into())
    }

    fn contradiction(&self, table: &Table) -> Option<String> {
        let (keys, location) = (table.partition_keys(), hadoop_location(&self.folder));
        let is_transactional =
            table.property("transactional").is_some_and(|it| it.eq_ignore_ascii_case("true"));
        let (problem, remedy) = if is_transactional {
            ("it is transactional, so only Hive may add files to it".into(), "")
        } else if !is_same_place(&location, table.location()) {
            let has = Some(table.location()).filter(|it| !it.is_empty()).unwrap_or("no folder");
            (format!("it lies in {has}, and the path gives {location}"), "change `path`, or ")
        } else if table.input_format() != self.format.input {
            let (has, wanted) = (table.input_format(), self.format.name);
            (format!("it is read by `{has}`, and the sink writes {wanted}"), "change `format`, or ")
        } else if keys != self.keys {
            let (has, wanted) = (keys.join(", "), self.keys.join(", "));
            let problem = format!("its partition keys are ({has}), and the path gives ({wanted})");
            (problem, "change `path`, or ")
        } else if table.has_buckets() {
            ("it has buckets, which the sink's files would break".into(), "")
        } else if table.property("spark.sql.sources.provider").is_some() {
            let problem = "Spark made it with `USING`, and so would not see new columns";
            (problem.into(), "create it with `STORED AS`, or ")
        } else {
            return None;
        };
        Some(format!("in the metastore {problem}; {remedy}name a new table in `metastore.table`"))
    }

    pub(super) fn error(&self, failure: Failure) -> Error {
        let Failure::Sink(error) = failure else {
            let cause = Cause::new(io::Error::other(failure.to_string()));
            return Error::Metastore { table: self.name.to_string(), cause };
        };
        error
    }

    /// Logs a warning about the table, unless it was logged before.
    pub(super) fn warn(&self, warning: String) {
        let mut warned = self.warned.lock();
        if warned.len() >= WARNINGS_MAX {
            warned.clear();
        }
        if warned.insert(warning.clone()) {
            tracing::warn!("the table {} in the metastore: {warning}", self.name);
        }
    }
}

/// Whether two of Hadoop's locations are one folder. The server fills in a host that `ours` lacks.
pub(super) fn is_same_place(ours: &str, theirs: &str) -> bool {
    let (ours, theirs) = (place(ours), place(theirs));
    ours.0 == theirs.0 && (ours.1.is_empty() || ours.1 == theirs.1) && ours.2 == theirs.2
}

/// The scheme, the host and the names, each in one spelling.
fn place(location: &str) -> (String, String, Vec<&str>) {
    let without_host = || location.split_once(':').unwrap_or(("file", location));
    let (address, path) = split_url(location).unwrap_or_else(without_host);
    let address = address.to_lowercase();
    let (scheme, host) = address.split_once("://").unwrap_or((&address, ""));
    let scheme = if matches!(scheme, "s3a" | "s3n") { "s3" } else { scheme };
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => _ = names.pop(),
            _ => names.push(name),
        }
    }
    (scheme.into(), host.trim_end_matches(":8020").into(), names)
}
