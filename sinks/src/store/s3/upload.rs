//! Cuts a file into parts of one size.
//!
//! A part is in memory only while it is sent. Until it is full it waits in an unlinked file, so
//! hundreds of open files cost little.

use std::env;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::PathBuf;

use bytes::Bytes;
use object_store::PutMode;
use tempfile::SpooledTempFile;

use super::Place;
use super::multipart::Receipt;
use crate::store::{S3Options, Upload};

const PARTS_MAX: usize = 10_000;
/// A file that stays below this never touches the disk.
const UNSPOOLED_BYTES_MAX: usize = 64 << 10;

/// The part that is being filled.
struct Buffer {
    folder: PathBuf,
    file: SpooledTempFile,
    len: usize,
}

impl Buffer {
    fn new(folder: PathBuf) -> Self {
        Self { file: SpooledTempFile::new_in(UNSPOOLED_BYTES_MAX, &folder), folder, len: 0 }
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.len += bytes.len();
        self.file.write_all(bytes).map_err(|error| self.explain(error))
    }

    fn take(&mut self) -> io::Result<Bytes> {
        let mut bytes = vec![0; std::mem::take(&mut self.len)];
        let file = &mut self.file;
        let read = file.rewind().and_then(|()| file.read_exact(&mut bytes)).and(file.rewind());
        read.map(|()| bytes.into()).map_err(|error| self.explain(error))
    }

    /// Drops the error's kind, which would pass for an answer of S3.
    fn explain(&self, error: io::Error) -> io::Error {
        io::Error::other(format!(
            "cannot keep a part in {}: {error}; set `buffer_dir` to a writable folder with room",
            self.folder.display()
        ))
    }
}

pub(super) struct S3Upload {
    place: Place,
    part_bytes: usize,
    buffer: Buffer,
    /// `None` until the multipart upload has started.
    sent: Option<Receipt>,
}

impl S3Upload {
    pub(super) fn create(place: Place, options: &S3Options) -> io::Result<Self> {
        let buffer = Buffer::new(options.buffer_dir.clone().unwrap_or_else(env::temp_dir));
        // Otherwise a wrong folder would show only with the first large file.
        if options.buffer_dir.is_some() {
            tempfile::tempfile_in(&buffer.folder).map_err(|error| buffer.explain(error))?;
        }
        // An ordinary name is not recorded, so nobody would abort its upload after a crash.
        let sent = match place.is_temporary {
            true => Some(place.uploads.start(&place.key)?),
            false => place.check_vacant().map(|()| None)?,
        };
        let part_bytes = options.part_bytes.max(S3Options::PART_BYTES_MIN);
        Ok(Self { place, part_bytes, buffer, sent })
    }

    fn send_part(&mut self) -> io::Result<&Receipt> {
        let Place { uploads, key, .. } = &self.place;
        let sent = self.sent.take().map_or_else(|| uploads.start(key), Ok)?;
        let sent = self.sent.insert(sent);
        if sent.parts.len() == PARTS_MAX {
            let problem = format!(
                "S3 takes at most {PARTS_MAX} parts of a file; raise `part_size` or lower `roll.size`"
            );
            return Err(io::Error::new(ErrorKind::FileTooLarge, problem));
        }
        let part = self.buffer.take()?;
        match uploads.add_part(key, sent, part.clone()) {
            // The upload of a slowly growing file can expire while it still holds nothing.
            Err(error) if error.kind() == ErrorKind::NotFound && sent.parts.is_empty() => {
                *sent = uploads.start(key)?;
                uploads.add_part(key, sent, part)?;
            }
            added => added?,
        }
        Ok(sent)
    }
}

impl Upload for S3Upload {
    fn append(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            // Only when more follows, so that the last part is never empty.
            if self.buffer.len == self.part_bytes {
                self.send_part()?;
            }
            let (fitting, rest) =
                bytes.split_at(bytes.len().min(self.part_bytes - self.buffer.len));
            self.buffer.append(fitting)?;
            bytes = rest;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        let (uploads, key) = (self.place.uploads.clone(), self.place.key.clone());
        match self.sent {
            _ if self.place.is_temporary => {
                Err(io::Error::new(ErrorKind::Unsupported, "on S3, a temporary file is staged"))
            }
            Some(_) => uploads.complete(&key, self.send_part()?),
            None => uploads.bucket().put(&key, self.buffer.take()?, PutMode::Overwrite),
        }
    }

    fn stage(mut self: Box<Self>) -> io::Result<String> {
        self.send_part().map(Receipt::to_string)
    }
}
