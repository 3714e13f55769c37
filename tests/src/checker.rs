//! Compares what was acknowledged with what was delivered, in every kind of run. It never crashes.

use std::fmt;
use std::ops::Range;

use logweir::wal::Positions;

use crate::Findings;
use crate::operator::History;

/// Remembers which events were sent and which were acknowledged, and judges a sink's output by
/// that.
#[derive(Debug, Clone, Default)]
pub struct Checker {
    sent: u64,
    acknowledged: Positions,
    /// Requests that were sent without an answer. Each must be stored whole or not at all.
    unanswered: Vec<Range<u64>>,
    crashes: u64,
    /// Empty unless an operator changes the rules.
    pub(crate) history: History,
}

impl Checker {
    /// Hands out the ids of the next request.
    pub fn next_ids(&mut self, count: u64) -> Range<u64> {
        self.sent += count;
        self.sent - count..self.sent
    }

    /// Notes that a request was acknowledged.
    pub fn acknowledged(&mut self, ids: Range<u64>) {
        self.history.note(ids.clone(), true);
        self.acknowledged.insert_range(ids);
    }

    /// Notes that a request may or may not have been stored. One that is neither acknowledged nor
    /// unanswered counts as refused, and must not appear.
    pub fn unanswered(&mut self, ids: Range<u64>) {
        self.history.note(ids.clone(), false);
        self.unanswered.push(ids);
    }

    /// Notes that the routing last proposed to the history is in force for every later request.
    pub(crate) fn confirm_rules(&mut self) {
        self.history.confirm(self.sent);
    }

    /// Judges all of an operator's sinks together, by the routing in force when each event was
    /// accepted.
    pub(crate) fn judge_routed(
        &self,
        findings: &[(String, Findings)],
        is_drained: bool,
    ) -> Verdict {
        let (crashes, acknowledged) = (self.crashes, self.acknowledged.len());
        Verdict { crashes, acknowledged, ..self.history.judge(findings, is_drained) }
    }

    pub(crate) fn acknowledged_count(&self) -> u64 {
        self.acknowledged.len()
    }

    /// Counts a crash.
    pub fn crashed(&mut self) {
        self.crashes += 1;
    }

    /// Judges one sink, after faults have stopped and the sink has had time to drain. `backlog` is
    /// the number of events that the log still holds for it.
    pub fn judge(&self, findings: &Findings, backlog: u64) -> Verdict {
        let mut verdict = self.judge_midway(findings);
        let found: Positions =
            findings.delivered.iter().chain(&findings.dead_letters).copied().collect();
        verdict.lost = self.acknowledged.clone();
        verdict.lost.subtract(&found);

        let mut invented = found.clone();
        invented.subtract(&self.acknowledged);
        for ids in &self.unanswered {
            invented.subtract(&ids.clone().into());
            let stored = ids.clone().filter(|id| found.contains(*id)).count() as u64;
            if stored != 0 && stored != ids.end - ids.start {
                verdict.problems.push(format!(
                    "only {stored} of the events {ids:?} are stored, though they were sent together"
                ));
            }
        }
        if !invented.is_empty() {
            verdict.problems.push(format!(
                "{} events are stored that were refused or never sent: {}",
                invented.len(),
                sample(&invented)
            ));
        }
        verdict.problems.extend(
            findings.temporaries.iter().map(|path| format!("{} was left behind", path.display())),
        );
        if backlog > 0 {
            verdict.problems.push(format!("{backlog} events are stuck in the log"));
        }
        verdict
    }

    /// Judges what must hold at any moment, even right after a crash: no duplicate, no partial file.
    pub fn judge_midway(&self, findings: &Findings) -> Verdict {
        let mut ids: Vec<u64> =
            findings.delivered.iter().chain(&findings.dead_letters).copied().collect();
        ids.sort_unstable();
        Verdict {
            crashes: self.crashes,
            acknowledged: self.acknowledged.len(),
            lost: Positions::new(),
            duplicated: ids
                .windows(2)
                .filter(|pair| pair[0] == pair[1])
                .map(|pair| pair[0])
                .collect(),
            problems: findings
                .bad_files
                .iter()
                .map(|(path, problem)| format!("{}: {problem}", path.display()))
                .collect(),
        }
    }
}

/// The result of checking one sink's output.
#[derive(Debug, Clone, Default)]
pub struct Verdict {
    /// How many crashes there were.
    pub crashes: u64,
    /// How many events were acknowledged.
    pub acknowledged: u64,
    /// Acknowledged events that are in no file and no dead letter.
    pub lost: Positions,
    /// Events that appear more than once.
    pub duplicated: Positions,
    /// A description of each other violation of the guarantees.
    pub problems: Vec<String>,
}

impl Verdict {
    /// Whether nothing was lost or duplicated, and there is no other problem.
    pub fn passed(&self) -> bool {
        self.lost.is_empty() && self.duplicated.is_empty() && self.problems.is_empty()
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { crashes, acknowledged, lost, duplicated, problems } = self;
        let survived = if self.passed() { " survived" } else { "" };
        write!(
            f,
            "{crashes} crashes{survived}: {acknowledged} events acknowledged, {} lost, {} duplicated",
            lost.len(),
            duplicated.len()
        )?;
        for (label, ids) in [("lost", lost), ("duplicated", duplicated)]
            .into_iter()
            .filter(|(_, ids)| !ids.is_empty())
        {
            write!(f, "\n  {label}: {}", sample(ids))?;
        }
        problems.iter().take(10).try_for_each(|problem| write!(f, "\n  {problem}"))
    }
}

fn sample(ids: &Positions) -> String {
    let runs: Vec<_> = ids.runs_from(0).take(6).map(|run| format!("{run:?}")).collect();
    if runs.len() > 5 { runs[..5].join(", ") + " and more" } else { runs.join(", ") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_broken_promise_fails_the_verdict() {
        let mut checker = Checker::default();
        let [answered, unanswered, _refused] = [2, 2, 1].map(|count| checker.next_ids(count));
        checker.acknowledged(answered);
        checker.unanswered(unanswered);
        let found = |delivered: &[u64]| Findings {
            delivered: delivered.into(),
            dead_letters: vec![0],
            ..Findings::default()
        };

        assert!(checker.judge(&found(&[1]), 0).passed());
        assert!(checker.judge(&found(&[1, 2, 3]), 0).passed());
        assert_eq!(checker.judge(&found(&[]), 0).lost, (1..2).into());
        assert_eq!(checker.judge(&found(&[0, 1]), 0).duplicated, (0..1).into());
        let with_temporary = Findings { temporaries: vec![".part.tmp".into()], ..found(&[1]) };
        let partial =
            Findings { bad_files: vec![("part.orc".into(), "cut off".into())], ..found(&[1]) };
        for (findings, backlog) in [
            (found(&[1, 2]), 0),
            (found(&[1, 4]), 0),
            (found(&[1]), 1),
            (with_temporary, 0),
            (partial, 0),
        ] {
            assert_eq!(checker.judge(&findings, backlog).problems.len(), 1, "{findings:?}");
        }
    }
}
