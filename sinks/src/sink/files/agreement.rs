//! Makes sure that a table has a file's columns before that file is published.
//!
//! The table is read again for each round of files. If we have columns that it lacks, they are added
//! by compare-and-swap. If another writer was first, we adopt its columns, learn again from the
//! events in our drafts, and try once more. The drafts are then encoded again from the log.

use std::collections::{BTreeMap, BTreeSet};
use std::{io, mem};

use logweir_wal::{Consumer, Positions};

use super::RollReason;
use super::drafts::draft::Draft;
use super::run::Run;
use super::tables::{Found, contradiction};
use crate::table::{Comparison, Definition, SchemaStore, TABLE_KEYS};
use crate::{Error, Result};

/// Each lost race is another writer's progress, so this many are only seen if a store misbehaves.
const ROUNDS_MAX: usize = 32;
/// A parsed definition can be large, so only this many are held at once.
const TABLES_AT_ONCE: usize = 32;
/// How many folders a sink without columns remembers to be no tables.
const CHECKED_FOLDERS_MAX: usize = 10_000;

/// What one round found. Its tables are in none of the sets if they lost a race.
#[derive(Default)]
struct Outcome {
    agreed: BTreeSet<String>,
    failed: BTreeMap<String, Error>,
    /// Tables whose columns we have replaced, each with the keys whose types that changed.
    adopted: BTreeMap<String, BTreeSet<String>>,
}

impl Run {
    /// Afterwards, each sealed draft's table has that draft's columns. The others wait for a retry.
    pub(super) fn agree_on_schemas(&mut self, log: &mut Consumer) -> Result<()> {
        // A file that is written again may be from before this run.
        let rewritten = self.positions_where(|draft| draft.path.is_some() && !draft.is_warm());
        if self.settings.options.format.is_columnar() {
            self.learn_again(&rewritten, &BTreeMap::new(), log)?;
        }
        let mut agreed = BTreeSet::new();
        for round in 1.. {
            if self.sealed.iter().any(|draft| !self.intake.catalog.is_settled(&draft.place.table)) {
                self.look_ahead(log)?;
            }
            agreed.retain(|table: &String| self.intake.catalog.is_settled(table));
            let tables = self.sealed.iter().map(|draft| &draft.place.table);
            let open =
                BTreeSet::from_iter(tables.filter(|table| !agreed.contains(*table)).cloned());
            if open.is_empty() {
                break;
            }
            let mut outcome = Outcome::default();
            for tables in Vec::from_iter(open).chunks(TABLES_AT_ONCE) {
                match round > ROUNDS_MAX {
                    true => outcome.failed.extend(tables.iter().map(|table| gave_up(table))),
                    false => self.agree(tables, &mut outcome, log),
                }
            }
            agreed.append(&mut outcome.agreed);
            self.postpone_tables(&outcome.failed);
            if !outcome.adopted.is_empty() {
                let positions =
                    self.positions_where(|draft| outcome.adopted.contains_key(&draft.place.table));
                self.learn_again(&positions, &outcome.adopted, log)?;
                // What lies ahead has taught the columns that were just dropped.
                (self.seen_below, self.previewed) = (0, false);
            }
        }
        Ok(())
    }

    fn agree(&mut self, tables: &[String], outcome: &mut Outcome, log: &Consumer) {
        if !self.settings.options.format.is_columnar() {
            return self.keep_out_of_tables(tables, outcome);
        }
        let mut changes = Vec::new();
        for (table, found) in self.look_up_each(tables.iter()) {
            self.intake.tables.unadopted.remove(table);
            match found.and_then(|found| self.propose(table, found, outcome)) {
                Ok(change) => changes.extend(change.map(|change| (table, change))),
                Err(error) => drop(outcome.failed.insert(table.clone(), error)),
            }
        }

        let catalog = &self.intake.catalog;
        let schemas = self.intake.schema_store(self.publisher.new_mark(log));
        let apply = |table: &str, (found, proposal): (Found, Option<Definition>)| {
            let mut version = found.stored.version;
            if let Some(definition) = proposal {
                if !schemas.swap(table, &found.stored, &definition)? {
                    return Ok(None);
                }
                version += 1;
            } else if catalog.secured_version(table) == version {
                return Ok(Some(version));
            }
            schemas.secure(table, version).map(|()| Some(version))
        };
        let apply = |(table, change): (&String, _)| (table.clone(), apply(table, change));
        let versions = self.publisher.for_each(changes, apply);
        drop(schemas);
        for (table, version) in versions {
            match version {
                Ok(None) => {}
                Ok(Some(version)) => {
                    self.intake.catalog.note_secured(&table, version);
                    if self.intake.tables.memos.remove(&table).is_some() {
                        self.publisher.forget(&format!("{TABLE_KEYS}{table}"));
                    }
                    outcome.agreed.insert(table);
                }
                Err(error) => drop(outcome.failed.insert(table, error)),
            }
        }
    }

    fn look_up_each<'t>(
        &self,
        tables: impl Iterator<Item = &'t String>,
    ) -> Vec<(&'t String, Result<Found>)> {
        let (intake, settings) = (&self.intake, &*self.settings);
        self.publisher.for_each(tables.collect(), |table| (table, intake.look_up(table, settings)))
    }

    /// Settles our columns, and gives the definition that the table needs for them, if it needs a new
    /// one. `None` if we had to adopt the table's columns instead.
    fn propose(
        &mut self,
        table: &str,
        found: Found,
        outcome: &mut Outcome,
    ) -> Result<Option<(Found, Option<Definition>)>> {
        let catalog = &mut self.intake.catalog;
        let is_known = !catalog.is_new(table);
        if is_known {
            catalog.settle(table);
        }
        let ours = catalog.table(table);
        let comparison = match found.definition() {
            _ if !is_known => Comparison::Diverged,
            Some(definition) => definition.compare(&ours),
            None => Comparison::Extends,
        };
        let proposal = match comparison {
            Comparison::Covered if found.stored.definition.is_some() => None,
            Comparison::Covered | Comparison::Extends => {
                let mut definition = found.definition().unwrap_or(catalog.blank()).clone();
                definition.time_unit = ours.time_unit;
                definition.extend(&ours);
                Some(definition)
            }
            Comparison::Diverged => {
                catalog.adopt(table, found.definition()).map_err(contradiction(table))?;
                outcome.adopted.insert(table.into(), ours.keys_unlike(&catalog.table(table)));
                return Ok(None);
            }
        };
        Ok(Some((found, proposal)))
    }

    /// Files without columns would break a table that has them.
    fn keep_out_of_tables(&mut self, tables: &[String], outcome: &mut Outcome) {
        if self.plain_folders.len() >= CHECKED_FOLDERS_MAX {
            self.plain_folders.clear();
        }
        let unchecked = tables.iter().filter(|table| !self.plain_folders.contains(*table));
        for (table, found) in self.look_up_each(unchecked) {
            match found {
                Ok(_) => drop(self.plain_folders.insert(table.clone())),
                Err(error @ Error::Contradiction { .. }) => {
                    outcome.failed.insert(table.clone(), error);
                }
                // Such a sink may be allowed only to write, and any other failure shows when it does.
                Err(_) => {}
            }
        }
        let passed = tables.iter().filter(|table| !outcome.failed.contains_key(*table));
        outcome.agreed.extend(passed.cloned());
    }

    fn postpone_tables(&mut self, failed: &BTreeMap<String, Error>) {
        for mut draft in mem::take(&mut self.sealed) {
            match failed.get(&draft.place.table) {
                Some(error) => {
                    draft.fail(error.clone());
                    self.postpone(draft);
                }
                None => self.sealed.push(draft),
            }
        }
    }

    /// Ends the drafts of tables that could not be adopted, so that the cause is reported at once.
    pub(super) fn seal_unadopted(&mut self) {
        if self.intake.tables.unadopted.is_empty() {
            return;
        }
        let unadopted = mem::take(&mut self.intake.tables.unadopted);
        let is_affected = |draft: &Draft| unadopted.contains_key(&draft.place.table);
        self.seal_where(|draft| is_affected(draft).then_some(RollReason::Failure));
    }

    /// Declared tables have no limit on their number, so those that are not in use may be forgotten.
    pub(super) fn forget_idle_tables(&mut self) {
        if self.intake.catalog.has_too_many_declared() {
            let in_use = BTreeSet::from_iter(self.drafts().map(|draft| draft.place.table.clone()));
            self.intake.catalog.forget_declared_except(&in_use);
        }
    }

    fn positions_where(&self, is_wanted: impl Fn(&Draft) -> bool) -> Positions {
        let mut positions = Positions::new();
        for draft in self.drafts().filter(|draft| is_wanted(draft)) {
            positions.add(&draft.positions.to_set());
        }
        positions
    }

    /// Shows inference these events once more. Values that no longer fit, since their keys' types
    /// have `changed`, are counted now.
    fn learn_again(
        &mut self,
        positions: &Positions,
        changed: &BTreeMap<String, BTreeSet<String>>,
        log: &mut Consumer,
    ) -> Result<()> {
        let settings = self.settings.clone();
        let mut from = 0;
        while let Some(batch) = log.read(positions, from, 1 << 16)? {
            self.survey(&batch.iter().collect::<Vec<_>>(), log, |sheets| {
                for sheet in &mut *sheets {
                    let keys = changed.get(&sheet.table_path);
                    sheet.mismatches.retain(|name, _| keys.is_some_and(|it| is_under(name, it)));
                }
                settings.tally.edit().count_mismatches(sheets, &settings.remedies);
            })?;
            from = batch.end_position();
        }
        Ok(())
    }
}

/// Whether a dotted name is one of the keys, or that of a field inside one.
fn is_under(name: &[u8], keys: &BTreeSet<String>) -> bool {
    let name = String::from_utf8_lossy(name);
    let ends = name.match_indices('.').map(|(dot, _)| dot).chain([name.len()]);
    ends.into_iter().any(|end| keys.contains(&name[..end]))
}

fn gave_up(table: &str) -> (String, Error) {
    let problem = format!("other writers were first {ROUNDS_MAX} times in a row");
    let cause = io::Error::other(problem).into();
    (table.into(), Error::Store { action: "add columns to", path: table.into(), cause })
}
