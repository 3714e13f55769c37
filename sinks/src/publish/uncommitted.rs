//! Files that are whole under their final names, and that their tables in a catalog do not list yet.
//!
//! Their intents stay open, so the log keeps their events. The publisher no longer looks at such a
//! file: its commit may have landed, and a compaction may have removed it since.

use std::collections::HashSet;

use logweir_wal::{Consumer, Update};

use super::memos::{PublishMemos, UNCOMMITTED_KEYS};
use super::{FileContent, IntendedFile, Publisher};
use crate::{Error, Result};

pub(super) fn recover(memos: &mut PublishMemos, log: &Consumer) -> HashSet<String> {
    let open = HashSet::<String>::from_iter(log.intents().iter().map(|it| it.name.clone()));
    let names = memos.bytes_under(UNCOMMITTED_KEYS, log).into_keys();
    let (waiting, withdrawn): (HashSet<_>, HashSet<_>) = names.partition(|it| open.contains(it));
    for name in withdrawn {
        memos.forget(&format!("{UNCOMMITTED_KEYS}{name}"));
    }
    waiting
}

/// For a sink without a catalog: fails if it had one before, and has left files to commit.
pub(crate) fn refuse_uncommitted(log: &Consumer) -> Result<()> {
    for intent in log.intents() {
        let content = IntendedFile::of(intent, log)?.map(|file| file.note.content);
        if let Some(FileContent::DataFile { table, .. }) = content {
            let problem = "the sink has files to commit to it; give the sink its earlier type until they are committed, or retire it".into();
            return Err(Error::Contradiction { table, problem });
        }
    }
    Ok(())
}

impl Publisher {
    pub(super) fn await_commit(&mut self, name: String) {
        self.memos.set(&format!("{UNCOMMITTED_KEYS}{name}"), &true);
        self.uncommitted.insert(name);
    }

    pub(crate) fn intended_files(&self, log: &Consumer) -> Result<Vec<IntendedFile>> {
        log.intents()
            .into_iter()
            .filter_map(|intent| IntendedFile::of(intent, log).transpose())
            .collect()
    }

    pub(crate) fn uncommitted_files(&self, log: &Consumer) -> Result<Vec<IntendedFile>> {
        let mut files = self.intended_files(log)?;
        files.retain(|file| self.uncommitted.contains(&file.intent.name));
        Ok(files)
    }

    /// Fulfils the intents of committed files and withdraws those with a loss, in one write to the
    /// log with any changed memos. The files in `unwanted` are removed afterwards.
    #[cfg_attr(not(feature = "iceberg"), allow(dead_code))]
    pub(crate) fn release(
        &mut self,
        files: &[IntendedFile],
        unwanted: &[String],
        log: &mut Consumer,
    ) -> Result<()> {
        let mut update = Update::default();
        for IntendedFile { intent, loss, .. } in files {
            self.uncommitted.remove(&intent.name);
            self.memos.forget(&format!("{UNCOMMITTED_KEYS}{}", intent.name));
            let names = if loss.is_some() { &mut update.withdraw } else { &mut update.fulfil };
            names.push(intent.name.clone());
        }
        for path in unwanted {
            self.abandon(path, log);
        }
        if files.is_empty() { self.memos.store(log) } else { self.memos.store_with(update, log) }
    }
}
