//! Steps 4 and 5: resolves each open intent, by fulfilling or withdrawing it.
//!
//! | The file | Its intent |
//! |---|---|
//! | Has its final name, in a store without a settling time | Is fulfilled |
//! | Has its final name, in any other store | Stays open until the settling time is over |
//! | Reads back after that time, or has been moved away | Is fulfilled |
//! | Would be fulfilled, and belongs to a table in a catalog | Stays open until the table's commit |
//! | Does not read back, though the store takes new files | Is withdrawn, and the file removed |
//! | Finds a name of Flume's style taken | Is withdrawn, and the temporary file removed |
//! | Is refused its final name for good | Is withdrawn, once the temporary file is removed |
//! | Has neither name, and was never seen under the final one | Is withdrawn |

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind, Write};
use std::sync::Arc;
use std::time::Duration;

use logweir_wal::{Cause, Consumer, Intent, Update};

use super::FileContent;
use super::{IntendedFile, Publisher};
use crate::common::error::Context;
use crate::store::folder_of;
use crate::{Error, Result};

/// The result of one pass over the open intents.
#[derive(Default)]
pub(crate) struct Resolution {
    /// The files whose intents were fulfilled or withdrawn, or now wait for a commit.
    pub files: Vec<IntendedFile>,
    /// Why an intent that was due is still open.
    pub failure: Option<Error>,
}

impl Publisher {
    /// Resolves those of `intents` that are the publisher's and are due. An error is the log's.
    pub(crate) fn resolve(
        &mut self,
        intents: Vec<Arc<Intent>>,
        log: &mut Consumer,
    ) -> Result<Resolution> {
        let clock = log.channel().clock().clone();
        let now = clock.elapsed();
        let (mut staged, mut settled) = (Vec::new(), Vec::new());
        for intent in intents {
            if self.uncommitted.contains(&intent.name) {
                continue;
            }
            if !self.settling.contains(&intent.name) {
                staged.extend(IntendedFile::of(intent, log)?);
            } else if self.settling.is_due(&intent.name, now) {
                settled.extend(IntendedFile::of(intent, log)?);
            }
        }
        let mut resolution = Resolution::default();
        self.rename_all(staged, &mut resolution, log);
        self.confirm_all(settled, &mut resolution, log)?;

        let mut update = Update::default();
        for file in &resolution.files {
            let name = file.intent.name.clone();
            self.settling.remove(&name, &mut self.memos);
            if file.loss.is_some() {
                self.prepare_rewrite(file, log);
                update.withdraw.push(name);
            } else if let FileContent::DataFile { .. } = file.note.content {
                self.await_commit(name);
            } else {
                update.fulfil.push(name);
            }
        }
        if resolution.files.is_empty() {
            self.memos.store(log)?;
        } else {
            self.memos.store_with(update, log)?;
        }
        self.settling.schedule(now, clock.elapsed(), resolution.failure.is_some());
        Ok(resolution)
    }

    /// Marks what is left of a lost file for removal. That is stored together with the withdrawal,
    /// so it is removed whatever crashes, and before a new copy is made.
    fn prepare_rewrite(&mut self, file: &IntendedFile, log: &Consumer) {
        if let Some(Error::NameTaken { .. }) = file.loss {
            self.abandon(&file.note.temporary, log);
            self.names.skip_ahead(&file.note.temporary, &mut self.memos);
            return;
        }
        if let Some(Error::Unreadable { path }) = &file.loss {
            self.abandon(path, log);
        }
        self.vacated.insert(file.intent.name.clone());
    }

    fn rename_all(&mut self, files: Vec<IntendedFile>, done: &mut Resolution, log: &Consumer) {
        let renamed =
            self.for_each(files, |file| (self.rename(&file).or_store("publish", &file.path), file));

        // Also if an earlier run did the renaming, since it may have died before this sync.
        let changed = renamed.iter().filter(|(loss, _)| loss.is_ok());
        let folders: BTreeSet<_> = changed.map(|(_, file)| folder_of(&file.path)).collect();
        let sync = |folder: &str| (folder.to_owned(), self.sync_folder(folder));
        let synced = BTreeMap::from_iter(self.for_each(Vec::from_iter(folders), sync));

        for (loss, file) in renamed {
            let wait = self.stores.holding(&file.path).map(|store| store.settling_time());
            let wait = wait.unwrap_or_default();
            let loss = loss.and_then(|loss| synced[folder_of(&file.path)].clone().map(|()| loss));
            if let Ok(None) = loss {
                self.note_renamed(&file);
            }
            match loss {
                Err(error) => done.failure = Some(error),
                Ok(None) if !wait.is_zero() => {
                    self.settling.add(&file.intent.name, wait, &mut self.memos, log);
                }
                Ok(loss) => done.files.push(IntendedFile { loss, ..file }),
            }
        }
    }

    /// Gives the file its final name, or else returns why it can never have that name.
    fn rename(&self, IntendedFile { path, note, .. }: &IntendedFile) -> io::Result<Option<Error>> {
        let (store, temporary) = (self.stores.holding(path)?, &note.temporary);
        let Err(error) = store.publish(temporary, &note.receipt, path) else { return Ok(None) };
        // Remove it before looking at the final name, so that no earlier attempt can land later.
        let is_refused = error.kind() == ErrorKind::InvalidData;
        if is_refused {
            store.remove(temporary)?;
        }
        // This attempt or an earlier one may have worked despite the error.
        let is_gone =
            is_refused || error.kind() == ErrorKind::NotFound || store.len(temporary)?.is_none();
        match store.len(path)? {
            Some(len) if is_gone && (len == note.bytes || !note.contested) => Ok(None),
            _ if is_refused => {
                Ok(Some(Error::Refused { path: path.into(), cause: Cause::new(error) }))
            }
            _ if is_gone => Ok(Some(Error::Vanished { path: path.into() })),
            // Look again, since our rename may have landed between the two calls of `len`.
            Some(_) if note.contested && store.len(temporary)?.is_some() => {
                Ok(Some(Error::NameTaken { path: path.into() }))
            }
            Some(len) if len == note.bytes => store.remove(temporary).map(|()| None),
            _ => Err(error),
        }
    }

    /// Reads back the files whose settling time is over.
    fn confirm_all(
        &mut self,
        files: Vec<IntendedFile>,
        done: &mut Resolution,
        log: &mut Consumer,
    ) -> Result<()> {
        let unreadable = self.read_back(files, done);
        let Some(first) = unreadable.first() else { return Ok(()) };
        // Files are also unreadable while the servers are merely down. A write tells the two apart.
        let written = self.create(vec![first.path.clone()], log)?.remove(0).and_then(|mut file| {
            // `finish` reports a failed write. The file is then dropped, and so removed.
            let _ = file.write_all(b"\n");
            file.finish().map(drop)
        });
        if let Err(error) = written {
            done.failure = Some(error);
            return Ok(());
        }
        for mut file in self.read_back(unreadable, done) {
            file.loss = Some(Error::Unreadable { path: file.path.clone() });
            done.files.push(file);
        }
        Ok(())
    }

    /// Adds the files that read back to `done`, and returns those that do not.
    fn read_back(&self, files: Vec<IntendedFile>, done: &mut Resolution) -> Vec<IntendedFile> {
        let read = |file: IntendedFile| {
            let answer = self.stores.holding(&file.path).and_then(|it| it.reads_back(&file.path));
            (answer.or_store("read back", &file.path), file)
        };
        let mut unreadable = Vec::new();
        for (answer, file) in self.for_each(files, read) {
            match answer {
                Ok(true) => done.files.push(file),
                Ok(false) => unreadable.push(file),
                Err(error) => done.failure = Some(error),
            }
        }
        unreadable
    }

    /// When [`resolve`](Self::resolve) next has files to read back, by the monotonic clock.
    pub(crate) fn next_confirmation(&self) -> Option<Duration> {
        self.settling.next_confirmation()
    }

    pub(crate) fn settling_files(&self) -> usize {
        self.settling.len()
    }
}
