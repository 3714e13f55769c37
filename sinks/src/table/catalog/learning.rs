//! Changes a table's tentative columns by what its events hold.

use logweir_wal::Event;

use super::Catalog;
use crate::decode::Reader;
use crate::json::Folding;
use crate::table::infer::Learner;

impl Catalog {
    /// Grows a table's schema to fit these events, which are known to fit into memory with `folding`.
    pub(crate) fn learn(&mut self, path: &str, teachers: &[Event<'_>], folding: Folding) {
        let table = self.table(path);
        let (mut members, mut reader, decoder) =
            (table.members.clone(), Reader::default(), &self.rules.decoder);
        let mut learner = Learner::new(&self.rules, self.columns_max().saturating_sub(table.width));
        let mut changed = false;
        for event in teachers {
            if let Ok(fields) = decoder.read(&mut reader, event.body(), usize::MAX, folding)
                && let Ok(record) = decoder.record(fields)
            {
                changed |= learner.learn(&mut members, record);
            }
        }
        if changed {
            let was_full = self.is_full();
            self.set_tentative(path, &members, table.rescued_at);
            if self.is_full() && !was_full {
                tracing::warn!(
                    "with {path}, the schemas of a sink have reached their share of its memory, so new fields get no columns; raise the sink's `memory`"
                );
            }
        }
    }
}
