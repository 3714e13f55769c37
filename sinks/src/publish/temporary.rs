//! Files that are not published yet. Dropping one, in any state, marks it for removal.

use std::io::{self, Write};
use std::mem;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::common::error::Context;
use crate::store::Upload;
use crate::{Error, Result};

/// Temporary files that nobody will finish.
#[derive(Default)]
pub(super) struct Litter(Arc<Mutex<Vec<String>>>);

impl Litter {
    pub(super) fn add(&self, path: String) {
        self.0.lock().push(path);
    }

    /// Sorted, since threads drop files in no fixed order and a seed must replay a run.
    pub(super) fn take(&self) -> Vec<String> {
        let mut paths = mem::take(&mut *self.0.lock());
        paths.sort();
        paths
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    /// How many claims are alive.
    pub(super) fn claims(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}

/// What stands around a file's name until it is published.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct InUse {
    pub prefix: String,
    pub suffix: String,
    /// Whether other writers may pick the same final names.
    pub is_contested: bool,
}

impl Default for InUse {
    /// Query engines skip hidden names, and globs on the extension miss this one.
    fn default() -> Self {
        Self { prefix: ".".into(), suffix: ".tmp".into(), is_contested: false }
    }
}

/// A final path and the temporary one that goes with it.
pub(super) struct Claim {
    path: String,
    pub temporary: String,
    litter: Litter,
}

impl Claim {
    pub(super) fn new(
        path: String,
        mark: &str,
        InUse { prefix, suffix, .. }: &InUse,
        litter: &Litter,
    ) -> Self {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", &path));
        let temporary = format!("{folder}/{prefix}{name}{mark}{suffix}");
        Self { temporary, path, litter: Litter(litter.0.clone()) }
    }

    /// Returns the final and the temporary path, and leaves the file where it is.
    pub(super) fn keep(mut self) -> (String, String) {
        (mem::take(&mut self.path), mem::take(&mut self.temporary))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if !self.temporary.is_empty() {
            self.litter.add(mem::take(&mut self.temporary));
        }
    }
}

/// A file that is being written.
pub(crate) struct Temporary {
    upload: Box<dyn Upload>,
    claim: Claim,
    bytes: u64,
    failure: Option<Error>,
}

/// A file that is whole and synced.
pub(super) struct Finished {
    pub(super) claim: Claim,
    pub(super) receipt: String,
    pub(super) bytes: u64,
}

impl Temporary {
    pub(super) fn new(upload: Box<dyn Upload>, claim: Claim) -> Self {
        Self { upload, claim, bytes: 0, failure: None }
    }

    /// The error of any write so far, whatever an encoder made of it.
    pub(crate) fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    pub(super) fn finish(self) -> Result<Finished> {
        self.check()?;
        let receipt = self.upload.stage().or_store("sync", &self.claim.temporary)?;
        Ok(Finished { claim: self.claim, receipt, bytes: self.bytes })
    }
}

impl Write for Temporary {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.failure.is_none() {
            self.failure = self.upload.append(bytes).or_store("write", &self.claim.temporary).err();
        }
        self.check().map_err(io::Error::other)?;
        self.bytes += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
