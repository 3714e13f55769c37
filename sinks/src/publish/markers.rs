//! Remembers the folders that await a `_SUCCESS` marker, and writes their markers.
//!
//! A marker is empty, so it cannot be partial and needs no temporary name.

use std::collections::BTreeMap;
use std::io::ErrorKind;

use logweir_wal::Consumer;

use super::Publisher;
use super::memos::MARKER_KEYS;
use crate::common::error::Context;
use crate::{Error, Result};

impl Publisher {
    /// The folders that await a marker, each with its due time in nanoseconds since 1970.
    pub(crate) fn markers(&self) -> &BTreeMap<String, i64> {
        &self.markers
    }

    /// Notes that a folder's marker is due no sooner than this.
    pub(crate) fn expect_marker(&mut self, folder: &str, due_unix_nanos: i64) {
        if self.markers.get(folder).is_none_or(|due| *due < due_unix_nanos) {
            self.markers.insert(folder.into(), due_unix_nanos);
            self.memos.set(&format!("{MARKER_KEYS}{folder}"), &due_unix_nanos);
        }
    }

    /// Writes these folders' markers, and returns why any is not written. An error is the log's.
    pub(crate) fn write_markers(
        &mut self,
        folders: &[String],
        log: &mut Consumer,
    ) -> Result<Option<Error>> {
        let mut failure = None;
        for folder in folders {
            // A marker starts downstream jobs. Once they have moved a damaged file, it cannot be
            // written again. They may also look for the files through a metastore.
            if self.settling.has_any_under(folder) || self.unregistered.has_any_at(folder) {
                continue;
            }
            match self.write_marker(folder) {
                Ok(()) => {
                    self.markers.remove(folder);
                    self.memos.forget(&format!("{MARKER_KEYS}{folder}"));
                }
                Err(error) => failure = Some(error),
            }
        }
        self.memos.store(log)?;
        Ok(failure)
    }

    fn write_marker(&self, folder: &str) -> Result<()> {
        let path = format!("{folder}/_SUCCESS");
        match self.stores.holding(&path).and_then(|store| store.create(&path)?.finish()) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            written => written.or_store("write", &path)?,
        }
        self.sync_folder(folder)
    }
}
