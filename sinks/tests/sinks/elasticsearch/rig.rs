//! A log, the sink and its server.

use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use logweir_sinks::elasticsearch::{ElasticsearchOptions, ElasticsearchSink};
use logweir_sinks::{Delivery, Goal, Step};

use super::server::{CREATED, Script, Server, each};
use crate::rig::Rig;

const PATIENCE: Duration = Duration::from_secs(60);

/// For cases that mostly wait.
pub fn side_by_side<T: Send>(cases: impl IntoIterator<Item = T>, test: impl Fn(T) + Sync) {
    let test = &test;
    thread::scope(|scope| cases.into_iter().for_each(|case| drop(scope.spawn(move || test(case)))));
}

pub struct IndexRig {
    /// The sink starts at the first step, so these can be changed until then.
    pub options: ElasticsearchOptions,
    delivery: Option<Delivery>,
    pub server: Server,
    pub log: Rig,
}

impl IndexRig {
    pub fn new(script: impl Script) -> Self {
        let server = Server::start(script);
        let mut options = ElasticsearchOptions::new([server.new_endpoint()], "events");
        (options.concurrency, options.flush.interval) = (1, Duration::ZERO);
        options.backoff.delay = Duration::from_millis(1);
        options.backoff.delay_max = Duration::from_millis(1);
        Self { options, delivery: None, server, log: Rig::new("unused") }
    }

    pub fn accepting() -> Self {
        Self::new(|_, items| each(items, |_| CREATED))
    }

    pub fn put(&self, numbers: Range<u64>) {
        self.log.put(numbers.map(|n| format!(r#"{{"n":{n},"key":"k"}}"#)));
    }

    /// Drops the sink without warning and opens the log again.
    pub fn restart(&mut self) {
        self.delivery = None;
        self.options.endpoints = vec![self.server.new_endpoint().into()];
        self.log.restart();
    }

    pub fn delivery(&mut self) -> &mut Delivery {
        self.delivery.get_or_insert_with(|| {
            let sink = ElasticsearchSink::new(self.options.clone()).unwrap();
            Delivery::new(self.log.channel.consumer("search").unwrap(), Box::new(sink))
        })
    }

    /// The log's clock moves on by 20 milliseconds.
    pub fn step(&mut self, goal: Goal) -> Step {
        self.log.clock.advance(Duration::from_millis(20));
        let step = self.delivery().step(goal).unwrap();
        if matches!(step, Step::Idle(_) | Step::Paused(_)) {
            thread::sleep(Duration::from_millis(1));
        }
        step
    }

    #[track_caller]
    pub fn until(&mut self, mut is_reached: impl FnMut(&mut Self) -> bool) {
        let started = Instant::now();
        while !is_reached(self) {
            assert!(started.elapsed() < PATIENCE, "the sink is stuck: {}", self.trouble());
            self.step(Goal::KeepUp);
        }
    }

    #[track_caller]
    pub fn until_requests(&mut self, count: usize) {
        self.until(|rig| rig.server.record().requests.len() >= count);
    }

    #[track_caller]
    pub fn until_trouble(&mut self) -> String {
        self.until(|rig| !rig.trouble().is_empty());
        self.trouble()
    }

    #[track_caller]
    pub fn drain(&mut self) {
        self.until(|rig| rig.step(Goal::Drain) == Step::Done);
        assert_eq!(self.backlog(), 0);
    }

    pub fn backlog(&mut self) -> u64 {
        self.delivery().consumer().backlog()
    }

    pub fn trouble(&mut self) -> String {
        self.delivery().trouble().map(|trouble| trouble.message.clone()).unwrap_or_default()
    }

    pub fn reasons(&self) -> Vec<String> {
        let letters = self.log.dead_letters();
        letters.iter().map(|letter| letter["reason"].as_str().unwrap().into()).collect()
    }

    pub fn dead_positions(&self) -> Vec<u64> {
        self.log.dead_letters().iter().map(|letter| letter["position"].as_u64().unwrap()).collect()
    }
}
