//! Finds the record whose events an input starts with, or of whose start it is a copy.
//!
//! It reads only as far as some record agrees with the input, which for a new file is one event.

use std::path::Path;
use std::sync::atomic::AtomicU64;

use super::cursor::Cursor;
use super::digest::{Tail, Text, Trail, covered_by, mark_at};
use super::history::{Id, Ledger};
use super::input::Input;
use super::record::Record;
use crate::input::split::Syntax;

/// Where more records than this have the same start, it is a banner, and they are not all compared.
const RIVALS_MAX: usize = 8;
/// A shared start of this many events is taken to be no banner.
const LONG_START: u64 = 128;

#[derive(Debug)]
pub(super) enum Match {
    /// The input starts with all of a record's events.
    Whole(Id),
    /// Likewise, but the last event of `trail` completes the record's tail, and may hold more.
    Mended { id: Id, trail: Trail, is_longer: bool },
    /// The input is the start of a record's events. Its last `unchecked` could not be compared.
    Copy { id: Id, events: u64, unchecked: u64 },
    /// It may be such a copy, or else another file with the same first `shared` events.
    Doubt { id: Id, shared: u64 },
    /// It starts and ends as a record does, and has fewer events.
    Shortened(Id),
}

pub(super) struct Survey {
    pub found: Option<Match>,
    /// The first marks of the input, as far as some record has them too.
    pub shared: Vec<u64>,
}

/// Follows an input through the text of a tail.
struct Probe {
    wanted: Text,
    seen: Text,
}

impl Probe {
    fn new(tail: Tail) -> Self {
        Self { wanted: tail.text, seen: Text::default() }
    }

    /// `None` until it has seen enough. Then whether the text was the same, and whether more follows.
    fn feed(&mut self, event: &[u8]) -> Option<(bool, bool)> {
        let is_longer = self.seen.extend(event, self.wanted.len);
        (self.seen.len == self.wanted.len).then_some((self.seen == self.wanted, is_longer))
    }
}

/// `path` is the input's, made absolute.
pub(super) fn survey(cursor: &mut Cursor<'_>, path: &Path, ledger: &Ledger) -> Survey {
    // With the record and the number of events that it accounts for.
    let mut start: Option<(Match, Id, u64)> = None;
    let (mut shared, mut has_left) = (0, false);
    // A part of a first line says too little, unless the name agrees too.
    let first_line = ledger.last_at(path).and_then(|(id, record)| {
        Some((id, Probe::new(record.trail.tail.filter(|tail| tail.count_before == 0)?)))
    });
    let mut probes = Vec::from_iter(first_line);
    while let Some(event) = cursor.next() {
        let Trail { count, chain, ref marks, tail, .. } = *event.trail;
        probes.retain_mut(|(id, probe)| {
            let Some((is_same, is_longer)) = probe.feed(event.body) else { return true };
            if is_same {
                let trail = event.trail.clone();
                start = Some((Match::Mended { id: *id, trail, is_longer }, *id, count));
            }
            false
        });
        for (id, record) in ledger.ending_with(chain).take(RIVALS_MAX) {
            if (record.trail.count, record.trail.chain) == (count, chain) {
                start = Some((Match::Whole(id), id, count));
                break;
            }
            probes.extend(record.trail.tail.map(|tail| (id, Probe::new(tail))));
        }
        // A loose event may differ only because it is cut off.
        if count == mark_at(shared) {
            match ledger.starting_with(marks).next() {
                Some(_) => shared += 1,
                None => has_left = tail.is_none(),
            }
        }
        if has_left && probes.is_empty() {
            break;
        }
    }
    let shared = cursor.trail.marks[..shared].to_vec();
    let is_all = matches!(start, Some((Match::Whole(_), _, count)) if count == cursor.trail.count);
    let known = start.as_ref().map(|(_, id, count)| (*id, *count));
    let may_be_copy = !(has_left || is_all || shared.is_empty());
    let copy =
        may_be_copy.then(|| find_longer(&cursor.trail, path, &shared, known, ledger)).flatten();
    Survey { found: copy.or(start.map(|(found, ..)| found)), shared }
}

/// For an input that has ended before it could differ from the records that have these marks.
fn find_longer(
    trail: &Trail,
    path: &Path,
    shared: &[u64],
    known: Option<(Id, u64)>,
    ledger: &Ledger,
) -> Option<Match> {
    let (events, checked) = (trail.count, covered_by(shared.len()));
    let is_other = |(id, _): &(Id, &Record)| known.is_none_or(|(known, _)| known != *id);
    let rivals: Vec<_> =
        ledger.starting_with(shared).filter(is_other).take(RIVALS_MAX + 1).collect();
    if checked == events {
        return rivals.first().map(|(id, _)| Match::Copy { id: *id, events, unchecked: 0 });
    }
    let mut unknown = None;
    for (id, record) in rivals.iter().filter(|_| rivals.len() <= RIVALS_MAX) {
        match is_start_of(trail, record, ledger) {
            Some(true) => return Some(Match::Copy { id: *id, events, unchecked: 0 }),
            Some(false) => {}
            None => unknown = Some((*id, record)),
        }
    }
    // Two files that go on differently have shown the start to be a banner.
    let is_only_one = rivals.len() == 1 && known.is_none_or(|(_, count)| count < checked);
    let (id, record) = unknown.filter(|_| is_only_one)?;
    Some(match checked {
        _ if trail.tail.is_none() && trail.last == record.trail.last => Match::Shortened(id),
        // Under the record's own name, it is more likely that file with lines removed.
        LONG_START.. if record.path != path => {
            Match::Copy { id, events, unchecked: events - checked }
        }
        _ => Match::Doubt { id, shared: checked },
    })
}

/// Compares with the record's own file. `None` if that no longer has the record's events.
fn is_start_of(short: &Trail, record: &Record, ledger: &Ledger) -> Option<bool> {
    let (count, chain) = short.firm();
    if record.trail.count <= count {
        return Some(false);
    }
    let input =
        Input::inspect(&record.path, Syntax::Text).ok().filter(|it| it.content.is_some())?;
    let (input, bytes_read) = (ledger.reading_of(record)?.applied_to(&input), AtomicU64::default());
    let mut long = Cursor::open(&input, &bytes_read).ok()?;
    long.advance_to(count);
    let mut is_same = long.trail.chain == chain;
    if let Some(mut probe) = short.tail.map(Probe::new) {
        let mut answer = None;
        while answer.is_none() && long.trail.count < record.trail.count {
            answer = probe.feed(long.next()?.body);
        }
        is_same &= answer.is_some_and(|(is_same, _)| is_same);
    }
    // The next mark, or else the record's end, vouches for all that was compared.
    let index = long.trail.marks.len();
    let is_genuine = match record.trail.marks.get(index) {
        Some(mark) => long.advance_to(mark_at(index)) && long.trail.marks[index] == *mark,
        None => long.advance_to(record.trail.count) && long.trail.chain == record.trail.chain,
    };
    is_genuine.then_some(is_same)
}
