//! Files on a local or mounted file system.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use logweir_wal::Disk;
use logweir_wal::disk::{Access, File};

use super::{Store, Upload, folder_of, if_present, put_by_rename};

/// The store behind plain paths. Every effect goes through a [`Disk`].
#[derive(Debug, Clone)]
pub struct LocalStore(pub Arc<dyn Disk>);

impl LocalStore {
    fn create_folder(&self, folder: &str) -> io::Result<()> {
        self.0.create_dirs(folder.as_ref(), Access::Umask).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists | ErrorKind::NotADirectory => {
                io::Error::new(ErrorKind::NotADirectory, "a file stands where a folder should be")
            }
            _ => error,
        })
    }
}

impl Store for LocalStore {
    fn holds(&self, path: &str) -> bool {
        path.starts_with('/')
    }

    fn probe(&self, root: &str) -> io::Result<()> {
        self.create_folder(root)
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn Upload>> {
        self.create_folder(folder_of(path))?;
        Ok(Box::new(LocalUpload { file: self.0.create(path.as_ref())?, len: 0 }))
    }

    fn len(&self, path: &str) -> io::Result<Option<u64>> {
        if_present(self.0.len(path.as_ref()))
    }

    fn list(&self, folder: &str) -> io::Result<Option<Vec<String>>> {
        if_present(self.0.list(format!("{folder}/").as_ref()))
    }

    fn read_tail(&self, path: &str, bytes: usize) -> io::Result<Option<Vec<u8>>> {
        if self.list(path).is_ok_and(|names| names.is_some()) {
            return Ok(None);
        }
        // Published files never change, and a mapping reads only the pages that we copy.
        let mapping = if_present(self.0.map(path.as_ref(), usize::MAX))?;
        Ok(mapping
            .map(|mapping| (*mapping).as_ref().rchunks(bytes).next().unwrap_or_default().into()))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.0.rename(from.as_ref(), to.as_ref())
    }

    fn put_new(&self, temporary: &str, path: &str, bytes: &[u8]) -> io::Result<()> {
        let rename = |_: &str| self.0.rename_contested(temporary.as_ref(), path.as_ref());
        put_by_rename(self, temporary, bytes, rename)
    }

    fn put_over(&self, temporary: &str, path: &str, bytes: &[u8]) -> io::Result<()> {
        put_by_rename(self, temporary, bytes, |_| self.0.replace(temporary.as_ref(), path.as_ref()))
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        if_present(self.0.remove(path.as_ref())).map(drop)
    }

    fn concurrency(&self) -> usize {
        self.0.concurrency()
    }

    fn sync_folder(&self, folder: &str) -> io::Result<()> {
        if_present(self.0.sync_dir(folder.as_ref())).map(drop)
    }

    /// Syncs every ancestor, because a killed process may have created one without syncing it.
    fn sync_ancestors(&self, folder: &str, synced: &mut HashSet<String>) -> io::Result<()> {
        for ancestor in Path::new(folder).ancestors().skip(1).filter_map(Path::to_str) {
            if !synced.contains(ancestor) {
                self.0.sync_ancestor(ancestor.as_ref())?;
                synced.insert(ancestor.into());
            }
        }
        Ok(())
    }
}

struct LocalUpload {
    file: Box<dyn File>,
    len: u64,
}

impl Upload for LocalUpload {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_at(self.len, bytes)?;
        self.len += bytes.len() as u64;
        Ok(())
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        self.file.sync()
    }
}
