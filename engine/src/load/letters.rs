//! A load's dead letters, as the list of what is still missing from its table.
//!
//! A letter is never replayed from its file, since it may belong to an input that needs other flags.
//! An input that has the same event puts it again, and the same transaction marks the letter as
//! retired. [`compact`] later removes the retired letters from their files.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter};
use std::ops::Range;
use std::path::{Path, PathBuf};

use logweir_sinks::FileId;
use logweir_sinks::dead_letters::{self, Letter};
use logweir_wal::{Channel, Consumer, Position, Positions, Transaction};

use super::history::{LoadState, json, parse};
use super::{CONSUMER, digest};
use crate::Result;
use crate::error::Context;
use crate::pipeline::replay::{count_letters, open_letters};

/// Each key with this prefix lists retired letters that are still in their files.
const RETIRED_KEYS: &str = "load/retired/";

/// Runs of positions, by the name of the file.
type Retired = BTreeMap<String, Vec<Range<Position>>>;

/// An index of the waiting letters by the hash of their events, at 24 bytes for each.
#[derive(Default)]
pub(super) struct Letters {
    names: Vec<String>,
    /// Sorted, so that among equal events the retired ones come first.
    entries: Vec<LetterEntry>,
    /// The letters retired since the last transaction, by their file's index in `names`.
    retired: BTreeMap<u32, Positions>,
    transactions: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LetterEntry {
    hash: u64,
    position: Position,
    file: u32,
    is_retired: bool,
}

pub(super) fn folder(channel: &Channel) -> PathBuf {
    dead_letters::folder(channel.dir(), CONSUMER)
}

pub(super) fn files(channel: &Channel) -> Result<Vec<PathBuf>> {
    let folder = folder(channel);
    dead_letters::files(&**channel.disk(), &folder).or_io("list", &folder)
}

fn name_of(file: &Path) -> String {
    file.file_name().unwrap_or_default().to_string_lossy().into()
}

pub(super) fn each_letter(
    file: &Path,
    mut visit: impl FnMut(Letter<'_>) -> io::Result<()>,
) -> io::Result<()> {
    let mut reader = open_letters(file)?;
    while let Some(letter) = reader.next_letter()? {
        visit(letter)?;
    }
    Ok(())
}

impl Letters {
    /// The log must be drained, and its letters [compacted](compact).
    pub(super) fn read(channel: &Channel) -> Result<Self> {
        let mut letters = Self::default();
        for (path, file) in files(channel)?.iter().zip(0..) {
            letters.names.push(name_of(path));
            let add = |Letter { body, position, .. }: Letter<'_>| {
                let hash = digest::hash(&body);
                letters.entries.push(LetterEntry { hash, position, file, is_retired: false });
                Ok(())
            };
            each_letter(path, add).or_io("read", path)?;
        }
        letters.entries.sort_unstable();
        Ok(letters)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    fn find(&self, hash: u64) -> Option<usize> {
        let is_before = |entry: &LetterEntry| (entry.hash, !entry.is_retired) < (hash, true);
        let index = self.entries.partition_point(is_before);
        self.entries.get(index).filter(|entry| entry.hash == hash).map(|_| index)
    }

    /// The position of the oldest letter that waits with this event.
    pub(super) fn oldest(&self, hash: u64) -> Option<Position> {
        self.find(hash).map(|index| self.entries[index].position)
    }

    /// Retires the oldest letter with this event in the next transaction, and says if there is one.
    pub(super) fn retire(&mut self, hash: u64) -> bool {
        let Some(index) = self.find(hash) else { return false };
        let entry = &mut self.entries[index];
        entry.is_retired = true;
        self.retired.entry(entry.file).or_default().insert(entry.position);
        true
    }

    /// Retires a letter for each of these events, or else none.
    pub(super) fn retire_all(&mut self, mut hashes: Vec<u64>) -> bool {
        hashes.sort_unstable();
        let has_enough = |same: &[u64]| {
            let last =
                self.find(same[0]).and_then(|first| self.entries.get(first + same.len() - 1));
            last.is_some_and(|entry| entry.hash == same[0])
        };
        hashes.chunk_by(u64::eq).all(has_enough) && hashes.iter().all(|hash| self.retire(*hash))
    }

    pub(super) fn write(&mut self, state: &mut LoadState, transaction: &mut Transaction) {
        let mut retired = Retired::new();
        for (file, positions) in std::mem::take(&mut self.retired) {
            state.not_rows += positions.len() as i64;
            retired.insert(self.names[file as usize].clone(), positions.runs_from(0).collect());
        }
        if !retired.is_empty() {
            self.transactions += 1;
            transaction
                .set_progress(&format!("{RETIRED_KEYS}{}", self.transactions), &json(&retired));
            state.write(transaction);
        }
    }
}

/// Takes the retired letters out of their files.
pub(super) fn compact(channel: &Channel) -> Result<()> {
    let (mut retired, mut forget) = (BTreeMap::<String, Positions>::new(), Transaction::new());
    for (key, json) in channel.progress_under(RETIRED_KEYS) {
        for (name, runs) in parse::<Retired>(&json, channel)? {
            let positions = retired.entry(name).or_default();
            for run in runs {
                positions.insert_range(run);
            }
        }
        forget.set_progress(&key, &[]);
    }
    if forget.is_empty() {
        return Ok(());
    }
    for file in &files(channel)? {
        if let Some(positions) = retired.get(&name_of(file)) {
            remove_from(file, positions).or_io("take loaded events out of", file)?;
        }
    }
    // Sync before forgetting the lists, or a power loss could bring retired letters back.
    let folder = folder(channel);
    if folder.exists() {
        channel.disk().sync_dir(&folder).or_io("sync", &folder)?;
    }
    super::commit(channel, &mut forget)
}

/// This does without `Disk`, which can neither stream a file nor replace one by a rename.
fn remove_from(file: &Path, retired: &Positions) -> io::Result<()> {
    let (copy, mut is_any_left) = (file.with_file_name(".rest"), false);
    let mut out = BufWriter::new(File::create(&copy)?);
    each_letter(file, |letter| {
        let is_left = !retired.contains(letter.position);
        is_any_left |= is_left;
        if is_left { letter.write(&mut out) } else { Ok(()) }
    })?;
    if is_any_left {
        out.into_inner()?.sync_data()?;
        std::fs::rename(copy, file)
    } else {
        std::fs::remove_file(copy).and_then(|()| std::fs::remove_file(file))
    }
}

/// How many letters wait whose events the log has acknowledged.
pub(super) fn count_acknowledged(log: &Consumer) -> Result<u64> {
    let (intents, mut files) = (log.intents(), files(log.channel())?);
    files.retain(|file| !intents.iter().any(|intent| intent.name.ends_with(&name_of(file))));
    files.iter().map(|file| count_letters(file)).sum()
}

/// The files of the letters that this log has made of its events from `start` on.
pub(super) fn files_from(log: &Consumer, start: Position) -> Result<Vec<PathBuf>> {
    let mut files = files(log.channel())?;
    files.retain(|file| {
        FileId::published_by(log, &name_of(file)).is_some_and(|id| id.first_position >= start)
    });
    Ok(files)
}
