//! Drives a sink: takes for it, tells it what is due, and starts it over after a failure.
//!
//! [`Delivery::step`] never waits, so a simulation can interleave it with anything.

mod filter;
mod gauges;
mod group;
mod share;

use std::time::Duration;

use logweir_wal::{Consumer, Error as LogError};
use xxhash_rust::xxh3::xxh3_64;

pub use self::filter::{Filter, Rule};
use self::gauges::Totals;
pub use self::gauges::{Counts, Gauges};
pub use self::group::Group;
use self::group::Membership;

use self::share::{GROUP_POLL_INTERVAL, Share, Taken};

use crate::backoff::Backoff;
use crate::error::contain;
use crate::{BoxError, Due, Error, Sink, TallyHandle};

/// As an event's first header, this names the one sink that gets it. Replayed dead letters have it,
/// since the other sinks have delivered them already.
pub const ONLY_FOR_HEADER: &str = "logweir-only-for";

/// A lasting failure is logged this often, not at every try.
const REMINDER_INTERVAL: Duration = Duration::from_secs(300);
const NEW_CAUSE_INTERVAL: Duration = Duration::from_secs(60);

/// What a [`Delivery`] works towards.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    /// Deliver events as they come, without end.
    KeepUp,
    /// Deliver everything that is in the log, then end.
    Drain,
    /// Deliver what the sink has taken, then end. The rest stays in the log.
    Finish,
}

/// What to do after a [`Delivery::step`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// Step again.
    Busy,
    /// Step again when there are new events, or after this long.
    Idle(Duration),
    /// Step again after this long. New events make no difference.
    Paused(Duration),
    /// The goal is reached.
    Done,
}

/// A failure that keeps events waiting.
#[derive(Debug, Clone)]
pub struct Trouble {
    /// The latest error.
    pub message: String,
    /// How long the sink has been failing.
    pub lasted: Duration,
    /// Whether the sink has stopped trying.
    pub is_final: bool,
    /// When it began, by the channel's clock.
    pub since: Duration,
    /// When it was last logged, and a hash of the cause then.
    logged: (Duration, u64),
}

/// A sink together with its consumer.
pub struct Delivery {
    log: Consumer,
    sink: Box<dyn Sink>,
    share: Share,
    gauges: Gauges,
    tally: Option<TallyHandle>,
    /// As they stood when the gauges were last set.
    gauged: Totals,
    started: bool,
    saturated: bool,
    backoff: Backoff,
    trouble: Option<Trouble>,
    /// After an error, the acknowledged count that the sink must pass to count as healthy.
    failed_at_count: Option<u64>,
}

impl Delivery {
    /// Pairs a sink with the consumer whose events it delivers.
    pub fn new(log: Consumer, sink: Box<dyn Sink>) -> Self {
        let tally = sink.counts();
        let delivery = Self {
            gauged: Totals::default().with_log(&log, tally.as_ref()),
            log,
            sink,
            share: Share::default(),
            gauges: Gauges::default(),
            tally,
            started: false,
            saturated: false,
            backoff: Backoff::default(),
            trouble: None,
            failed_at_count: None,
        };
        delivery.with_gauges(Gauges::default())
    }

    /// Adds its counts to these from now on.
    #[must_use]
    pub fn with_gauges(self, gauges: Gauges) -> Self {
        let mut counts = gauges.edit();
        (counts.acknowledged, counts.tally, counts.trouble) =
            (Some(self.gauged.acknowledged), self.tally.clone(), None);
        drop(counts);
        Self { gauges, ..self }
    }

    /// Gives the sink only the events that pass.
    #[must_use]
    pub fn with_filter(mut self, filter: Filter) -> Self {
        self.share.filter = Some(filter);
        self
    }

    /// Counts the events that the sink's own filter and all of these refuse.
    #[must_use]
    pub fn counting_unwanted(mut self, other_filters: Vec<Filter>) -> Self {
        self.share.other_filters = Some(other_filters);
        self
    }

    /// Shares the events with the group's other sinks, which must have the same filter.
    #[must_use]
    pub fn in_group(mut self, group: &Group, priority: i64) -> Self {
        self.share.group = Some(Membership::join(group, priority, &self.log));
        self
    }

    /// A way to read its counts while it runs elsewhere.
    pub fn gauges(&self) -> Gauges {
        self.gauges.clone()
    }

    /// The sink's consumer.
    pub fn consumer(&self) -> &Consumer {
        &self.log
    }

    /// Why events are waiting, if the sink is failing.
    pub fn trouble(&self) -> Option<&Trouble> {
        self.trouble.as_ref()
    }

    /// Steps and waits until the goal is reached, or `goal` returns `None`. After changing what
    /// `goal` returns, call [`Channel::wake_consumers`](logweir_wal::Channel::wake_consumers).
    pub fn run(&mut self, mut goal: impl FnMut(&Self) -> Option<Goal>) -> Result<(), LogError> {
        while let Some(goal) = goal(self) {
            match self.step(goal)? {
                Step::Busy => {}
                Step::Idle(timeout) => self.log.wait(timeout),
                Step::Paused(pause) => std::thread::sleep(pause.min(Duration::from_millis(100))),
                Step::Done => break,
            }
        }
        Ok(())
    }

    /// Does one round of work. Failures of the sink are retried without end; an error means that
    /// the log itself cannot go on.
    pub fn step(&mut self, goal: Goal) -> Result<Step, LogError> {
        self.gauges.edit().busy_since = Some(self.now());
        let step = self.try_step(goal);
        self.update_gauges();
        step
    }

    /// Call this after the last step, until it returns true. It acknowledges what the rest of the
    /// group goes on to deliver, which would come again if the group then lost a member.
    pub fn leave_group(&mut self) -> Result<bool, LogError> {
        let have_all_left = self.share.group.as_ref().is_none_or(|group| {
            group.release(&self.log);
            group.leave()
        });
        self.share.catch_up(have_all_left, &mut self.log)?;
        self.update_gauges();
        Ok(have_all_left)
    }

    fn update_gauges(&mut self) {
        let totals = self.share.totals.with_log(&self.log, self.tally.as_ref());
        let mut counts = self.gauges.edit();
        counts.advance(std::mem::replace(&mut self.gauged, totals), totals);
        (counts.busy_since, counts.trouble) = (None, self.trouble.clone());
    }

    fn try_step(&mut self, goal: Goal) -> Result<Step, LogError> {
        let pause = self.backoff.left(self.now());
        let stepped = contain(|| {
            self.share.catch_up(false, &mut self.log)?;
            if pause.is_zero() { self.advance(goal) } else { Ok(Step::Paused(pause)) }
        });
        // The others of a group go on without a word to this one.
        let wait_max = match self.share.group {
            Some(_) if self.log.backlog() > 0 => GROUP_POLL_INTERVAL,
            _ => Duration::MAX,
        };
        let error = match stepped {
            Ok(Step::Idle(timeout)) => return Ok(Step::Idle(timeout.min(wait_max))),
            Ok(Step::Paused(pause)) => return Ok(Step::Paused(pause.min(wait_max))),
            Ok(step) => return Ok(step),
            Err(error) => error,
        };
        self.log.channel().check()?;
        let from_log = match error.downcast_ref() {
            Some(Error::Log(cause)) => Some(cause),
            _ => error.downcast_ref(),
        };
        if let Some(damaged @ LogError::Damaged { .. }) = from_log {
            return Err(damaged.clone());
        }
        self.report(&error);
        self.backoff.fail(self.now());
        self.failed_at_count = Some(self.share.delivered_count(&self.log));
        self.started = false;
        self.share.group.iter().for_each(|group| group.release(&self.log));
        Ok(Step::Busy)
    }

    fn advance(&mut self, goal: Goal) -> Result<Step, BoxError> {
        if !self.started {
            self.log.rollback();
            self.sink.start(&mut self.log)?;
            (self.started, self.saturated) = (true, false);
            self.share.group.iter().for_each(Membership::resume);
        }
        let may_take = goal != Goal::Finish && !self.saturated;
        let taken = if may_take { self.share.take(&mut self.log)? } else { Taken::Nothing };
        if let Taken::Batch(batch) = &taken {
            self.sink.write(batch, &mut self.log)?;
        }
        let took = matches!(taken, Taken::Batch(_) | Taken::NotOurs);
        let turn_in = if let Taken::NotNow(pause) = taken { Some(pause) } else { None };
        drop(taken);

        let is_standing_by = turn_in == Some(GROUP_POLL_INTERVAL);
        let is_drained = may_take && !took && (turn_in.is_none() || is_standing_by);
        let ending = goal == Goal::Finish || (goal == Goal::Drain && is_drained);
        let wanted_below = match &self.share.group {
            Some(group) => group.finish_wanted_below(&self.log),
            None => self.log.finish_wanted_below(),
        };
        let due = if ending { Due::All } else { wanted_below.map_or(Due::Timers, Due::Below) };
        let outlook = self.sink.flush(due, &mut self.log)?;
        let unblocked =
            std::mem::replace(&mut self.saturated, outlook.saturated) && !outlook.saturated;
        let is_stalled = outlook.stalled.is_some();
        match outlook.stalled {
            // What it holds must go to the others.
            Some(error) if self.share.group.is_some() => return Err(error),
            Some(error) => self.report(&error),
            None => self.recover_if_delivering(),
        }

        let has_ended = ending && !is_stalled;
        let have_all_ended = self.share.group.as_ref().is_none_or(|group| group.end(has_ended));
        let timeout =
            outlook.flush_in.unwrap_or(Duration::MAX).min(turn_in.unwrap_or(Duration::MAX));
        Ok(match () {
            () if has_ended && have_all_ended => {
                self.share.catch_up(true, &mut self.log)?;
                Step::Done
            }
            () if has_ended => Step::Paused(Duration::from_millis(10)),
            () if took || unblocked => Step::Busy,
            () if ending || outlook.saturated || turn_in.is_some() => Step::Paused(timeout),
            () => Step::Idle(timeout),
        })
    }

    fn now(&self) -> Duration {
        self.log.channel().clock().elapsed()
    }

    fn report(&mut self, error: &BoxError) {
        let (now, message) = (self.now(), error.to_string());
        let is_final = matches!(error.downcast_ref(), Some(Error::Stopped { .. }));
        self.gauges.edit().outages += u64::from(self.trouble.is_none());
        let earlier = self.trouble.take().filter(|trouble| trouble.is_final == is_final);
        let since = earlier.as_ref().map_or(now, |trouble| trouble.since);
        // Paths differ from try to try, and the cause stands after them.
        let cause = xxh3_64(message.rsplit(": ").next().unwrap_or_default().as_bytes());
        let is_recent = |(at, logged): &(Duration, u64)| {
            now - *at < if *logged == cause { REMINDER_INTERVAL } else { NEW_CAUSE_INTERVAL }
        };
        let logged = earlier.map(|trouble| trouble.logged).filter(is_recent);
        if logged.is_none() {
            let next = if is_final { "" } else { ", and it keeps trying" };
            tracing::error!(
                "sink {}: {message}; the events stay in the log{next}",
                self.log.name()
            );
        }
        self.gauges.edit().last_error =
            Some((message.clone(), self.log.channel().clock().unix_nanos()));
        self.trouble = Some(Trouble {
            message,
            lasted: now - since,
            is_final,
            since,
            logged: logged.unwrap_or((now, cause)),
        });
    }

    /// A sink that merely takes events again has not shown that it can deliver them.
    fn recover_if_delivering(&mut self) {
        let is_unproven = |count| {
            self.share.delivered_count(&self.log) == count
                && (self.log.backlog() > 0 || self.share.group.is_some())
        };
        if self.trouble.is_some() && !self.failed_at_count.is_some_and(is_unproven) {
            tracing::info!("sink {} delivers again", self.log.name());
            (self.trouble, self.failed_at_count, self.backoff) = (None, None, Backoff::default());
        }
    }
}
