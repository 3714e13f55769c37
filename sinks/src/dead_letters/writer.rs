//! Dead letters for a sink that publishes no files of its own.

use logweir_wal::{Consumer, Event, Position};

use super::Outbox;
use crate::publish::{InUse, Publisher};
use crate::store::{StoreOptions, Stores};
use crate::{Due, Outlook, Result, TallyHandle};

/// Writes the events that a sink can never deliver to its dead letters, exactly once.
///
/// The writer acknowledges each event that it is given, once the event's letter is durable. The sink
/// acknowledges only the others. It may also record a state, intents and memos of its own, except
/// for memos whose keys start with `publish/`.
///
/// ```
/// use logweir_sinks::dead_letters::DeadLetterWriter;
/// use logweir_sinks::{BoxError, Due, Outlook, Sink, TallyHandle};
/// use logweir_wal::{Batch, Consumer};
///
/// /// Prints the events that are UTF-8, and rejects the others.
/// #[derive(Default)]
/// struct Printer {
///     letters: Option<DeadLetterWriter>,
///     tally: TallyHandle,
/// }
///
/// impl Sink for Printer {
///     fn start(&mut self, log: &mut Consumer) -> Result<(), BoxError> {
///         self.letters = Some(DeadLetterWriter::recover(log, self.tally.clone())?);
///         Ok(())
///     }
///
///     fn write(&mut self, batch: &Batch, log: &mut Consumer) -> Result<(), BoxError> {
///         let letters = self.letters.as_mut().ok_or("not started")?;
///         let mut delivered = batch.positions();
///         for event in batch.iter() {
///             if let Ok(text) = str::from_utf8(event.body()) {
///                 println!("{text}");
///             } else {
///                 letters.add(&event, "it is not UTF-8", log);
///                 delivered.remove(event.position());
///             }
///         }
///         Ok(log.acknowledge(&delivered)?)
///     }
///
///     fn flush(&mut self, due: Due, log: &mut Consumer) -> Result<Outlook, BoxError> {
///         Ok(self.letters.as_mut().ok_or("not started")?.flush(due, log)?)
///     }
///
///     // Without this, dead letters would count as delivered.
///     fn counts(&self) -> Option<TallyHandle> {
///         Some(self.tally.clone())
///     }
/// }
/// # use logweir_sinks::{Delivery, Goal};
/// # use logweir_wal::{Channel, Options, Transaction};
/// # let dir = tempfile::tempdir()?;
/// # let channel = Channel::open(dir.path(), Options::default())?;
/// # let mut put = Transaction::new();
/// # put.push(b"good");
/// # put.push(b"\xff");
/// # channel.commit(&mut put)?;
/// # let printer = Printer::default();
/// # let tally = printer.tally.clone();
/// # let mut delivery = Delivery::new(channel.consumer("printer")?, Box::new(printer));
/// # delivery.run(|_| Some(Goal::Drain))?;
/// # assert_eq!((tally.get().dead_letters, delivery.consumer().backlog()), (1, 0));
/// # Ok::<(), BoxError>(())
/// ```
pub struct DeadLetterWriter(Outbox);

impl DeadLetterWriter {
    /// Makes a writer that finishes the files of any earlier run, and counts its letters in `tally`.
    /// Make a new one in each call of [`Sink::start`](crate::Sink::start).
    pub fn recover(log: &Consumer, tally: TallyHandle) -> Result<Self> {
        crate::publish::refuse_uncommitted(log)?;
        // The sink may have been a file sink before, and have left intents in any store.
        let stores = Stores::new(None, &StoreOptions::default());
        let publisher = Publisher::recover(&stores, 1, InUse::default(), log)?;
        Ok(Self(Outbox::new(publisher, tally, log)))
    }

    /// Rejects an event that the sink has taken. The sink must not acknowledge it, because its
    /// letter is written later, from the log. The first 2 KiB of `reason` are kept.
    pub fn add(&mut self, event: &Event<'_>, reason: &str, _log: &Consumer) {
        self.0.reject(event, reason);
    }

    /// The position of the first rejected event whose letter is not written yet. After a restart,
    /// the sink would be given that event again.
    pub fn first_waiting(&self) -> Option<Position> {
        self.0.first_letter()
    }

    /// Writes the letters that are due: after 5 seconds, at 8 MiB, or when `due` covers them. Call it
    /// in each [`Sink::flush`](crate::Sink::flush), and pass its outlook on.
    ///
    /// If a file cannot be written, the outlook is stalled and the writer retries by itself. On a
    /// full disk the cause is [`NoRoom`](super::NoRoom). Pass an error on, so that the sink restarts.
    pub fn flush(&mut self, due: Due, log: &mut Consumer) -> Result<Outlook> {
        self.0.begin_flush();
        self.0.publish(due, log, &mut |file, _, _| file.loss.map_or(Ok(()), Err))?;
        Ok(self.0.end_flush(due))
    }
}
