//! The fingerprint of a sequence of events, which grows with the logarithm of their number.
//!
//! Its chain is a hash of all the events in order, so it recognises the sequence at the start of a
//! longer one. Its marks say how far a shorter or a different sequence agrees with it.

use xxhash_rust::xxh3::xxh3_64;

const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
const SAMPLE_MASK: u64 = (1 << 24) - 1;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Trail {
    pub count: u64,
    pub chain: u64,
    /// One for each event that [`mark_at`] names: 40 bits of the chain, then the event's sample.
    pub marks: Vec<u64>,
    /// The sample of the last event before the tail.
    pub last: u64,
    pub tail: Option<Tail>,
}

/// The last events of a file, where only the file's end has ended them. They may be the fragments
/// of an event that is still to be completed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Tail {
    /// The count and the chain of the events before it.
    pub count_before: u64,
    pub chain_before: u64,
    pub text: Text,
    /// The hashes of its first and its last event.
    pub ends: [u64; 2],
}

/// Identifies bytes without their white space, which a whole event need not share with its fragments.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Text {
    pub len: u64,
    pub digest: u64,
}

impl Text {
    /// Takes bytes until it has `len_max`, and says whether any are left over.
    pub(super) fn extend(&mut self, bytes: &[u8], len_max: u64) -> bool {
        // This is what a decoder makes of half a character.
        let bytes = bytes.strip_suffix("\u{fffd}".as_bytes()).unwrap_or(bytes);
        for byte in bytes.iter().filter(|byte| !byte.is_ascii_whitespace()) {
            if self.len == len_max {
                return true;
            }
            *self = Self { len: self.len + 1, digest: link(self.digest, u64::from(*byte) + 1) };
        }
        false
    }
}

#[inline]
pub(super) fn hash(event: &[u8]) -> u64 {
    xxh3_64(event)
}

/// The part of an event's hash, or of a mark, by which the event can be looked for elsewhere.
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

impl Trail {
    /// Adds an event, and returns its hash. A loose one belongs to the tail.
    #[inline]
    pub(super) fn push(&mut self, event: &[u8], is_loose: bool) -> u64 {
        let hash = hash(event);
        if is_loose {
            let tail = self.tail.get_or_insert(Tail {
                count_before: self.count,
                chain_before: self.chain,
                text: Text::default(),
                ends: [hash; 2],
            });
            tail.text.extend(event, u64::MAX);
            tail.ends[1] = hash;
        } else {
            self.last = sample(hash);
        }
        (self.count, self.chain) = (self.count + 1, link(self.chain, hash));
        if self.count == mark_at(self.marks.len()) {
            self.marks.push(self.chain & !SAMPLE_MASK | sample(hash));
        }
        hash
    }

    /// The count and the chain of the events before the tail.
    pub(super) fn firm(&self) -> (u64, u64) {
        self.tail.map_or((self.count, self.chain), |tail| (tail.count_before, tail.chain_before))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trail_of(events: &[&str]) -> Trail {
        let mut trail = Trail::default();
        events.iter().for_each(|event| _ = trail.push(event.as_bytes(), false));
        trail
    }

    /// Stored progress depends on these.
    #[test]
    fn marks_keep_their_places_and_chains_their_values() {
        assert_eq!([0, 14, 15, 16, 17, 18, 19].map(mark_at), [1, 15, 16, 24, 32, 48, 64]);
        assert!(covered_by(88) > 1_000_000_000_000);
        assert_eq!(trail_of(&["a", "b"]).chain, 0x2204_ca23_b3ff_73e6);
    }

    #[test]
    fn the_order_and_the_borders_of_events_count() {
        let sequences: [&[&str]; 5] = [&["a", "b"], &["b", "a"], &["ab"], &["a", "a"], &["a"]];
        let chains =
            std::collections::HashSet::from(sequences.map(|events| trail_of(events).chain));
        assert_eq!(chains.len(), sequences.len());
    }
}
