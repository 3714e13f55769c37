//! An event's headers as Flume holds them: in a Java `HashMap`.

use logweir_wal::Event;

use crate::common::carried;

/// The first header of each name, in the order in which a `HashMap` would iterate over them.
pub(super) fn in_flume_order<'a>(event: &Event<'a>) -> Vec<(&'a str, &'a str)> {
    let mut headers: Vec<_> = carried::others(event).enumerate().collect();
    headers.sort_by_key(|(_, (name, _))| *name);
    headers.dedup_by_key(|(_, (name, _))| *name);
    // The table starts with 16 buckets, and doubles when more than three quarters full.
    let buckets = (headers.len() * 4).div_ceil(3).next_power_of_two().max(16);
    headers.sort_by_cached_key(|(index, (name, _))| (java_hash(name) as usize % buckets, *index));
    headers.into_iter().map(|(_, header)| header).collect()
}

/// About the memory that [`in_flume_order`] takes, if that is enough to matter.
pub(super) fn sorting_bytes(event: &Event<'_>) -> usize {
    let has_few = event.len_bytes() - event.body().len() < 4096;
    if has_few { 0 } else { 128 * event.headers().count() }
}

fn java_hash(name: &str) -> u32 {
    let step = |hash: u32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
    let hash = name.encode_utf16().fold(0, step);
    hash ^ (hash >> 16)
}
