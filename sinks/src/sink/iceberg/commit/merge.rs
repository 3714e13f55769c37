//! Merges our small manifests, so that a snapshot lists few and each entry is rewritten few times.

use std::collections::BTreeMap;

use super::record::MANIFEST_PREFIX;
use crate::Result;
use crate::common::error::Context;
use crate::sink::iceberg::spec::{ManifestFile, ManifestWriter, Snapshot, TableMetadata};
use crate::sink::iceberg::table_files::TableFiles;

/// Manifests of about the same size are merged once there are this many. A table may ask for fewer.
const MERGED_AT_ONCE: usize = 16;
/// A manifest with this many files is left as it is.
const FILES_MAX: i64 = 1024;

/// Replaces at most one group of `manifests` by a new one at `uri`.
pub(super) fn merge_small_manifests(
    manifests: &mut Vec<ManifestFile>,
    table: &TableMetadata,
    snapshot: &Snapshot,
    uri: String,
    files: &TableFiles,
) -> Result<()> {
    let count_min = table.property("commit.manifest.min-count-to-merge");
    let count_min = count_min.unwrap_or(MERGED_AT_ONCE).clamp(2, MERGED_AT_ONCE);
    let group_of = |manifest: &ManifestFile| {
        let is_ours =
            manifest.uri.rsplit('/').next().is_some_and(|name| name.starts_with(MANIFEST_PREFIX));
        let size_class = manifest.live_files().checked_ilog(count_min as i64)?;
        (is_ours && manifest.live_files() < FILES_MAX).then_some((size_class, manifest.spec_id))
    };
    let mut counts = BTreeMap::<_, usize>::new();
    for group in manifests.iter().filter_map(group_of) {
        *counts.entry(group).or_default() += 1;
    }
    let is_due =
        |((_, spec_id), count): &(_, usize)| *count >= count_min && table.bind(*spec_id).is_ok();
    let Some((group @ (_, spec_id), _)) = counts.into_iter().find(is_due) else { return Ok(()) };
    // More may have piled up while upkeep was off. Later commits take the rest.
    let small = Vec::from_iter(
        manifests.extract_if(.., |it| group_of(it) == Some(group)).take(4 * MERGED_AT_ONCE),
    );
    let contents =
        small.iter().map(|manifest| files.read(&manifest.uri)).collect::<Result<Vec<_>>>()?;
    let written = ManifestWriter::write(table, spec_id, snapshot, uri.clone(), |writer| {
        small.iter().zip(&contents).try_for_each(|(manifest, bytes)| writer.copy(manifest, bytes))
    });
    let (bytes, merged) = written.or_store("write", &uri)?;
    files.write(&uri, &bytes)?;
    manifests.insert(0, merged);
    Ok(())
}
