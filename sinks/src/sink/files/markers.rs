//! Writes `_SUCCESS` into a time partition once no more events are expected for it.
//!
//! A marker's due time is stored with the intent of each of the partition's files, so it outlives
//! any crash. A late event is published like any other, and the marker stays.

use std::collections::HashSet;
use std::time::Duration;

use logweir_wal::{Consumer, Event};

use super::context::RunContext;
use super::drafts::{Draft, Drafts};
use super::steady_time::nanos;
use crate::{Due, Result};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Markers {
    next_check: Duration,
    /// When the latest event that the sink has taken was received, in nanoseconds since 1970.
    latest_received: Option<i64>,
}

impl Markers {
    pub(super) fn note_taken(&mut self, event: &Event<'_>) {
        self.latest_received = Some(event.received_unix_nanos());
    }

    /// Sets or postpones the marker of a draft's partition. Call it before the draft's intent.
    pub(super) fn expect(&self, draft: &Draft, cx: &mut RunContext, log: &Consumer) {
        let Some(delay) = cx.settings.options.success_marker else { return };
        let Some(period) = &draft.place.period else { return };
        let now = cx.settings.steady_time.lock().unix_nanos(log);
        let written = now.saturating_sub(nanos(cx.outbox.now() - draft.written_at));
        let due = period.end_unix_nanos.max(written).saturating_add(nanos(delay));
        cx.outbox.publisher.expect_marker(&period.folder, due);
    }

    /// Writes the markers that are due, and returns the time until the next check.
    pub(super) fn write_due(
        &mut self,
        due: Due,
        drafts: &Drafts,
        RunContext { settings, outbox, .. }: &mut RunContext,
        log: &mut Consumer,
    ) -> Result<Option<Duration>> {
        let (now, markers) = (outbox.now(), outbox.publisher.markers());
        if settings.options.success_marker.is_none() && markers.is_empty() {
            return Ok(None);
        }
        // Read even when no marker waits, so that a jump of the clock is noticed whenever it comes.
        let unix_nanos = settings.steady_time.lock().unix_nanos(log);
        if markers.is_empty() || outbox.retry.is_waiting() {
            return Ok(None);
        }
        if now < self.next_check && due != Due::All {
            return Ok(Some(self.next_check - now));
        }
        self.next_check = now + CHECK_INTERVAL;
        // Whatever was received before a marker's time has to be published first.
        let caught_up_to =
            if settings.options.preview.as_ref().is_some_and(|it| !it.is_all_in_log()) {
                i64::MIN
            } else if log.untaken()?.is_empty() {
                unix_nanos
            } else {
                unix_nanos.min(self.latest_received.unwrap_or(i64::MIN))
            };
        let periods = drafts.growing_places().filter_map(|place| place.period.as_ref());
        let open: HashSet<_> = periods.map(|period| &period.folder).collect();
        let complete =
            markers.iter().filter(|(folder, due)| **due <= caught_up_to && !open.contains(folder));
        let complete: Vec<_> = complete.map(|(folder, _)| folder.clone()).collect();
        if let Some(error) = outbox.publisher.write_markers(&complete, log)? {
            outbox.retry.fail(error);
        }
        Ok(Some(CHECK_INTERVAL))
    }
}
