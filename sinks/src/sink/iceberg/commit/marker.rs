//! Markers: the table properties that prove a writer's latest commit, even after its snapshot expires.
//!
//! The key is `logweir.commit.WRITER.SNAPSHOT`, and the value is the time in milliseconds. Each commit
//! has a key of its own, so two copies of one log never overwrite each other's proof.

use crate::sink::iceberg::spec::TableMetadata;

const KEYS: &str = "logweir.commit.";
/// A writer that is gone leaves its marker. Upkeep removes old ones once there are more than this.
const MARKERS_MAX: usize = 256;
const AGE_MIN_MS: i64 = 30 * 86_400_000;

/// The markers of one sink of one log.
#[derive(Clone, Copy)]
pub(super) struct WriterMarkers(pub u32);

impl WriterMarkers {
    fn prefix(self) -> String {
        format!("{KEYS}{:08x}.", self.0)
    }

    pub(super) fn key(self, snapshot_id: i64) -> String {
        format!("{}{snapshot_id}", self.prefix())
    }

    pub(super) fn is_set(self, table: &TableMetadata, snapshot_id: i64) -> bool {
        table.properties.contains_key(&self.key(snapshot_id))
    }

    pub(super) fn is_any_set(self, table: &TableMetadata) -> bool {
        let prefix = self.prefix();
        table.properties.keys().any(|key| key.starts_with(&prefix))
    }
}

fn all(table: &TableMetadata) -> Vec<(i64, &String)> {
    let markers = table.properties.iter().filter(|(key, _)| key.starts_with(KEYS));
    markers.map(|(key, time)| (time.parse().unwrap_or(i64::MAX), key)).collect()
}

/// The keys of the markers that upkeep removes now.
pub(super) fn surplus(table: &TableMetadata, now_ms: i64) -> Vec<String> {
    let mut markers = all(table);
    markers.sort();
    markers.truncate(markers.len().saturating_sub(MARKERS_MAX));
    markers
        .into_iter()
        .filter(|(set_ms, _)| *set_ms < now_ms - AGE_MIN_MS)
        .map(|(_, key)| key.clone())
        .collect()
}

/// Whether upkeep may have removed a marker that was set at this time.
pub(super) fn may_be_removed(table: &TableMetadata, set_ms: i64) -> bool {
    all(table).iter().filter(|(other_ms, _)| *other_ms >= set_ms).count() >= MARKERS_MAX
        && set_ms < table.last_updated_ms - AGE_MIN_MS
}
