//! Drives a sink: takes for it, tells it what is due, and starts it over after a failure.
//!
//! [`Delivery::step`] never waits, so a simulation can interleave it with anything.

use std::time::Duration;

use logweir_wal::{Batch, Consumer, Error as LogError, Positions};

use crate::backoff::Backoff;
use crate::error::contain;
use crate::{BoxError, Due, Error, Sink};

/// As an event's first header, this names the one sink that gets it. Replayed dead letters have it,
/// since the other sinks have delivered them already.
pub const ONLY_FOR_HEADER: &str = "logweir-only-for";

const BATCH_EVENTS_MAX: usize = 1 << 16;
/// A lasting failure is logged this often, not at every try.
const REMINDER_INTERVAL: Duration = Duration::from_secs(300);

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
    since: Duration,
    logged_at: Duration,
}

/// A sink together with its consumer.
pub struct Delivery {
    log: Consumer,
    sink: Box<dyn Sink>,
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
        let backoff = Backoff::default();
        Self {
            log,
            sink,
            started: false,
            saturated: false,
            backoff,
            trouble: None,
            failed_at_count: None,
        }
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
        let pause = self.backoff.left(self.now());
        if !pause.is_zero() {
            return Ok(Step::Paused(pause));
        }
        let error = match contain(|| self.advance(goal)) {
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
        self.failed_at_count = Some(self.log.acknowledged_count());
        self.started = false;
        Ok(Step::Busy)
    }

    fn advance(&mut self, goal: Goal) -> Result<Step, BoxError> {
        if !self.started {
            self.log.rollback();
            self.sink.start(&mut self.log)?;
            (self.started, self.saturated) = (true, false);
        }
        let may_take = goal != Goal::Finish && !self.saturated;
        let batch = if may_take { self.log.try_take(BATCH_EVENTS_MAX)? } else { None };
        let took = batch.map(|batch| self.write(&batch)).transpose()?.is_some();

        let ending = goal == Goal::Finish || (goal == Goal::Drain && may_take && !took);
        let due = if ending {
            Due::All
        } else {
            self.log.finish_wanted_below().map_or(Due::Timers, Due::Below)
        };
        let outlook = self.sink.flush(due, &mut self.log)?;
        let unblocked =
            std::mem::replace(&mut self.saturated, outlook.saturated) && !outlook.saturated;
        match &outlook.stalled {
            Some(error) => self.report(error),
            None => self.recover_if_delivering(),
        }

        let timeout = outlook.flush_in.unwrap_or(Duration::MAX);
        Ok(match () {
            () if ending && outlook.stalled.is_none() => Step::Done,
            () if took || unblocked => Step::Busy,
            () if ending || outlook.saturated => Step::Paused(timeout),
            () => Step::Idle(timeout),
        })
    }

    fn write(&mut self, batch: &Batch) -> Result<(), BoxError> {
        let mut for_others = Positions::new();
        batch.iter().for_each(|event| match event.headers().next() {
            Some((ONLY_FOR_HEADER, sink)) if sink != self.log.name() => {
                for_others.insert(event.position())
            }
            _ => {}
        });
        if for_others.is_empty() {
            return self.sink.write(batch, &mut self.log);
        }
        let mut ours = batch.positions();
        ours.subtract(&for_others);
        self.log.acknowledge(&for_others)?;
        // A batch lies in one segment, so one read gives all of the rest.
        let rest = self.log.read(&ours, 0, BATCH_EVENTS_MAX)?;
        rest.map_or(Ok(()), |rest| self.sink.write(&rest, &mut self.log))
    }

    fn now(&self) -> Duration {
        self.log.channel().clock().elapsed()
    }

    fn report(&mut self, error: &BoxError) {
        let (now, message) = (self.now(), error.to_string());
        let is_final = matches!(error.downcast_ref(), Some(Error::Stopped { .. }));
        let earlier = self.trouble.take().filter(|trouble| trouble.is_final == is_final);
        let since = earlier.as_ref().map_or(now, |trouble| trouble.since);
        let logged_at =
            earlier.map(|trouble| trouble.logged_at).filter(|at| now - *at < REMINDER_INTERVAL);
        if logged_at.is_none() {
            let next = if is_final { "" } else { ", and it keeps trying" };
            tracing::error!(
                "sink {}: {message}; the events stay in the log{next}",
                self.log.name()
            );
        }
        self.trouble = Some(Trouble {
            message,
            lasted: now - since,
            is_final,
            since,
            logged_at: logged_at.unwrap_or(now),
        });
    }

    /// A sink that merely takes events again has not shown that it can deliver them.
    fn recover_if_delivering(&mut self) {
        let is_unproven = |count| self.log.acknowledged_count() == count && self.log.backlog() > 0;
        if self.trouble.is_some() && !self.failed_at_count.is_some_and(is_unproven) {
            tracing::info!("sink {} delivers again", self.log.name());
            (self.trouble, self.failed_at_count, self.backoff) = (None, None, Backoff::default());
        }
    }
}
