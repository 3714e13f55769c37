//! The record of folders that await a `_SUCCESS` marker, and the writing of one.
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
    /// The folders, each with its due time in nanoseconds since 1970.
    pub(crate) fn markers(&self) -> &BTreeMap<String, i64> {
        &self.markers
    }

    /// Notes, with the next record, that a folder's marker is due no sooner than this.
    pub(crate) fn expect_marker(&mut self, folder: &str, due_unix_nanos: i64) {
        if self.markers.get(folder).is_none_or(|due| *due < due_unix_nanos) {
            self.markers.insert(folder.into(), due_unix_nanos);
            self.record.set(&format!("{MARKER_KEYS}{folder}"), &due_unix_nanos);
        }
    }

    /// Also returns why any of them is not written. The outer error is the log's.
    pub(crate) fn write_markers(
        &mut self,
        folders: &[String],
        log: &mut Consumer,
    ) -> Result<Option<Error>> {
        let mut trouble = None;
        for folder in folders {
            // A marker calls the jobs in, and a file that they move can no longer be saved.
            if self.is_settling_under(folder) {
                continue;
            }
            match self.write_marker(folder) {
                Ok(()) => {
                    self.markers.remove(folder);
                    self.record.forget(&format!("{MARKER_KEYS}{folder}"));
                }
                Err(error) => trouble = Some(error),
            }
        }
        self.record.store(log)?;
        Ok(trouble)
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
