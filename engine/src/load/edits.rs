//! Tells an edited file from another file that only starts in the same way.
//!
//! Both leave a record at some event. But after an edit the record's later events come again, and
//! after a banner they do not.

use std::io;
use std::path::Path;

use super::cursor::Cursor;
use super::digest::{Trail, covered_by, mark_at, sample};
use super::history::{Id, Ledger};

/// Under another name, fewer events than this could be a footer.
const RECURRING_MIN: u64 = 16;
/// Under the same name, fewer than this could be the banner of a file that was rotated.
const KEPT_MIN: u64 = 32;
/// Under another name, the search covers at least this many events, and not always all.
const SEARCHED_MIN: u64 = 256;

pub(super) enum Kin {
    /// The input is this record's file, with some events changed, added or removed.
    Edited(Id),
    /// It is another file, which has some of this record's events.
    Overlaps(Id),
}

/// One event of a record, which stands for those since the witness before it.
struct Witness {
    sample: u64,
    weight: u64,
}

/// `shared` are the input's first marks, as far as some record has them.
pub(super) fn find_kin(
    cursor: &mut Cursor<'_>,
    path: &Path,
    shared: &[u64],
    ledger: &Ledger,
) -> io::Result<Option<Kin>> {
    let namesake = ledger.last_at(path);
    let nearest = ledger.starting_with(shared).next().filter(|_| !shared.is_empty());
    let nearest = nearest.filter(|(id, _)| namesake.is_none_or(|(other, _)| other != *id));
    let mut kin = None;
    for (id, record) in namesake.into_iter().chain(nearest) {
        let (trail, has_same_name) = (&record.trail, record.path == path);
        let agreed =
            trail.marks.iter().zip(shared).take_while(|(ours, theirs)| ours == theirs).count();
        let reach = if has_same_name { u64::MAX } else { SEARCHED_MIN.max(4 * mark_at(agreed)) };
        let witnesses = witnesses(trail, agreed, reach);
        let recurs = recurring(cursor, &witnesses, reach.saturating_mul(2))?;

        let (mut back, mut gone) = (0, 0);
        for (index, (witness, recurs)) in witnesses.iter().zip(&recurs).enumerate() {
            match recurs {
                true => back += witness.weight,
                // The first may be the very event that was edited.
                false if index > 0 => gone += witness.weight,
                false => {}
            }
        }
        let kept = covered_by(agreed) + back;
        let goes_on_alike = recurs.last() == Some(&true) && back > gone;
        let is_edited = match has_same_name {
            true => goes_on_alike || (kept >= KEPT_MIN && 2 * kept > trail.count),
            false => goes_on_alike && back >= RECURRING_MIN,
        };
        if is_edited {
            return Ok(Some(Kin::Edited(id)));
        }
        kin = kin.or((kept > 0).then_some(Kin::Overlaps(id)));
    }
    Ok(kin)
}

/// The record's events after its first `agreed` marks, among its first `reach`.
fn witnesses(trail: &Trail, agreed: usize, reach: u64) -> Vec<Witness> {
    let (firm, _) = trail.firm();
    let marked = (agreed..trail.marks.len()).map(|index| (mark_at(index), trail.marks[index]));
    let events = marked.filter(|(number, _)| *number < firm).chain([(firm, trail.last)]);
    let mut before = covered_by(agreed);
    let witness = |(number, mark): (u64, u64)| {
        let weight = number.checked_sub(std::mem::replace(&mut before, number))?;
        (weight > 0 && number <= reach).then_some(Witness { sample: sample(mark), weight })
    };
    events.filter_map(witness).collect()
}

/// Whether each occurs just once among the first events. A line that is common proves nothing.
fn recurring(cursor: &mut Cursor<'_>, witnesses: &[Witness], events: u64) -> io::Result<Vec<bool>> {
    let mut counts = vec![0_u64; witnesses.len()];
    cursor.rewind()?;
    while let Some(event) = cursor.next().filter(|event| event.trail.count <= events) {
        for (witness, count) in witnesses.iter().zip(&mut counts) {
            *count += u64::from(witness.sample == sample(event.hash));
        }
    }
    Ok(counts.into_iter().map(|count| count == 1).collect())
}
