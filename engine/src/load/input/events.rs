//! Reads an input's events a chunk at a time, skipping holes of NULs and events that are too large.

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::skip::Skip;
use super::{Input, count_lines};
use crate::input::split::{EventSplitter, Syntax};
use crate::load::digest;
use crate::load::header::Preamble;

const READ_BYTES: usize = 1 << 20;
const EVENT_BYTES_MAX: usize = 64 << 20;
/// A shorter read from a pipe means that it is empty for now, so the chunk ends there.
const TRICKLE_BYTES: usize = 4096;
/// Within a line, fewer NULs than this may be data. At its start, any number is a hole.
static HOLE: [u8; 4096] = [0; _];
const WARNINGS_MAX: u32 = 10;

pub(in crate::load) struct Events<'a> {
    text: Box<dyn Read + 'a>,
    is_pipe: bool,
    syntax: Syntax,
    splitter: EventSplitter,
    /// `None` once the first row has been seen.
    preamble: Option<Preamble>,
    /// Once the header is passed, the hash of its line.
    pub(in crate::load) header_hash: u64,
    buffer: Vec<u8>,
    filled: usize,
    at_end: bool,
    /// A read error, which is returned once the events before it have been emitted.
    failure: Option<io::Error>,
    pub(super) lines_before: u64,
    /// How many of the last events were ended by nothing but the end of the input.
    pub(in crate::load) unended: usize,
    /// Set while an event that is too large is being skipped.
    skip: Option<Skip>,
    /// How many events were too large.
    left_out: u64,
    warnings: Warnings,
}

impl<'a> Events<'a> {
    pub(super) fn new(input: &Input, text: Box<dyn Read + 'a>) -> Self {
        let mut splitter = EventSplitter::new(input.syntax);
        splitter.stops_at_nul = true;
        let (path, warned_line) = (input.path.clone(), input.warned_line.clone());
        Self {
            text,
            is_pipe: input.is_pipe(),
            syntax: input.syntax,
            splitter,
            preamble: Preamble::of(input),
            header_hash: 0,
            buffer: Vec::new(),
            filled: 0,
            at_end: false,
            failure: None,
            lines_before: 0,
            unended: 0,
            skip: None,
            left_out: 0,
            warnings: Warnings { path, warned_line, line: 0, count: 0 },
        }
    }

    /// Reads about a megabyte, and calls `emit` with each event and with the chunk up to that
    /// event's end. Returns `false`, and emits nothing, once the input has ended.
    pub(in crate::load) fn next_chunk(
        &mut self,
        mut emit: impl FnMut(&[u8], &[u8]),
    ) -> io::Result<bool> {
        let problem = match self.failure.take() {
            Some(error) => Some(format!("{error}; the file is damaged or cut off")),
            None if self.at_end && self.splitter.is_in_array() => {
                Some("the JSON array has no end; the file is cut off".into())
            }
            None => None,
        };
        if let Some(problem) = problem {
            return Err(io::Error::other(format!("at line {}: {problem}", self.lines_before + 1)));
        }
        if self.at_end {
            return Ok(false);
        }
        let is_stuck = self.filled > EVENT_BYTES_MAX;
        if !is_stuck {
            self.fill();
        }
        let buffer = std::mem::take(&mut self.buffer);
        let chunk = &buffer[..self.filled];
        let mut used = if is_stuck { self.get_past(chunk, &mut emit) } else { 0 };
        if let Some(skip) = &mut self.skip {
            let end = skip.end_in(chunk);
            used = end.unwrap_or(chunk.len());
            if end.is_some() {
                self.skip = None;
            }
        }
        // A hole ends the line before it, which a crash has torn.
        while let Some(hole) = find_hole(&chunk[used..]) {
            self.split(&chunk[..used + hole], used, true, &mut emit);
            used = self.pass_zeros(chunk, used + hole);
        }
        used = self.split(chunk, used, false, &mut emit);
        if self.at_end {
            let mut unended = 0;
            used = self.split(chunk, used, true, &mut |event, through_event| {
                unended += 1;
                emit(event, through_event);
            });
            self.unended = unended;
        }
        self.lines_before += count_lines(&chunk[..used]);
        self.buffer = buffer;
        self.buffer.copy_within(used..self.filled, 0);
        self.filled -= used;
        Ok(true)
    }

    /// Fails if events were too large, and so were left out.
    pub(in crate::load) fn check_none_left_out(&self) -> io::Result<()> {
        if self.left_out == 0 {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "it is loaded but for {} of more than {} MiB; divide each into lines of its own",
            crate::status::words::counted(self.left_out, "event"),
            EVENT_BYTES_MAX >> 20
        )))
    }

    /// Emits the events that start at `from`, and returns where they end.
    #[inline]
    fn split(
        &mut self,
        chunk: &[u8],
        mut from: usize,
        at_end: bool,
        emit: &mut impl FnMut(&[u8], &[u8]),
    ) -> usize {
        loop {
            let mut rest = &chunk[from..];
            while let Some(event) = self.splitter.next(&mut rest, at_end) {
                if !Preamble::skips(&mut self.preamble, &event) {
                    emit(&event, &chunk[..chunk.len() - rest.len()]);
                } else if self.preamble.is_none() {
                    self.header_hash = digest::hash(&event.trim_ascii().to_ascii_lowercase());
                }
            }
            from = chunk.len() - rest.len();
            if rest.first() != Some(&0) {
                return from;
            }
            from = self.pass_zeros(chunk, from);
        }
    }

    fn pass_zeros(&mut self, chunk: &[u8], from: usize) -> usize {
        let what = "NUL bytes are passed over, as a truncation or a crash leaves them";
        self.warnings.warn(self.lines_before, &chunk[..from], what);
        let blocks = chunk[from..].chunks(HOLE.len()).take_while(|block| *block == HOLE).count();
        let from = from + blocks * HOLE.len();
        from + chunk[from..].iter().take_while(|byte| **byte == 0).count()
    }

    /// Handles a full buffer in which no event has ended. Returns how many bytes it has consumed.
    fn get_past(&mut self, chunk: &[u8], emit: &mut impl FnMut(&[u8], &[u8])) -> usize {
        // A stray quote has joined these lines, so the first line is an event by itself.
        if let (Syntax::Delimited(_), Some(end)) = (self.syntax, memchr::memchr(b'\n', chunk)) {
            return self.split(&chunk[..=end], 0, true, emit);
        }
        let (may_be_json, spaces) =
            (self.syntax == Syntax::Json, chunk.len() - chunk.trim_ascii_start().len());
        if may_be_json && spaces > 0 {
            return spaces;
        }
        let what = format!("an event of more than {} MiB is left out", EVENT_BYTES_MAX >> 20);
        self.warnings.warn(self.lines_before, &[], &what);
        self.left_out += 1;
        self.skip = Some(Skip::new(chunk, may_be_json, self.splitter.is_in_array()));
        0
    }

    fn fill(&mut self) {
        // Doubling keeps the work linear when one event outgrows the buffer.
        let wanted = (2 * self.filled).clamp(READ_BYTES, EVENT_BYTES_MAX + READ_BYTES);
        self.buffer.resize(self.buffer.len().max(wanted), 0);
        while self.filled < wanted && !self.at_end && self.failure.is_none() {
            match self.text.read(&mut self.buffer[self.filled..wanted]) {
                Ok(count) => {
                    self.filled += count;
                    self.at_end = count == 0;
                    if self.is_pipe && count < TRICKLE_BYTES && self.filled < READ_BYTES {
                        break;
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => self.failure = Some(error),
            }
        }
    }
}

fn find_hole(bytes: &[u8]) -> Option<usize> {
    let first = memchr::memchr(0, bytes)?;
    memchr::memmem::find(&bytes[first..], &HOLE).map(|at| first + at)
}

/// Warns of an input's first few bad lines, once each, however often the input is read.
struct Warnings {
    path: PathBuf,
    warned_line: Arc<AtomicU64>,
    /// The last bad line of this pass over the input, and how many there were.
    line: u64,
    count: u32,
}

impl Warnings {
    fn warn(&mut self, lines_before: u64, chunk_before: &[u8], what: &str) {
        if self.count == WARNINGS_MAX {
            return;
        }
        let line = lines_before + count_lines(chunk_before) + 1;
        self.count += u32::from(std::mem::replace(&mut self.line, line) != line);
        if self.warned_line.fetch_max(line, Ordering::Relaxed) < line {
            tracing::warn!("{}:{line}: {what}", self.path.display());
        }
    }
}
