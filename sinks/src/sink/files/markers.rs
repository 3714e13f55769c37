//! Writes `_SUCCESS` into a time partition once no more events are expected for it.
//!
//! A marker's due time is stored with the intent of each of the partition's files, so it outlives
//! any crash. A late event is published like any other, and the marker stays.

use std::collections::HashSet;
use std::time::Duration;

use logweir_wal::Consumer;

use super::drafts::draft::Draft;
use super::run::Run;
use super::steady_time::nanos;
use crate::{Due, Result};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

impl Run {
    /// The time that markers go by, in nanoseconds since 1970.
    fn steady_time(&self, log: &Consumer) -> i64 {
        self.settings.steady_time.lock().unix_nanos(&*self.clock, log.label())
    }

    /// Call this before the draft's intent is recorded.
    pub(super) fn expect_marker(&mut self, draft: &Draft, log: &Consumer) {
        if let (Some(delay), Some(period)) =
            (self.settings.options.success_marker, &draft.place.period)
        {
            let written =
                self.steady_time(log).saturating_sub(nanos(self.now() - draft.written_at));
            let due = period.end_unix_nanos.max(written).saturating_add(nanos(delay));
            self.publisher.expect_marker(&period.folder, due);
        }
    }

    /// Writes the markers that are due, and says how soon to look again.
    pub(super) fn write_markers(
        &mut self,
        due: Due,
        log: &mut Consumer,
    ) -> Result<Option<Duration>> {
        let now = self.now();
        if self.settings.options.success_marker.is_none() && self.publisher.markers().is_empty() {
            return Ok(None);
        }
        // Read even when no marker waits, so that a jump is noticed whenever it comes.
        let unix_nanos = self.steady_time(log);
        if self.publisher.markers().is_empty() || self.stalled.is_some() {
            return Ok(None);
        }
        if now < self.next_marker_check && due != Due::All {
            return Ok(Some(self.next_marker_check - now));
        }
        self.next_marker_check = now + CHECK_INTERVAL;
        // Whatever was received before a marker's time has to be published first.
        let caught_up_to = match self
            .settings
            .options
            .preview
            .as_ref()
            .is_none_or(|preview| preview.is_all_in_log())
        {
            true if log.untaken()?.is_empty() => unix_nanos,
            true => unix_nanos.min(self.latest_received),
            false => i64::MIN,
        };
        let open: HashSet<_> =
            self.growing.keys().filter_map(|place| Some(&place.period.as_ref()?.folder)).collect();
        let complete = self
            .publisher
            .markers()
            .iter()
            .filter(|(folder, due)| **due <= caught_up_to && !open.contains(folder));
        let complete: Vec<_> = complete.map(|(folder, _)| folder.clone()).collect();
        if let Some(error) = self.publisher.write_markers(&complete, log)? {
            self.stall(error);
        }
        Ok(Some(CHECK_INTERVAL))
    }
}
