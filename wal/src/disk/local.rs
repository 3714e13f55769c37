//! The operating system's file system.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FallocateFlags, RenameFlags, Statx, StatxFlags, statx};
use rustix::io::Errno;

use super::{Access, Disk, File, Lock, Mapping};

/// The operating system's file system.
#[derive(Debug, Default, Clone, Copy)]
pub struct LocalDisk;

impl Disk for LocalDisk {
    fn create_dirs(&self, dir: &Path, access: Access) -> io::Result<()> {
        let mode = match access {
            Access::Owner => 0o700,
            Access::Umask => 0o777,
        };
        dir.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::DirBuilder::new().recursive(true).mode(mode).create(dir)
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(LocalFile { file: fs::File::create_new(path)?, path: path.into() }))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(LocalFile {
            file: OpenOptions::new().write(true).open(path)?,
            path: path.into(),
        }))
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        fs::read(path)
    }

    #[allow(unsafe_code)]
    fn map(&self, path: &Path, len: usize) -> io::Result<Mapping> {
        let file = fs::File::open(path)?;
        let len = file.metadata()?.len().min(len as u64) as usize;
        // SAFETY: the channel maps only durable bytes, which it never changes. A mapped segment is
        // not reused, and is read only while the log is locked against other processes.
        Ok(Box::new(unsafe { memmap2::MmapOptions::new().len(len).map(&file)? }))
    }

    fn len(&self, path: &Path) -> io::Result<u64> {
        Ok(fs::metadata(path)?.len())
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect()
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        match rustix::fs::renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
            // NFS has no such flag. Our names are unique, so looking first is enough there.
            Err(Errno::INVAL) if fs::exists(to)? => Err(ErrorKind::AlreadyExists.into()),
            Err(Errno::INVAL) => fs::rename(from, to),
            renamed => Ok(renamed?),
        }
    }

    fn rename_contested(&self, from: &Path, to: &Path) -> io::Result<()> {
        // A link never replaces a file, not even on NFS.
        match fs::hard_link(from, to) {
            Ok(()) => fs::remove_file(from),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(error),
            // FAT and many FUSE file systems have no links.
            Err(_) => self.rename(from, to),
        }
    }

    fn replace(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        fs::File::open(dir)?.sync_all()
    }

    fn free_bytes(&self, dir: &Path) -> io::Result<u64> {
        let stats = rustix::fs::statvfs(dir)?;
        Ok(stats.f_bavail.saturating_mul(stats.f_frsize))
    }

    fn lock(&self, path: &Path) -> io::Result<Lock> {
        let file = OpenOptions::new().write(true).create(true).truncate(false).open(path)?;
        file.try_lock()?;
        Ok(Box::new(Locked(file)))
    }

    fn drop_from_cache(&self, path: &Path) {
        if let Ok(file) = fs::File::open(path) {
            let _ = rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed);
        }
    }

    /// Concurrent fsyncs share one commit of the file system's journal.
    fn concurrency(&self) -> usize {
        16
    }
}

struct Locked(fs::File);

impl Drop for Locked {
    /// Closing alone would leave the lock with a child process that is between fork and exec.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

struct LocalFile {
    file: fs::File,
    path: PathBuf,
}

impl File for LocalFile {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, offset)
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        match rustix::fs::fallocate(&self.file, FallocateFlags::empty(), 0, len) {
            // This file system cannot reserve space, so only `free_bytes_min` protects the log.
            Err(Errno::OPNOTSUPP) => self.file.set_len(len.max(self.file.metadata()?.len())),
            allocated => Ok(allocated?),
        }
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.file.set_len(len)
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    fn has_vanished(&self) -> bool {
        // Ask only for the inode: asking for times makes the kernel update them with each write.
        let inode = |stats: Statx| (stats.stx_dev_major, stats.stx_dev_minor, stats.stx_ino);
        let opened = statx(&self.file, "", AtFlags::EMPTY_PATH, StatxFlags::INO).map(inode);
        match statx(CWD, &self.path, AtFlags::empty(), StatxFlags::INO).map(inode) {
            Ok(named) => opened.is_ok_and(|opened| opened != named),
            Err(error) => matches!(error, Errno::NOENT | Errno::NOTDIR),
        }
    }
}
