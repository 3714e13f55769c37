//! What a sink would write, worked out without a log and without writing.

use std::collections::{BTreeMap, BTreeSet};

use logweir_wal::Event;

use super::rounds::{Intake, Pending};
use super::tally::TableRemedies;
use super::{FileSink, Preview, Tally, existing};
use crate::Result;
use crate::format::Field;
use crate::store::folder_of;

/// A table's columns, as the sink's next file would have them.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableSchema {
    /// The table's absolute folder.
    pub folder: String,
    /// The columns in its files.
    pub fields: Vec<Field>,
    /// The keys of its `key=value` folders, outermost first.
    pub partition_keys: Vec<String>,
    /// Whether any folder below the table is not of that form, which hides its files from Hive.
    pub has_plain_folders: bool,
}

/// Where some events would go.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct DryRun {
    /// Their tables. There are none for a format without columns.
    pub tables: Vec<TableSchema>,
    /// How many events each folder would get.
    pub folders: BTreeMap<String, u64>,
    /// The counts of events, mismatches and dead letters. Samples are numbered from 0.
    pub tally: Tally,
}

impl FileSink {
    pub(super) fn intake(&self) -> Intake {
        Intake::new(self.settings.catalog.clone(), self.store(), self.settings.budget())
    }

    fn describe(&self, intake: &Intake, folders: BTreeSet<String>) -> Vec<TableSchema> {
        let template = &self.settings.template;
        let describe = |folder: String| TableSchema {
            fields: intake.catalog.table(&folder).fields.to_vec(),
            partition_keys: template.partition_keys(),
            has_plain_folders: template.has_plain_folders(),
            folder,
        };
        folders.into_iter().map(describe).filter(|table| !table.fields.is_empty()).collect()
    }

    /// The tables whose columns are known before any event comes: the declared ones, and those
    /// that have files at the destination.
    pub fn tables(&self) -> Result<Vec<TableSchema>> {
        let mut intake = self.intake();
        let mut folders = BTreeSet::from_iter(existing::tables(&*intake.store, &self.settings)?);
        if self.settings.template.table_names().1.contains(&None) {
            let unseen =
                self.settings.options.tables.schemas.keys().filter(|name| {
                    !folders.iter().any(|folder| folder.ends_with(&format!("/{name}")))
                });
            folders
                .extend(unseen.map(|name| format!("{}/{name}", self.root())).collect::<Vec<_>>());
        }
        folders.iter().try_for_each(|folder| intake.adopt(folder, &self.settings).map(drop))?;
        for (folder, error) in std::mem::take(&mut intake.tables.unadopted) {
            self.refuse_table(error)?;
            folders.remove(&folder);
        }
        folders.retain(|folder| intake.catalog.width(folder) > 0);
        Ok(self.describe(&intake, folders))
    }

    /// Routes and decodes events as a run would. It reads the destination, and changes nothing.
    pub fn dry_run(&self, events: &dyn Preview) -> Result<DryRun> {
        let (mut intake, mut found, mut tables) =
            (self.intake(), DryRun::default(), BTreeSet::new());
        let remedies = TableRemedies::default();
        let mut add = |events: &[Event<'_>]| {
            let mut pending = Pending::new(events);
            while pending.first().is_some() {
                let round = match intake.scan(&pending, 0, &self.settings)? {
                    Some(round) => round,
                    None => intake.scan_alone(&pending, &self.settings)?,
                };
                intake.tables.unadopted.pop_first().map_or(Ok(()), |(_, error)| Err(error))?;
                pending.advance(&round);
                for scanned in round {
                    for group in &scanned.groups {
                        let count = scanned.rows(group).selected.len() as u64;
                        *found.folders.entry(folder_of(&group.place.stem).into()).or_default() +=
                            count;
                        found.tally.events += count;
                        tables.insert(group.place.table.clone());
                    }
                    for (_, reason) in &scanned.rejected {
                        found.tally.sample_dead_letter(found.tally.dead_letters, reason);
                        found.tally.dead_letters += 1;
                    }
                    found.tally.count_mismatches(&scanned.sheets, &remedies);
                }
            }
            Ok(())
        };
        let mut outcome = Ok(());
        events.preview(&mut |events| outcome = outcome.clone().and_then(|()| add(events)));
        found.tally.absent_fields = self.settings.tally.get().absent_fields;
        outcome.map(|()| DryRun { tables: self.describe(&intake, tables), ..found })
    }
}
