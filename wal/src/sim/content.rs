//! One file's bytes, both as the page cache shows them and as the disk holds them.

const SECTOR_BYTES: usize = 512;

/// Zeros at the end are not stored, so reserved space costs nothing.
#[derive(Default, Clone)]
struct Bytes {
    data: Vec<u8>,
    len: usize,
}

impl Bytes {
    fn write(&mut self, offset: usize, bytes: &[u8]) {
        let end = offset + bytes.len();
        if self.data.len() < end {
            self.data.resize(end, 0);
        }
        self.data[offset..end].copy_from_slice(bytes);
    }

    fn apply(&mut self, change: &Change) {
        match change {
            Change::Sector { offset, bytes } => self.write(*offset, bytes),
            Change::Grow(len) => self.len = self.len.max(*len),
            Change::Cut(len) => {
                self.data.truncate(*len);
                self.len = *len;
            }
        }
    }
}

/// A change that reaches the disk whole or not at all.
enum Change {
    Sector { offset: usize, bytes: Vec<u8> },
    Grow(usize),
    Cut(usize),
}

#[derive(Default)]
pub(super) struct Content {
    cached: Bytes,
    durable: Bytes,
    /// Holds every version of a sector, since writeback may have caught any of them.
    unsynced: Vec<Change>,
    /// How many names the file has.
    pub links: usize,
}

impl Content {
    pub(super) fn len(&self) -> usize {
        self.cached.len
    }

    pub(super) fn read(&self, len_max: usize) -> Vec<u8> {
        let mut bytes = vec![0; self.cached.len.min(len_max)];
        let stored = self.cached.data.len().min(bytes.len());
        bytes[..stored].copy_from_slice(&self.cached.data[..stored]);
        bytes
    }

    pub(super) fn write(&mut self, offset: usize, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        let end = offset + bytes.len();
        self.grow(end);
        self.cached.write(offset, bytes);
        for offset in (offset - offset % SECTOR_BYTES..end).step_by(SECTOR_BYTES) {
            let rest = &self.cached.data[offset..];
            let mut bytes = rest[..rest.len().min(SECTOR_BYTES)].to_vec();
            bytes.resize(SECTOR_BYTES, 0);
            self.unsynced.push(Change::Sector { offset, bytes });
        }
    }

    pub(super) fn grow(&mut self, len: usize) {
        if len > self.cached.len {
            self.change(Change::Grow(len));
        }
    }

    pub(super) fn cut(&mut self, len: usize) {
        self.change(Change::Cut(len));
    }

    fn change(&mut self, change: Change) {
        self.cached.apply(&change);
        self.unsynced.push(change);
    }

    pub(super) fn sync(&mut self) {
        for change in self.unsynced.drain(..) {
            self.durable.apply(&change);
        }
    }

    /// As on Linux, sectors that a failed fsync did not write are marked clean all the same. The
    /// page cache still shows them, and no later fsync writes them unless they change again.
    pub(super) fn fail_sync(&mut self, mut is_written: impl FnMut() -> bool) {
        self.unsynced.retain(|change| match change {
            Change::Sector { .. } => {
                if is_written() {
                    self.durable.apply(change);
                }
                false
            }
            Change::Grow(_) | Change::Cut(_) => true,
        });
    }

    pub(super) fn lose_power(&mut self, mut is_kept: impl FnMut() -> bool) {
        for change in self.unsynced.drain(..).filter(|_| is_kept()) {
            self.durable.apply(&change);
        }
        self.durable.data.truncate(self.durable.len);
        self.cached.clone_from(&self.durable);
    }
}
