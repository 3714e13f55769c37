//! Release 0.1.0 made one dead letter of a line with several JSON objects, or with NULs before it.
//! Such a line is now split into other events. They are gaps in the file's record, and they shift
//! the indexes of all later events.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use logweir_wal::Channel;

use crate::Result;
use crate::error::Context;
use crate::input::split::{EventSplitter, Syntax};
use crate::load::cursor::Cursor;
use crate::load::digest;
use crate::load::letters::{self, Letters};

#[derive(Default)]
pub(super) struct Resplit {
    /// By the hash of a letter's last event: the hashes of all its events, and the letter's own.
    letters: HashMap<u64, HashMap<Vec<u64>, u64>>,
    events_max: usize,
}

impl Resplit {
    pub(super) fn read(channel: &Channel) -> Result<Self> {
        let mut resplit = Self::default();
        for file in letters::files(channel)? {
            let add = |letter: logweir_sinks::dead_letters::Letter<'_>| {
                let (mut splitter, own) =
                    (EventSplitter::new(Syntax::Json), digest::hash(&letter.body));
                let mut rest =
                    &letter.body[letter.body.iter().take_while(|it| **it == 0).count()..];
                let next = || splitter.next(&mut rest, true).map(|event| digest::hash(&event));
                let events = Vec::from_iter(std::iter::from_fn(next));
                if let Some(last) = events.last().filter(|last| **last != own) {
                    resplit.events_max = resplit.events_max.max(events.len());
                    resplit.letters.entry(*last).or_default().insert(events, own);
                }
                Ok(())
            };
            letters::each_letter(&file, add).or_io("read", &file)?;
        }
        Ok(resplit)
    }

    /// Retires such letters among an input's first `lines`, and returns the indexes of their events.
    pub(super) fn take(
        &self,
        cursor: &mut Cursor<'_>,
        mut lines: u64,
        letters: &mut Letters,
    ) -> Vec<Range<u64>> {
        let (mut gaps, mut recent) = (Vec::new(), VecDeque::new());
        while !self.letters.is_empty()
            && let Some(event) = cursor.next()
        {
            recent.push_back(event.hash);
            if recent.len() > self.events_max {
                recent.pop_front();
            }
            let end = event.digest.count;
            let is_here = |events: &[u64]| {
                let skipped = recent.len().checked_sub(events.len());
                skipped.is_some_and(|skipped| recent.range(skipped..).eq(events))
                    && end - (events.len() as u64) < lines
            };
            let candidates = self.letters.get(&event.hash).into_iter().flatten();
            let waiting =
                candidates.filter(|(it, own)| is_here(it) && letters.oldest(**own).is_some());
            if let Some((events, own)) = waiting.max_by_key(|(events, _)| events.len()) {
                letters.retire(*own);
                gaps.push(end - events.len() as u64..end);
                lines = lines.saturating_add(events.len() as u64 - 1);
                recent.clear();
            }
        }
        gaps
    }
}
