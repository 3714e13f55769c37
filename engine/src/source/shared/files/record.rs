//! The progress that the log stores for one file. `docs/internals/on-disk-formats.md` has the layout.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::{Mode, OFlags};

use super::FileCursor;

const HAS_ID: u64 = 1;
const HAS_BIRTH: u64 = 2;
const IN_LONG_LINE: u64 = 4;
const SEEN_ROTATED: u64 = 8;
const COMPRESSED: u64 = 16;

/// Identifies a file, whatever its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct FileId {
    pub inode: u64,
    /// The creation time if `has_birth`, which reveals a reused inode and survives a remount.
    /// Otherwise the device number.
    stamp: u64,
    pub has_birth: bool,
}

impl FileId {
    /// Opens `path` if it is still this file.
    pub(crate) fn open(self, path: &Path) -> io::Result<Option<File>> {
        // If a FIFO has taken the file's name, opening it must not block.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = match rustix::fs::open(path, flags, Mode::empty()) {
            Err(rustix::io::Errno::NOENT) => return Ok(None),
            opened => File::from(opened?),
        };
        Ok((FileStat::from(file.metadata()?).id == self).then_some(file))
    }
}

/// A file at one moment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct FileStat {
    pub id: FileId,
    pub size: u64,
    pub modified_nanos: u64,
}

impl FileStat {
    fn nanos(time: SystemTime) -> u64 {
        time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
    }

    /// A value that changes when the file does. Comparing it is cheaper than decompressing the file.
    pub(crate) fn stamp(&self) -> u64 {
        self.modified_nanos ^ self.size.rotate_left(32)
    }
}

impl From<Metadata> for FileStat {
    fn from(metadata: Metadata) -> Self {
        let birth = metadata.created().ok().map(Self::nanos).filter(|nanos| *nanos > 0);
        let stamp = birth.unwrap_or(metadata.dev());
        Self {
            id: FileId { inode: metadata.ino(), stamp, has_birth: birth.is_some() },
            size: metadata.len(),
            modified_nanos: metadata.modified().map_or(0, Self::nanos),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct ProgressRecord {
    /// The last part of the record's progress key.
    pub number: u64,
    /// `None` from when the file no longer contains what was read until a copy is found.
    pub id: Option<FileId>,
    pub cursor: FileCursor,
    /// Whether the cursor is within a long line, whose rest is skipped.
    pub is_in_long_line: bool,
    /// Whether the file was seen under a rotated name, after which its removal is expected.
    pub was_seen_rotated: bool,
    /// The file's size at the last read.
    pub size: u64,
    /// When the file was first seen. A newer rotated file that has no record has not been read.
    pub since_nanos: u64,
    /// The path under which the file matched.
    pub path: PathBuf,
    /// `path` with symbolic links resolved. Rotated files are looked for beside it.
    pub real_path: PathBuf,
    /// A compressed file's [stamp](FileStat::stamp). `cursor` and `size` then refer to its text.
    pub compressed: Option<u64>,
    pub carry: CarriedLines,
}

/// The last lines of the previous file, whose multiline event may continue in this file.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct CarriedLines {
    /// The offset of the lines in the previous file.
    pub offset: u64,
    pub bytes: Vec<u8>,
}

impl CarriedLines {
    pub(super) fn consume(&mut self, bytes: usize) {
        if bytes < self.bytes.len() {
            self.bytes.drain(..bytes);
            self.offset += bytes as u64;
        } else {
            *self = Self::default();
        }
    }
}

impl ProgressRecord {
    /// Whether the file `other` may take this file's place if it has the same samples, as after a
    /// restore from backup or a remount.
    pub(crate) fn may_continue_in(&self, other: FileId) -> bool {
        let is_remounted = |id: FileId| !id.has_birth && id.inode == other.inode;
        self.cursor.is_distinctive() || self.id.is_some_and(is_remounted)
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let id = self.id.unwrap_or(FileId { inode: 0, stamp: 0, has_birth: false });
        let flags = (HAS_ID * u64::from(self.id.is_some()))
            | (HAS_BIRTH * u64::from(id.has_birth))
            | (IN_LONG_LINE * u64::from(self.is_in_long_line))
            | (SEEN_ROTATED * u64::from(self.was_seen_rotated))
            | (COMPRESSED * u64::from(self.compressed.is_some()));
        let FileCursor { offset, hashes: [line, first, last] } = self.cursor;
        let numbers =
            [flags, id.inode, id.stamp, offset, line, first, last, self.size, self.since_nanos];
        // Version 2 only where it is needed, so that most records stay small.
        let needs_more = self.compressed.is_some() || !self.carry.bytes.is_empty();
        let mut bytes = vec![if needs_more { 2 } else { 1 }];
        bytes.extend(numbers.into_iter().flat_map(u64::to_le_bytes));
        if needs_more {
            let CarriedLines { offset, bytes: carried } = &self.carry;
            let more = [self.compressed.unwrap_or(0), *offset, carried.len() as u64];
            bytes.extend(more.into_iter().flat_map(u64::to_le_bytes));
            bytes.extend(carried);
        }
        bytes.extend(self.path.as_os_str().as_bytes());
        if self.real_path != self.path {
            bytes.push(0);
            bytes.extend(self.real_path.as_os_str().as_bytes());
        }
        bytes
    }

    pub(super) fn decode(number: u64, bytes: &[u8]) -> Option<Self> {
        let (version, mut rest) = bytes.split_first()?;
        let [flags, inode, stamp, offset, line, first, last, size, since_nanos] =
            take_numbers(&mut rest)?;
        let [compressed, carry_offset, carried] = match version {
            1 => [0; 3],
            2 => take_numbers(&mut rest)?,
            _ => return None,
        };
        let carried = rest.split_off(..usize::try_from(carried).ok()?)?;
        let mut paths = rest.split(|byte| *byte == 0).map(OsStr::from_bytes);
        let path = paths.next()?;
        let id = FileId { inode, stamp, has_birth: flags & HAS_BIRTH != 0 };
        Some(Self {
            number,
            id: (flags & HAS_ID != 0).then_some(id),
            cursor: FileCursor { offset, hashes: [line, first, last] },
            is_in_long_line: flags & IN_LONG_LINE != 0,
            was_seen_rotated: flags & SEEN_ROTATED != 0,
            size,
            since_nanos,
            real_path: paths.next().unwrap_or(path).into(),
            path: path.into(),
            compressed: (flags & COMPRESSED != 0).then_some(compressed),
            carry: CarriedLines { offset: carry_offset, bytes: carried.into() },
        })
    }
}

fn take_numbers<const COUNT: usize>(rest: &mut &[u8]) -> Option<[u64; COUNT]> {
    let numbers: [[u8; 8]; COUNT] = rest.split_off(..8 * COUNT)?.as_chunks().0.try_into().ok()?;
    Some(numbers.map(u64::from_le_bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_versions_keep_their_bytes_and_others_are_refused() {
        let numbers = [7, 11, 12, 13, 14, 15, 16, 17, 18].map(u64::to_le_bytes).concat();
        let mut bytes = [&[1][..], &numbers, b"/a\0/b"].concat();
        let record = ProgressRecord {
            number: 3,
            id: Some(FileId { inode: 11, stamp: 12, has_birth: true }),
            cursor: FileCursor { offset: 13, hashes: [14, 15, 16] },
            is_in_long_line: true,
            was_seen_rotated: false,
            size: 17,
            since_nanos: 18,
            path: "/a".into(),
            real_path: "/b".into(),
            ..ProgressRecord::default()
        };
        assert_eq!(record.encode(), bytes);
        assert_eq!(ProgressRecord::decode(3, &bytes), Some(record.clone()));

        let carry = CarriedLines { offset: 20, bytes: b"x\0".into() };
        let record = ProgressRecord { compressed: Some(19), carry, ..record };
        let numbers = [23, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 2].map(u64::to_le_bytes);
        bytes = [&[2][..], &numbers.concat(), b"x\0/a\0/b"].concat();
        assert_eq!(record.encode(), bytes);
        assert_eq!(ProgressRecord::decode(3, &bytes), Some(record));
        bytes[0] = 3;
        assert_eq!(ProgressRecord::decode(3, &bytes), None);
    }
}
