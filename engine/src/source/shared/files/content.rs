//! A file's text, read by offset whether or not the file is compressed.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;

use super::cursor::SAMPLE_BYTES;
use crate::CancellationToken;
use crate::input::decompress;

const STEP_BYTES: u64 = 128 << 10;

pub(crate) trait FileContent {
    /// Returns how many bytes it read, which is fewer than the buffer's length only at the end.
    fn fill_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize>;

    fn bytes_at(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut buffer = vec![0; len];
        let filled = self.fill_at(offset, &mut buffer)?;
        buffer.truncate(filled);
        Ok(buffer)
    }
}

impl FileContent for File {
    fn fill_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.read_at(&mut buffer[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(bytes) => filled += bytes,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(filled)
    }
}

/// The text of a compressed file. Reading forward is cheap, and so is taking the samples of a
/// [`FileCursor`](super::FileCursor) on the way. Any other backward read decompresses from the start.
pub(crate) struct Decompressed<'a> {
    file: &'a File,
    /// Interrupts decompression, which for a large file could outlast the stop timeout.
    stop: CancellationToken,
    window: RefCell<TextWindow>,
}

/// The part of the text that is in memory: its `first` bytes, and the `bytes` from `offset` on.
#[derive(Default)]
struct TextWindow {
    reader: Option<Box<dyn Read>>,
    first: Vec<u8>,
    offset: u64,
    bytes: Vec<u8>,
    has_ended: bool,
    /// Why the text ended early.
    failure: Option<io::Error>,
}

impl<'a> Decompressed<'a> {
    pub(crate) fn new(file: &'a File, stop: &CancellationToken) -> Self {
        Self { file, stop: stop.clone(), window: RefCell::default() }
    }

    /// Decompresses up to `offset`, and returns it. If the text is shorter, returns its length and the
    /// error that ended it, if any.
    pub(crate) fn advance_to(&self, offset: u64) -> (u64, Option<io::Error>) {
        let window = &mut *self.window.borrow_mut();
        self.slide(window, offset, offset);
        let end = window.end();
        (end.min(offset), window.failure.take_if(|_| end < offset))
    }

    /// Makes the window hold `from..to` and a sample before it, as far as the text goes.
    fn slide(&self, window: &mut TextWindow, from: u64, to: u64) {
        if from < window.offset {
            *window = TextWindow::default();
        }
        loop {
            let passed = (from.min(window.end()) - window.offset) as usize;
            let unneeded = passed.saturating_sub(SAMPLE_BYTES);
            window.bytes.drain(..unneeded);
            window.offset += unneeded as u64;
            if window.has_ended || window.end() >= to {
                return;
            }
            let read = self.read_more(window);
            if window.offset == 0 {
                window.first = window.bytes[..window.bytes.len().min(SAMPLE_BYTES)].into();
            }
            window.has_ended = !read.as_ref().is_ok_and(|bytes| *bytes > 0);
            window.failure = read.err();
        }
    }

    fn read_more(&self, window: &mut TextWindow) -> io::Result<usize> {
        if self.stop.is_cancelled() {
            return Err(io::Error::other("the source is stopping"));
        }
        let reader = match &mut window.reader {
            Some(reader) => reader,
            unopened => {
                let mut file = self.file.try_clone()?;
                file.rewind()?;
                unopened.insert(Box::new(decompress::text_bytes(file)?))
            }
        };
        reader.take(STEP_BYTES).read_to_end(&mut window.bytes)
    }
}

impl TextWindow {
    fn end(&self) -> u64 {
        self.offset + self.bytes.len() as u64
    }
}

impl FileContent for Decompressed<'_> {
    fn fill_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let (window, to) = (&mut *self.window.borrow_mut(), offset + buffer.len() as u64);
        let bytes = if to <= window.first.len() as u64 {
            &window.first[offset as usize..]
        } else {
            self.slide(window, offset, to);
            let is_short = window.end() < to;
            if let Some(failure) = window.failure.take_if(|_| is_short) {
                return Err(failure);
            }
            window.bytes.get((offset - window.offset) as usize..).unwrap_or_default()
        };
        let filled = bytes.len().min(buffer.len());
        buffer[..filled].copy_from_slice(&bytes[..filled]);
        Ok(filled)
    }
}

/// Whether [`Decompressed`] failed because its file is damaged or truncated.
pub(crate) fn is_damage(error: &io::Error) -> bool {
    error.raw_os_error().is_none() && error.kind() != io::ErrorKind::Unsupported
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 50, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_compressed_file_reads_like_its_text_in_any_order(
            len in prop_oneof![0..2000_usize, 0..400_000_usize],
            reads in prop::collection::vec((0..1100_usize, 0..3000_usize), 1..8),
        ) {
            let text = Vec::from_iter((0..len).map(|at| b'a' + (at % 23 + at / 1000 % 3) as u8));
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(&zstd::encode_all(&text[..], 1).unwrap()).unwrap();
            let decompressed = Decompressed::new(&file, &CancellationToken::new());
            for (share, wanted) in reads {
                let offset = len * share / 1000;
                let expected = &text[offset.min(len)..(offset + wanted).min(len)];
                prop_assert_eq!(decompressed.bytes_at(offset as u64, wanted).unwrap(), expected);
            }
            prop_assert!(matches!(decompressed.advance_to(u64::MAX), (end, None) if end == len as u64));
        }
    }
}
