//! The operator's actions in a simulation: edits by reload and by restart, backups and restores.
//!
//! Sinks are replaced and released as in a pipeline, but one step at a time.

use std::path::Path;

use clap::ValueEnum;
use fastrand::Rng;
use logweir::sinks::{self, Delivery, Goal, Router, Step};
use logweir::wal::{Disk, Error, Rerouting, Routing};

use super::source::LogEnd;
use super::subjects::Index;
use super::world::{Violation, World, expect_disk_error};
use super::{Files, LOG_DIR, Subject};
use crate::operator::{Edit, Operator, SinkModel};

/// A safeguard to do without, which should make a simulation with an operator fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Safeguard {
    /// Without it, new rules also apply to waiting events, and new groups share old
    /// acknowledgements.
    RoutingRecord,
    /// Without them, the index names events by the log's identity and their position.
    CommitIds,
}

#[derive(Clone)]
struct Backup {
    /// The log's files, by name.
    files: Vec<(String, Vec<u8>)>,
    end: LogEnd,
}

pub(super) struct OperatorState {
    operator: Operator,
    without: Option<Safeguard>,
    /// An edit that is in the configuration file, and not yet known to be in force.
    pending: Option<Edit>,
    router: Option<Router>,
    /// What each running sink was made from, by its subject's index.
    running: Vec<Option<SinkModel>>,
    backup: Option<Backup>,
    pub edits: u64,
    pub restores: u64,
}

impl OperatorState {
    pub(super) fn new(random: Rng, without: Option<Safeguard>) -> Self {
        let operator = Operator::new(random);
        let pending = Some(Edit { layout: operator.layout.clone(), may_be_refused: false });
        Self {
            operator,
            without,
            pending,
            router: None,
            running: Vec::new(),
            backup: None,
            edits: 0,
            restores: 0,
        }
    }

    pub(super) fn source_name(&self) -> &str {
        &self.operator.layout.source
    }

    /// A router keeps its channel open, so it must go with its process.
    pub(super) fn forget_process(&mut self) {
        self.router = None;
        self.running.clear();
    }
}

impl World {
    fn operating(&mut self) -> &mut OperatorState {
        self.operating.as_mut().expect("the scenario has an operator")
    }

    /// Edits the configuration, unless an edit is pending. Half of the time, it then reloads.
    pub(super) fn edit(&mut self) -> Result<(), Violation> {
        let operating = self.operating();
        if operating.pending.is_none() {
            operating.pending = Some(operating.operator.propose());
        }
        if self.random.bool() && self.apply_routes()?.is_ok() {
            let _may_fail = self.start_missing_sinks()?;
        }
        Ok(())
    }

    /// Applies the routes and starts the sinks of a process that has just opened its log.
    pub(super) fn start_operated(&mut self) -> Result<Result<(), Error>, Violation> {
        let channel = self.process.as_ref().ok_or("nothing runs")?.channel.clone();
        let router = self.operating().router.insert(Router::new(channel)).clone();
        if let Err(error) = self.apply_routes()? {
            return Ok(Err(error));
        }
        for consumer in router.leaving().map_err(|error| error.to_string())? {
            if let Err(error) = self.release(&consumer)? {
                return Ok(Err(error));
            }
        }
        self.start_missing_sinks()
    }

    /// Applies the pending edit. If that is refused, or there is none, it applies the present rules.
    fn apply_routes(&mut self) -> Result<Result<(), Error>, Violation> {
        let operating = self.operating();
        let router = operating.router.clone().ok_or("nothing runs")?;
        let layout = operating.pending.as_ref().map_or(&operating.operator.layout, |it| &it.layout);
        let routes = layout.routes();
        match router.check(&routes) {
            Err(sinks::Error::SinkMissing { .. })
                if operating.pending.take_if(|edit| edit.may_be_refused).is_some() =>
            {
                return self.apply_routes();
            }
            Err(error) => return expect_disk_error_in_routing(error).map(Err),
            Ok(()) => {}
        }
        if let Err(error) = router.apply(&routes) {
            return expect_disk_error_in_routing(error).map(Err);
        }
        if operating.without == Some(Safeguard::RoutingRecord) {
            let latest = router.channel().routings().last().cloned().unwrap_or_default();
            let routings = vec![Routing { from: 0, ..latest }];
            let _may_fail =
                router.channel().reroute(|_| Rerouting { routings, ..Rerouting::default() });
        }
        if let Some(Edit { layout, .. }) = operating.pending.take() {
            operating.operator.layout = layout.clone();
            operating.edits += 1;
            let ignores_commit_ids = operating.without == Some(Safeguard::CommitIds);
            self.source.checker.history.propose(&layout);
            self.source.checker.confirm_rules();
            for SinkModel { id, is_index, .. } in layout.sinks {
                if self.subjects.iter().all(|subject| subject.name() != id) {
                    let files = Box::new(Files::varying(&id)) as Box<dyn Subject>;
                    let index = Index { name: id, ignores_commit_ids, ..Index::default() };
                    self.subjects.push(if is_index { Box::new(index) } else { files });
                }
            }
        }
        Ok(Ok(()))
    }

    fn start_missing_sinks(&mut self) -> Result<Result<(), Error>, Violation> {
        for sink in 0..self.subjects.len() {
            let id = self.subjects[sink].name().to_owned();
            let layout = self.operating().operator.layout.sink(&id).cloned();
            if layout.is_some() && self.delivery(sink).is_none() {
                if let Err(error) = self.start_sink(sink)? {
                    return Ok(Err(error));
                }
                let running = &mut self.operating().running;
                running.resize(running.len().max(sink + 1), None);
                running[sink] = layout;
            }
        }
        Ok(Ok(()))
    }

    pub(super) fn route(&self, delivery: Delivery) -> Delivery {
        match self.operating.as_ref().and_then(|operating| operating.router.as_ref()) {
            Some(router) => delivery.routed_by(router),
            None => delivery,
        }
    }

    /// The goal of a running sink that was changed or removed by a reload.
    pub(super) fn goal_after_reload(&self, sink: usize) -> Option<Goal> {
        let operating = self.operating.as_ref()?;
        match operating.operator.layout.sink(self.subjects[sink].name()) {
            None => Some(Goal::Leave),
            now => (now != operating.running.get(sink)?.as_ref()).then_some(Goal::Finish),
        }
    }

    /// Ends a sink that has reached its goal after a reload, and starts its successor or releases
    /// it.
    pub(super) fn end_replaced_sink(
        &mut self,
        sink: usize,
        goal: Goal,
    ) -> Result<Option<Step>, Violation> {
        if let Some(process) = &mut self.process {
            process.deliveries[sink] = None;
        }
        let id = self.subjects[sink].name().to_owned();
        if goal == Goal::Finish {
            return Ok(self.start_missing_sinks()?.ok().map(|()| Step::Busy));
        }
        if self.release(&id)?.is_err() && self.is_running() {
            let _may_fail = self.start_sink(sink)?;
        }
        Ok(Some(Step::Busy))
    }

    fn release(&mut self, consumer: &str) -> Result<Result<(), Error>, Violation> {
        let (router, failures) = (self.operating().router.clone(), self.disk.failures());
        let released = router.ok_or("nothing runs")?.release(consumer);
        // A sink is retired even if its destination fails, and its unconfirmed files stay there.
        if self.disk.failures() > failures {
            self.source.checker.history.abandon(consumer);
        }
        released.map_or_else(|error| expect_disk_error_in_routing(error).map(Err), |()| Ok(Ok(())))
    }

    /// Copies the files of a log that is drained and closed, or puts an earlier copy in their place.
    pub(super) fn back_up_or_restore(&mut self) -> std::io::Result<()> {
        let (disk, dir, wants_restore) =
            (self.disk.clone(), Path::new(LOG_DIR), self.random.bool());
        let mut files = Vec::new();
        // Dead letters are part of what the sinks delivered, so they stay.
        for name in disk.list(dir)?.into_iter().filter(|name| name != "dead-letters") {
            files.push((name.clone(), disk.read(&dir.join(name))?));
        }
        let end = self.source.end.clone();
        let operating = self.operating();
        let Some(earlier) = operating.backup.clone().filter(|_| wants_restore) else {
            operating.backup = Some(Backup { files, end });
            return Ok(());
        };
        operating.pending = None;
        operating.restores += 1;
        operating.operator.layout.prepare_for_restore();
        self.source.end = earlier.end;
        for (name, _) in &files {
            disk.remove(&dir.join(name))?;
        }
        for (name, bytes) in earlier.files {
            let file = disk.create(&dir.join(name))?;
            file.write_at(0, &bytes).and_then(|()| file.sync())?;
        }
        disk.sync_dir(dir)
    }
}

/// Returns the error if a failing disk explains it, and a violation otherwise.
fn expect_disk_error_in_routing(error: sinks::Error) -> Result<Error, Violation> {
    match error {
        sinks::Error::Log(error) => expect_disk_error(error),
        sinks::Error::Store { action, path, cause } => {
            Ok(Error::Io { action, path: path.into(), cause })
        }
        error => Err(error.to_string()),
    }
}
