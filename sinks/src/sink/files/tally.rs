//! What the file sink adds to its tally: files, mismatches, and fields that no event has.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::table::{MismatchAdvice, RowBatch};
use crate::{PublishedFile, Tally};

const NAMES_MAX: usize = 1000;
/// Advice is kept for this many tables.
const TABLES_MAX: usize = 5;
const RECENT_FILES_MAX: usize = 10;

/// The remedies found so far for each table's folder. A tally holds only their text.
#[derive(Debug, Default)]
pub(super) struct TableRemedies(Mutex<BTreeMap<String, MismatchAdvice>>);

impl Tally {
    pub(super) fn count_file(&mut self, file: PublishedFile) {
        self.files += 1;
        self.events += file.events;
        self.bytes += file.bytes;
        self.recent_files.push_front(file);
        self.recent_files.truncate(RECENT_FILES_MAX);
    }

    pub(super) fn count_mismatches(&mut self, row_batches: &[RowBatch<'_>], known: &TableRemedies) {
        let mut known = known.0.lock();
        let mut has_changed = false;
        for RowBatch { table_path, advice, mismatches, .. } in row_batches {
            let has_room = known.len() < TABLES_MAX || known.contains_key(table_path);
            if has_room && !mismatches.is_empty() && !advice.is_empty() {
                known.entry(table_path.clone()).or_default().add(advice);
                has_changed = true;
            }
            for (name, count) in mismatches {
                let name = String::from_utf8_lossy(name);
                if let Some(total) = self.mismatches.get_mut(&*name) {
                    *total += count;
                } else if self.mismatches.len() < NAMES_MAX {
                    self.mismatches.insert(name.into(), *count);
                }
            }
        }
        if has_changed {
            self.remedies = known.iter().flat_map(|(table, it)| it.describe(table)).collect();
        }
    }

    /// Notes, for each field that the templates name, whether one event has a value for it.
    pub(super) fn note_fields(&mut self, fields: &[(&str, bool)]) {
        if !self.has_placed_event {
            self.has_placed_event = true;
            self.absent_fields = fields.iter().map(|(name, _)| name.to_string()).collect();
        }
        for (name, is_present) in fields {
            if *is_present {
                self.absent_fields.remove(*name);
            }
        }
    }
}
