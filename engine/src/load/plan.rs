//! Decides, from the progress on record, which inputs to skip, to resume and to load.

use std::collections::HashMap;

use logweir_wal::{Consumer, Position, Transaction};
use serde::{Deserialize, Serialize};

use super::Skipped;
use super::destination::Destination;
use super::input::{Content, Input};

use crate::{Error, Result};

const VERSION: u32 = 1;

/// How far an input has come. It is stored in the log.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Progress {
    pub version: u32,
    /// How many of its events were put into the log.
    pub events: u64,
    /// No file that holds any of them starts before this position.
    pub start: Position,
    /// Set once they are all published.
    pub published: Option<Published>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Published {
    /// No file that holds any of the events starts at or after this position.
    pub end: Position,
    /// The run that finished the load published this many files.
    pub files: u64,
}

impl Progress {
    fn key(content: Content) -> String {
        format!("load/{:032x}", content.hash)
    }

    fn stored(content: Content, log: &Consumer) -> Result<Option<Self>> {
        let decode = |json: Vec<u8>| {
            serde_json::from_slice(&json).ok().filter(|progress: &Self| progress.version == VERSION)
        };
        let unknown = || {
            Error::Pipeline(format!(
                "{} was written by a newer release; load with that one",
                log.channel().dir().display()
            ))
        };
        log.channel()
            .progress(&Self::key(content))
            .map(|json| decode(json).ok_or_else(unknown))
            .transpose()
    }

    pub(super) fn record(&self, input: &Input, transaction: &mut Transaction) {
        if let Some(content) = input.content {
            transaction.set_progress(
                &Self::key(content),
                &serde_json::to_vec(self).expect("progress is plain data"),
            );
        }
    }
}

pub(super) struct Plan {
    pub pending: Vec<(Input, Progress)>,
    pub skipped: Vec<Skipped>,
}

impl Plan {
    pub(super) fn make(
        inputs: Vec<Input>,
        log: &Consumer,
        destination: &Destination,
        again: bool,
    ) -> Result<Self> {
        let start = log
            .channel()
            .status()
            .consumers
            .get(log.name())
            .map_or(0, |consumer| consumer.low_mark);
        let fresh = Progress { version: VERSION, events: 0, start, published: None };
        let file_starts = std::cell::LazyCell::new(|| destination.file_starts(log));
        let (mut plan, mut seen) =
            (Self { pending: Vec::new(), skipped: Vec::new() }, HashMap::new());
        for input in inputs {
            let Some(content) = input.content else {
                plan.pending.push((input, fresh));
                continue;
            };
            if let Some(twin) = seen.insert(content, input.path.clone()) {
                plan.skipped.push(Skipped::SameContent { path: input.path, twin });
                continue;
            }
            match Progress::stored(content, log)? {
                // Even with `again`, so that repeating a killed command never duplicates.
                Some(unfinished @ Progress { published: None, .. }) => {
                    plan.pending.push((input, unfinished))
                }
                Some(Progress { published: Some(published), events, start, .. }) if !again => {
                    let starts =
                        file_starts.as_ref().map_err(|error| Error::Stalled(error.to_string()))?;
                    let is_its = |first: &&Position| (start..published.end).contains(first);
                    match starts.as_ref().map(|starts| starts.iter().filter(is_its).count() as u64)
                    {
                        Some(0) => plan.pending.push((input, fresh)),
                        files => plan.skipped.push(Skipped::Loaded {
                            path: input.path,
                            events,
                            files_missing: published.files.saturating_sub(files.unwrap_or(0)),
                        }),
                    }
                }
                _ => plan.pending.push((input, fresh)),
            }
        }
        Ok(plan)
    }
}
