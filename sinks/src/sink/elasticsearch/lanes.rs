//! What the lanes, which are tasks, share with each other and with the sink's thread.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use logweir_wal::{Clock, Position};
use parking_lot::{Condvar, Mutex};

use super::ElasticsearchOptions;
use super::endpoint::Endpoint;
use super::mapping::ActionMapping;
use super::successes::Successes;
use super::translog::Translogs;

pub(super) struct Lanes {
    pub options: Arc<ElasticsearchOptions>,
    pub endpoints: Arc<[Endpoint]>,
    pub mapping: Arc<ActionMapping>,
    pub clock: Arc<dyn Clock>,
    pub translogs: Translogs,
    pub successes: Mutex<Successes>,
    /// The size of the smallest request that got a 413.
    pub too_large_bytes: AtomicUsize,
    pub reports: Mutex<LaneReports>,
    pub has_reports: Condvar,
}

/// What the lanes have to tell the sink's thread.
#[derive(Default)]
pub(super) struct LaneReports {
    /// The event's position, for each action that is done.
    pub done: Vec<Position>,
    /// The event's position and the reason, for each action that makes a dead letter.
    pub dead: Vec<(Position, String)>,
    /// The size of the actions in `done` and `dead`.
    pub finished_bytes: usize,
    /// Why a lane keeps retrying one request, and so sends nothing new.
    pub trouble_by_lane: Vec<Option<String>>,
    /// Why a lane's refused actions wait. The lane still wants new actions, since they may succeed.
    pub refusal_by_lane: Vec<Option<String>>,
    /// Why the sink has stopped, after a `Verdict::Stop`.
    pub stopped: Option<String>,
    /// How many lanes are waiting for a response.
    pub in_flight: usize,
    /// Whether any request has ended since the sink's thread last looked.
    pub has_response: bool,
}

impl Lanes {
    /// Awaits a request, and counts it as in flight meanwhile.
    pub(super) async fn track<T>(&self, request: impl Future<Output = T>) -> T {
        self.reports.lock().in_flight += 1;
        let response = request.await;
        let mut reports = self.reports.lock();
        reports.in_flight -= 1;
        reports.has_response = true;
        response
    }

    /// Edits the reports, and wakes the sink's thread.
    pub(super) fn report(&self, edit: impl FnOnce(&mut LaneReports)) {
        edit(&mut self.reports.lock());
        self.has_reports.notify_one();
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.reports.lock().stopped.is_some()
    }
}
