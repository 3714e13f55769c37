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

use super::S3Location;
use super::multipart::UploadReceipt;
use crate::store::{S3Options, Upload};

const PARTS_MAX: usize = 10_000;
/// A file that stays below this never touches the disk.
const UNSPOOLED_BYTES_MAX: usize = 64 << 10;

/// The part that is being filled.
struct PartBuffer {
    folder: PathBuf,
    file: SpooledTempFile,
    len: usize,
}

impl PartBuffer {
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

    /// Drops the error's kind, which the caller would mistake for an answer of S3.
    fn explain(&self, error: io::Error) -> io::Error {
        io::Error::other(format!(
            "cannot keep a part in {}: {error}; set `buffer_dir` to a writable folder with room",
            self.folder.display()
        ))
    }
}

pub(super) struct S3Upload {
    location: S3Location,
    part_bytes: usize,
    buffer: PartBuffer,
    /// `None` until the multipart upload has started.
    sent: Option<UploadReceipt>,
}

impl S3Upload {
    pub(super) fn create(location: S3Location, options: &S3Options) -> io::Result<Self> {
        let buffer = PartBuffer::new(options.buffer_dir.clone().unwrap_or_else(env::temp_dir));
        // Otherwise a wrong folder would show only with the first large file.
        if options.buffer_dir.is_some() {
            tempfile::tempfile_in(&buffer.folder).map_err(|error| buffer.explain(error))?;
        }
        // Only a temporary name is recorded in the log. So for any other, no upload starts until one
        // is needed, since nobody would abort it after a crash.
        let sent = if location.is_temporary {
            Some(location.uploads.start(&location.key)?)
        } else {
            location.check_vacant()?;
            None
        };
        let part_bytes = options.part_bytes.max(S3Options::PART_BYTES_MIN);
        Ok(Self { location, part_bytes, buffer, sent })
    }

    fn send_part(&mut self) -> io::Result<&UploadReceipt> {
        let S3Location { uploads, key, .. } = &self.location;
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
            // Send a full part only when more bytes follow, so that the last part is never empty.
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
        let (uploads, key) = (self.location.uploads.clone(), self.location.key.clone());
        match self.sent {
            _ if self.location.is_temporary => {
                Err(io::Error::new(ErrorKind::Unsupported, "on S3, a temporary file is staged"))
            }
            Some(_) => uploads.complete(&key, self.send_part()?),
            None => uploads.bucket().put(&key, self.buffer.take()?, PutMode::Overwrite),
        }
    }

    fn stage(mut self: Box<Self>) -> io::Result<String> {
        self.send_part().map(UploadReceipt::to_string)
    }
}
