//! A log and a file sink in a temporary folder, on a clock that moves only when told to.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use logweir_sinks::format::Orc;
use logweir_sinks::{
    Delivery, FileSink, FileSinkOptions, Goal, RollReason, Step, Tally, TallyHandle,
};
use logweir_wal::sim::FaultyDisk;
use logweir_wal::{Channel, Clock, Options, Transaction};
use serde_json::Value;
use tempfile::TempDir;

/// 2024-03-05 07:08:09 UTC.
const START_UNIX_NANOS: i64 = 1_709_622_489_000_000_000;

/// The time elapsed, and how many seconds the wall clock was stepped by.
#[derive(Debug, Default)]
pub struct FakeClock(Mutex<(Duration, i64)>);

impl FakeClock {
    pub fn advance(&self, by: Duration) {
        self.0.lock().unwrap().0 += by;
    }

    pub fn step_wall(&self, seconds: i64) {
        self.0.lock().unwrap().1 += seconds;
    }
}

impl Clock for FakeClock {
    fn unix_nanos(&self) -> i64 {
        let (elapsed, stepped) = *self.0.lock().unwrap();
        START_UNIX_NANOS + elapsed.as_nanos() as i64 + stepped * 1_000_000_000
    }

    fn elapsed(&self) -> Duration {
        self.0.lock().unwrap().0
    }
}

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub struct Rig {
    pub options: FileSinkOptions,
    pub clock: Arc<FakeClock>,
    pub disk: FaultyDisk,
    log_options: Options,
    delivery: Option<(Delivery, TallyHandle)>,
    pub channel: Channel,
    pub dir: TempDir,
}

impl Rig {
    /// The sink starts at the first step, so `options` can be changed until then.
    pub fn new(path: &str) -> Self {
        let mut log_options = Options::default();
        log_options.segment_bytes = 1 << 20;
        Self::with_log(path, log_options)
    }

    pub fn with_log(path: &str, mut log_options: Options) -> Self {
        let (dir, disk) = (tempfile::tempdir().unwrap(), FaultyDisk::default());
        let clock = Arc::new(FakeClock::default());
        log_options.disk = Arc::new(disk.clone());
        log_options.clock = clock.clone();
        let channel = Channel::open(dir.path().join("log"), log_options.clone()).unwrap();
        let mut options = FileSinkOptions::new(path).relative_to(dir.path());
        options.watch_interval = None;
        Self { options, clock, disk, log_options, delivery: None, channel, dir }
    }

    pub fn set_stripe_bytes(&mut self, stripe_bytes: usize) {
        let options = logweir_orc::Options { stripe_bytes, ..Default::default() };
        self.options.format = Arc::new(Orc(options));
    }

    /// Drops the sink without warning and opens the log again.
    pub fn restart(&mut self) {
        self.delivery = None;
        self.channel.close().unwrap();
        self.channel = Channel::open(self.path("log"), self.log_options.clone()).unwrap();
    }

    pub fn put(&self, bodies: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        let mut put = Transaction::new();
        bodies.into_iter().for_each(|body| put.push(body.as_ref()));
        self.channel.try_commit(&mut put).unwrap();
    }

    pub fn put_with_headers(&self, body: impl AsRef<[u8]>, headers: &[(&str, &str)]) {
        let mut put = Transaction::new();
        put.push_with_headers(body.as_ref(), headers.iter().copied());
        self.channel.try_commit(&mut put).unwrap();
    }

    pub fn put_numbered(&self, ids: Range<u64>, partitions: u64) {
        self.put(ids.map(|id| numbered(id, partitions)));
    }

    pub fn delivery(&mut self) -> &mut Delivery {
        let start = || {
            let sink = FileSink::new(self.options.clone()).unwrap();
            let tally = sink.tally();
            (Delivery::new(self.channel.consumer("lake").unwrap(), Box::new(sink)), tally)
        };
        &mut self.delivery.get_or_insert_with(start).0
    }

    /// Steps until the sink has nothing to do at this time.
    pub fn work(&mut self, goal: Goal) -> Step {
        work(self.delivery(), goal)
    }

    pub fn keep_up(&mut self) -> Step {
        self.work(Goal::KeepUp)
    }

    /// Sits out the sink's pauses, and says whether it delivered everything within 20 of them.
    pub fn try_drain(&mut self) -> bool {
        (0..20).any(|_| match self.work(Goal::Drain) {
            Step::Idle(pause) | Step::Paused(pause) => {
                self.clock.advance(pause);
                false
            }
            _ => true,
        })
    }

    /// Delivers everything, and checks that nothing is left in the log or under a temporary name.
    pub fn drain(&mut self) {
        assert!(self.try_drain(), "the sink does not drain: {}", self.trouble());
        assert_eq!(self.backlog(), 0);
        assert_eq!(self.temporaries(), [] as [PathBuf; 0]);
    }

    pub fn land(&mut self, bodies: &[&str]) {
        self.put(bodies);
        self.drain();
    }

    pub fn backlog(&mut self) -> u64 {
        self.delivery().consumer().backlog()
    }

    pub fn trouble(&mut self) -> String {
        self.delivery().trouble().map(|trouble| trouble.message.clone()).unwrap_or_default()
    }

    pub fn tally(&self) -> Tally {
        self.delivery.as_ref().unwrap().1.get()
    }

    pub fn rolls(&self) -> Vec<(RollReason, u64)> {
        self.tally().rolls.into_iter().collect()
    }

    pub fn refusal(&self) -> String {
        FileSink::new(self.options.clone()).err().unwrap().to_string()
    }

    pub fn path(&self, folder: &str) -> PathBuf {
        self.dir.path().join(folder)
    }

    /// The visible files under a folder, by folder and then in the order of their events.
    pub fn files(&self, folder: &str) -> Vec<PathBuf> {
        let is_schema = |path: &Path| path.parent().unwrap().ends_with(".logweir-schema");
        let files = walk(&self.path(folder)).into_iter();
        files.filter(|path| !is_hidden(path) && !is_schema(path)).collect()
    }

    pub fn temporaries(&self) -> Vec<PathBuf> {
        walk(self.dir.path()).into_iter().filter(|path| is_hidden(path)).collect()
    }

    /// The folder of each file, relative to `out`.
    pub fn folders(&self) -> Vec<String> {
        let out = self.path("out");
        let folder =
            |file: &PathBuf| file.parent()?.strip_prefix(&out).ok()?.to_str().map(Into::into);
        self.files("out").iter().map(|file| folder(file).unwrap()).collect()
    }

    pub fn summaries(&self) -> Vec<logweir_orc::Summary> {
        let inspect = |file| logweir_orc::inspect(&fs::read(file).unwrap()).unwrap();
        self.files("out").into_iter().map(inspect).collect()
    }

    pub fn schemas(&self) -> Vec<String> {
        self.summaries().into_iter().map(|summary| summary.schema).collect()
    }

    pub fn row_counts(&self) -> Vec<u64> {
        self.summaries().iter().map(|summary| summary.stripe_rows.iter().sum()).collect()
    }

    pub fn rows_in(&self, folder: &str) -> Vec<Value> {
        parse_lines(self.text_in(folder).as_bytes())
    }

    /// The rows as lines of JSON, with every digit of their numbers.
    pub fn text_in(&self, folder: &str) -> String {
        let mut lines = Vec::new();
        for file in self.files(folder) {
            logweir_orc::write_json_lines(fs::File::open(file).unwrap(), &mut lines).unwrap();
        }
        String::from_utf8(lines).unwrap()
    }

    pub fn rows(&self) -> Vec<Value> {
        self.rows_in("out")
    }

    /// The `id` of every row under a folder, sorted.
    pub fn ids_in(&self, folder: &str) -> Vec<u64> {
        let mut ids: Vec<_> =
            self.rows_in(folder).iter().map(|row| row["id"].as_u64().unwrap()).collect();
        ids.sort();
        ids
    }

    #[track_caller]
    pub fn assert_once(&self, ids: Range<u64>) {
        let found = self.ids_in("out");
        assert!(found.iter().copied().eq(ids.clone()), "{} rows for {ids:?}", found.len());
    }

    pub fn dead_letters(&self) -> Vec<Value> {
        let files = self.files("log/dead-letters");
        files.iter().flat_map(|file| parse_lines(&fs::read(file).unwrap())).collect()
    }
}

pub fn work(delivery: &mut Delivery, goal: Goal) -> Step {
    let mut steps = (0..10_000).map(|_| delivery.step(goal).unwrap());
    steps.find(|step| *step != Step::Busy).expect("the sink spins")
}

/// An event with an `id`, a partition `p` and text that hardly compresses.
pub fn numbered(id: u64, partitions: u64) -> String {
    let noise = u128::from(id + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835);
    format!(r#"{{"id":{id},"p":{},"noise":"{noise:032x}"}}"#, id % partitions)
}

fn parse_lines(lines: &[u8]) -> Vec<Value> {
    serde_json::Deserializer::from_slice(lines).into_iter().map(Result::unwrap).collect()
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().unwrap().to_string_lossy().starts_with('.')
}

fn walk(dir: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(dir).into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
        .into_iter()
        .flat_map(|path| if path.is_dir() { walk(&path) } else { vec![path] })
        .collect()
}
