//! Reads the index of format version 1, a sled database, so that its keys can be carried over.
//!
//! | Key in sled | Value |
//! |---|---|
//! | `v` | The format version |
//! | `p` | The position below which all keys are indexed |
//! | `k`, an idempotency key | Its digest, and its number |
//! | `n`, a number | The time received, and the idempotency key |
//!
//! Numbers are 64 bits and big-endian, and count the keys in the order in which they came.

use std::fs;
use std::io::{self, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use logweir_sinks::BoxError;
use logweir_wal::Position;

use super::record::{Fingerprint, KeyRecord};
use super::{Digest, KEYS_MAX, RECORDS_PER_WRITE};
use crate::Result;
use crate::error::Context;

/// An existing sled index. sled uses the real file system, so this bypasses the log's `Disk` too.
pub(super) struct SledIndex(PathBuf);

impl SledIndex {
    pub(super) fn find(log_dir: &Path) -> Result<Option<Self>> {
        let dir = log_dir.join("keys");
        Ok(fs::exists(&dir).or_io("look for", &dir)?.then_some(Self(dir)))
    }

    /// Gives `write` the keys, oldest first, and returns the position below which they are complete. A
    /// damaged database is set aside, and then that position is zero.
    pub(super) fn export(
        &self,
        write: impl FnMut(&[KeyRecord]) -> Result<()>,
    ) -> Result<Position, BoxError> {
        let Self(dir) = self;
        tracing::info!(
            "converting the idempotency keys in {}; requests with a key wait for that",
            dir.display()
        );
        let problem = match catch_unwind(AssertUnwindSafe(|| read(dir, write))) {
            Ok(Ok(indexed_below)) => return Ok(indexed_below),
            Ok(Err(error)) => match error.downcast_ref() {
                Some(sled::Error::Io(cause)) if !is_damage(cause) => {
                    return Err(format!("cannot read {}: {cause}", dir.display()).into());
                }
                Some(damage) => damage.to_string(),
                None => return Err(error),
            },
            Err(_) => "sled panicked".into(),
        };
        let aside = dir.with_extension("damaged");
        tracing::error!(
            "cannot read the index of idempotency keys ({problem}); it is set aside as {}",
            aside.display()
        );
        let _ = fs::remove_dir_all(&aside).or_else(|_| fs::remove_file(&aside));
        fs::rename(dir, &aside).or_io("set aside", dir)?;
        Ok(0)
    }

    /// Call it only once the log has a manifest that lists the converted keys.
    pub(super) fn remove(self) {
        if let Err(error) = fs::remove_dir_all(&self.0)
            && error.kind() != ErrorKind::NotFound
        {
            tracing::warn!("cannot remove {}, which is not needed: {error}", self.0.display());
        }
    }
}

/// It scans the database twice, since looking each key up would read it in random order.
fn read(
    dir: &Path,
    mut write: impl FnMut(&[KeyRecord]) -> Result<()>,
) -> Result<Position, BoxError> {
    let db = sled::Config::new().path(dir).cache_capacity(8 << 20).flush_every_ms(None).open()?;
    let version = db.get("v")?.map_or(Ok(1), |version| number_at(&version, 0))?;
    if version != 1 {
        return Err(sled::Error::Unsupported(format!("it has version {version}")).into());
    }
    let last = db.scan_prefix("n").keys().next_back().transpose()?;
    let last_number = last.map_or(Ok(0), |name| number_at(&name, 1))?;
    let first_number = last_number.saturating_sub(KEYS_MAX - 1);
    let index_of = |number: u64| Some(number.checked_sub(first_number)? as usize);

    // A key that was indexed twice counts under its later number. Its earlier digest stays zero.
    let mut digests = vec![0; (last_number - first_number) as usize + 1];
    for value in db.scan_prefix("k").values() {
        let value = value?;
        if let Some(digest) = index_of(number_at(&value, 8)?).and_then(|at| digests.get_mut(at)) {
            *digest = number_at(&value, 0)?;
        }
    }

    let mut records = Vec::new();
    for entry in db.scan_prefix("n") {
        let (name, value) = entry?;
        let digest = index_of(number_at(&name, 1)?).and_then(|at| digests.get(at));
        if let (Some(&digest @ 1..), Some(key)) = (digest, value.get(8..)) {
            // The stored time is the wall clock's, so each key's retention time starts again.
            let fingerprint = Fingerprint::of(key);
            records.push(KeyRecord { fingerprint, digest: Digest(digest), added_seconds: 0 });
        }
        if records.len() == RECORDS_PER_WRITE {
            write(&records)?;
            records.clear();
        }
    }
    write(&records)?;
    Ok(db.get("p")?.map_or(Ok(0), |position| number_at(&position, 0))?)
}

fn number_at(bytes: &[u8], offset: usize) -> sled::Result<u64> {
    match bytes.get(offset..).and_then(<[u8]>::first_chunk) {
        Some(number) => Ok(u64::from_be_bytes(*number)),
        None => Err(sled::Error::Unsupported("a value is cut short".into())),
    }
}

/// Whether an error is permanent, unlike a lack of space or descriptors, or a stale lock.
fn is_damage(error: &io::Error) -> bool {
    use ErrorKind::*;
    let wrong_content = [InvalidData, InvalidInput, UnexpectedEof];
    let wrong_files = [AlreadyExists, IsADirectory, NotADirectory, NotFound];
    wrong_content.contains(&error.kind()) || wrong_files.contains(&error.kind())
}
