//! Loads files through a log of their own, exactly once however often the load is killed and repeated.
//!
//! Each transaction carries its input's progress, under a key made from the input's content. The
//! log belongs to one destination, so the same input can still be loaded elsewhere.

mod destination;
mod feed;
mod header;
mod input;
mod plan;
mod report;

use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use logweir_sinks::{Decode, Delivery, DryRun, FileSink, FileSinkOptions, Goal, Preview};
use logweir_wal::disk::Access;
use logweir_wal::{Channel, Event, Options};

use self::destination::Destination;
use self::feed::Feed;
use self::input::Input;
use self::plan::Plan;
pub use self::report::{DeadLetterSample, LoadProgress, LoadReport, Skipped};
use crate::error::Context;
use crate::split::Syntax;
use crate::{CancellationToken, Error, Result};

/// A load of files into a file sink, or into an index.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Load {
    /// JSON lines, JSON arrays or lines of text: plain, gzip, zstd or bzip2. `-` is standard input.
    pub inputs: Vec<PathBuf>,
    /// The WHATWG label of the encoding of inputs that have no byte order mark. Default: UTF-8.
    pub encoding: Option<String>,
    /// The destination. Files are rolled by size and count only.
    pub sink: FileSinkOptions,
    /// An index to load into instead. Then only the `decode` of `sink` counts. Default: none.
    #[cfg(feature = "elasticsearch")]
    pub index: Option<logweir_sinks::elasticsearch::ElasticsearchOptions>,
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
        Self {
            inputs,
            encoding: None,
            sink,
            #[cfg(feature = "elasticsearch")]
            index: None,
            data_dir: None,
            again: false,
            stop: CancellationToken::new(),
        }
    }

    /// Runs the load on this thread and one more, calling `on_progress` along the way.
    pub fn run(mut self, mut on_progress: impl FnMut(LoadProgress)) -> Result<LoadReport> {
        let inputs = self.prepare()?;
        let destination = Destination::reach(&self)?;
        let (trouble_max, (data_dir, name)) =
            (destination.trouble_max(), destination.log_place(&self)?);
        let options = Options::default();
        options.disk.create_dirs(&data_dir, Access::Owner).or_io("create", &data_dir)?;
        let channel = Channel::open(data_dir.join(name), options)?;
        let consumer = channel.consumer("load")?;
        let plan = Plan::make(inputs, &consumer, &destination, self.again)?;
        let feed = Arc::new(Feed::new(plan.pending, channel.clone(), self.stop.clone()));

        let (tally, sink) = destination.into_sink(&self, feed.clone())?;
        let mut delivery = Delivery::new(consumer, sink);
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
            delivery.trouble().is_some_and(|trouble| {
                trouble.is_final || trouble.lasted > trouble_max || self.stop.is_cancelled()
            })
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
        #[cfg(feature = "elasticsearch")]
        if self.index.is_some() {
            return Err(Error::Pipeline(
                "a dry run shows tables and folders, and an index has none".into(),
            ));
        }
        let inputs = AllInputs { inputs: self.prepare()?, failure: Mutex::default() };
        let found = FileSink::new(self.sink)?.dry_run(&inputs)?;
        inputs.failure.into_inner().unwrap_or_default().map_or(Ok(found), Err)
    }

    fn prepare(&mut self) -> Result<Vec<Input>> {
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
        if let Some(label) = &self.encoding {
            let encoding = crate::source::encoding_named("encoding", label)?;
            inputs.iter_mut().for_each(|input| input.encoding = Some(encoding));
        }
        if self.sink.decode == Decode::Delimited {
            header::read(&mut inputs, &mut self.sink)?;
        }
        Ok(inputs)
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
