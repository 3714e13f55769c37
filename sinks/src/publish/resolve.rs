//! Steps 4 and 5: takes each open intent to its end.
//!
//! | The file | Its intent |
//! |---|---|
//! | Has its final name, in a store without a settling time | Is fulfilled |
//! | Has its final name, in any other | Stays open until that time is over |
//! | Has then been moved, or reads back | Is fulfilled |
//! | Does not read back, though the store takes new files | Is withdrawn, and the file removed |
//! | Finds a name of Flume's style taken | Is withdrawn, and the temporary file removed |
//! | Is refused its final name for good | Is withdrawn, once the temporary file is removed |
//! | Has neither name, and was never seen under the final one | Is withdrawn |

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind, Write};
use std::sync::Arc;
use std::time::Duration;

use logweir_wal::{Clock, Consumer, Intent, Update};
use serde::de::{DeserializeOwned, IgnoredAny};
use xxhash_rust::xxh3::xxh3_64;

use super::home::Home;
use super::memos::SETTLING_KEYS;
use super::{Note, Publisher, decode};
use crate::common::error::Context;
use crate::store::folder_of;
use crate::{Error, Result};

/// Settled files are confirmed in batches, since each batch costs a write to the log.
const CONFIRMATION_PAUSE_MIN: Duration = Duration::from_millis(250);

/// A file whose intent has ended.
pub(crate) struct Outcome<D> {
    /// Its name is where the file is now, which differs from the record if the log was moved.
    pub intent: Arc<Intent>,
    pub bytes: u64,
    pub detail: D,
    /// If so, the events are the sink's to deliver again.
    pub loss: Option<Error>,
}

/// Reads an intent's note, and gives both of the file's paths as they are now.
fn locate<D: DeserializeOwned>(intent: &Intent, log: &Consumer) -> Result<(Note<D>, String)> {
    let Note { detail, .. } = decode::<Note<BTreeMap<String, IgnoredAny>>>(&intent.note, log)?;
    let home = if detail.contains_key("dead_letters") { Home::Log } else { Home::Destination };
    let mut note: Note<D> = decode(&intent.note, log)?;
    note.temporary = home.locate(&note.temporary, log)?;
    Ok((note, home.locate(&intent.name, log)?))
}

impl Publisher {
    /// Also returns why any intent that is due is still open.
    pub(crate) fn settle<D: DeserializeOwned>(
        &mut self,
        log: &mut Consumer,
    ) -> Result<(Vec<Outcome<D>>, Option<Error>)> {
        self.settle_these(log.intents(), log)
    }

    pub(super) fn settle_these<D: DeserializeOwned>(
        &mut self,
        intents: Vec<Arc<Intent>>,
        log: &mut Consumer,
    ) -> Result<(Vec<Outcome<D>>, Option<Error>)> {
        let clock = log.channel().clock().clone();
        let (mut settling, fresh): (Vec<_>, Vec<_>) =
            intents.into_iter().partition(|intent| self.timers.contains_key(&intent.name));
        let is_time = self.next_confirmation.is_some_and(|at| at <= clock.elapsed());
        settling.retain(|intent| is_time && self.timers[&intent.name] <= clock.elapsed());

        let mut trouble = None;
        let mut ended = self.publish_all(fresh, &mut trouble, log)?;
        ended.extend(self.confirm_all(settling, &mut trouble, log)?);

        let (mut outcomes, mut update) = (Vec::new(), Update::default());
        for (mut intent, loss) in ended {
            let (Note { temporary, bytes, detail, .. }, path) = locate(&intent, log)?;
            self.timers.remove(&intent.name);
            if self.settling.remove(&intent.name).is_some() {
                self.record.forget(&format!("{SETTLING_KEYS}{}", intent.name));
            }
            // In the same record, so the damaged copy goes whatever crashes, and before a new one.
            let litter = match &loss {
                Some(Error::Unreadable { path }) => Some(path.clone()),
                Some(Error::NameTaken { .. }) => Some(temporary.clone()),
                _ => None,
            };
            if let Some(path) = litter {
                self.note_temporary(&path, log);
                self.litter.add(path);
            }
            match &loss {
                // Or two busy writers would meet again at every number.
                Some(Error::NameTaken { .. }) => {
                    let skip = 1 + xxh3_64(temporary.as_bytes()) % 1000;
                    if let Some(number) = self.number {
                        self.set_number(number + skip as i64);
                    }
                    self.names_made += skip;
                }
                Some(_) => drop(self.vacated.insert(intent.name.clone())),
                None => {}
            }
            let names = if loss.is_some() { &mut update.withdraw } else { &mut update.fulfil };
            names.push(intent.name.clone());
            if intent.name != path {
                Arc::make_mut(&mut intent).name = path;
            }
            outcomes.push(Outcome { intent, bytes, detail, loss });
        }
        if outcomes.is_empty() {
            self.record.store(log)?;
        } else {
            self.record.store_with(update, log)?;
        }
        if is_time || self.next_confirmation.is_none() {
            // After a failure the sink sets the pace, and a retry that did nothing would pass for
            // a success.
            let pause = if trouble.is_some() { Duration::ZERO } else { CONFIRMATION_PAUSE_MIN };
            let soonest = clock.elapsed() + pause;
            self.next_confirmation = self.timers.values().min().map(|at| soonest.max(*at));
        }
        Ok((outcomes, trouble))
    }

    /// When [`settle`](Self::settle) next has files to confirm.
    pub(crate) fn next_confirmation(&self) -> Option<Duration> {
        self.next_confirmation
    }

    pub(crate) fn settling_files(&self) -> usize {
        self.timers.len()
    }

    pub(super) fn is_settling_under(&self, folder: &str) -> bool {
        let prefix = format!("{folder}/");
        let first = self.settling.range(prefix.clone()..).next();
        first.is_some_and(|(path, _)| path.starts_with(&prefix))
    }

    /// Timers ignore the wall clock, which only says how much of them an earlier run has served.
    pub(super) fn resume_timers(&mut self, clock: &dyn Clock) {
        // After a step back, a sink that keeps starting over would never serve its time.
        let now = clock.unix_nanos();
        for (path, since) in self.settling.iter_mut().filter(|(_, since)| **since > now) {
            *since = now;
            self.record.set(&format!("{SETTLING_KEYS}{path}"), since);
        }
        for (path, since) in &self.settling {
            let served = now.saturating_sub(*since).try_into().unwrap_or(0);
            let left = self.settling_time(path).saturating_sub(Duration::from_nanos(served));
            self.timers.insert(path.clone(), clock.elapsed().saturating_add(left));
        }
        self.next_confirmation = self.timers.values().min().copied();
    }

    fn settling_time(&self, path: &str) -> Duration {
        self.stores.holding(path).map_or(Duration::ZERO, |store| store.settling_time())
    }

    fn publish_all(
        &mut self,
        intents: Vec<Arc<Intent>>,
        trouble: &mut Option<Error>,
        log: &Consumer,
    ) -> Result<Vec<(Arc<Intent>, Option<Error>)>> {
        let located = |intent: Arc<Intent>| Ok((locate(&intent, log)?, intent));
        let files = intents.into_iter().map(located).collect::<Result<Vec<_>>>()?;
        let published = self.for_each(files, |((note, path), intent)| {
            (self.publish(&note, &path).or_store("publish", &path), path, intent)
        });

        // Also when an earlier run did the renaming, since it may have died before this sync.
        let renamed = published.iter().filter(|(loss, ..)| loss.is_ok());
        let folders: BTreeSet<_> = renamed.map(|(_, path, _)| folder_of(path).to_owned()).collect();
        let synced = self.for_each(Vec::from_iter(folders), |folder| {
            (folder.clone(), self.sync_folder(&folder))
        });
        let (mut ended, synced, clock) =
            (Vec::new(), BTreeMap::from_iter(synced), log.channel().clock());
        for (loss, path, intent) in published {
            let loss = loss.and_then(|loss| synced[folder_of(&path)].clone().map(|()| loss));
            let wait = self.settling_time(&path);
            match loss {
                Err(error) => *trouble = Some(error),
                Ok(loss) if loss.is_some() || wait.is_zero() => ended.push((intent, loss)),
                Ok(_) => {
                    let (name, now) = (&intent.name, clock.unix_nanos());
                    self.timers.insert(name.clone(), clock.elapsed().saturating_add(wait));
                    self.settling.insert(name.clone(), now);
                    self.record.set(&format!("{SETTLING_KEYS}{name}"), &now);
                }
            }
        }
        Ok(ended)
    }

    /// Gives the file its final name, or else says why it can never have that.
    fn publish(&self, note: &Note<IgnoredAny>, path: &str) -> io::Result<Option<Error>> {
        let (store, temporary) = (self.stores.holding(path)?, &note.temporary);
        let Err(error) = store.publish(temporary, &note.receipt, path) else { return Ok(None) };
        // Before the look, so that no earlier try can land after it.
        let is_refused = error.kind() == ErrorKind::InvalidData;
        if is_refused {
            store.remove(temporary)?;
        }
        // This try or an earlier one may have worked all the same.
        let is_gone =
            is_refused || error.kind() == ErrorKind::NotFound || store.len(temporary)?.is_none();
        match store.len(path)? {
            Some(len) if is_gone && (len == note.bytes || !note.contested) => Ok(None),
            _ if is_refused => Ok(Some(Error::Refused { path: path.into(), cause: error.into() })),
            _ if is_gone => Ok(Some(Error::Vanished { path: path.into() })),
            // Our rename may have landed between the two looks.
            Some(_) if note.contested && store.len(temporary)?.is_some() => {
                Ok(Some(Error::NameTaken { path: path.into() }))
            }
            Some(len) if len == note.bytes => store.remove(temporary).map(|()| None),
            _ => Err(error),
        }
    }

    fn confirm_all(
        &mut self,
        intents: Vec<Arc<Intent>>,
        trouble: &mut Option<Error>,
        log: &mut Consumer,
    ) -> Result<Vec<(Arc<Intent>, Option<Error>)>> {
        let mut ended = Vec::new();
        let suspects = self.read_back(intents, &mut ended, trouble);
        let Some(first) = suspects.first() else { return Ok(ended) };
        // Servers that are merely down serve no file either, and no new copy could be written.
        if let Err(error) = self.write_trial_file(&first.name, log)? {
            *trouble = Some(error);
            return Ok(ended);
        }
        for intent in self.read_back(suspects, &mut ended, trouble) {
            let path = intent.name.clone();
            ended.push((intent, Some(Error::Unreadable { path })));
        }
        Ok(ended)
    }

    /// Adds the files that read back to `ended`, and returns those that do not.
    fn read_back(
        &self,
        intents: Vec<Arc<Intent>>,
        ended: &mut Vec<(Arc<Intent>, Option<Error>)>,
        trouble: &mut Option<Error>,
    ) -> Vec<Arc<Intent>> {
        let read = |intent: Arc<Intent>| {
            let answer = self.stores.holding(&intent.name).and_then(|s| s.reads_back(&intent.name));
            (answer.or_store("read back", &intent.name), intent)
        };
        let mut unreadable = Vec::new();
        for (answer, intent) in self.for_each(intents, read) {
            match answer {
                Ok(true) => ended.push((intent, None)),
                Ok(false) => unreadable.push(intent),
                Err(error) => *trouble = Some(error),
            }
        }
        unreadable
    }

    /// Writes a byte beside `path`, and abandons it. The outer error is the log's.
    fn write_trial_file(&mut self, path: &str, log: &mut Consumer) -> Result<Result<()>> {
        Ok(self.create(vec![path.into()], log)?.remove(0).and_then(|mut file| {
            // Finishing reports a failed write.
            let _ = file.write_all(b"\n");
            file.finish().map(drop)
        }))
    }
}
