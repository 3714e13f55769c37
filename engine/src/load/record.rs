//! What the log keeps about one file's events, and its layout there.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::digest::{Tail, Text, Trail};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Record {
    /// The events that were put into the log, but for those in `owed`.
    pub trail: Trail,
    /// Indexes of events, in order. Only a change of the reading leaves such gaps.
    pub owed: Vec<Range<u64>>,
    /// The id of the [`Reading`](super::framing::Reading) that gave these events.
    pub reading: u64,
    /// The [round](super::history::State::round) in which the last of them was put.
    pub round: u64,
    /// Where the file was last seen. It is a hint, and never identifies a file.
    pub path: PathBuf,
}

impl Record {
    pub(super) fn encode(&self) -> Vec<u8> {
        let Trail { count, chain, marks, last, tail } = &self.trail;
        let tail = tail.iter().flat_map(|Tail { count_before, chain_before, text, ends }| {
            [*count_before, *chain_before, text.len, text.digest, ends[0], ends[1]]
        });
        let owed = self.owed.iter().flat_map(|run| [run.start, run.end]);
        let mut bytes = Vec::new();
        let fixed = [*count, *chain, *last, self.reading, self.round];
        bytes.extend(fixed.into_iter().flat_map(u64::to_le_bytes));
        for list in [marks, &tail.collect(), &owed.collect()] {
            bytes.extend((list.len() as u32).to_le_bytes());
            bytes.extend(list.iter().flat_map(|word| word.to_le_bytes()));
        }
        bytes.extend(self.path.as_os_str().as_bytes());
        bytes
    }

    pub(super) fn decode(mut bytes: &[u8]) -> Option<Self> {
        let [count, chain, last, reading, round] = words(&mut bytes, 5)?.try_into().ok()?;
        let mut list = || {
            let len = u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?);
            words(&mut bytes, len as usize)
        };
        let (marks, tail, owed) = (list()?, list()?, list()?);
        let tail = tail.try_into().ok().map(
            |[count_before, chain_before, len, digest, first, last]: [u64; 6]| Tail {
                count_before,
                chain_before,
                text: Text { len, digest },
                ends: [first, last],
            },
        );
        Some(Self {
            trail: Trail { count, chain, marks, last, tail },
            owed: owed.as_chunks().0.iter().map(|[start, end]| *start..*end).collect(),
            reading,
            round,
            path: OsStr::from_bytes(bytes).into(),
        })
    }
}

fn words(bytes: &mut &[u8], count: usize) -> Option<Vec<u64>> {
    let words = bytes.split_off(..count.checked_mul(8)?)?.as_chunks().0;
    Some(words.iter().map(|word| u64::from_le_bytes(*word)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_reads_back_and_stays_small() {
        let mut record = Record {
            owed: vec![2..3, 7..9],
            reading: 5,
            round: 6,
            path: "/a".into(),
            ..Record::default()
        };
        for number in 0..1_000_000_u32 {
            record.trail.push(&number.to_le_bytes(), number == 999_999);
        }
        let bytes = record.encode();
        assert!(bytes.len() < 600, "{}", bytes.len());
        assert_eq!(Record::decode(&bytes[..100]), None);
        assert_eq!(Record::decode(&bytes), Some(record));
    }
}
