//! The [`Disk`] and [`File`] calls of the simulated disk.

use std::fmt;
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::content::Content;
use super::disk::{Effect, SimDisk};
use super::fault::Call;
use super::tree::random_survival;
use crate::disk::{Access, Disk, File, Lock, Mapping};

impl SimDisk {
    fn handle(&self, path: &Path, file: usize) -> Box<dyn File> {
        Box::new(SimFile { disk: self.clone(), path: path.into(), file })
    }

    fn inspect<T>(&self, call: Call, path: &Path, look: impl Fn(&Content) -> T) -> io::Result<T> {
        self.call(call, path, &"", |machine, _| {
            Ok(look(machine.tree.content(machine.tree.file(path)?)))
        })
    }
}

impl Disk for SimDisk {
    fn create_dirs(&self, dir: &Path, _: Access) -> io::Result<()> {
        self.call(Call::CreateDirs, dir, &"", |machine, _| machine.tree.create_dirs(dir))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn File>> {
        let file = self.call(Call::Create, path, &"", |machine, _| machine.tree.create(path))?;
        Ok(self.handle(path, file))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        let file = self.call(Call::Open, path, &"", |machine, _| machine.tree.file(path))?;
        Ok(self.handle(path, file))
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.inspect(Call::Read, path, |content| content.read(usize::MAX))
    }

    fn map(&self, path: &Path, len: usize) -> io::Result<Mapping> {
        self.call(Call::Map, path, &"", |machine, _| {
            let file = machine.tree.file(path)?;
            let bytes: Arc<[u8]> = machine.tree.content(file).read(len).into();
            machine.mapped.push((file, Arc::downgrade(&bytes)));
            Ok(Box::new(bytes) as Mapping)
        })
    }

    fn len(&self, path: &Path) -> io::Result<u64> {
        self.inspect(Call::Len, path, |content| content.len() as u64)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let mut names = self.call(Call::List, dir, &"", |machine, _| machine.tree.list(dir))?;
        // Real folders are not sorted either.
        names.reverse();
        Ok(names)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let detail = format_args!(" to {}", to.display());
        self.call(Call::Rename, from, &detail, |machine, _| machine.tree.rename(from, to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.call(Call::Remove, path, &"", |machine, _| machine.tree.remove(path))
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.call(Call::SyncDir, dir, &"", |machine, _| machine.tree.sync_dir(dir))
    }

    fn free_bytes(&self, dir: &Path) -> io::Result<u64> {
        self.call(Call::FreeBytes, dir, &"", |machine, _| {
            machine.tree.folder(dir).map(|_| machine.free_bytes())
        })
    }

    fn lock(&self, path: &Path) -> io::Result<Lock> {
        let file = self.call(Call::Lock, path, &"", |machine, _| {
            machine.tree.file(path).or_else(|_| machine.tree.create(path))
        })?;
        // Outside the call, since nobody could release a lock whose reply was lost.
        let mut machine = self.machine.lock();
        if !machine.locked.insert(file) {
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(Box::new(HeldLock { disk: self.clone(), file, crashes: machine.crashes }))
    }
}

struct HeldLock {
    disk: SimDisk,
    file: usize,
    crashes: u64,
}

impl Drop for HeldLock {
    fn drop(&mut self) {
        let mut machine = self.disk.machine.lock();
        // After a crash the lock may be another process's.
        if machine.crashes == self.crashes {
            machine.locked.remove(&self.file);
        }
    }
}

struct SimFile {
    disk: SimDisk,
    path: PathBuf,
    file: usize,
}

impl File for SimFile {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let detail = fmt::from_fn(|f| {
            let mut hasher = DefaultHasher::new();
            hasher.write(bytes);
            write!(f, " {} bytes at {offset}, hash {:08x}", bytes.len(), hasher.finish() as u32)
        });
        self.disk.call(Call::Write, &self.path, &detail, |machine, effect| {
            machine.assert_unmapped(self.file, offset);
            let len = machine.tree.content(self.file).len() as u64;
            let room = len.saturating_add(machine.free_bytes()).saturating_sub(offset);
            let tried = match effect {
                Effect::Whole => bytes.len(),
                Effect::Part => machine.random.usize(..bytes.len().max(1)),
            };
            let written = &bytes[..room.min(tried as u64) as usize];
            machine.tree.edit(self.file, |content| content.write(offset as usize, written));
            if written.len() < tried { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
        })
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        self.disk.call(Call::Allocate, &self.path, &format_args!(" {len}"), |machine, _| {
            let more = len.saturating_sub(machine.tree.content(self.file).len() as u64);
            if more > machine.free_bytes() {
                return Err(ErrorKind::StorageFull.into());
            }
            machine.tree.edit(self.file, |content| content.grow(len as usize));
            Ok(())
        })
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.disk.call(Call::Truncate, &self.path, &format_args!(" {len}"), |machine, _| {
            machine.assert_unmapped(self.file, len);
            machine.tree.edit(self.file, |content| content.cut(len as usize));
            Ok(())
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.disk.call(Call::Sync, &self.path, &"", |machine, effect| {
            machine.tree.edit(self.file, |content| match effect {
                Effect::Whole => content.sync(),
                Effect::Part => content.fail_sync(random_survival(&mut machine.random)),
            });
            Ok(())
        })
    }
}
