//! Sets of positions, compressed so that millions of them can be held and stored.

use std::fmt;
use std::ops::Range;

use roaring::RoaringTreemap;

/// An event's sequence number in its log. The first event has position 0.
pub type Position = u64;

/// A set of positions.
#[derive(Clone, Default, PartialEq)]
pub struct Positions(RoaringTreemap);

impl Positions {
    /// An empty set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds one position.
    pub fn insert(&mut self, position: Position) {
        self.0.insert(position);
    }

    /// Adds consecutive positions.
    pub fn insert_range(&mut self, range: Range<Position>) {
        if range.end == range.start.saturating_add(1) {
            self.0.insert(range.start);
        } else {
            self.0.insert_range(range);
        }
    }

    /// Removes one position.
    pub fn remove(&mut self, position: Position) {
        self.0.remove(position);
    }

    /// Adds every position of `other`.
    pub fn add(&mut self, other: &Positions) {
        self.0 |= &other.0;
    }

    /// Removes every position of `other`.
    pub fn subtract(&mut self, other: &Positions) {
        self.0 -= &other.0;
    }

    /// The part of the set that lies in `range`.
    #[must_use]
    pub fn within(&self, range: Range<Position>) -> Positions {
        let mut part = self.clone();
        part.0.remove_range(..range.start);
        part.0.remove_range(range.end..);
        part
    }

    /// Whether the set holds `position`.
    pub fn contains(&self, position: Position) -> bool {
        self.0.contains(position)
    }

    /// How many positions the set holds.
    pub fn len(&self) -> u64 {
        self.0.len()
    }

    /// Whether the set holds nothing.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The lowest position.
    pub fn first(&self) -> Option<Position> {
        self.0.min()
    }

    /// The highest position.
    pub fn last(&self) -> Option<Position> {
        self.0.max()
    }

    /// The positions in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = Position> + '_ {
        self.0.iter()
    }

    /// Runs of consecutive positions in ascending order, starting at `from`.
    pub fn runs_from(&self, from: Position) -> impl Iterator<Item = Range<Position>> + '_ {
        self.0.bitmaps().flat_map(move |(high, bitmap)| {
            let base = u64::from(high) << 32;
            let mut lows =
                u32::try_from(from.saturating_sub(base)).ok().map(|low| bitmap.range(low..));
            std::iter::from_fn(move || {
                let run = lows.as_mut()?.next_range()?;
                Some(
                    base + u64::from(*run.start())
                        ..(base + u64::from(*run.end())).saturating_add(1),
                )
            })
        })
    }

    /// The bytes that the set takes when stored, which is about what it takes in memory.
    pub fn stored_bytes(&self) -> usize {
        self.0.serialized_size()
    }

    /// The runs inside `within` that the set does not hold.
    pub(crate) fn gaps(
        &self,
        within: Range<Position>,
    ) -> impl Iterator<Item = Range<Position>> + '_ {
        let (mut next, end) = (within.start, within.end);
        let held = self.runs_from(next).take_while(move |run| run.start < end);
        held.chain(std::iter::once(end..end)).filter_map(move |run| {
            let gap = next..run.start;
            next = run.end;
            (!gap.is_empty()).then_some(gap)
        })
    }

    /// Removes every position below `position`.
    pub fn remove_below(&mut self, position: Position) {
        self.0.remove_range(..position);
    }

    pub(crate) fn compact(&mut self) {
        self.0.optimize();
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        self.0.serialize_into(out).expect("writing to a Vec cannot fail");
    }

    pub(crate) fn decode(input: &mut &[u8]) -> Option<Self> {
        RoaringTreemap::deserialize_from(input).ok().map(Self)
    }
}

impl From<Range<Position>> for Positions {
    fn from(range: Range<Position>) -> Self {
        let mut positions = Self::new();
        positions.insert_range(range);
        positions
    }
}

impl Extend<Position> for Positions {
    /// Fastest for ascending positions, since each consecutive run is inserted at once.
    fn extend<I: IntoIterator<Item = Position>>(&mut self, positions: I) {
        let mut run = 0..0;
        for position in positions {
            if position != run.end {
                self.insert_range(std::mem::replace(&mut run, position..position));
            }
            run.end = position.saturating_add(1);
        }
        self.insert_range(run);
    }
}

impl FromIterator<Position> for Positions {
    fn from_iter<I: IntoIterator<Item = Position>>(positions: I) -> Self {
        let mut set = Self::new();
        set.extend(positions);
        set
    }
}

impl fmt::Debug for Positions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.runs_from(0)).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_and_gaps_cross_the_32_bit_boundary() {
        let edge = 1 << 32;
        let set: Positions = [3, 4, edge - 1, edge, edge + 5].into_iter().collect();
        let held: Vec<_> = set.runs_from(4).flatten().collect();
        assert_eq!(held, [4, edge - 1, edge, edge + 5]);
        let gaps: Vec<_> = set.gaps(edge - 2..edge + 7).collect();
        assert_eq!(gaps, [edge - 2..edge - 1, edge + 1..edge + 5, edge + 6..edge + 7]);
        assert_eq!(set.gaps(3..4).count(), 0);
    }
}
