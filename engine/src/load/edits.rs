//! Tells an edited file from another file that only starts in the same way.
//!
//! Both diverge from a record at some event. After an edit, the record's later events recur in the
//! file. After a shared banner, they do not.

use std::io;
use std::path::Path;

use super::cursor::Cursor;
use super::digest::{Digest, covered_by, mark_at, sample};
use super::history::{History, Id};

/// In a file with another name, fewer recurring events than this could be a shared footer.
const RECURRING_MIN: u64 = 16;
/// In a file with the same name, fewer kept events than this could be a banner after a rotation.
const KEPT_MIN: u64 = 32;
/// In a file with another name, the search covers at least this many events, but not always all.
const SEARCHED_MIN: u64 = 256;

pub(super) enum Likeness {
    /// The input is this record's file, with some events changed, added or removed.
    Edited(Id),
    /// The input is another file, which has some of this record's events.
    Overlaps(Id),
}

/// One event of a record. It represents the `weight` events since the previous sample.
struct Sample {
    hash: u64,
    weight: u64,
}

/// `shared` are the input's first marks, as far as some record has them.
pub(super) fn find_similar(
    cursor: &mut Cursor<'_>,
    path: &Path,
    shared: &[u64],
    history: &History,
) -> io::Result<Option<Likeness>> {
    let at_same_path = history.last_at(path);
    let nearest = history.starting_with(shared).next().filter(|_| !shared.is_empty());
    let nearest = nearest.filter(|(id, _)| at_same_path.is_none_or(|(other, _)| other != *id));
    let mut likeness = None;
    for (id, record) in at_same_path.into_iter().chain(nearest) {
        let (digest, has_same_name) = (&record.digest, record.path == path);
        let agreed =
            digest.marks.iter().zip(shared).take_while(|(ours, theirs)| ours == theirs).count();
        let reach = if has_same_name { u64::MAX } else { SEARCHED_MIN.max(4 * mark_at(agreed)) };
        let samples = samples(digest, agreed, reach);
        let recurs = recurring(cursor, &samples, reach.saturating_mul(2))?;

        let (mut back, mut gone) = (0, 0);
        for (index, (sampled, recurs)) in samples.iter().zip(&recurs).enumerate() {
            if *recurs {
                back += sampled.weight;
            } else if index > 0 {
                // The first sample does not count, since it may be the very event that was edited.
                gone += sampled.weight;
            }
        }
        let kept = covered_by(agreed) + back;
        let goes_on_alike = recurs.last() == Some(&true) && back > gone;
        let is_edited = if has_same_name {
            goes_on_alike || (kept >= KEPT_MIN && 2 * kept > digest.count)
        } else {
            goes_on_alike && back >= RECURRING_MIN
        };
        if is_edited {
            return Ok(Some(Likeness::Edited(id)));
        }
        likeness = likeness.or((kept > 0).then_some(Likeness::Overlaps(id)));
    }
    Ok(likeness)
}

/// Samples of the record's first `reach` events, leaving out its first `agreed` marks.
fn samples(digest: &Digest, agreed: usize, reach: u64) -> Vec<Sample> {
    let (count, _) = digest.before_tail();
    let marked = (agreed..digest.marks.len()).map(|index| (mark_at(index), digest.marks[index]));
    let events = marked.filter(|(number, _)| *number < count).chain([(count, digest.last)]);
    let mut before = covered_by(agreed);
    let sampled = |(number, mark): (u64, u64)| {
        let weight = number.checked_sub(std::mem::replace(&mut before, number))?;
        (weight > 0 && number <= reach).then_some(Sample { hash: sample(mark), weight })
    };
    events.filter_map(sampled).collect()
}

/// Whether each sample occurs exactly once in the first `events`. A frequent line proves nothing.
fn recurring(cursor: &mut Cursor<'_>, samples: &[Sample], events: u64) -> io::Result<Vec<bool>> {
    let mut counts = vec![0_u64; samples.len()];
    cursor.rewind()?;
    while let Some(event) = cursor.next().filter(|event| event.digest.count <= events) {
        for (sampled, count) in samples.iter().zip(&mut counts) {
            *count += u64::from(sampled.hash == sample(event.hash));
        }
    }
    Ok(counts.into_iter().map(|count| count == 1).collect())
}
