//! Gathers what a stopped agent has left, sink by sink, for the checker.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use logweir::wal::{Channel, LocalDisk, Options, Status};
use parking_lot::Mutex;

use super::setup::Sink;
use super::watch::OutputWatch;
use super::{Report, Trial};
use crate::iceberg::TableReader;
use crate::{Checker, Findings, Verdict};

/// A checker for each channel, by name.
pub(super) type Checkers = BTreeMap<String, Mutex<Checker>>;

pub(super) struct Judge<'a> {
    scratch: &'a Path,
    run: &'a str,
    fetch: Option<&'a str>,
    sinks: &'a [Sink],
    checkers: &'a Checkers,
    watches: Vec<OutputWatch>,
    tables: Mutex<TableReader>,
}

impl<'a> Judge<'a> {
    pub(super) fn new(
        trial: &'a Trial,
        scratch: &'a Path,
        run: &'a str,
        checkers: &'a Checkers,
    ) -> Self {
        let sinks = &trial.setup.sinks;
        let watches = sinks.iter().map(|_| OutputWatch::default()).collect();
        Self {
            scratch,
            run,
            fetch: trial.fetch.as_deref(),
            sinks,
            checkers,
            watches,
            tables: Mutex::default(),
        }
    }

    /// Copies the remote files to where local ones would be. Until then, only dead letters are seen.
    pub(super) fn fetch(&self) -> Result<()> {
        for sink in self.sinks {
            let Some(remote) = &sink.remote else { continue };
            let (url, [copy, _]) = (remote.url(self.run, &sink.name), sink.dirs(self.scratch));
            if copy.exists() {
                std::fs::remove_dir_all(&copy)?;
            }
            remote.fetch(&url, &copy, self.fetch).with_context(|| format!("cannot fetch {url}"))?;
        }
        Ok(())
    }

    /// Counts a crash, and tells whether there is still no duplicate and no partial file.
    pub(super) fn survived_crash(&mut self) -> Result<bool> {
        for checker in self.checkers.values() {
            checker.lock().crashed();
        }
        for (index, sink) in self.sinks.iter().enumerate() {
            // A table's folder does not show what the table holds, so a table is always read.
            let mut is_intact = sink.catalog.is_none();
            for dir in sink.dirs(self.scratch).into_iter().filter(|_| sink.catalog.is_none()) {
                let looked = self.watches[index].is_intact(&dir, &sink.in_use);
                is_intact &= looked.with_context(|| format!("cannot read {}", dir.display()))?;
            }
            // An event that is seen again is no duplicate if its earlier file is gone.
            let checker = self.checkers[&sink.channel].lock();
            if !is_intact && !checker.judge_midway(&self.findings(sink)?).passed() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// What the logs hold for all sinks together.
    pub(super) fn backlog(&self) -> Result<u64> {
        self.sinks.iter().map(|sink| Ok(backlog_of(sink, &self.status(sink)?))).sum()
    }

    /// The acknowledged events that are in no file, for all sinks together.
    pub(super) fn missing(&self) -> Result<u64> {
        let missing = |sink: &Sink| {
            Ok(self.checkers[&sink.channel].lock().judge(&self.findings(sink)?, 0).lost.len())
        };
        self.sinks.iter().map(missing).sum()
    }

    /// Judges a run that `cause` has ended early. Lost events cannot be counted then.
    pub(super) fn cut_short(&self, cause: &anyhow::Error) -> Report {
        let judge = |sink: &Sink| {
            // The files may be out of reach for the same cause.
            let findings = self.findings(sink).unwrap_or_default();
            let mut verdict = self.checkers[&sink.channel].lock().judge_midway(&findings);
            verdict.problems.insert(
                0,
                format!("cut short, so losses are not counted: {}", super::with_causes(cause)),
            );
            (sink.name.clone(), verdict)
        };
        Report { sinks: self.sinks.iter().map(judge).collect(), edits: None }
    }

    /// Judges a drained agent. `fresh` has, for each channel, the ids of its last request.
    pub(super) fn conclude(&self, fresh: &BTreeMap<String, Range<u64>>) -> Result<Report> {
        let judge =
            |sink: &Sink| Ok((sink.name.clone(), self.conclude_sink(sink, &fresh[&sink.channel])?));
        Ok(Report { sinks: self.sinks.iter().map(judge).collect::<Result<_>>()?, edits: None })
    }

    fn conclude_sink(&self, sink: &Sink, fresh: &Range<u64>) -> Result<Verdict> {
        let (findings, status) = (self.findings(sink)?, self.status(sink)?);
        let checker = self.checkers[&sink.channel].lock();
        let mut verdict = checker.judge(&findings, backlog_of(sink, &status));
        if findings.delivered.is_empty() && !findings.dead_letters.is_empty() {
            verdict.problems.push("every event became a dead letter, so no file was tested".into());
        } else if !findings.delivered.iter().any(|id| fresh.contains(id)) {
            verdict.problems.push("no event of the last request was found in a file".into());
        }
        if !status.lost.is_empty() {
            verdict.problems.push(format!("the log reports {} damaged events", status.lost.len()));
        }
        Ok(verdict)
    }

    fn findings(&self, sink: &Sink) -> Result<Findings> {
        let mut findings = Findings::default();
        let mut dirs = Vec::from(sink.dirs(self.scratch));
        if let Some(catalog) = &sink.catalog {
            let (reader, dir) = (&mut self.tables.lock(), dirs.remove(0));
            catalog.add_findings(reader, &mut findings, &dir, self.run, &sink.name)?;
        }
        for dir in dirs {
            let read = findings.read_with(&LocalDisk, &dir, &sink.in_use, &mut Findings::add_file);
            read.with_context(|| format!("cannot read {}", dir.display()))?;
        }
        Ok(findings)
    }

    fn status(&self, sink: &Sink) -> Result<Status> {
        let channel = Channel::open(sink.log_dir(self.scratch), Options::default())?;
        let status = channel.status();
        channel.close()?;
        Ok(status)
    }
}

fn backlog_of(sink: &Sink, status: &Status) -> u64 {
    status.consumers.get(&sink.name).map_or(0, |consumer| consumer.backlog)
}
