//! A draft's positions. A sink can have a hundred thousand drafts of a few events each, and a
//! [`Positions`] takes half a kilobyte even for one position. This takes about a byte for each.

use logweir_wal::{Position, Positions};

/// Holds varints. A varint other than zero is the step to the next position, in zigzag form. A zero
/// is followed by a count of steps of one.
pub(super) struct PositionList {
    steps: Vec<u8>,
    lowest: Position,
    latest: Position,
}

impl Default for PositionList {
    /// It starts before position 0, so that no step is zero.
    fn default() -> Self {
        Self { steps: Vec::new(), lowest: Position::MAX, latest: Position::MAX }
    }
}

impl PositionList {
    pub(super) fn first(&self) -> Option<Position> {
        (!self.steps.is_empty()).then_some(self.lowest)
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.steps.capacity()
    }

    /// Adds positions that the list does not hold yet.
    pub(super) fn extend(&mut self, positions: impl Iterator<Item = Position>) {
        let mut single_steps = 0;
        // The callers' iterators are nested, and `for_each` runs those faster than a loop does.
        positions.for_each(|position| {
            let step = position.wrapping_sub(self.latest) as i64;
            if step == 1 {
                single_steps += 1;
            } else {
                self.put_single_steps(std::mem::take(&mut single_steps));
                self.put(((step << 1) ^ (step >> 63)) as u64);
            }
            self.latest = position;
            self.lowest = self.lowest.min(position);
        });
        self.put_single_steps(single_steps);
    }

    fn put_single_steps(&mut self, count: u64) {
        match count {
            0 => {}
            1 => self.put(2),
            _ => {
                self.put(0);
                self.put(count);
            }
        }
    }

    fn put(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.steps.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.steps.push(value as u8);
    }

    pub(super) fn to_set(&self) -> Positions {
        let (mut set, mut position, mut rest) = (Positions::new(), Position::MAX, &self.steps[..]);
        while !rest.is_empty() {
            match take_varint(&mut rest) {
                0 => {
                    let start = position.wrapping_add(1);
                    position = position.wrapping_add(take_varint(&mut rest));
                    set.insert_range(start..position + 1);
                }
                zigzag => {
                    position = position.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg());
                    set.insert(position);
                }
            }
        }
        set
    }
}

impl From<&Positions> for PositionList {
    fn from(set: &Positions) -> Self {
        let mut list = Self::default();
        list.extend(set.iter());
        list
    }
}

fn take_varint(bytes: &mut &[u8]) -> u64 {
    let (mut value, mut shift) = (0, 0);
    while let Some(byte) = bytes.split_off_first() {
        value |= u64::from(byte & 0x7f) << shift;
        if *byte < 0x80 {
            break;
        }
        shift += 7;
    }
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_read_back_in_whatever_order_they_came() {
        let far = i64::MAX as u64;
        let parts: [&[u64]; 5] =
            [&[7, 8, 10], &[11, 12, 13, 300], &[far - 1, far], &[], &[0, 1, 2]];
        for parts in [&parts[..], &parts[4..]] {
            let mut list = PositionList::default();
            assert_eq!(list.first(), None);
            for part in parts {
                list.extend(part.iter().copied());
            }
            assert_eq!(
                (list.to_set(), list.first()),
                (Positions::from_iter(parts.concat()), Some(0))
            );
        }
    }
}
