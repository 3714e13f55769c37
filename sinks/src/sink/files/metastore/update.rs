//! One attempt to bring the metastore's table up to date with its folder.

use std::collections::HashSet;
use std::io;
use std::time::{Duration, SystemTime};

use logweir_orc::Field;

use super::client::{Client, Failure};
use super::objects::{CHANGED_AT, Stored, Table};
use super::partitions::PartitionFolder;
use super::table::is_same_place;
use super::{MetastoreTable, columns};
use crate::common::error::Context;
use crate::table::{FolderSchemas, SchemaStore};
use crate::{Error, Store};

/// A table has this property from its creation until the folders that were there before it are
/// registered, so that any writer finishes that after a crash.
pub(super) const INCOMPLETE: &str = "logweir.incomplete";
/// Each round but the last makes a change, or loses a race for one.
const ROUNDS_MAX: usize = 16;
const PARTITIONS_PER_CALL_MAX: usize = 100;
/// Each partition carries a copy of the table's columns.
const COLUMNS_PER_CALL_MAX: usize = 10_000;

type Result<T> = std::result::Result<T, Failure>;

#[derive(Default)]
pub(super) struct Outcome {
    /// The folders that need nothing more.
    pub finished: Vec<String>,
    pub failure: Option<Error>,
    pub has_connected: bool,
}

struct Update<'a> {
    wanted: &'a MetastoreTable,
    store: &'a dyn Store,
    client: Client<'a>,
    /// The files' columns, as they were last read.
    fields: Vec<Field>,
    /// The latest refusal that did not stop the other work.
    refusal: Option<Failure>,
}

/// Creates the table or adds its columns, and registers the partitions in `folders`.
pub(super) fn update(wanted: &MetastoreTable, store: &dyn Store, folders: &[String]) -> Outcome {
    let mut finished = Vec::new();
    let client = wanted.servers.connect();
    let has_connected = client.is_ok();
    let updated = client.and_then(|client| {
        let mut update = Update { wanted, store, client, fields: Vec::new(), refusal: None };
        let updated = update.run(folders, &mut finished).and(update.refusal.map_or(Ok(()), Err));
        // A server that takes connections may still have lost its database.
        updated.inspect_err(|_| wanted.servers.rotate())
    });
    Outcome { finished, has_connected, failure: updated.err().map(|failure| wanted.error(failure)) }
}

impl Update<'_> {
    fn run(&mut self, folders: &[String], finished: &mut Vec<String>) -> Result<()> {
        let mut partitions = Vec::new();
        for folder in folders.iter().filter(|folder| **folder != self.wanted.folder) {
            match PartitionFolder::of(folder, self.wanted) {
                Some(partition) => partitions.push(partition),
                None => self.wanted.warn(format!(
                    "{folder} is from an earlier `path`, so it is not registered; run `MSCK REPAIR TABLE` on its own table"
                )),
            }
        }
        let Some(mut table) = self.settle_table(folders)? else {
            finished.extend_from_slice(folders);
            return Ok(());
        };
        let has_columns = self.refusal.is_none();
        let refused = self.register(&mut table, &partitions)?;
        if has_columns {
            finished.extend(folders.iter().filter(|it| !refused.contains(*it)).cloned());
        }
        if table.property(INCOMPLETE).is_some() {
            let earlier = PartitionFolder::list(self.wanted, self.store)?;
            if self.register(&mut table, &earlier)?.is_empty() {
                self.mark_complete()?;
            }
        }
        Ok(())
    }

    /// Reads the files' columns, and returns whether the folder has any.
    fn read_fields(&mut self) -> Result<bool> {
        let folder = &self.wanted.folder;
        let stored = FolderSchemas::new(self.store, &[], 0).load(folder)?;
        let Some(definition) = stored.definition else {
            let damaged = || Err(io::Error::other("it is damaged, until a new file rebuilds it"));
            let is_new = if stored.version == 0 { Ok(false) } else { damaged() };
            return Ok(is_new.or_store("read the schema of", folder)?);
        };
        let mut warnings = Vec::new();
        self.fields = columns::declarable(&definition.fields(), &mut warnings);
        warnings.into_iter().for_each(|warning| self.wanted.warn(warning));
        Ok(true)
    }

    /// Returns the table once it has the files' columns, or they were refused. `None` if there are
    /// no files. `new` are the folders that will be registered anyway.
    ///
    /// Both sides are read again after each change. So if a server that takes no condition lets us
    /// overwrite a column of another logweir, the next round puts it back.
    fn settle_table(&mut self, new: &[String]) -> Result<Option<Table>> {
        let mut may_change_types = true;
        for _ in 0..ROUNDS_MAX {
            let found = self.wanted.find(&mut self.client)?;
            if !self.read_fields()? {
                return Ok(None);
            }
            let (old, mut warnings) = (found.iter().flat_map(Table::columns), Vec::new());
            let old = Vec::from_iter(old);
            let mut columns = columns::merge(&old, &self.fields, &mut warnings);
            warnings.into_iter().for_each(|warning| self.wanted.warn(warning));
            if !may_change_types {
                columns[..old.len()].clone_from_slice(&old);
            }
            let Some(table) = found else {
                self.create(self.wanted.blank().with_columns(columns), new)?;
                continue;
            };
            if columns == old {
                return Ok(Some(table));
            }
            let changes_types = !columns.starts_with(&old);
            match self.alter(&table, table.with_columns(columns)) {
                // By default, Hive 2 takes a struct with another member for an incompatible type.
                Err(Failure::Refused { message, .. })
                    if changes_types && message.contains("types incompatible") =>
                {
                    may_change_types = false;
                    self.wanted.warn(format!(
                        "it lacks some members of structs, since {message}; set `hive.metastore.disallow.incompatible.col.type.changes` to false on the server"
                    ));
                }
                Err(refusal @ Failure::Refused { .. }) => {
                    self.refusal = Some(refusal);
                    return Ok(Some(table));
                }
                altered => altered?,
            }
        }
        Err(overtaken())
    }

    fn create(&mut self, table: Table, new: &[String]) -> Result<()> {
        let new = HashSet::<_>::from_iter(new);
        let all = PartitionFolder::list(self.wanted, self.store)?;
        let has_earlier = all.iter().any(|partition| !new.contains(&partition.path));
        let table = table.with_property(INCOMPLETE, has_earlier.then_some("true"));
        self.client.create(&self.wanted.name, table, &self.wanted.servers.user())
    }

    /// Replaces `old` by `new`, or else does nothing because `old` is out of date.
    fn alter(&mut self, old: &Table, new: Table) -> Result<()> {
        let changed_at = old.property(CHANGED_AT);
        let second: u64 = changed_at.and_then(|it| it.parse().ok()).unwrap_or(0);
        let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        // The condition would miss a change in the same second as the last, so let that second pass.
        let left = Duration::from_secs(second.saturating_add(1)).saturating_sub(now());
        std::thread::sleep(left.min(Duration::from_secs(1)));
        if self.wanted.find(&mut self.client)?.as_ref() != Some(old) {
            return Ok(());
        }
        let next = now().as_secs().max(second.saturating_add(1)).to_string();
        let new = new.with_property(CHANGED_AT, Some(&next));
        let altered = self.client.alter(&self.wanted.name, new, changed_at);
        if let Err(Failure::Refused { .. }) = altered
            && self.wanted.find(&mut self.client)?.as_ref() != Some(old)
        {
            return Ok(());
        }
        altered
    }

    fn mark_complete(&mut self) -> Result<()> {
        for _ in 0..ROUNDS_MAX {
            let table = self.settle_table(&[])?.filter(|it| it.property(INCOMPLETE).is_some());
            let Some(table) = table else { return Ok(()) };
            self.alter(&table, table.clone().with_property(INCOMPLETE, None))?;
        }
        Err(overtaken())
    }

    /// Returns the folders whose partitions the server refuses. They do not hold up the others.
    fn register(&mut self, table: &mut Table, all: &[PartitionFolder]) -> Result<HashSet<String>> {
        let count = COLUMNS_PER_CALL_MAX / table.columns().len().max(1);
        let mut batches = Vec::from_iter(all.chunks(count.clamp(1, PARTITIONS_PER_CALL_MAX)));
        let mut refused = HashSet::new();
        while let Some(batch) = batches.pop() {
            match (self.register_batch(table, batch), batch) {
                (Err(Failure::Refused { id, message }), [partition]) => {
                    if partition.has_files(self.store)? {
                        let path = &partition.path;
                        let message =
                            format!("{message}; correct that, or move {path} out of the table");
                        self.refusal = Some(Failure::Refused { id, message });
                        refused.insert(path.clone());
                    }
                }
                (Err(Failure::Refused { .. }), _) => {
                    batches.extend(batch.chunks(batch.len().div_ceil(2)));
                }
                (registered, _) => registered?,
            }
        }
        Ok(refused)
    }

    fn register_batch(&mut self, table: &mut Table, batch: &[PartitionFolder]) -> Result<()> {
        let MetastoreTable { name, folder, .. } = self.wanted;
        let root = table.location().trim_end_matches('/').to_owned();
        let location = |it: &PartitionFolder| format!("{root}{}", &it.path[folder.len()..]);
        let new = batch.iter().map(|it| table.partition(&it.values, &location(it)));
        self.client.add_partitions(name, new.collect())?;

        // A partition that existed may lack columns: another writer added it during our `CASCADE`,
        // or added the columns without one. Hive and Trino would read them as null.
        for _ in 0..ROUNDS_MAX {
            let mut found = self.client.partitions(name, batch.iter().map(|it| &*it.name))?;
            found.retain(|it| {
                batch.iter().any(|ours| is_same_place(&location(ours), it.location()))
            });
            for ours in batch {
                if !found.iter().any(|it| is_same_place(&location(ours), it.location())) {
                    self.wanted.warn(format!(
                        "its partition {} lies in another folder, so queries miss the files in {}; move them there, or change the partition's location",
                        ours.name, ours.path
                    ));
                }
            }
            let columns = table.columns();
            found.retain(|partition| {
                let has = partition.columns();
                has != columns && columns::merge(&has, &self.fields, &mut Vec::new()) != has
            });
            if found.is_empty() {
                return Ok(());
            }
            let widened = found.iter().map(|it| it.with_columns(columns.clone()));
            self.client.alter_partitions(name, widened.collect())?;
            // That may have undone a `CASCADE`, so look at the latest columns.
            *table = self.settle_table(&[])?.ok_or_else(overtaken)?;
        }
        Err(overtaken())
    }
}

fn overtaken() -> Failure {
    Failure::Broken(
        "other writers keep changing it, or the server does not keep our changes".into(),
    )
}
