//! The part on the sink's thread: hands actions to the lanes, and collects what they have finished.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use logweir_wal::{Batch, Consumer, Position, Positions};
use rayon::prelude::*;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::ElasticsearchSink;
use super::bulk::{Bulk, BulkRequest};
use super::lane::Lane;
use super::lanes::{LaneReports, Lanes};
use super::mapping::ActionBuffers;
use super::queue::LaneQueue;
use crate::net::remote::Reactor;
use crate::sink::shared::{ACKNOWLEDGE_INTERVAL, Acknowledger, merge};
use crate::{BoxError, Due, Error, Outlook, Result, Silence};

/// How many events one thread maps at a time.
const CHUNK_EVENTS: usize = 1024;
const POLL_INTERVAL: Duration = ACKNOWLEDGE_INTERVAL;
const POLL_INTERVAL_IN_TROUBLE: Duration = Duration::from_millis(200);

pub(super) struct Dispatcher {
    lanes: Arc<Lanes>,
    queues: Vec<(LaneQueue, UnboundedSender<BulkRequest>)>,
    /// The lane that now gets the actions with default ids, which may go to any lane.
    any_lane: usize,
    /// Whether any action had an id of the user's. Only then does the order of events matter.
    has_own_ids: bool,
    /// The size of the unfinished actions.
    pending_bytes: usize,
    /// For each event with several actions: how many are unfinished, and why one failed.
    several: BTreeMap<Position, (u32, Option<String>)>,
    /// Events that were taken, and are neither delivered nor dead letters.
    pending: Positions,
    acknowledger: Acknowledger,
    silence: Silence,
    /// Runs the lanes, until it is dropped.
    _reactor: Reactor,
}

impl Dispatcher {
    pub(super) fn start(sink: &ElasticsearchSink, log: &Consumer) -> Result<Self, BoxError> {
        let (reactor, count) = (sink.reactor()?, sink.options.concurrency);
        let reports = LaneReports {
            trouble_by_lane: vec![None; count],
            refusal_by_lane: vec![None; count],
            ..LaneReports::default()
        };
        let lanes = Arc::new(Lanes {
            options: sink.options.clone(),
            endpoints: sink.endpoints.clone(),
            mapping: sink.mapping.clone(),
            clock: log.channel().clock().clone(),
            translogs: Default::default(),
            successes: Default::default(),
            too_large_bytes: usize::MAX.into(),
            reports: reports.into(),
            has_reports: Default::default(),
        });
        let mut queues = Vec::new();
        for number in 0..count {
            let (sender, receiver) = unbounded_channel();
            reactor.handle().spawn(Lane::new(lanes.clone(), number).run(receiver));
            queues.push((LaneQueue::default(), sender));
        }
        Ok(Self {
            queues,
            lanes,
            any_lane: 0,
            has_own_ids: false,
            pending_bytes: 0,
            several: BTreeMap::new(),
            pending: Positions::new(),
            acknowledger: Acknowledger::recover(ACKNOWLEDGE_INTERVAL, &sink.state.tally, log)?,
            silence: sink.state.silence.clone(),
            _reactor: reactor,
        })
    }

    pub(super) fn write(&mut self, batch: &Batch, log: &Consumer) {
        let (events, now): (Vec<_>, _) = (batch.iter().collect(), log.channel().clock().elapsed());
        let map = |buffers: &mut _, events| self.lanes.mapping.map(events, buffers);
        let chunks: Vec<_> =
            events.par_chunks(CHUNK_EVENTS).map_init(ActionBuffers::default, map).collect();
        self.pending.add(&batch.positions());
        for mapped in chunks {
            for (event, reason) in &mapped.rejected {
                self.pending.remove(event.position());
                self.acknowledger.reject(event, reason, log);
            }
            for (position, count) in mapped.action_counts {
                if count == 0 {
                    self.pending.remove(position);
                    self.acknowledger.delivered.insert(position);
                } else {
                    self.several.insert(position, (count, None));
                }
            }
            self.enqueue(&mapped.bulk, now);
        }
    }

    fn enqueue(&mut self, bulk: &Bulk, now: Duration) {
        let (flush, count) = (self.lanes.options.flush, self.queues.len());
        self.pending_bytes += bulk.lines.len();
        for (action, lines) in bulk.iter() {
            let lane = action.id_hash.map_or(self.any_lane, |hash| hash as usize % count);
            self.has_own_ids |= action.id_hash.is_some();
            let (queue, sender) = &mut self.queues[lane];
            queue.push(action, lines, &flush, now);
            while let Some(request) = queue.pop(&flush, None) {
                // If the lane has ended, `flush` returns an error.
                let _ = sender.send(request);
                self.any_lane = (lane + 1) % count;
            }
        }
    }

    fn is_saturated(&self) -> bool {
        let options = &self.lanes.options;
        self.pending_bytes >= options.flush.bytes.saturating_mul(2 * options.concurrency)
    }

    /// Sends the requests that are due though not full, and returns when the next one is due.
    fn send_due(&mut self, due: Due, now: Duration) -> Option<Duration> {
        let flush = self.lanes.options.flush;
        let is_urgent =
            self.is_saturated() || self.pending.first().is_some_and(|first| due.covers(first));
        let begun_by =
            if is_urgent { Some(Duration::MAX) } else { now.checked_sub(flush.interval) };
        let mut oldest_begun = None;
        for (lane, (queue, sender)) in self.queues.iter_mut().enumerate() {
            // A stuck lane's next request keeps filling. Otherwise a long outage would queue up one
            // tiny request for each flush interval.
            if !is_urgent && self.lanes.reports.lock().trouble_by_lane[lane].is_some() {
                continue;
            }
            while let Some(request) = queue.pop(&flush, begun_by) {
                let _ = sender.send(request);
            }
            oldest_begun = oldest_begun.into_iter().chain(queue.oldest_begun()).min();
        }
        Some(oldest_begun?.saturating_add(flush.interval))
    }

    fn must_wait(&self, due: Due) -> bool {
        self.is_saturated() || (due == Due::All && !self.pending.is_empty())
    }

    pub(super) fn flush(&mut self, due: Due, log: &mut Consumer) -> Result<Outlook, BoxError> {
        let clock = log.channel().clock().clone();
        let next_due_at = self.send_due(due, clock.elapsed());
        let trouble = loop {
            if self.queues.iter().any(|(_, sender)| sender.is_closed()) {
                return Err("a task that sends requests has panicked".into());
            }
            let trouble = self.collect(self.must_wait(due), log)?;
            if due != Due::All || trouble.is_some() || !self.must_wait(due) {
                break trouble;
            }
            self.acknowledger.flush(Due::Timers, false, log)?;
        };
        let acknowledging = self.acknowledger.flush(due, due != Due::Timers, log)?;

        let poll_in = match trouble {
            _ if self.pending.is_empty() => None,
            Some(_) => Some(POLL_INTERVAL_IN_TROUBLE),
            // When saturated, `collect` blocks until a reply comes, so no pause is needed.
            None if self.is_saturated() => Some(Duration::ZERO),
            None => Some(POLL_INTERVAL),
        };
        let next_due_in = next_due_at.map(|at| at.saturating_sub(clock.elapsed()));
        let flush_in = poll_in.into_iter().chain(next_due_in).min();
        Ok(merge(
            Outlook { flush_in, stalled: trouble, saturated: self.is_saturated() },
            acknowledging,
        ))
    }

    /// Passes what the lanes have finished to the acknowledger, and returns why any lane is stuck.
    fn collect(&mut self, may_wait: bool, log: &mut Consumer) -> Result<Option<BoxError>> {
        let mut reports = self.lanes.reports.lock();
        if may_wait && reports.finished_bytes == 0 {
            self.lanes.has_reports.wait_for(&mut reports, POLL_INTERVAL);
        }
        let stopped = reports.stopped.clone().map(|reason| Error::Stopped { reason }.into());
        let mut troubles = reports.trouble_by_lane.iter().chain(&reports.refusal_by_lane).flatten();
        let trouble = stopped.or(troubles.next().cloned().map(Into::into));
        let (mut done, mut dead) = (mem::take(&mut reports.done), mem::take(&mut reports.dead));
        self.pending_bytes -= mem::take(&mut reports.finished_bytes);
        if mem::take(&mut reports.has_response) {
            self.silence.end();
        }
        if reports.in_flight > 0 {
            self.silence.await_answer(log.channel().clock().elapsed());
        }
        drop(reports);

        if !self.several.is_empty() {
            self.join_actions(&mut done, &mut dead);
        }
        if self.has_own_ids {
            self.acknowledger.keep_order(self.several.keys().next().copied());
        }
        done.sort();
        let done: Positions = done.into_iter().collect();
        self.pending.subtract(&done);
        self.acknowledger.delivered.add(&done);

        let mut reasons = BTreeMap::from_iter(dead);
        let dead: Positions = reasons.keys().copied().collect();
        self.pending.subtract(&dead);
        self.acknowledger.reject_among(&dead, log, |event| reasons.remove(&event.position()))?;
        Ok(trouble)
    }

    /// Turns the outcomes of actions into those of events. An event is finished once all of its
    /// actions are, and is a dead letter if any of them is.
    fn join_actions(&mut self, done: &mut Vec<Position>, dead: &mut Vec<(Position, String)>) {
        let succeeded = mem::take(done).into_iter().map(|position| (position, None));
        let failed = mem::take(dead).into_iter().map(|(position, reason)| (position, Some(reason)));
        for (position, mut reason) in succeeded.chain(failed) {
            if let Some((left, earlier)) = self.several.remove(&position) {
                reason = earlier.or(reason);
                if left > 1 {
                    self.several.insert(position, (left - 1, reason));
                    continue;
                }
            }
            match reason {
                Some(reason) => dead.push((position, reason)),
                None => done.push(position),
            }
        }
    }
}
