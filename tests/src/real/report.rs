//! The result of a run.

use std::collections::BTreeMap;
use std::fmt;

use crate::Verdict;

/// The result of a [`Trial`](super::Trial).
#[derive(Debug, Clone, Default)]
pub struct Report {
    /// The verdict on each sink, by name.
    pub sinks: BTreeMap<String, Verdict>,
    /// What an operator did, if there was one. All sinks then have one verdict together.
    pub edits: Option<String>,
}

impl Report {
    /// Whether every sink passed.
    pub fn passed(&self) -> bool {
        self.sinks.values().all(Verdict::passed)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, verdict) in &self.sinks {
            match &self.edits {
                Some(edits) => writeln!(f, "{edits}\n{verdict}")?,
                None => writeln!(f, "sink {name}: {verdict}")?,
            }
        }
        Ok(())
    }
}
