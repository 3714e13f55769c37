//! What the file sink needs of a catalog. There, a table lists its files, and has the last word on
//! their folder, their format and their partitions.

use std::fmt::Debug;
use std::sync::Arc;

use logweir_wal::{Clock, Consumer};
use serde_json::value::RawValue;

use super::FileSinkOptions;
use crate::event::template::Partition;
use crate::format::{Column, Encoder, Field, Format, Rows};
use crate::publish::{IntendedFile, Publisher};
use crate::store::{Store, Stores};
use crate::table::{Definition, SchemaStore};
use crate::{BoxError, Error, Result, TallyHandle};

/// A catalog's checked settings, which all runs of a sink share.
pub(crate) trait CatalogSettings: Debug + Send + Sync {
    /// The catalog's absolute folder, or its server's URL without any secret.
    fn location(&self) -> &str;

    /// The location, if it is a folder.
    fn folder(&self) -> Option<&str>;

    /// `blank` is the definition of a table without columns, `store` holds the catalog if that is a
    /// folder, and `mark` is from [`Publisher::new_mark`]. It does no I/O.
    fn open(
        &self,
        options: &FileSinkOptions,
        blank: &Definition,
        stores: Stores,
        clock: Arc<dyn Clock>,
        store: Arc<dyn Store>,
        mark: u64,
    ) -> Arc<dyn CatalogTables>;
}

/// The tables of a catalog, as one run knows them. Loading a schema renews that knowledge.
pub(crate) trait CatalogTables: SchemaStore {
    /// The tables in a namespace, with their full names.
    fn names(&self, namespace: &str) -> Result<Vec<String>>;

    /// Fails if the catalog does not answer.
    fn probe(&self) -> Result<()>;

    /// What has become of each table that the log has committed to. It changes nothing.
    fn review(&self, publisher: &Publisher, log: &Consumer) -> Result<Vec<(String, TableFate)>>;

    /// The files that hold the table's rows now. It fails if reading them would give other rows.
    fn data_files(&self, table: &str) -> Result<Vec<String>>;

    /// Tells the table, as it was last loaded, from any other that has had its name.
    fn table_id(&self, table: &str) -> String;

    /// The folder for new data files. `None` until the catalog has chosen one.
    fn data_folder(&self, table: &str) -> Option<String>;

    /// How to write files with these columns, which may be more than the table has yet. The result
    /// is cached for as long as `revision` stays the same.
    fn plan(&self, table: &str, fields: &[Field], revision: u64) -> Arc<dyn FilePlan>;

    /// Fails if the table cannot be partitioned as the settings say, with these columns.
    fn check_partitioning(&self, table: &str, fields: &[Field]) -> Result<()>;

    /// Whether files written by that plan do not fit the table as it was last loaded.
    fn is_plan_stale(&self, table: &str, fields: &[Field], revision: u64) -> bool;

    /// Learns what it needs to finish the files of an earlier run.
    fn recover(&self, publisher: &Publisher, log: &Consumer) -> Result<()>;

    /// The tables in which an earlier run may have [left files to remove](TableCommit::is_untidy).
    fn untidy_tables(&self, publisher: &Publisher, log: &Consumer) -> Result<Vec<String>>;

    /// Commits the files of some tables, and [releases](Publisher::release) them. An error is the
    /// log's.
    fn commit(
        &self,
        commits: &mut [TableCommit],
        publisher: &mut Publisher,
        tally: &TallyHandle,
        log: &mut Consumer,
    ) -> Result<()>;
}

/// What has become of a table since a log's last commit to it.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "iceberg"), allow(dead_code, reason = "only a catalog finds one"))]
pub(crate) enum TableFate {
    Kept,
    /// It is gone, or has no rows.
    Emptied,
    MadeAnew,
    RolledBack,
}

/// One table's files on their way through a commit.
pub(crate) struct TableCommit {
    pub table: String,
    /// The files that are not released yet.
    pub waiting: Vec<IntendedFile>,
    /// Whether the sink's settings have changed since all of those were written.
    #[cfg_attr(not(feature = "iceberg"), allow(dead_code))]
    pub is_outdated: bool,
    /// The files that were committed, and those whose events must be written again.
    pub released: Vec<IntendedFile>,
    /// Why files are still waiting.
    pub failure: Option<Error>,
    /// Whether files may be left to remove. A later commit does that, even one without files.
    pub is_untidy: bool,
}

/// How the data files of one table are written, with one schema and one partitioning.
pub(crate) trait FilePlan: Send + Sync {
    fn format(&self) -> &dyn Format;

    fn encoder(&self) -> Result<Box<dyn Encoder>, BoxError>;

    /// Equal for two plans that put each row into the same partition.
    fn partitioning_id(&self) -> u64;

    /// Why the table cannot take a row, if it cannot.
    fn refusal(&self, columns: &[Column], row: usize) -> Option<String>;

    /// Appends a row's [`Partition::key`].
    fn write_partition_key(&self, columns: &[Column], row: usize, key: &mut Vec<u8>);

    /// The folders of a partition below the data folder, each with a slash before it.
    fn partition_folders(&self, key: &[u8]) -> String;

    fn new_metrics(self: Arc<Self>) -> Box<dyn FileMetrics>;
}

/// Gathers what a table records about one data file.
pub(crate) trait FileMetrics: Send {
    fn add_rows(&mut self, parts: &[Rows<'_>]);

    /// Notes that a block starts at this byte of the file.
    fn add_block(&mut self, offset: u64);

    fn memory_bytes(&self) -> usize;

    /// What the file's intent keeps for the commit. The table must have the file's columns by now.
    fn finish(
        self: Box<Self>,
        table_id: String,
        partition: Option<&Partition>,
        opening_salt: u64,
    ) -> Box<RawValue>;
}
