//! What the log keeps about one table's commits. It is a memo of the publisher.

use std::collections::BTreeMap;

use logweir_wal::Consumer;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::publish::Publisher;
use crate::sink::iceberg::catalog::path_of;
use crate::sink::iceberg::spec::TableMetadata;

/// Followed by the table's name. The number is the version of the record and of the stored entries.
pub(super) const RECORD_KEYS: &str = "iceberg-1/";

/// The start of the names of our manifests. Upkeep merges no others.
pub(super) const MANIFEST_PREFIX: &str = "logweir-";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct CommitRecord {
    /// The location of the catalog in which the table was last seen.
    pub catalog: String,
    pub table_uuid: String,
    /// Where the files of the next attempt go.
    pub metadata_folder: String,
    /// The latest attempt that has landed, without its files. The table should have its marker.
    pub landed: Option<Attempt>,
    /// The attempts that may have landed, or still may.
    pub attempts: Vec<Attempt>,
    /// The snapshots that we have asked to remove, and whose files are not deleted yet.
    pub expiring: Vec<ExpiringSnapshot>,
    /// The data files that were given up while the table could not be seen: by its path, the UUID of
    /// the table that each was written for.
    pub given_up: BTreeMap<String, String>,
}

/// One try at appending files, on one snapshot of `main`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Attempt {
    pub snapshot_id: i64,
    pub parent_id: Option<i64>,
    pub sequence_number: i64,
    pub started_ms: i64,
    /// The URI of the folder with its manifests and its manifest list.
    pub folder: String,
    /// The hashes of the names of its data files' intents.
    pub files: Vec<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct ExpiringSnapshot {
    pub id: i64,
    pub parent_id: Option<i64>,
    pub is_append: bool,
    pub manifest_list: String,
    pub statistics_files: Vec<String>,
}

impl CommitRecord {
    pub(super) fn recall(table: &str, publisher: &Publisher, log: &Consumer) -> Result<Self> {
        Ok(publisher.recall(&format!("{RECORD_KEYS}{table}"), log)?.unwrap_or_default())
    }

    pub(super) fn remember(&self, table: &str, publisher: &mut Publisher) {
        publisher.remember(&format!("{RECORD_KEYS}{table}"), self);
    }

    /// Whether it names files that may have to be deleted.
    pub(super) fn is_untidy(&self) -> bool {
        !(self.attempts.is_empty() && self.expiring.is_empty() && self.given_up.is_empty())
    }

    pub(super) fn has_tried(&self, file: u64) -> bool {
        self.attempts.iter().any(|attempt| attempt.files.contains(&file))
    }
}

impl Attempt {
    /// Whether its request would be accepted if it arrived late. That `main` has moved is not enough
    /// to rule this out, since a rollback can move it back.
    pub(super) fn can_land(&self, table: &TableMetadata) -> bool {
        // A catalog does not check the sequence number of a snapshot without a parent.
        table.last_sequence_number < self.sequence_number
            || (self.parent_id.is_none() && table.main_id().is_none())
    }

    pub(super) fn is_based_on(&self, table: &TableMetadata) -> bool {
        self.parent_id == table.main_id() && self.sequence_number - 1 == table.last_sequence_number
    }

    pub(super) fn list_uri(&self) -> String {
        format!("{}/snap-{}.avro", self.folder, self.snapshot_id)
    }

    pub(super) fn added_manifest_uri(&self) -> String {
        format!("{}/{MANIFEST_PREFIX}{}-m0.avro", self.folder, self.snapshot_id)
    }

    pub(super) fn merged_manifest_uri(&self) -> String {
        format!("{}/{MANIFEST_PREFIX}{}-m1.avro", self.folder, self.snapshot_id)
    }

    /// Every file that it may have written.
    pub(super) fn paths(&self) -> [String; 3] {
        [self.list_uri(), self.added_manifest_uri(), self.merged_manifest_uri()]
            .map(|uri| path_of(&uri).into())
    }
}
