//! What the log remembers of one file. docs/formats.md has the bytes.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::{Mode, OFlags};

use super::Place;

const VERSION: u8 = 1;
const NUMBERS: usize = 9;
const HAS_ID: u64 = 1;
const HAS_BIRTH: u64 = 2;
const IN_LONG_LINE: u64 = 4;
const SEEN_ROTATED: u64 = 8;

/// Tells a file from all others, whatever its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct FileId {
    pub inode: u64,
    /// The time of birth, which tells a reused inode and outlasts a remount. Or else the device.
    stamp: u64,
    pub has_birth: bool,
}

impl FileId {
    /// Opens `path` if it is still this file.
    pub(crate) fn open(self, path: &Path) -> io::Result<Option<File>> {
        // A pipe that has taken the file's name must not block the source.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = match rustix::fs::open(path, flags, Mode::empty()) {
            Err(rustix::io::Errno::NOENT) => return Ok(None),
            opened => File::from(opened?),
        };
        Ok((Stat::from(file.metadata()?).id == self).then_some(file))
    }
}

/// A file at one moment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stat {
    pub id: FileId,
    pub size: u64,
    pub modified_nanos: u64,
}

impl Stat {
    pub(crate) fn nanos(time: SystemTime) -> u64 {
        time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
    }
}

impl From<Metadata> for Stat {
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
pub(crate) struct Record {
    /// Ends its progress key.
    pub number: u64,
    /// `None` once the file no longer holds what was read, until a copy is found.
    pub id: Option<FileId>,
    pub place: Place,
    pub is_in_long_line: bool,
    /// Whether it was found under a rotated name, after which its removal is no surprise.
    pub was_seen_rotated: bool,
    /// The size at the last read.
    pub size: u64,
    /// When it was first seen. Rotated files that are newer have not been read, unless they have
    /// a record.
    pub since_nanos: u64,
    /// The name under which it matched.
    pub path: PathBuf,
    /// The same without symbolic links, which is where it is rotated.
    pub real_path: PathBuf,
}

impl Record {
    /// Whether another file at its path, if it holds what was read, carries on for it: after a
    /// restore, say, or a remount.
    pub(crate) fn may_continue_in(&self, other: FileId) -> bool {
        let is_remounted = |id: FileId| !id.has_birth && id.inode == other.inode;
        self.place.is_telling() || self.id.is_some_and(is_remounted)
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let id = self.id.unwrap_or(FileId { inode: 0, stamp: 0, has_birth: false });
        let flags = (HAS_ID * u64::from(self.id.is_some()))
            | (HAS_BIRTH * u64::from(id.has_birth))
            | (IN_LONG_LINE * u64::from(self.is_in_long_line))
            | (SEEN_ROTATED * u64::from(self.was_seen_rotated));
        let Place { offset, hashes: [line, first, last] } = self.place;
        let numbers: [u64; NUMBERS] =
            [flags, id.inode, id.stamp, offset, line, first, last, self.size, self.since_nanos];
        let mut bytes = vec![VERSION];
        bytes.extend(numbers.into_iter().flat_map(u64::to_le_bytes));
        bytes.extend(self.path.as_os_str().as_bytes());
        if self.real_path != self.path {
            bytes.push(0);
            bytes.extend(self.real_path.as_os_str().as_bytes());
        }
        bytes
    }

    pub(super) fn decode(number: u64, bytes: &[u8]) -> Option<Self> {
        let (numbers, paths) = bytes.strip_prefix(&[VERSION])?.split_at_checked(8 * NUMBERS)?;
        let numbers: [[u8; 8]; NUMBERS] = numbers.as_chunks().0.try_into().ok()?;
        let [flags, inode, stamp, offset, line, first, last, size, since_nanos] =
            numbers.map(u64::from_le_bytes);
        let mut paths = paths.split(|byte| *byte == 0).map(OsStr::from_bytes);
        let path = paths.next()?;
        let id = FileId { inode, stamp, has_birth: flags & HAS_BIRTH != 0 };
        Some(Self {
            number,
            id: (flags & HAS_ID != 0).then_some(id),
            place: Place { offset, hashes: [line, first, last] },
            is_in_long_line: flags & IN_LONG_LINE != 0,
            was_seen_rotated: flags & SEEN_ROTATED != 0,
            size,
            since_nanos,
            real_path: paths.next().unwrap_or(path).into(),
            path: path.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_keeps_its_bytes_and_others_are_refused() {
        let numbers = [7, 11, 12, 13, 14, 15, 16, 17, 18].map(u64::to_le_bytes).concat();
        let mut bytes = [&[1][..], &numbers, b"/a\0/b"].concat();
        let record = Record {
            number: 3,
            id: Some(FileId { inode: 11, stamp: 12, has_birth: true }),
            place: Place { offset: 13, hashes: [14, 15, 16] },
            is_in_long_line: true,
            was_seen_rotated: false,
            size: 17,
            since_nanos: 18,
            path: "/a".into(),
            real_path: "/b".into(),
        };
        assert_eq!(record.encode(), bytes);
        assert_eq!(Record::decode(3, &bytes), Some(record));
        bytes[0] = 2;
        assert_eq!(Record::decode(3, &bytes), None);
    }
}
