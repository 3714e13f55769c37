//! A trial in which an operator edits the real agent's configuration while events arrive.

use std::fs::{self, File};
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use logweir::wal::{Inspection, LocalDisk, Options};
use parking_lot::Mutex;

use super::fields::Fields;
use super::index::BulkIndex;
use super::sender::Sender;
use super::{Agent, Client, Report, Trial};
use crate::operator::{ConfigModel, Edit, IDLE_SOURCE, Operator, SinkModel};
use crate::{Checker, Findings};

/// After at most this many edits, the log is drained, and then backed up or restored.
const EDITS_BETWEEN_DRAINS_MAX: u64 = 20;
const LOAD_MICROS_MAX: u64 = 60_000;
const REFUSAL: &str = "and there is no such sink now";

/// How an edit reaches the agent.
#[derive(Debug, Clone, Copy, PartialEq)]
enum EditMethod {
    Reload,
    Kill,
    KillWhileReloading,
    Stop,
}

#[derive(Default)]
struct EditTally {
    by_reload: u64,
    by_restart: u64,
    refused: u64,
    restores: u64,
}

pub(super) struct OperatorTrial<'a> {
    trial: &'a Trial,
    scratch: &'a Path,
    checker: &'a Mutex<Checker>,
    operator: Operator,
    random: Rng,
    /// The source's address. It has a loopback IP of its own, so that senders can safely keep
    /// trying while no agent listens.
    address: SocketAddr,
    index: BulkIndex,
    agent: Option<Agent>,
    messages: File,
    problems: Vec<String>,
    tally: EditTally,
}

impl<'a> OperatorTrial<'a> {
    /// Calls `on_edit` with the count so far.
    pub(super) fn run(trial: &Trial, scratch: &Path, on_edit: impl FnMut(u64)) -> Result<Report> {
        let (checker, mut random) = (Mutex::default(), Rng::with_seed(trial.seed));
        let host = Ipv4Addr::new(127, fastrand::u8(1..), fastrand::u8(..), fastrand::u8(1..255));
        let mut operating = OperatorTrial {
            trial,
            scratch,
            checker: &checker,
            operator: Operator::new(random.fork()),
            random,
            address: std::net::TcpListener::bind((host, 0))?.local_addr()?,
            index: BulkIndex::start()?,
            agent: None,
            messages: File::create(scratch.join("agent.log"))?,
            problems: Vec::new(),
            tally: EditTally::default(),
        };
        let outcome = operating.operate(on_edit);
        operating.end_agent(EditMethod::Kill)?;
        trial.check_interrupt()?;
        operating.problems.extend(
            outcome.as_ref().err().map(|it| format!("cut short: {}", super::with_causes(it))),
        );
        operating.judge(outcome.is_ok())
    }

    fn operate(&mut self, mut on_edit: impl FnMut(u64)) -> Result<()> {
        let fields = Fields::default();
        let mut senders = [false, self.trial.idempotency_keys].map(|has_keys| {
            let (checker, random) = (self.checker, self.random.fork());
            Sender { checker, fields: &fields, random, has_keys, unanswered: None }
        });
        self.checker.lock().history.propose(&self.operator.layout);
        self.checker.lock().confirm_rules();
        while self.edit_count() < self.trial.crashes {
            self.start_as_configured()?;
            let until = self.edit_count() + self.random.u64(1..=EDITS_BETWEEN_DRAINS_MAX);
            let (address, is_over, was_acknowledged) =
                (self.address, AtomicBool::new(false), AtomicBool::new(false));
            thread::scope(|scope| {
                for sender in &mut senders {
                    scope.spawn(|| {
                        while !is_over.load(SeqCst) {
                            match Client::connect(address) {
                                Ok(client) => {
                                    sender.keep_sending(client, &is_over, &was_acknowledged)
                                }
                                Err(_) => thread::sleep(Duration::from_millis(1)),
                            }
                        }
                    });
                }
                let mut edited = Ok(());
                while edited.is_ok() && self.edit_count() < until.min(self.trial.crashes) {
                    edited = self.wait_for_load(&was_acknowledged).and_then(|()| self.edit());
                    on_edit(self.edit_count());
                }
                is_over.store(true, SeqCst);
                edited
            })?;
            for sender in &mut senders {
                sender.finish(&mut self.connect()?, self.trial.patience)?;
            }
            self.drain()?;
            self.back_up_or_restore()?;
        }
        Ok(())
    }

    fn edit_count(&self) -> u64 {
        self.tally.by_reload + self.tally.by_restart
    }

    fn agent(&mut self) -> &mut Agent {
        self.agent.as_mut().expect("an agent was started")
    }

    fn wait_until(&mut self, what: &str, mut holds: impl FnMut() -> bool) -> Result<()> {
        let started = Instant::now();
        while !holds() {
            self.agent().check_running()?;
            self.trial.check_interrupt()?;
            let is_in_time = started.elapsed() < self.trial.patience;
            ensure!(is_in_time, "{what}{}", self.agent().stderr_tail());
            thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    fn connect(&mut self) -> Result<Client> {
        let address = self.address;
        self.wait_until("logweir does not listen", || Client::connect(address).is_ok())?;
        Ok(Client::connect(address)?)
    }

    fn wait_for_load(&mut self, was_acknowledged: &AtomicBool) -> Result<()> {
        was_acknowledged.store(false, SeqCst);
        self.wait_until("nothing is acknowledged", || was_acknowledged.load(SeqCst))?;
        thread::sleep(Duration::from_micros(self.random.u64(..LOAD_MICROS_MAX)));
        Ok(())
    }

    fn edit(&mut self) -> Result<()> {
        let Edit { layout, may_be_refused } = self.operator.propose();
        use EditMethod::{Kill, KillWhileReloading, Reload, Stop};
        let methods = [Reload, Reload, Reload, Kill, Kill, Stop, KillWhileReloading];
        // After a kill during a reload, nobody could tell whether a refused edit had been in force.
        let method = methods[self.random.usize(..methods.len() - usize::from(may_be_refused))];
        self.configure(&layout)?;
        let earlier = self.checker.lock().history.clone_rules();
        self.checker.lock().history.propose(&layout);

        let refusal = if method == EditMethod::Reload {
            Some(self.agent().reload()?).filter(|said| !said.contains("reloaded the configuration"))
        } else {
            self.end_agent(method)?;
            self.start()?
        };
        let Some(refusal) = refusal else {
            self.operator.layout = layout;
            self.checker.lock().confirm_rules();
            match method {
                EditMethod::Reload => self.tally.by_reload += 1,
                _ => self.tally.by_restart += 1,
            }
            return Ok(());
        };

        self.checker.lock().history.retract(earlier);
        self.checker.lock().confirm_rules();
        self.tally.refused += 1;
        let is_of_removed_sink = self.retire_if_asked(&refusal);
        let is_expected = is_of_removed_sink || (may_be_refused && refusal.contains(REFUSAL));
        if !is_expected {
            self.problems.push(format!("an edit was refused: {}", refusal.trim()));
        }
        ensure!(self.problems.len() < 100, "too many edits were refused");
        if method == EditMethod::Reload { Ok(()) } else { self.start_as_configured() }
    }

    /// A sink that was removed just as it got an event may not have delivered it yet. The agent
    /// then refuses to start or reload, and this retires the sink, as its message suggests.
    fn retire_if_asked(&mut self, refusal: &str) -> bool {
        let layout = &mut self.operator.layout;
        let Some((id, _)) =
            layout.removed.iter().find(|(_, name)| refusal.contains(&format!("`{name}`")))
        else {
            return false;
        };
        layout.retired.push(id.clone());
        self.checker.lock().history.propose(layout);
        self.checker.lock().confirm_rules();
        true
    }

    fn configure(&self, layout: &ConfigModel) -> Result<()> {
        let keys_of = |sink: &SinkModel| {
            if sink.is_index {
                let endpoint = self.index.address;
                return format!(
                    "type = 'elasticsearch'\nendpoints = ['http://{endpoint}']\nindex = 'events'\nflush.interval = '20ms'"
                );
            }
            let folder = if sink.is_down { "agent.toml" } else { "out" };
            // Some have published most of their events at any moment, and others none.
            let interval = if sink.id.ends_with(['0', '2', '4', '6', '8']) { "40ms" } else { "1h" };
            format!("type = 'files'\npath = '{folder}/{}'\nroll.interval = '{interval}'", sink.id)
        };
        let (source, address) = (&layout.source, self.address);
        let rest = format!(
            "\n[channels.main]\nsegment_size = '256KiB'\n\n\
             [sources.{source}]\ntype = 'http'\nlisten = '{address}'\n\n\
             [sources.{IDLE_SOURCE}]\ntype = 'http'\nlisten = '127.0.0.1:0'\n"
        );
        Ok(fs::write(self.scratch.join("agent.toml"), layout.toml(keys_of) + &rest)?)
    }

    /// Returns the agent's messages if it refuses to start.
    fn start(&mut self) -> Result<Option<String>> {
        let agent =
            self.agent.insert(Agent::start(&self.trial.binary, &self.scratch.join("agent.toml"))?);
        let Err(error) = agent.addresses(2) else { return Ok(None) };
        let refusal = agent.stderr_tail();
        ensure!(agent.wait()?.code() == Some(1), error);
        self.end_agent(EditMethod::Kill)?;
        Ok(Some(refusal))
    }

    fn start_as_configured(&mut self) -> Result<()> {
        loop {
            self.configure(&self.operator.layout)?;
            match self.start()? {
                None => return Ok(()),
                Some(refusal) if self.retire_if_asked(&refusal) => {}
                Some(refusal) => bail!("logweir does not start{refusal}"),
            }
        }
    }

    fn end_agent(&mut self, method: EditMethod) -> Result<()> {
        let Some(mut agent) = self.agent.take() else { return Ok(()) };
        if method == EditMethod::KillWhileReloading {
            agent.hang_up()?;
            thread::sleep(Duration::from_micros(self.random.u64(..LOAD_MICROS_MAX / 4)));
        }
        let ended = if method == EditMethod::Stop { agent.stop() } else { agent.kill().map(drop) };
        if method != EditMethod::Stop {
            self.checker.lock().crashed();
        }
        writeln!(self.messages, "{}--- {method:?}", agent.stderr())?;
        ended
    }

    fn log_dir(&self, data_dir: &str) -> PathBuf {
        self.scratch.join(data_dir).join("main")
    }

    /// Repairs every sink's path, and stops the agent with nothing left in its log.
    fn drain(&mut self) -> Result<()> {
        for sink in &mut self.operator.layout.sinks {
            sink.is_down = false;
        }
        for _ in 0..5 {
            self.end_agent(EditMethod::Stop)?;
            let log = Inspection::new(self.log_dir("data"), Options::default())?.status();
            ensure!(log.lost.is_empty(), "the log reports {} damaged events", log.lost.len());
            if log.consumers.values().all(|consumer| consumer.backlog == 0) {
                return Ok(());
            }
            self.start_as_configured()?;
        }
        bail!("events are stuck in the log")
    }

    fn back_up_or_restore(&mut self) -> Result<()> {
        let (mut from, mut to) = (self.log_dir("data"), self.log_dir("backup"));
        if to.exists() && self.random.bool() {
            (from, to) = (to, from);
            self.operator.layout.prepare_for_restore();
            self.tally.restores += 1;
        }
        replace_contents(&from, &to)
    }

    fn judge(self, is_drained: bool) -> Result<Report> {
        let layout = &self.operator.layout;
        let mut findings = Vec::new();
        for id in layout.ids() {
            let is_index = layout.sink(id).is_some_and(|sink| sink.is_index);
            let mut found = if is_index { self.index.findings() } else { Findings::default() };
            found.read(&LocalDisk, &self.scratch.join("out").join(id))?;
            found.read(&LocalDisk, &self.log_dir("data").join("dead-letters").join(id))?;
            findings.push((id.clone(), found));
        }
        let mut verdict = self.checker.lock().judge_routed(&findings, is_drained);
        verdict.problems.splice(..0, self.problems.clone());
        let EditTally { by_reload, by_restart, refused, restores } = self.tally;
        let edits = format!(
            "{} edits: {by_reload} by reload, {by_restart} by restart, {refused} more were refused, {restores} restores",
            self.edit_count()
        );
        Ok(Report { sinks: [("all".into(), verdict)].into(), edits: Some(edits) })
    }
}

/// Dead letters are part of what the sinks delivered, so they stay as they are.
fn replace_contents(from: &Path, to: &Path) -> Result<()> {
    let entries = |dir: &Path| -> Result<Vec<fs::DirEntry>> {
        let entries = fs::read_dir(dir)?.collect::<Result<Vec<_>, _>>()?;
        Ok(entries.into_iter().filter(|entry| entry.file_name() != "dead-letters").collect())
    };
    fs::create_dir_all(to)?;
    for path in entries(to)?.iter().map(fs::DirEntry::path) {
        if path.is_dir() { fs::remove_dir_all(path)? } else { fs::remove_file(path)? }
    }
    for entry in entries(from)? {
        let (original, copy) = (entry.path(), to.join(entry.file_name()));
        if original.is_dir() {
            replace_contents(&original, &copy)?;
        } else {
            fs::copy(original, copy)?;
        }
    }
    Ok(())
}
