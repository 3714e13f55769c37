//! Runs inference on a table's shared schema, and warns when it reaches a limit.

use logweir_wal::Event;

use super::TableRegistry;
use crate::event::decode::DecodeBuffers;
use crate::event::json::Folding;
use crate::table::infer::Inferrer;

impl TableRegistry {
    /// Grows a table's schema to fit these events, which are known to fit into memory with
    /// `folding`.
    pub(crate) fn infer(&mut self, path: &str, events: &[Event<'_>], folding: Folding) {
        let table = self.table(path);
        let (mut reader, columns_max) = (DecodeBuffers::default(), self.columns_max());
        let mut inferrer = Inferrer::new(&self.rules, &table, columns_max);
        let mut changed = false;
        for event in events {
            let read = self.rules.decoder.read(&mut reader, event, usize::MAX, folding);
            changed |= read.is_ok_and(|fields| inferrer.infer(event, fields));
        }
        for name in inferrer.crowded.iter().filter(|_| columns_max > 0) {
            tracing::warn!(
                "in {path}, `{name}` would take too much of `max_columns` ({columns_max}), so some of its keys go into a map"
            );
        }
        let members = inferrer.finish();
        if (table.width + 1..=members.width()).contains(&columns_max) {
            tracing::warn!(
                "{path} has reached `max_columns` ({columns_max}), so new fields get no columns"
            );
        }
        if changed || members.width() > table.width {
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
