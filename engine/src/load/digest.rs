//! A digest of a sequence of events, whose size grows with the logarithm of their number.
//!
//! Its chain is a running hash of all the events, which recognises the sequence at the start of a
//! longer one. Its marks are snapshots of the chain, which show how far another sequence agrees.

use xxhash_rust::xxh3::xxh3_64;

const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
const SAMPLE_MASK: u64 = (1 << 24) - 1;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Digest {
    pub count: u64,
    pub chain: u64,
    /// One for each event that [`mark_at`] names: 40 bits of the chain, then the event's sample.
    pub marks: Vec<u64>,
    /// The sample of the last event before the tail.
    pub last: u64,
    pub tail: Option<Tail>,
}

/// The last events of a file, if nothing but the end of the file terminates them. They may be
/// fragments of an event that is still being written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Tail {
    /// The count and the chain of the events before it.
    pub count_before: u64,
    pub chain_before: u64,
    pub text: TextHash,
    /// The hashes of its first and its last event.
    pub ends: [u64; 2],
}

/// A hash that skips white space, in which a whole event and its fragments may differ.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct TextHash {
    pub len: u64,
    pub hash: u64,
}

impl TextHash {
    /// Takes bytes until it has `len_max`, and says whether any are left over.
    pub(super) fn extend(&mut self, bytes: &[u8], len_max: u64) -> bool {
        // A decoder turns a character that was cut in half into U+FFFD.
        let bytes = bytes.strip_suffix("\u{fffd}".as_bytes()).unwrap_or(bytes);
        for byte in bytes.iter().filter(|byte| !byte.is_ascii_whitespace()) {
            if self.len == len_max {
                return true;
            }
            self.len += 1;
            self.hash = link(self.hash, u64::from(*byte) + 1);
        }
        false
    }
}

#[inline]
pub(super) fn hash(event: &[u8]) -> u64 {
    xxh3_64(event)
}

/// The low bits of an event's hash. A mark keeps them, so that its event can be found in any file.
pub(super) fn sample(hash_or_mark: u64) -> u64 {
    hash_or_mark & SAMPLE_MASK
}

#[inline]
fn link(chain: u64, hash: u64) -> u64 {
    (chain.rotate_left(23) ^ hash).wrapping_mul(ODD)
}

/// How many events the mark of this index covers: 1 to 16, then 24, 32, 48, 64, 96 and so on.
#[inline]
pub(super) fn mark_at(index: usize) -> u64 {
    match index.checked_sub(15) {
        None => index as u64 + 1,
        Some(step) => (2 + step as u64 % 2) << (3 + step / 2).min(62),
    }
}

/// How many events this many marks cover.
pub(super) fn covered_by(marks: usize) -> u64 {
    marks.checked_sub(1).map_or(0, mark_at)
}

impl Digest {
    /// Adds an event, and returns its hash.
    #[inline]
    pub(super) fn push(&mut self, event: &[u8], is_in_tail: bool) -> u64 {
        let hash = hash(event);
        if is_in_tail {
            let tail = self.tail.get_or_insert(Tail {
                count_before: self.count,
                chain_before: self.chain,
                text: TextHash::default(),
                ends: [hash; 2],
            });
            tail.text.extend(event, u64::MAX);
            tail.ends[1] = hash;
        } else {
            self.last = sample(hash);
        }
        self.count += 1;
        self.chain = link(self.chain, hash);
        if self.count == mark_at(self.marks.len()) {
            self.marks.push(self.chain & !SAMPLE_MASK | sample(hash));
        }
        hash
    }

    /// The count and the chain of the events before the tail.
    pub(super) fn before_tail(&self) -> (u64, u64) {
        self.tail.map_or((self.count, self.chain), |tail| (tail.count_before, tail.chain_before))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest_of(events: &[&str]) -> Digest {
        let mut digest = Digest::default();
        for event in events {
            digest.push(event.as_bytes(), false);
        }
        digest
    }

    /// Stored progress depends on these.
    #[test]
    fn marks_keep_their_places_and_chains_their_values() {
        assert_eq!([0, 14, 15, 16, 17, 18, 19].map(mark_at), [1, 15, 16, 24, 32, 48, 64]);
        assert!(covered_by(88) > 1_000_000_000_000);
        assert_eq!(digest_of(&["a", "b"]).chain, 0x2204_ca23_b3ff_73e6);
    }

    #[test]
    fn the_order_and_the_borders_of_events_count() {
        let sequences: [&[&str]; 5] = [&["a", "b"], &["b", "a"], &["ab"], &["a", "a"], &["a"]];
        let chains =
            std::collections::HashSet::from(sequences.map(|events| digest_of(events).chain));
        assert_eq!(chains.len(), sequences.len());
    }
}
