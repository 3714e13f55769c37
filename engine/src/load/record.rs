//! The record of which events of a file were put into the log, and its stored bytes.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::digest::{Digest, Tail, TextHash};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct FileRecord {
    /// The file's events so far. All except those in `gaps` were put into the log.
    pub digest: Digest,
    /// The indexes of events that are still to be put, in order, such as after a change of framing.
    pub gaps: Vec<Range<u64>>,
    /// The id of the [`Framing`](super::framing::Reading) that gave these events.
    pub framing: u64,
    /// The [round](super::history::State::round) in which an event of the file was last put.
    pub round: u64,
    /// Where the file was last seen. It is a hint, and never identifies a file.
    pub path: PathBuf,
}

impl FileRecord {
    pub(super) fn encode(&self) -> Vec<u8> {
        let Digest { count, chain, marks, last, tail } = &self.digest;
        let tail = tail.iter().flat_map(|Tail { count_before, chain_before, text, ends }| {
            [*count_before, *chain_before, text.len, text.hash, ends[0], ends[1]]
        });
        let gaps = self.gaps.iter().flat_map(|run| [run.start, run.end]);
        let mut bytes = Vec::new();
        let fixed = [*count, *chain, *last, self.framing, self.round];
        bytes.extend(fixed.into_iter().flat_map(u64::to_le_bytes));
        for list in [marks, &tail.collect(), &gaps.collect()] {
            bytes.extend((list.len() as u32).to_le_bytes());
            bytes.extend(list.iter().flat_map(|word| word.to_le_bytes()));
        }
        bytes.extend(self.path.as_os_str().as_bytes());
        bytes
    }

    pub(super) fn decode(mut bytes: &[u8]) -> Option<Self> {
        let [count, chain, last, framing, round] = words(&mut bytes, 5)?.try_into().ok()?;
        let mut list = || {
            let len = u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?);
            words(&mut bytes, len as usize)
        };
        let (marks, tail, gaps) = (list()?, list()?, list()?);
        let tail = tail.try_into().ok().map(
            |[count_before, chain_before, len, hash, first, last]: [u64; 6]| Tail {
                count_before,
                chain_before,
                text: TextHash { len, hash },
                ends: [first, last],
            },
        );
        Some(Self {
            digest: Digest { count, chain, marks, last, tail },
            gaps: gaps.as_chunks().0.iter().map(|[start, end]| *start..*end).collect(),
            framing,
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
        let mut record = FileRecord {
            gaps: vec![2..3, 7..9],
            framing: 5,
            round: 6,
            path: "/a".into(),
            ..FileRecord::default()
        };
        for number in 0..1_000_000_u32 {
            record.digest.push(&number.to_le_bytes(), number == 999_999);
        }
        let bytes = record.encode();
        assert!(bytes.len() < 600, "{}", bytes.len());
        assert_eq!(FileRecord::decode(&bytes[..100]), None);
        assert_eq!(FileRecord::decode(&bytes), Some(record));
    }
}
