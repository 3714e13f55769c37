//! Keeps a sink from writing into the bare folder that is left when its disk is unmounted.
//!
//! Such a folder looks just like one whose contents were deleted. So the sink records which mount
//! point its root lies under, and the store fails for as long as nothing is mounted there.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use parking_lot::RwLock;
use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags};
use serde::{Deserialize, Serialize};

use super::{LocalStore, Store, Upload};

/// A file of this name in the root allows the sink to write there without the mount.
const WAIVER: &str = ".logweir-no-mount";

/// The mount that holds a sink's root. It is stored in the log.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mount {
    root: String,
    /// The mount point, without symbolic links.
    point: PathBuf,
    /// The inode of the folder at the mount point. A sandbox such as systemd's binds a folder to its
    /// own path, and outside the sandbox the same folder is there without any mount.
    inode: u64,
}

impl Mount {
    /// The mount to record for `root`. While the `earlier` mount is missing, it stays on record.
    /// `None` if the log is on the same mount, so that it cannot go missing alone.
    pub(crate) fn of(root: &str, earlier: Option<&Self>, log_dir: &Path) -> Option<Self> {
        if !root.starts_with('/') {
            return None;
        }
        if let Some(earlier) = earlier {
            let earlier = Self { root: root.into(), ..earlier.clone() };
            if earlier.check().is_err() {
                return Some(earlier);
            }
        }
        let point = mount_point(root.as_ref()).filter(|point| point.parent().is_some())?;
        if resolve(log_dir).starts_with(&point) || point.to_str().is_none() {
            return None;
        }
        Some(Self { root: root.into(), inode: point.metadata().ok()?.ino(), point })
    }

    fn check(&self) -> io::Result<()> {
        let (root, point) = (Path::new(&self.root), &self.point);
        let is_there = match is_mount_point(point) {
            Ok(is_mounted) => is_mounted || point.metadata()?.ino() == self.inode,
            Err(error) if error.kind() == ErrorKind::NotFound => false,
            // A server that is down, or a dead FUSE process, fails every call by itself.
            Err(_) => true,
        };
        if is_there || root.join(WAIVER).exists() {
            return Ok(());
        }
        // The path, or a link in it, may have been changed to lead elsewhere.
        let now = mount_point(root);
        if !resolve(root).starts_with(point) || now.is_some_and(|now| now.starts_with(point)) {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "the file system at {} is not mounted; mount it, or else create the file {}/{WAIVER} to write to the disk beneath it",
            point.display(),
            self.root
        )))
    }
}

/// A path without symbolic links in the part of it that exists.
fn resolve(path: &Path) -> PathBuf {
    let resolved = |ancestor: &Path| {
        Some(ancestor.canonicalize().ok()?.join(path.strip_prefix(ancestor).ok()?))
    };
    path.ancestors().find_map(resolved).unwrap_or_else(|| path.into())
}

/// The innermost mount point above a path that need not exist.
fn mount_point(path: &Path) -> Option<PathBuf> {
    let path = resolve(path);
    let point = path.ancestors().find(|ancestor| is_mount_point(ancestor).unwrap_or(false))?;
    Some(point.components().collect())
}

fn is_mount_point(folder: &Path) -> io::Result<bool> {
    match rustix::fs::statx(CWD, folder, AtFlags::empty(), StatxFlags::empty()) {
        Ok(found) if found.stx_attributes_mask.contains(StatxAttributes::MOUNT_ROOT) => {
            Ok(found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
        }
        // Linux before 5.8 lacks the attribute. Comparing devices misses only a bind mount
        // within one file system.
        _ => Ok(folder.metadata()?.dev() != folder.join("..").metadata()?.dev()),
    }
}

/// The local store, with every call under the sink's root failing while its mount is missing.
#[derive(Debug)]
pub(crate) struct MountedStore {
    pub local: LocalStore,
    pub mount: RwLock<Option<Mount>>,
}

impl MountedStore {
    pub(crate) fn is_unmounted(&self) -> bool {
        self.mount.read().as_ref().is_some_and(|mount| mount.check().is_err())
    }

    fn check(&self, path: &str) -> io::Result<()> {
        match &*self.mount.read() {
            Some(mount) if Path::new(path).starts_with(&mount.root) => mount.check(),
            _ => Ok(()),
        }
    }

    /// Checks after the call too. Otherwise a file on a disk that has just gone would look deleted.
    fn guard<T>(&self, path: &str, call: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        self.check(path)?;
        let answer = call();
        self.check(path)?;
        answer
    }
}

impl Store for MountedStore {
    fn holds(&self, path: &str) -> bool {
        self.local.holds(path)
    }

    fn reach(&self, path: &str) -> io::Result<()> {
        self.check(path)
    }

    fn probe(&self, root: &str) -> io::Result<()> {
        self.guard(root, || self.local.probe(root))
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn Upload>> {
        self.guard(path, || self.local.create(path))
    }

    fn len(&self, path: &str) -> io::Result<Option<u64>> {
        self.guard(path, || self.local.len(path))
    }

    fn list(&self, folder: &str) -> io::Result<Option<Vec<String>>> {
        self.guard(folder, || self.local.list(folder))
    }

    fn read_tail(&self, path: &str, bytes: usize) -> io::Result<Option<Vec<u8>>> {
        self.guard(path, || self.local.read_tail(path, bytes))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.guard(to, || self.local.rename(from, to))
    }

    fn put_new(&self, temporary: &str, path: &str, bytes: &[u8]) -> io::Result<()> {
        self.guard(path, || self.local.put_new(temporary, path, bytes))
    }

    fn put_over(&self, temporary: &str, path: &str, bytes: &[u8]) -> io::Result<()> {
        self.guard(path, || self.local.put_over(temporary, path, bytes))
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        self.guard(path, || self.local.remove(path))
    }

    fn sync_folder(&self, folder: &str) -> io::Result<()> {
        self.guard(folder, || self.local.sync_folder(folder))
    }

    fn sync_ancestors(&self, folder: &str, synced: &mut HashSet<String>) -> io::Result<()> {
        self.guard(folder, || self.local.sync_ancestors(folder, synced))
    }

    fn concurrency(&self) -> usize {
        self.local.concurrency()
    }
}
