//! The bounds of a text column.

use orc_rust::proto;

/// Longer strings are recorded as bounds, as the Java writer does.
const TEXT_BYTES_MAX: usize = 1024;

/// The least and greatest string, each cut one byte past the limit to show that it is too long.
#[derive(Default)]
pub(crate) struct TextBounds(pub(super) Option<(Vec<u8>, Vec<u8>)>);

impl TextBounds {
    #[inline]
    pub fn add(&mut self, value: &[u8]) {
        let value = &value[..value.len().min(TEXT_BYTES_MAX + 1)];
        let (min, max) = self.0.get_or_insert_with(|| (value.to_vec(), value.to_vec()));
        if precedes(value, min) {
            value.clone_into(min);
        } else if precedes(max, value) {
            value.clone_into(max);
        }
    }

    pub fn memory_bytes(&self) -> usize {
        self.0.as_ref().map_or(0, |(min, max)| min.capacity() + max.capacity())
    }

    /// `None` if there is no short upper bound, since Java expects both bounds or neither.
    pub(super) fn to_proto(&self) -> Option<proto::StringStatistics> {
        let mut out = proto::StringStatistics::default();
        let Some((min, max)) = &self.0 else { return Some(out) };
        if min.len() <= TEXT_BYTES_MAX {
            out.minimum = Some(prefix(min));
        } else {
            out.lower_bound = Some(prefix(min));
        }
        if max.len() <= TEXT_BYTES_MAX {
            out.maximum = Some(prefix(max));
        } else {
            out.upper_bound = Some(successor(prefix(max))?);
        }
        Some(out)
    }
}

/// `left < right`, usually decided by the first eight bytes without a call to `memcmp`.
#[inline]
fn precedes(left: &[u8], right: &[u8]) -> bool {
    match (left.first_chunk(), right.first_chunk()) {
        (Some(&left), Some(&right)) if left != right => {
            u64::from_be_bytes(left) < u64::from_be_bytes(right)
        }
        _ => left < right,
    }
}

/// The whole characters of `text` that lie within the limit.
fn prefix(text: &[u8]) -> String {
    let mut chunks = text[..text.len().min(TEXT_BYTES_MAX)].utf8_chunks();
    chunks.next().map_or("", |chunk| chunk.valid()).to_owned()
}

/// A string above every string that starts with `prefix`, if there is one.
fn successor(mut prefix: String) -> Option<String> {
    loop {
        if let Some(next) = (prefix.pop()?..=char::MAX).nth(1) {
            prefix.push(next);
            return Some(prefix);
        }
    }
}
