//! Finds an event's mismatched values by their ids, names them, and writes them as JSON.

use crate::event::json::{self, Value};

/// A dotted name is cut to this length, in counts and in reasons.
const NAME_BYTES_MAX: usize = 512;

/// The most by which text grows when it is written as a JSON string.
pub(super) fn escaping_bytes(text: &[u8]) -> usize {
    let growth = |byte: &u8| match byte {
        b'"' | b'\\' => 1,
        0..0x20 => 5,
        _ => 0,
    };
    text.iter().map(growth).sum()
}

/// The members of `object` that are or contain mismatches, and whether each is a mismatch itself.
pub(super) fn affected<'v>(
    object: Value<'v>,
    mismatches: &[u32],
) -> impl Iterator<Item = (Value<'v>, bool)> {
    object.children().filter_map(|member| {
        let ids = member.ids();
        let next = mismatches.get(mismatches.partition_point(|id| *id < ids.start))?;
        ids.contains(next).then_some((member, *next == ids.start))
    })
}

pub(super) fn visit_mismatches(
    object: Value<'_>,
    mismatches: &[u32],
    name: &mut Vec<u8>,
    visit: &mut impl FnMut(&[u8], Value<'_>),
) {
    let parent_len = name.len();
    for (member, is_mismatch) in affected(object, mismatches) {
        let key = member.key();
        name.extend_from_slice(&key[..key.len().min(NAME_BYTES_MAX.saturating_sub(parent_len))]);
        if is_mismatch {
            visit(name, member);
        } else {
            name.push(b'.');
            visit_mismatches(member, mismatches, name, visit);
        }
        name.truncate(parent_len);
    }
}

/// Writes the mismatches as one JSON object, nested as they were in the event.
pub(super) fn write_mismatches(object: Value<'_>, mismatches: &[u32], out: &mut Vec<u8>) {
    for (index, (member, is_mismatch)) in affected(object, mismatches).enumerate() {
        out.push(if index == 0 { b'{' } else { b',' });
        json::write_string(member.key(), out);
        out.push(b':');
        if is_mismatch { member.write_json(out) } else { write_mismatches(member, mismatches, out) }
    }
    out.push(b'}');
}
