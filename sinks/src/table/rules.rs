//! The settings by which a sink's events become rows.

use super::OnMismatch;
use super::infer::Learner;
use super::shape::Members;
use crate::decode::Decoder;
use crate::format::TimeUnit;
use crate::time::TimeReader;

/// The settings that decoding follows.
#[derive(Debug)]
pub(crate) struct Rules {
    pub on_mismatch: OnMismatch,
    pub columns_max: usize,
    pub partition_keys: Vec<String>,
    pub partition_fields: Vec<String>,
    pub times: TimeReader,
    /// That of a new table.
    pub time_unit: TimeUnit,
    pub decoder: Decoder,
}

impl Rules {
    pub(super) fn partition_field_index(&self, key: &[u8]) -> Option<usize> {
        self.partition_fields.iter().position(|field| field.as_bytes() == key)
    }

    pub(super) fn is_partition_key(&self, name: &str) -> bool {
        self.partition_keys.iter().any(|key| key.to_lowercase() == name.to_lowercase())
    }

    /// Applies the settings to columns that come from the table, or says how they contradict them.
    pub(super) fn conform(&self, members: &mut Members) -> Result<(), String> {
        Learner::new(self, 0).rename_partition_keys(members);
        Ok(())
    }
}
