//! One run of the sink: hands actions to the lanes, and acknowledges what they have finished.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use logweir_wal::{Batch, Consumer, Position, Positions};
use rayon::prelude::*;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::ElasticsearchSink;
use super::bulk::{Bulk, Request};
use super::lane::{Lane, Lanes, News};
use super::mapping::{Buffers, Mapping};
use super::queue::Queue;
use super::successes::Evidence;
use crate::dead_letters::DeadLetterWriter;
use crate::net::remote::Reactor;
use crate::{BoxError, Due, Error, Outlook, Result, Silence, TallyHandle};

const CHUNK_EVENTS: usize = 1024;
/// Each acknowledgement is a sync, so replies are gathered for this long.
const POLL_INTERVAL: Duration = Duration::from_millis(20);
const POLL_INTERVAL_IN_TROUBLE: Duration = Duration::from_millis(200);

pub(super) struct Run {
    mapping: Arc<Mapping>,
    lanes: Arc<Lanes>,
    queues: Vec<(Queue, UnboundedSender<Request>)>,
    /// The lane for actions with default ids, which may go anywhere.
    any_lane: usize,
    /// Whether any action had an id of the user's. Only then does their order matter.
    has_own_ids: bool,
    /// The size of the actions that have no outcome yet.
    pending_bytes: usize,
    /// For events with several actions: how many are pending, and why one failed.
    several: BTreeMap<Position, (u32, Option<String>)>,
    /// Events that were taken, and are neither delivered nor dead letters.
    pending: Positions,
    delivered: Positions,
    acknowledged_at: Duration,
    dead_letters: DeadLetterWriter,
    tally: TallyHandle,
    silence: Silence,
    _reactor: Reactor,
}

impl Run {
    pub(super) fn start(sink: &ElasticsearchSink, log: &Consumer) -> Result<Self, BoxError> {
        let (reactor, count) = (Reactor::new("logweir-bulk")?, sink.options.concurrency);
        sink.cluster.disconnect();
        let lanes = Arc::new(Lanes {
            options: sink.options.clone(),
            cluster: sink.cluster.clone(),
            clock: log.channel().clock().clone(),
            translogs: Default::default(),
            evidence: Evidence::new(sink.mapping.clone()).into(),
            too_large_bytes: usize::MAX.into(),
            news: News::new(count).into(),
            has_news: Default::default(),
        });
        let start_lane = |number| {
            let (sender, receiver) = unbounded_channel();
            reactor.handle().spawn(Lane::new(lanes.clone(), number).run(receiver));
            (Queue::default(), sender)
        };
        Ok(Self {
            mapping: sink.mapping.clone(),
            queues: (0..count).map(start_lane).collect(),
            lanes,
            any_lane: 0,
            has_own_ids: false,
            pending_bytes: 0,
            several: BTreeMap::new(),
            pending: Positions::new(),
            delivered: Positions::new(),
            acknowledged_at: Duration::ZERO,
            dead_letters: DeadLetterWriter::recover(log, sink.tally.clone())?,
            tally: sink.tally.clone(),
            silence: sink.silence.clone(),
            _reactor: reactor,
        })
    }

    pub(super) fn write(&mut self, batch: &Batch, log: &Consumer) {
        let (events, now): (Vec<_>, _) = (batch.iter().collect(), log.channel().clock().elapsed());
        let map = |buffers: &mut _, events| self.mapping.map(events, buffers);
        let chunks: Vec<_> =
            events.par_chunks(CHUNK_EVENTS).map_init(Buffers::default, map).collect();
        self.pending.add(&batch.positions());
        for mapped in chunks {
            for (event, reason) in &mapped.rejected {
                self.pending.remove(event.position());
                self.dead_letters.add(event, reason, log);
            }
            for (position, count) in mapped.uneven {
                if count == 0 {
                    self.pending.remove(position);
                    self.delivered.insert(position);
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
        for (item, lines) in bulk.iter() {
            let lane = item.key.map_or(self.any_lane, |key| key as usize % count);
            self.has_own_ids |= item.key.is_some();
            let (queue, sender) = &mut self.queues[lane];
            queue.push(item, lines, &flush, now);
            while let Some(request) = queue.pop(&flush, None) {
                // `flush` notices a lane that has ended.
                let _ = sender.send(request);
                self.any_lane = (lane + 1) % count;
            }
        }
    }

    fn is_saturated(&self) -> bool {
        let options = &self.lanes.options;
        self.pending_bytes >= options.flush.bytes.saturating_mul(2 * options.concurrency)
    }

    /// Sends the requests that are due though not full, and returns when the next one is.
    fn send_due(&mut self, due: Due, now: Duration) -> Option<Duration> {
        let flush = self.lanes.options.flush;
        let is_urgent =
            self.is_saturated() || self.pending.first().is_some_and(|first| due.covers(first));
        let begun_by = is_urgent.then_some(Duration::MAX).or(now.checked_sub(flush.interval));
        let send = |(lane, (queue, sender)): (usize, &mut (Queue, UnboundedSender<_>))| {
            // Or else a day's outage would leave a tiny request for each of its seconds.
            if !is_urgent && self.lanes.news.lock().trouble_by_lane[lane].is_some() {
                return None;
            }
            while let Some(request) = queue.pop(&flush, begun_by) {
                let _ = sender.send(request);
            }
            Some(queue.oldest_begun()?.saturating_add(flush.interval))
        };
        self.queues.iter_mut().enumerate().filter_map(send).min()
    }

    pub(super) fn flush(&mut self, due: Due, log: &mut Consumer) -> Result<Outlook, BoxError> {
        let clock = log.channel().clock().clone();
        let next_due_at = self.send_due(due, clock.elapsed());

        let (mut trouble, mut letters);
        loop {
            if self.queues.iter().any(|(_, sender)| sender.is_closed()) {
                return Err("a task that sends requests has panicked".into());
            }
            let must_wait =
                |run: &Self| run.is_saturated() || (due == Due::All && !run.pending.is_empty());
            trouble = self.collect(must_wait(self), log)?;
            let is_last = trouble.is_some() || !must_wait(self) || due != Due::All;
            letters = self.dead_letters.flush(if is_last { due } else { Due::Timers }, log)?;
            if (is_last && due != Due::Timers)
                || clock.elapsed() >= self.acknowledged_at + POLL_INTERVAL
            {
                self.acknowledge(log)?;
            }
            if is_last {
                break;
            }
        }

        let is_busy = !self.pending.is_empty() || !self.delivered.is_empty();
        let poll = match trouble {
            Some(_) => POLL_INTERVAL_IN_TROUBLE,
            // The wait was in `collect`, which a reply ends at once.
            None if self.is_saturated() => Duration::ZERO,
            None if self.pending.is_empty() && letters.stalled.is_some() => {
                POLL_INTERVAL_IN_TROUBLE
            }
            None => POLL_INTERVAL,
        };
        let timers = [
            letters.flush_in,
            is_busy.then_some(poll),
            next_due_at.map(|at| at.saturating_sub(clock.elapsed())),
        ];
        Ok(Outlook {
            flush_in: timers.into_iter().flatten().min(),
            saturated: self.is_saturated() || letters.saturated,
            stalled: trouble.or(letters.stalled),
        })
    }

    /// Takes in what the lanes have finished, and returns why any of them is stuck.
    fn collect(&mut self, may_wait: bool, log: &mut Consumer) -> Result<Option<BoxError>> {
        let mut news = self.lanes.news.lock();
        if may_wait && news.ended_bytes == 0 {
            self.lanes.has_news.wait_for(&mut news, POLL_INTERVAL);
        }
        let stopped = news.stopped.clone().map(|reason| Error::Stopped { reason }.into());
        let mut troubles = news.trouble_by_lane.iter().chain(&news.doubt_by_lane).flatten();
        let trouble = stopped.or(troubles.next().cloned().map(Into::into));
        let (mut done, mut dead) = (mem::take(&mut news.done), mem::take(&mut news.dead));
        self.pending_bytes -= mem::take(&mut news.ended_bytes);
        if mem::take(&mut news.has_answer) {
            self.silence.end();
        }
        if news.unanswered > 0 {
            self.silence.await_answer(log.channel().clock().elapsed());
        }
        drop(news);

        if !self.several.is_empty() {
            self.keep_whole_events(&mut done, &mut dead);
        }
        done.sort();
        let done: Positions = done.into_iter().collect();
        self.pending.subtract(&done);
        self.delivered.add(&done);

        let reasons = BTreeMap::from_iter(dead);
        let (dead, mut from): (Positions, _) = (reasons.keys().copied().collect(), 0);
        self.pending.subtract(&dead);
        while let Some(batch) = log.read(&dead, from, CHUNK_EVENTS)? {
            batch
                .iter()
                .for_each(|event| self.dead_letters.add(&event, &reasons[&event.position()], log));
            from = batch.end_position();
        }
        Ok(trouble)
    }

    /// Turns outcomes of actions into those of events. One failed action fails its event.
    fn keep_whole_events(&mut self, done: &mut Vec<Position>, dead: &mut Vec<(Position, String)>) {
        let failed = mem::take(dead).into_iter().map(|(position, reason)| (position, Some(reason)));
        for (position, mut reason) in
            mem::take(done).into_iter().map(|position| (position, None)).chain(failed)
        {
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

    fn acknowledge(&mut self, log: &mut Consumer) -> Result<()> {
        // A crash brings back an event that is half done, or whose dead letter is not yet durable.
        // It would then overtake the later actions on its id, unless those come back too.
        let may_come_back =
            [self.several.keys().next().copied(), self.dead_letters.first_waiting()];
        let held_from = may_come_back.into_iter().flatten().min().filter(|_| self.has_own_ids);
        let mut ready = self.delivered.clone();
        if let Some((from, last)) = held_from.zip(ready.last()) {
            ready.subtract(&Positions::from(from..last.max(from) + 1));
        }
        if !ready.is_empty() {
            log.acknowledge(&ready)?;
            self.delivered.subtract(&ready);
            self.tally.edit().events += ready.len();
            self.acknowledged_at = log.channel().clock().elapsed();
        }
        Ok(())
    }
}
