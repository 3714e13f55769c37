//! Finds out what has become of a log's earlier commits, without changing anything.

use logweir_wal::Consumer;

use super::Committer;
use super::reconcile::was_rolled_back;
use super::record::{CommitRecord, RECORD_KEYS};
use crate::Result;
use crate::publish::Publisher;
use crate::sink::files::catalog::TableFate;

impl Committer {
    pub(crate) fn review(
        &self,
        publisher: &Publisher,
        log: &Consumer,
    ) -> Result<Vec<(String, TableFate)>> {
        self.recover(publisher, log)?;
        let mut fates = Vec::new();
        for table in publisher.remembered(RECORD_KEYS, log).into_keys() {
            let fate = self.fate(&table, &CommitRecord::recall(&table, publisher, log)?)?;
            fates.push((table, fate));
        }
        Ok(fates)
    }

    fn fate(&self, name: &str, record: &CommitRecord) -> Result<TableFate> {
        let Some(table) = self.catalog.load(name)? else { return Ok(TableFate::Emptied) };
        if self.files.current_manifests(&table)?.iter().all(|it| it.live_files() == 0) {
            return Ok(TableFate::Emptied);
        }
        Ok(match &record.landed {
            Some(_) if record.table_uuid != table.table_uuid => TableFate::MadeAnew,
            Some(landed) if was_rolled_back(&table, landed) => TableFate::RolledBack,
            _ => TableFate::Kept,
        })
    }
}
