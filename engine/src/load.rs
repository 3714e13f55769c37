//! Loads files through a log of their own, exactly once however often the load is killed and repeated.
//!
//! Each transaction carries its input's progress, under a key made from the input's content. The
//! log belongs to one destination, so the same input can still be loaded elsewhere.

mod feed;
mod header;
mod input;
mod plan;
mod report;

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use logweir_sinks::store::split_url;
use logweir_sinks::{Decode, Delivery, DryRun, FileSink, FileSinkOptions, Goal, Preview};
use logweir_wal::disk::Access;
use logweir_wal::{Channel, Event, Options};

use self::feed::Feed;
use self::input::Input;
use self::plan::Plan;
pub use self::report::{DeadLetterSample, LoadProgress, LoadReport, Skipped};
use crate::error::Context;
use crate::split::Syntax;
use crate::{CancellationToken, Error, Result};

/// Someone is waiting for a load, so it does not retry without end as an agent does.
const TROUBLE_MAX: Duration = Duration::from_secs(1);
/// Long enough for a server's restart or failover.
const REMOTE_TROUBLE_MAX: Duration = Duration::from_secs(60);

/// A load of files into a file sink.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Load {
    /// JSON lines, JSON arrays or lines of text: plain, gzip or zstd. `-` is standard input.
    pub inputs: Vec<PathBuf>,
    /// The destination. Files are rolled by size and count only.
    pub sink: FileSinkOptions,
    /// Where progress is kept. Default: `.logweir` under a local destination's root, or else in
    /// the home folder.
    pub data_dir: Option<PathBuf>,
    /// Whether to load inputs that were loaded before. Default: no.
    pub again: bool,
    /// Cancel it to stop reading, and to publish what has been read.
    pub stop: CancellationToken,
}

impl Load {
    /// A load with the defaults.
    pub fn new(inputs: Vec<PathBuf>, sink: FileSinkOptions) -> Self {
        Self { inputs, sink, data_dir: None, again: false, stop: CancellationToken::new() }
    }

    /// Runs the load on this thread and one more, calling `on_progress` along the way.
    pub fn run(mut self, mut on_progress: impl FnMut(LoadProgress)) -> Result<LoadReport> {
        let (inputs, destination) = self.prepare()?;
        let root = destination.root();
        destination.store().reach(&root).or_io("reach", &root)?;
        let trouble_max = if split_url(&root).is_some() { REMOTE_TROUBLE_MAX } else { TROUBLE_MAX };
        let channel = self.open_log(&destination)?;
        let consumer = channel.consumer("load")?;
        let plan = Plan::make(inputs, &consumer, &destination, self.again)?;
        let feed = Arc::new(Feed::new(plan.pending, channel.clone(), self.stop.clone()));

        (self.sink.roll.interval, self.sink.roll.idle) = (None, None);
        self.sink.preview = Some(feed.clone());
        self.sink.look_ahead_bytes = u64::MAX;
        let sink = FileSink::new(self.sink)?;
        let tally = sink.tally();
        let mut delivery = Delivery::new(consumer, Box::new(sink));
        let reader = std::thread::Builder::new().name("logweir-load".into());
        // Never joined: after a stop, it may be waiting for standard input.
        reader
            .spawn({
                let feed = feed.clone();
                move || feed.run()
            })
            .or_io("start a thread to fill", channel.dir())?;

        let ended = self.stop.child_token();
        let _wake_on_stop = ended.clone().drop_guard();
        let waker = {
            let channel = channel.clone();
            move || {
                futures_lite::future::block_on(ended.cancelled());
                channel.wake_consumers();
            }
        };
        std::thread::Builder::new().spawn(waker).or_io("start a thread to watch", channel.dir())?;

        let is_hopeless = |delivery: &Delivery| {
            delivery.trouble().is_some_and(|trouble| trouble.lasted > trouble_max)
        };
        let mut delivered = delivery.run(|delivery| {
            let has_ended = feed.has_ended.load(Ordering::SeqCst) || self.stop.is_cancelled();
            on_progress(feed.progress(delivery.consumer()));
            (!is_hopeless(delivery)).then_some(if has_ended { Goal::Drain } else { Goal::KeepUp })
        });
        // What is left is published, and in its store's settling time.
        while delivered.is_ok()
            && delivery.consumer().backlog() > 0
            && !(is_hopeless(&delivery) || self.stop.is_cancelled())
        {
            on_progress(LoadProgress { is_settling: true, ..feed.progress(delivery.consumer()) });
            std::thread::sleep(Duration::from_millis(50));
            delivered = delivery.step(Goal::Drain).map(drop);
        }
        let outcome = match (delivered, delivery.trouble()) {
            (Err(error), _) => Err(error.into()),
            (Ok(()), Some(trouble)) => Err(Error::Stalled(trouble.message.clone())),
            (Ok(()), None) => feed.conclude(delivery.consumer(), tally.get(), plan.skipped),
        };
        let closed = channel.close();
        outcome.and_then(|report| Ok(closed.map(|()| report)?))
    }

    /// Reads all of the input, and says where it would go. It writes nothing, and skips nothing.
    pub fn dry_run(mut self) -> Result<DryRun> {
        let (inputs, destination) = self.prepare()?;
        let inputs = AllInputs { inputs, failure: Mutex::default() };
        let found = destination.dry_run(&inputs)?;
        inputs.failure.into_inner().unwrap_or_default().map_or(Ok(found), Err)
    }

    fn prepare(&mut self) -> Result<(Vec<Input>, FileSink)> {
        let syntax = match self.sink.decode {
            Decode::Json => Syntax::Json,
            Decode::Delimited => Syntax::Delimited(self.sink.delimiter),
            _ => Syntax::Text,
        };
        let mut inputs = self
            .inputs
            .iter()
            .map(|path| Input::inspect(path, syntax))
            .collect::<Result<Vec<_>>>()?;
        if self.sink.decode == Decode::Delimited {
            if self.sink.fields.is_empty() {
                (self.sink.delimiter, self.sink.fields) =
                    header::read(&inputs, self.sink.delimiter)?;
            }
            for input in &mut inputs {
                (input.syntax, input.header) =
                    (Syntax::Delimited(self.sink.delimiter), self.sink.fields.clone());
            }
        }
        Ok((inputs, FileSink::new(self.sink.clone())?))
    }

    fn open_log(&self, destination: &FileSink) -> Result<Channel> {
        let (root, options) = (destination.root(), Options::default());
        // Under the root, the key leaves the root out, so that the whole folder can be moved.
        let (data_dir, named_root) = match &self.data_dir {
            Some(data_dir) => (data_dir.clone(), root.as_str()),
            None if split_url(&root).is_none() => (Path::new(&root).join(".logweir"), ""),
            None => {
                let homeless = || {
                    Error::Pipeline(
                        "there is no home folder to keep the progress in; give --data-dir".into(),
                    )
                };
                (std::env::home_dir().ok_or_else(homeless)?.join(".logweir"), root.as_str())
            }
        };
        let decode = match self.sink.decode {
            Decode::Json => "json".into(),
            Decode::Regex => "regex".into(),
            // Lines that a killed load left in the log must never be read under other names.
            Decode::Delimited => {
                self.sink.fields.join(&char::from(self.sink.delimiter).to_string()).to_lowercase()
            }
            _ => String::from("text"),
        };
        let key =
            [named_root, &destination.pattern(), self.sink.format.extension(), &decode].join("\0");
        options.disk.create_dirs(&data_dir, Access::Owner).or_io("create", &data_dir)?;
        Ok(Channel::open(
            data_dir.join(format!("{:016x}", xxhash_rust::xxh3::xxh3_64(key.as_bytes()))),
            options,
        )?)
    }
}

#[derive(Debug)]
struct AllInputs {
    inputs: Vec<Input>,
    failure: Mutex<Option<Error>>,
}

impl Preview for AllInputs {
    fn preview(&self, show: &mut dyn FnMut(&[Event<'_>])) {
        let shown = self
            .inputs
            .iter()
            .try_for_each(|input| input.show(show).or_io("read all of", &input.path));
        *self.failure.lock().unwrap_or_else(PoisonError::into_inner) = shown.err();
    }
}
