//! Finds the record whose events are a prefix of an input's, or of which the input is a prefix.
//!
//! It reads only as far as some record agrees with the input, which for a new file is one event.

use std::path::Path;

use super::cursor::Cursor;
use super::digest::{Digest, Tail, TextHash, covered_by, mark_at};
use super::history::{History, Id};
use super::input::Input;
use super::record::FileRecord;
use crate::input::split::Syntax;

/// A start that more records share is a banner, such as a program's greeting. Not all are compared.
const CANDIDATES_MAX: usize = 8;
/// A shared start of this many events is too long to be a banner.
const LONG_START: u64 = 128;

#[derive(Debug)]
pub(super) enum Match {
    /// The input starts with all of a record's events.
    Whole(Id),
    /// The input completes the record's tail. `digest` ends with the event that does so, and
    /// `is_longer` says whether that event has more text than the tail.
    Completed { id: Id, digest: Digest, is_longer: bool },
    /// The input is a prefix of a record's events. Its last `unchecked` could not be compared.
    Copy { id: Id, events: u64, unchecked: u64 },
    /// The input is either a prefix of the record, or another file with the same first `shared` events.
    MaybeCopy { id: Id, shared: u64 },
    /// The input starts and ends as a record does, and has fewer events.
    Shortened(Id),
}

pub(super) struct Lookup {
    pub found: Option<Match>,
    /// The first marks of the input, as far as some record has them too.
    pub shared: Vec<u64>,
}

/// Compares an input's next events with the text of a record's tail.
struct TailMatcher {
    wanted: TextHash,
    seen: TextHash,
}

impl TailMatcher {
    fn new(tail: Tail) -> Self {
        Self { wanted: tail.text, seen: TextHash::default() }
    }

    /// `None` until it has seen enough. Then whether the text was the same, and whether more follows.
    fn push(&mut self, event: &[u8]) -> Option<(bool, bool)> {
        let is_longer = self.seen.extend(event, self.wanted.len);
        (self.seen.len == self.wanted.len).then_some((self.seen == self.wanted, is_longer))
    }
}

/// `path` is the input's, made absolute.
pub(super) fn look_up(cursor: &mut Cursor<'_>, path: &Path, history: &History) -> Lookup {
    // The longest match so far, with its record and the number of events that it covers.
    let mut start: Option<(Match, Id, u64)> = None;
    let (mut shared, mut has_left) = (0, false);
    // A record of only a partial first line is weak evidence, so its path must agree too.
    let first_line = history.last_at(path).and_then(|(id, record)| {
        Some((id, TailMatcher::new(record.digest.tail.filter(|tail| tail.count_before == 0)?)))
    });
    let mut matchers = Vec::from_iter(first_line);
    while let Some(event) = cursor.next() {
        let Digest { count, chain, ref marks, tail, .. } = *event.digest;
        matchers.retain_mut(|(id, matcher)| {
            let Some((is_same, is_longer)) = matcher.push(event.body) else { return true };
            if is_same {
                let digest = event.digest.clone();
                start = Some((Match::Completed { id: *id, digest, is_longer }, *id, count));
            }
            false
        });
        for (id, record) in history.ending_with(chain).take(CANDIDATES_MAX) {
            if (record.digest.count, record.digest.chain) == (count, chain) {
                start = Some((Match::Whole(id), id, count));
                break;
            }
            matchers.extend(record.digest.tail.map(|tail| (id, TailMatcher::new(tail))));
        }
        // An event in the tail may differ only because it is cut off.
        if count == mark_at(shared) {
            match history.starting_with(marks).next() {
                Some(_) => shared += 1,
                None => has_left = tail.is_none(),
            }
        }
        if has_left && matchers.is_empty() {
            break;
        }
    }
    let shared = cursor.digest.marks[..shared].to_vec();
    let is_all = matches!(start, Some((Match::Whole(_), _, count)) if count == cursor.digest.count);
    let known = start.as_ref().map(|(_, id, count)| (*id, *count));
    let mut copy = None;
    if !(has_left || is_all || shared.is_empty()) {
        copy = find_longer(&cursor.digest, path, &shared, known, history);
    }
    Lookup { found: copy.or(start.map(|(found, ..)| found)), shared }
}

/// Finds a record of which the input is a prefix. The input has ended without differing from the
/// `shared` marks, and `known` is a shorter record that it starts with.
fn find_longer(
    digest: &Digest,
    path: &Path,
    shared: &[u64],
    known: Option<(Id, u64)>,
    history: &History,
) -> Option<Match> {
    let (events, checked) = (digest.count, covered_by(shared.len()));
    let is_other = |(id, _): &(Id, &FileRecord)| known.is_none_or(|(known, _)| known != *id);
    let candidates: Vec<_> =
        history.starting_with(shared).filter(is_other).take(CANDIDATES_MAX + 1).collect();
    if checked == events {
        return candidates.first().map(|(id, _)| Match::Copy { id: *id, events, unchecked: 0 });
    }
    let mut unknown = None;
    for (id, record) in candidates.iter().filter(|_| candidates.len() <= CANDIDATES_MAX) {
        match is_start_of(digest, record, history) {
            Some(true) => return Some(Match::Copy { id: *id, events, unchecked: 0 }),
            Some(false) => {}
            None => unknown = Some((*id, record)),
        }
    }
    // If two records share this start and then differ, it is a banner and proves nothing.
    let is_only_one = candidates.len() == 1 && known.is_none_or(|(_, count)| count < checked);
    let (id, record) = unknown.filter(|_| is_only_one)?;
    if digest.tail.is_none() && digest.last == record.digest.last {
        Some(Match::Shortened(id))
    } else if checked >= LONG_START && record.path != path {
        // Under the record's own name, it would more likely be that file with lines removed.
        Some(Match::Copy { id, events, unchecked: events - checked })
    } else {
        Some(Match::MaybeCopy { id, shared: checked })
    }
}

/// Whether `short` is a prefix of the record's file, or `None` if that file is gone or has changed.
fn is_start_of(short: &Digest, record: &FileRecord, history: &History) -> Option<bool> {
    let (count, chain) = short.before_tail();
    if record.digest.count <= count {
        return Some(false);
    }
    let input = Input::inspect(&record.path, Syntax::Text).ok().filter(|it| !it.is_pipe())?;
    let input = history.framings.get(&record.framing)?.applied_to(&input);
    let mut long = Cursor::open(&input, None).ok()?;
    long.advance_to(count);
    let mut is_same = long.digest.chain == chain;
    if let Some(mut matcher) = short.tail.map(TailMatcher::new) {
        let mut answer = None;
        while answer.is_none() && long.digest.count < record.digest.count {
            answer = matcher.push(long.next()?.body);
        }
        is_same &= answer.is_some_and(|(is_same, _)| is_same);
    }
    // If the file matches the record's next mark or its end, the compared part is unchanged.
    let index = long.digest.marks.len();
    let is_genuine = match record.digest.marks.get(index) {
        Some(mark) => long.advance_to(mark_at(index)) && long.digest.marks[index] == *mark,
        None => long.advance_to(record.digest.count) && long.digest.chain == record.digest.chain,
    };
    is_genuine.then_some(is_same)
}
