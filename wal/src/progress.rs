//! How far each source has read.

use std::collections::BTreeMap;

use crate::frame::ORIGIN_KEY;
use crate::wire::Get;

/// Values by key. In a set of changes, an empty value means that its key is forgotten.
#[derive(Debug, Clone, Default)]
pub(crate) struct Progress(pub BTreeMap<String, Vec<u8>>);

impl Progress {
    /// Adds the key-value pairs that a frame carries to this set of changes.
    pub(crate) fn add_pairs(&mut self, mut pairs: &[u8]) {
        while let (Some(key), Some(value)) = (pairs.get_str(), pairs.get_bytes()) {
            if key != ORIGIN_KEY {
                self.0.insert(key.into(), value.into());
            }
        }
    }

    pub(crate) fn apply(&mut self, changes: Progress) {
        for (key, value) in changes.0 {
            if value.is_empty() {
                self.0.remove(&key);
            } else {
                self.0.insert(key, value);
            }
        }
    }
}
