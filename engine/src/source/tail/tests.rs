//! The timeouts, tested with a clock that only the test moves.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use logweir_wal::{Channel, Clock, Consumer, Options, SystemClock};
use parking_lot::Mutex;
use tempfile::TempDir;

use super::*;
use crate::source::Multiline;
use crate::source::shared::idempotency::IdempotencyKeys;

#[derive(Debug, Default)]
struct ManualClock(Mutex<Duration>);

impl Clock for ManualClock {
    fn unix_nanos(&self) -> i64 {
        SystemClock.unix_nanos()
    }

    fn elapsed(&self) -> Duration {
        *self.0.lock()
    }
}

/// A source that follows `app.log`, and the writer of that file.
struct Rig {
    follower: Follower,
    consumer: Consumer,
    clock: Arc<ManualClock>,
    writer: File,
    path: PathBuf,
    _dir: TempDir,
}

impl Rig {
    fn new(configure: impl FnOnce(&mut TailOptions)) -> Self {
        let (dir, clock) = (TempDir::new().unwrap(), Arc::<ManualClock>::default());
        let path = dir.path().join("app.log");
        let writer = File::create(&path).unwrap();
        let mut log_options = Options::default();
        log_options.clock = clock.clone();
        let channel = Channel::open(dir.path().join("data"), log_options).unwrap();
        let consumer = channel.consumer("test").unwrap();
        let worker = FileWorker::new(SourceContext {
            idempotency_keys: IdempotencyKeys::new(channel.clone()),
            channel,
            stop: Default::default(),
            interceptors: Arc::new([]),
            tally: Arc::default(),
        });
        let mut options = TailOptions::new([path.to_str().unwrap()]);
        configure(&mut options);
        let follower = Follower::open(TailSource::new(options).unwrap(), worker).unwrap();
        Self { follower, consumer, clock, writer, path, _dir: dir }
    }

    /// Lets `seconds` pass, appends `text`, and expects the source to store exactly these `events`.
    #[track_caller]
    fn after(&mut self, seconds: u64, text: &str, events: &[&str]) {
        *self.clock.0.lock() += Duration::from_secs(seconds);
        self.writer.write_all(text.as_bytes()).unwrap();
        self.follower.catch_up().unwrap();
        let batch = self.consumer.try_take(100).unwrap();
        let stored = batch.iter().flat_map(|batch| batch.iter());
        assert_eq!(Vec::from_iter(stored.map(|it| str::from_utf8(it.body()).unwrap())), events);
    }
}

#[test]
fn a_renamed_or_deleted_file_is_complete_once_it_is_unchanged_for_the_rotated_timeout() {
    for is_deleted in [false, true] {
        let mut rig = Rig::new(|options| options.rotated_timeout = Duration::from_secs(30));
        rig.after(0, "a\nb", &["a"]);
        rig.after(1000, "", &[]);
        let rotated = rig.path.with_extension("log.1");
        fs::rename(&rig.path, &rotated).unwrap();
        if is_deleted {
            fs::remove_file(rotated).unwrap();
        }
        rig.after(1, "", &[]);
        rig.after(29, "c", &[]);
        rig.after(29, "", &[]);
        rig.after(1, "", &["bc"]);
        rig.after(1000, "", &[]);
    }
}

#[test]
fn a_multiline_event_and_an_unfinished_line_each_wait_for_their_own_timeout() {
    let mut rig = Rig::new(|options| {
        options.read.multiline = Some(Multiline::Continues("^ ".into()));
        options.read.multiline_timeout = Duration::from_secs(5);
        options.unfinished_line_timeout = Some(Duration::from_secs(60));
    });
    rig.after(0, "a\nb\n", &["a"]);
    rig.after(4, " c\nd", &[]);
    rig.after(4, "", &[]);
    rig.after(1, "", &["b\n c"]);
    rig.after(54, "", &[]);
    rig.after(1, "", &["d"]);
}
