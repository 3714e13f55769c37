//! A sink that records a state and intents of its own, and also uses a `DeadLetterWriter`.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use logweir::sinks::dead_letters::DeadLetterWriter;
use logweir::sinks::null::NullSink;
use logweir::sinks::{
    BoxError, Delivery, Due, FileSink, FileSinkOptions, Goal, Outlook, Sink, Step, TallyHandle,
};
use logweir::wal::{
    Batch, Channel, Consumer, Disk, Intent, LocalDisk, Options, Transaction, Update,
};
use logweir_crashtest::sim::{LOG_DIR, Simulation, Subject};
use logweir_crashtest::{Findings, workload};

const NAME: &str = "journal";

/// Spellings of the journal's state, in which `#` stands for its length. All but the first were
/// once mistaken for the state that the publisher kept in version 1.
const STATES: [&str; 6] = [
    "#",
    "[1,#]",
    "[#,0]",
    r#"{"version":1,"temporaries":[],"len":#}"#,
    r#"{"version":3,"temporaries":[],"len":#}"#,
    r#"{"version":1,"temporaries":[],"memos":{},"len":#}"#,
];

/// Appends the events that are JSON to a file, and rejects the others.
struct Journal {
    disk: Arc<dyn Disk>,
    dir: PathBuf,
    state: &'static str,
    /// Whether a write records an intent, which stays open until after the next dead letters.
    uses_intents: bool,
    letters: Option<DeadLetterWriter>,
}

impl Journal {
    fn len(&self, log: &Consumer) -> Result<u64, BoxError> {
        let (state, (before, after)) = (log.state(), self.state.split_once('#').unwrap());
        let len =
            str::from_utf8(&state)?.strip_prefix(before).and_then(|it| it.strip_suffix(after));
        if state.is_empty() { Ok(0) } else { Ok(len.ok_or("the state is not ours")?.parse()?) }
    }
}

impl Sink for Journal {
    fn start(&mut self, log: &mut Consumer) -> Result<(), BoxError> {
        self.letters = Some(DeadLetterWriter::recover(log, TallyHandle::default())?);
        let file = match self.disk.open(&self.dir.join(NAME)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.disk.create(&self.dir.join(NAME))
            }
            opened => opened,
        }?;
        file.truncate(self.len(log)?)?;
        Ok(self.disk.sync_dir(&self.dir)?)
    }

    fn write(&mut self, batch: &Batch, log: &mut Consumer) -> Result<(), BoxError> {
        let (mut lines, mut positions) = (Vec::new(), batch.positions());
        for event in batch.iter() {
            if serde_json::from_slice::<serde_json::Value>(event.body()).is_ok() {
                lines.extend([event.body(), b"\n"].concat());
            } else {
                self.letters.as_mut().unwrap().add(&event, "it is not JSON", log);
                positions.remove(event.position());
            }
        }
        let (file, offset) = (self.disk.open(&self.dir.join(NAME))?, self.len(log)?);
        file.write_at(offset, &lines)?;
        file.sync()?;

        let state = self.state.replace('#', &(offset + lines.len() as u64).to_string());
        let mut update = Update { state: Some(state.as_bytes().into()), ..Update::default() };
        if self.uses_intents && !positions.is_empty() {
            let name = format!("/journal-{offset}");
            update.intend.push(Intent { name, positions, note: state.into() }.into());
        } else {
            update.acknowledge = positions;
        }
        Ok(log.record(update)?)
    }

    fn flush(&mut self, due: Due, log: &mut Consumer) -> Result<Outlook, BoxError> {
        let outlook = self.letters.as_mut().unwrap().flush(due, log)?;
        for intent in log.intents().iter().filter(|intent| intent.name.starts_with("/journal-")) {
            log.record(Update { fulfil: vec![intent.name.clone()], ..Update::default() })?;
        }
        Ok(outlook)
    }
}

fn findings(disk: &dyn Disk, dir: &Path, log_dir: &Path) -> io::Result<Findings> {
    let bytes = match disk.read(&dir.join(NAME)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        read => read?,
    };
    let delivered = String::from_utf8_lossy(&bytes).lines().filter_map(workload::id_of).collect();
    let mut findings = Findings { delivered, ..Findings::default() };
    findings.read(disk, &log_dir.join("dead-letters"))?;
    Ok(findings)
}

struct JournalTest(&'static str);

impl Subject for JournalTest {
    fn name(&self) -> &str {
        NAME
    }

    fn sink(&mut self, disk: Arc<dyn Disk>, seed: u64) -> Box<dyn Sink> {
        let uses_intents = seed.is_multiple_of(2);
        Box::new(Journal { disk, dir: "/".into(), state: self.0, uses_intents, letters: None })
    }

    fn findings(&mut self, disk: &dyn Disk) -> io::Result<Findings> {
        findings(disk, Path::new("/"), Path::new(LOG_DIR))
    }

    fn has_timers(&self) -> bool {
        true
    }
}

#[test]
fn crashes_lose_and_repeat_neither_its_events_nor_its_dead_letters() {
    for (seed, state) in (1..).zip(STATES) {
        let report = Simulation::of(move || JournalTest(state)).run(seed, 150);
        assert!(report.passed(), "{state}: {report}");
    }
}

/// A log in a temporary folder, which is opened anew for each run of a sink.
struct Site(tempfile::TempDir);

impl Site {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn log(&self) -> Consumer {
        let channel = Channel::open(self.0.path().join("log"), Options::default()).unwrap();
        channel.consumer(NAME).unwrap()
    }

    fn journal(&self, state: &'static str, uses_intents: bool) -> Box<dyn Sink> {
        let (disk, dir) = (Arc::new(LocalDisk), self.0.path().into());
        Box::new(Journal { disk, dir, state, uses_intents, letters: None })
    }

    /// Puts an event and drains the log. Returns the sink's first error.
    fn deliver(&self, id: u64, sink: Box<dyn Sink>) -> Result<(), String> {
        let (log, mut put) = (self.log(), Transaction::new());
        put.push(workload::event(id).as_bytes());
        log.channel().commit(&mut put).unwrap();
        let mut delivery = Delivery::new(log, sink);
        while delivery.step(Goal::Drain).unwrap() != Step::Done {
            if let Some(trouble) = delivery.trouble() {
                return Err(trouble.message.clone());
            }
        }
        assert_eq!(delivery.consumer().backlog(), 0);
        Ok(())
    }

    /// The ids in the journal, and those in the dead letters.
    fn ids(&self) -> (Vec<u64>, Vec<u64>) {
        let found = findings(&LocalDisk, self.0.path(), &self.0.path().join("log")).unwrap();
        (found.delivered, found.dead_letters)
    }
}

const BROKEN_ID: u64 = 250;

#[test]
fn any_state_and_intents_survive_restarts_beside_dead_letters() {
    let mut failures = Vec::new();
    for (state, uses_intents) in STATES.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let site = Site::new();
        let deliver = |id| site.deliver(id, site.journal(state, uses_intents));
        let delivered = [1, 2, BROKEN_ID, 3].into_iter().try_for_each(deliver);
        if delivered.is_err() || site.ids() != (vec![1, 2, 3], vec![BROKEN_ID]) {
            failures.push(format!("{state}, {uses_intents}: {delivered:?}, {:?}", site.ids()));
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn a_version_1_state_is_gone_before_the_sink_reads_its_own() {
    let site = Site::new();
    let abandoned = site.0.path().join(".part.tmp");
    std::fs::write(&abandoned, "").unwrap();
    let state = serde_json::json!({ "version": 1, "temporaries": [abandoned], "memos": {} });
    let state = Some(state.to_string().as_bytes().into());
    site.log().record(Update { state, ..Update::default() }).unwrap();

    assert_eq!(site.deliver(1, site.journal("#", false)), Ok(()));
    assert!(!abandoned.exists());
}

#[test]
fn a_sink_of_another_type_keeps_the_state_and_refuses_the_intents() {
    let site = Site::new();
    let files = || {
        let options = FileSinkOptions::new("out").relative_to(site.0.path());
        Box::new(FileSink::new(options).unwrap())
    };
    assert_eq!(site.deliver(1, site.journal("[1,#]", false)), Ok(()));
    assert_eq!(site.deliver(2, files()), Ok(()));
    // It finishes what is left behind in the same way as the retirement of a sink does.
    assert_eq!(site.deliver(3, Box::new(NullSink::default())), Ok(()));
    assert_eq!(site.deliver(4, site.journal("[1,#]", false)), Ok(()));
    assert_eq!(site.ids().0, [1, 4]);

    // No other sink could ever resolve it, so it would hold the log in silence.
    let (mut log, mut put) = (site.log(), Transaction::new());
    put.push(b"{}");
    log.channel().commit(&mut put).unwrap();
    let positions = log.take(1).unwrap().positions();
    let intend = vec![Intent { name: "/journal-9".into(), positions, note: "9".into() }.into()];
    log.record(Update { intend, ..Update::default() }).unwrap();
    drop(log);
    let refusal = site.deliver(5, files()).unwrap_err();
    assert!(refusal.contains("cannot read"), "{refusal}");
}
