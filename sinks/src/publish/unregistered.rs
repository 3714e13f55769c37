//! Remembers the folders that have a file which a metastore may not show yet.
//!
//! A folder's memo is stored with the write that follows its file's rename. After a crash before that
//! write the intent is still open, so the folder is noted again.

use std::collections::BTreeMap;

use logweir_wal::Consumer;

use super::memos::UNREGISTERED_KEYS;
use super::{FileContent, IntendedFile, Publisher};
use crate::Result;
use crate::store::folder_of;

#[derive(Default)]
pub(super) struct UnregisteredFolders {
    is_tracked: bool,
    /// Each folder, with a number that rises at each of its files.
    folders: BTreeMap<String, u64>,
}

impl UnregisteredFolders {
    pub(super) fn has_any_at(&self, folder: &str) -> bool {
        let prefix = format!("{folder}/");
        let next = self.folders.range(prefix.clone()..).next();
        self.folders.contains_key(folder) || next.is_some_and(|(it, _)| it.starts_with(&prefix))
    }
}

impl Publisher {
    /// Call it before any intent is resolved.
    pub(crate) fn track_unregistered(&mut self, log: &Consumer) {
        let stored = self.memos.bytes_under(UNREGISTERED_KEYS, log).into_keys();
        let folders = stored.map(|folder| (folder, 0)).collect();
        self.unregistered = UnregisteredFolders { is_tracked: true, folders };
    }

    pub(crate) fn unregistered(&self) -> &BTreeMap<String, u64> {
        &self.unregistered.folders
    }

    pub(super) fn note_renamed(&mut self, file: &IntendedFile) {
        if self.unregistered.is_tracked && matches!(file.note.content, FileContent::Events { .. }) {
            let folder = folder_of(&file.path);
            *self.unregistered.folders.entry(folder.into()).or_default() += 1;
            self.memos.set(&format!("{UNREGISTERED_KEYS}{folder}"), &true);
        }
    }

    /// Forgets these entries of [`unregistered`](Self::unregistered). A folder stays if it has had
    /// another file since, because that file may have new columns.
    pub(crate) fn note_registered<'a>(
        &mut self,
        entries: impl Iterator<Item = (&'a String, &'a u64)>,
        log: &mut Consumer,
    ) -> Result<()> {
        for (folder, number) in entries {
            if self.unregistered.folders.get(folder) == Some(number) {
                self.unregistered.folders.remove(folder);
                self.memos.forget(&format!("{UNREGISTERED_KEYS}{folder}"));
            }
        }
        self.memos.store(log)
    }
}
