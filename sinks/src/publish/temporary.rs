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
pub(super) struct AbandonedFiles(Arc<Mutex<Vec<String>>>);

impl AbandonedFiles {
    pub(super) fn add(&self, path: String) {
        self.0.lock().push(path);
    }

    /// Sorted, since threads drop files in no fixed order and a simulation must be repeatable.
    pub(super) fn take(&self) -> Vec<String> {
        let mut paths = mem::take(&mut *self.0.lock());
        paths.sort();
        paths
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    /// How many [`ReservedPath`]s exist. Each shares this list.
    pub(super) fn reserved_count(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}

/// The prefix and the suffix that a file's name has until it is published.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct InUse {
    pub prefix: String,
    pub suffix: String,
    /// Whether other writers may pick the same final names.
    pub is_contested: bool,
}

impl Default for InUse {
    /// Query engines skip hidden names, and a glob such as `*.orc` does not match `.tmp`.
    fn default() -> Self {
        Self { prefix: ".".into(), suffix: ".tmp".into(), is_contested: false }
    }
}

/// A final path and its temporary path. Dropping it abandons the temporary file.
pub(super) struct ReservedPath {
    path: String,
    pub temporary: String,
    abandoned: AbandonedFiles,
}

impl ReservedPath {
    pub(super) fn new(
        path: String,
        mark: &str,
        InUse { prefix, suffix, .. }: &InUse,
        abandoned: &AbandonedFiles,
    ) -> Self {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", &path));
        let temporary = format!("{folder}/{prefix}{name}{mark}{suffix}");
        Self { temporary, path, abandoned: AbandonedFiles(abandoned.0.clone()) }
    }

    /// Returns the final and the temporary path, and leaves the file where it is.
    pub(super) fn keep(mut self) -> (String, String) {
        (mem::take(&mut self.path), mem::take(&mut self.temporary))
    }
}

impl Drop for ReservedPath {
    fn drop(&mut self) {
        if !self.temporary.is_empty() {
            self.abandoned.add(mem::take(&mut self.temporary));
        }
    }
}

/// A file that is being written.
pub(crate) struct TemporaryFile {
    upload: Box<dyn Upload>,
    reserved: ReservedPath,
    bytes: u64,
    failure: Option<Error>,
}

/// A file that is whole and synced.
pub(super) struct FinishedFile {
    pub(super) reserved: ReservedPath,
    pub(super) receipt: String,
    pub(super) bytes: u64,
}

impl TemporaryFile {
    pub(super) fn new(upload: Box<dyn Upload>, reserved: ReservedPath) -> Self {
        Self { upload, reserved, bytes: 0, failure: None }
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The error of any write so far, even if an encoder ignored or wrapped it.
    pub(crate) fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    pub(super) fn finish(self) -> Result<FinishedFile> {
        self.check()?;
        let receipt = self.upload.stage().or_store("sync", &self.reserved.temporary)?;
        Ok(FinishedFile { reserved: self.reserved, receipt, bytes: self.bytes })
    }
}

impl Write for TemporaryFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.failure.is_none() {
            self.failure =
                self.upload.append(bytes).or_store("write", &self.reserved.temporary).err();
        }
        self.check().map_err(io::Error::other)?;
        self.bytes += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
