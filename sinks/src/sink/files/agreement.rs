//! Makes sure that a table has a file's columns before that file is published.
//!
//! The table's definition is read again whenever drafts are sealed. If we have columns that it
//! lacks, they are added by compare-and-swap. If another writer was first, we adopt its columns,
//! learn again from the events in our drafts, and retry. The drafts are then encoded again from the
//! log.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;

use logweir_wal::{Cause, Consumer, Positions};

use super::context::RunContext;
use super::drafts::{Draft, Drafts};
use super::look_ahead::LookAhead;
use super::tables::{FoundTable, contradiction};
use crate::table::{Definition, SchemaComparison, TABLE_KEYS, TableRegistry};
use crate::{Error, Result};

/// A race is lost only when another writer succeeds, so only a faulty store causes this many.
const ATTEMPTS_MAX: usize = 32;
/// A parsed definition can be large, so only this many are held at once.
const TABLES_AT_ONCE: usize = 32;
const PLAIN_FOLDERS_MAX: usize = 10_000;

/// By table: the keys whose types changed when the table's columns replaced ours.
type ChangedKeys = BTreeMap<String, BTreeSet<String>>;

/// The result of one attempt. A table that is in none of its fields has lost a race.
#[derive(Default)]
struct AgreementAttempt {
    agreed: BTreeSet<String>,
    failed: BTreeMap<String, Error>,
    adopted: ChangedKeys,
}

#[derive(Default)]
pub(super) struct SchemaAgreement {
    /// For a format without columns: a cache of the folders that hold no table with columns.
    plain_folders: HashSet<String>,
}

impl SchemaAgreement {
    /// Afterwards, each sealed draft's table has that draft's columns. Drafts whose tables could not
    /// be given them are postponed.
    pub(super) fn agree(
        &mut self,
        look_ahead: &mut LookAhead,
        drafts: &mut Drafts,
        cx: &mut RunContext,
        log: &mut Consumer,
    ) -> Result<()> {
        let is_columnar = cx.settings.options.format.is_columnar();
        if is_columnar {
            // A lost file may be from an earlier run, so inference may not have seen its events.
            let positions = drafts.positions_where(Draft::awaits_rewrite);
            learn_again(&positions, &ChangedKeys::new(), drafts, cx, log)?;
        }
        let mut agreed = BTreeSet::new();
        for number in 1.. {
            if drafts.sealed().iter().any(|it| !cx.decoder.registry.is_final(&it.place.table)) {
                look_ahead.read(drafts, cx, log)?;
            }
            agreed.retain(|table: &String| cx.decoder.registry.is_final(table));
            let tables = drafts.sealed().iter().map(|draft| &draft.place.table);
            let open = BTreeSet::from_iter(tables.filter(|it| !agreed.contains(*it)).cloned());
            if open.is_empty() {
                break;
            }
            let mut attempt = AgreementAttempt::default();
            for tables in Vec::from_iter(open).chunks(TABLES_AT_ONCE) {
                if number > ATTEMPTS_MAX {
                    attempt.failed.extend(tables.iter().map(|table| gave_up(table)));
                } else if is_columnar {
                    attempt.add_columns(tables, cx, log);
                } else {
                    self.keep_out_of_tables(tables, &mut attempt, cx);
                }
            }
            agreed.append(&mut attempt.agreed);
            drafts.postpone_tables(&attempt.failed, &mut cx.outbox.retry);
            if !attempt.adopted.is_empty() {
                let positions =
                    drafts.positions_where(|it| attempt.adopted.contains_key(&it.place.table));
                learn_again(&positions, &attempt.adopted, drafts, cx, log)?;
                // What inference had learned from the events ahead was dropped with our columns.
                look_ahead.rewind();
            }
        }
        Ok(())
    }

    /// Files without columns would break a table that has them.
    fn keep_out_of_tables(
        &mut self,
        tables: &[String],
        attempt: &mut AgreementAttempt,
        cx: &RunContext,
    ) {
        if self.plain_folders.len() >= PLAIN_FOLDERS_MAX {
            self.plain_folders.clear();
        }
        let unchecked = tables.iter().filter(|table| !self.plain_folders.contains(*table));
        for (table, found) in look_up_each(unchecked, cx) {
            match found {
                Ok(_) => _ = self.plain_folders.insert(table.clone()),
                Err(error @ Error::Contradiction { .. }) => {
                    attempt.failed.insert(table.clone(), error);
                }
                // Such a sink may be allowed only to write. Any other failure shows when it writes.
                Err(_) => {}
            }
        }
        let passed = tables.iter().filter(|table| !attempt.failed.contains_key(*table));
        attempt.agreed.extend(passed.cloned());
    }
}

impl AgreementAttempt {
    fn add_columns(&mut self, tables: &[String], cx: &mut RunContext, log: &Consumer) {
        let mut changes = Vec::new();
        for (table, found) in look_up_each(tables.iter(), cx) {
            cx.decoder.tables.unadopted.remove(table);
            match found.and_then(|found| self.propose(table, found, &mut cx.decoder.registry)) {
                Ok(change) => changes.extend(change.map(|change| (table, change))),
                Err(error) => _ = self.failed.insert(table.clone(), error),
            }
        }

        let registry = &cx.decoder.registry;
        let schemas = cx.decoder.schema_store(cx.outbox.publisher.new_mark(log));
        // Returns the durable version that has our columns, or `None` after a lost race.
        let apply = |table: &str, (found, proposal): (FoundTable, Option<Definition>)| {
            let mut version = found.stored.version;
            if let Some(definition) = proposal {
                if !schemas.swap(table, &found.stored, &definition)? {
                    return Ok(None);
                }
                version += 1;
            } else if registry.durable_version(table) == version {
                return Ok(Some(version));
            }
            schemas.make_durable(table, &found.stored, version).map(|()| Some(version))
        };
        let apply = |(table, change): (&String, _)| (table.clone(), apply(table, change));
        let versions = cx.outbox.publisher.for_each(changes, apply);
        drop(schemas);
        for (table, version) in versions {
            match version {
                Ok(None) => {}
                Ok(Some(version)) => {
                    cx.decoder.registry.note_durable(&table, version);
                    if cx.decoder.tables.memos.remove(&table).is_some() {
                        cx.outbox.publisher.forget(&format!("{TABLE_KEYS}{table}"));
                    }
                    self.agreed.insert(table);
                }
                Err(error) => _ = self.failed.insert(table, error),
            }
        }
    }

    /// Makes our columns final. Returns `found`, with the new definition that the table needs for
    /// them, if any. Returns `None` if we had to adopt the table's columns instead.
    fn propose(
        &mut self,
        table: &str,
        found: FoundTable,
        registry: &mut TableRegistry,
    ) -> Result<Option<(FoundTable, Option<Definition>)>> {
        let is_known = !registry.is_new(table);
        if is_known {
            registry.finalize(table);
        }
        let ours = registry.table(table);
        let comparison = match found.definition() {
            _ if !is_known || found.must_be_adopted => SchemaComparison::Diverged,
            Some(definition) => definition.compare(&ours),
            None => SchemaComparison::Extends,
        };
        let proposal = match comparison {
            SchemaComparison::Covered if found.stored.definition.is_some() => None,
            SchemaComparison::Covered | SchemaComparison::Extends => {
                let mut definition = found.definition().unwrap_or(registry.blank()).clone();
                definition.time_unit = ours.time_unit;
                definition.extend(&ours);
                Some(definition)
            }
            SchemaComparison::Diverged => {
                registry.adopt(table, found.definition()).map_err(contradiction(table))?;
                self.adopted
                    .insert(table.into(), ours.keys_with_other_type(&registry.table(table)));
                return Ok(None);
            }
        };
        Ok(Some((found, proposal)))
    }
}

fn look_up_each<'t>(
    tables: impl Iterator<Item = &'t String>,
    RunContext { settings, decoder, outbox }: &RunContext,
) -> Vec<(&'t String, Result<FoundTable>)> {
    outbox.publisher.for_each(tables.collect(), |table| (table, decoder.look_up(table, settings)))
}

/// Shows inference these events once more. Values that no longer fit, because the types of their
/// keys have `changed`, are counted as mismatches now.
fn learn_again(
    positions: &Positions,
    changed: &ChangedKeys,
    drafts: &mut Drafts,
    cx: &mut RunContext,
    log: &mut Consumer,
) -> Result<()> {
    let (settings, mut from) = (cx.settings.clone(), 0);
    while let Some(batch) = log.read(positions, from, 1 << 16)? {
        drafts.survey(&Vec::from_iter(batch.iter()), cx, log, |row_batches| {
            for row_batch in &mut *row_batches {
                let keys = changed.get(&row_batch.table_path);
                row_batch.mismatches.retain(|name, _| keys.is_some_and(|it| is_under(name, it)));
            }
            settings.tally.edit().count_mismatches(row_batches, &settings.remedies);
        })?;
        from = batch.end_position();
    }
    Ok(())
}

/// Whether a dotted name is one of the keys, or names a field inside one.
fn is_under(name: &[u8], keys: &BTreeSet<String>) -> bool {
    let name = String::from_utf8_lossy(name);
    let mut ends = name.match_indices('.').map(|(dot, _)| dot).chain([name.len()]);
    ends.any(|end| keys.contains(&name[..end]))
}

fn gave_up(table: &str) -> (String, Error) {
    let problem = format!("other writers were first {ATTEMPTS_MAX} times in a row");
    let cause = Cause::new(io::Error::other(problem));
    (table.into(), Error::Store { action: "add columns to", path: table.into(), cause })
}
