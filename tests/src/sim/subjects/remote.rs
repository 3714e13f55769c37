//! The real file sink on a simulated HDFS or S3, with that store's mishaps.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use logweir::sinks::Sink;
use logweir::wal::{Consumer, Disk};

use super::Files;
use crate::Findings;
use crate::sim::{Flaw, Mishap, SimClock, SimDisk, SimStore, StoreKind, Subject, pick};

/// Like [`Files::varying`], on a remote store. Now and then a run writes to the local disk instead,
/// and still has to finish what the run before it left in the store.
///
/// The downstream job also takes files that are still settling.
#[derive(Debug)]
pub struct Remote {
    files: Files,
    kind: StoreKind,
    flaw: Option<Flaw>,
    /// The store, and the latest process. `None` until the first start.
    link: Option<(SimStore, SimDisk)>,
    collected: Findings,
}

impl Remote {
    /// A sink on an empty store of its own.
    pub fn new(name: &str, kind: StoreKind, flaw: Option<Flaw>) -> Self {
        Self { files: Files::varying(name), kind, flaw, link: None, collected: Findings::default() }
    }

    fn store(&self) -> &SimStore {
        &self.link.as_ref().expect("a process has started").0
    }

    fn plan_mishap(&self, random: &mut Rng) {
        let mut seconds = |choices| Duration::from_secs(pick::<_, 4>(random, choices));
        let (outage, delay) = (seconds([1, 5, 50, 120]), seconds([0, 1, 5, 20]));
        // XFS commits its journal every 30 seconds.
        let reach = seconds([0, 5, 30, 30]);
        let (down, loss) = match self.kind {
            StoreKind::Hdfs => (Mishap::DataNodesDown(outage), Mishap::DataNodePowerCut(reach)),
            StoreKind::S3 => {
                let losses = [Mishap::UploadsExpire, Mishap::PartsAreLost];
                (Mishap::Outage(outage), pick(random, losses))
            }
        };
        let late = Mishap::LateCall(delay);
        let mishap = pick(random, [Mishap::Outage(outage), down, late, late, loss, loss, loss]);
        self.store().inject(if random.bool() { 0 } else { random.u64(..20) }, mishap);
    }

    fn collect(&mut self, log: &Consumer, random: &mut Rng) {
        let intents = log.intents();
        for (path, bytes) in self.store().files() {
            // Until the sink has recorded a rename, a file that is taken away looks like one that
            // is lost.
            let is_on_record = log.memo(&format!("publish/settling/{path}")).is_some()
                || intents.iter().all(|intent| intent.name != path);
            if let Some(bytes) = bytes.filter(|_| is_on_record && holds_events(&path))
                && random.u8(..4) == 0
                && self.files.decode(&mut self.collected, bytes).is_ok()
            {
                self.store().take_away(&path);
            }
        }
    }
}

fn holds_events(path: &str) -> bool {
    !path.contains("/.") && !is_marker(path)
}

fn is_marker(path: &str) -> bool {
    path.ends_with("/_SUCCESS")
}

impl Subject for Remote {
    fn name(&self) -> &str {
        self.files.name()
    }

    fn attach(&mut self, process: &SimDisk, clock: &Arc<SimClock>) {
        let store = self.link.take().map(|(store, _)| store);
        let store = store.unwrap_or_else(|| SimStore::new(self.kind, clock.clone()));
        self.link = Some((store, process.clone()));
    }

    fn sink(&mut self, _: Arc<dyn Disk>, seed: u64) -> Box<dyn Sink> {
        let random = &mut Rng::with_seed(seed);
        let mut options = self.files.next_options(random);
        options.store = self.link.as_ref().map(|(store, process)| store.client(process, self.flaw));
        if random.u8(..10) != 0 {
            options.path = format!("{}/{}", self.kind.root(), options.path);
            options.in_use_suffix = pick(random, [".tmp", ".open"]).into();
        }
        if random.u8(..4) == 0 {
            self.plan_mishap(random);
        }
        self.files.sink_with(options)
    }

    fn findings(&mut self, disk: &dyn Disk) -> io::Result<Findings> {
        let mut findings = self.files.findings(disk)?;
        findings.delivered.extend(&self.collected.delivered);
        for (path, bytes) in self.link.iter().flat_map(|(store, _)| store.files()) {
            match bytes.filter(|_| holds_events(&path)) {
                Some(bytes) => {
                    if let Err(problem) = self.files.decode(&mut findings, bytes) {
                        findings.bad_files.push((path.into(), problem));
                    }
                }
                None if is_marker(&path) || path.contains("/.logweir-schema/") => {}
                // Like a temporary file, a damaged one may be there for a while, but not at the
                // end.
                None => findings.temporaries.push(path.into()),
            }
        }
        Ok(findings)
    }

    fn has_timers(&self) -> bool {
        self.files.has_timers()
    }

    fn settles(&self) -> bool {
        self.kind == StoreKind::Hdfs
    }

    fn meddle(&mut self, disk: &SimDisk, log: &Consumer, seed: u64) -> io::Result<()> {
        let random = &mut Rng::with_seed(seed);
        if random.bool() {
            self.plan_mishap(random);
            return Ok(());
        }
        self.collect(log, random);
        self.files.meddle(disk, log, seed)
    }
}
