//! Feeds `tail` and `spooldir`, through a folder of the run's own in the scratch folder.
//!
//! That folder never loses power, so an event is acknowledged once it is written.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use toml::{Table, Value};

use super::{Feed, FeedContext, Feeder, Signals};
use crate::Checker;
use crate::real::Agent;
use crate::real::fields::Fields;
use crate::real::sender::EVENTS_PER_REQUEST_MAX;

/// The keys that the copied configuration keeps, since they neither name nor choose a file.
const KEPT_KEYS: [&str; 19] = [
    "type",
    "channel",
    "interceptors",
    "file_header",
    "basename_header",
    "offset_header",
    "max_line_size",
    "max_line_chars",
    "long_lines",
    "keep_blank_lines",
    "keep_cr",
    "rotated_timeout",
    "max_open_files",
    "order",
    "when_done",
    "suffix",
    "encoding",
    "charset",
    "on_bad_bytes",
];
const PAUSE_MICROS_MAX: u64 = 8000;
/// One write in this many is followed by a rotation.
const WRITES_PER_ROTATION: u32 = 12;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Files {
    Tail,
    Spooldir,
}

/// How a writer's lines reach the source.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Handover {
    Renaming,
    /// Nothing is written between the copy and the truncation, since that would be destroyed.
    CopyTruncating,
    Spooling,
}

pub(super) fn adopt_tail(table: &mut Table, _: u32, _: &Path) -> Result<Arc<dyn Feed>> {
    adopt(table, Files::Tail)
}

pub(super) fn adopt_spooldir(table: &mut Table, _: u32, _: &Path) -> Result<Arc<dyn Feed>> {
    adopt(table, Files::Spooldir)
}

fn adopt(table: &mut Table, files: Files) -> Result<Arc<dyn Feed>> {
    ensure!(
        !table.contains_key("multiline"),
        "each of the harness's events is one line; leave `multiline` out"
    );
    let groups = table.get("groups");
    let first = groups.and_then(|groups| groups.get(0)).or(groups);
    let headers = first.and_then(|group| group.get("headers")).cloned();
    table.retain(|key, _| KEPT_KEYS.contains(&key));
    // The agent crashes too soon for the default intervals.
    table.insert("poll_interval".into(), "5ms".into());
    match files {
        Files::Tail => {
            let group = Table::from_iter(headers.map(|headers| ("headers".to_owned(), headers)));
            table.insert("groups".into(), group.into())
        }
        Files::Spooldir => table.insert("settle_time".into(), "0".into()),
    };
    Ok(Arc::new(files))
}

impl Feed for Files {
    fn start<'a>(
        &self,
        table: &mut Table,
        mut run: FeedContext<'_, 'a>,
    ) -> Result<Vec<Box<dyn Feeder + 'a>>> {
        let folder = format!("input/{}", run.name);
        let dir = run.scratch.join(&folder);
        fs::create_dir_all(&dir)?;
        // Rotated names leave the first glob, and stay within the second.
        let logs = [
            ("renamed.log", Handover::Renaming),
            ("copied.log", Handover::CopyTruncating),
            ("renamed.out", Handover::Renaming),
            ("copied.out", Handover::CopyTruncating),
        ];
        let writers = match table.get_mut("groups").and_then(Value::as_table_mut) {
            Some(group) => {
                let globs = ["*.log", "*.out*"].map(|glob| format!("{folder}/{glob}"));
                group.insert("paths".into(), globs.to_vec().into());
                &logs[..]
            }
            None => {
                table.insert("dir".into(), folder.into());
                &[("first", Handover::Spooling), ("second", Handover::Spooling)]
            }
        };
        let writer = |(name, method): &(&str, Handover)| {
            let mut writer = Writer {
                path: dir.join(name),
                method: *method,
                ready_message: format!(
                    "{}{}",
                    run.name,
                    if *self == Self::Tail { "/*.log" } else { "\n" }
                ),
                checker: run.checker,
                fields: run.fields,
                random: run.random.fork(),
                unwritten: Vec::new(),
                files: 0,
            };
            if *method != Handover::Spooling {
                writer.append(0)?;
            }
            Ok(Box::new(writer) as Box<dyn Feeder>)
        };
        writers.iter().map(writer).collect()
    }

    fn is_pulled(&self) -> bool {
        true
    }
}

struct Writer<'a> {
    path: PathBuf,
    method: Handover,
    /// What the agent says once this source runs.
    ready_message: String,
    checker: &'a Mutex<Checker>,
    fields: &'a Fields,
    random: fastrand::Rng,
    /// The rest of the line at which the last write stopped.
    unwritten: Vec<u8>,
    /// How many files were rotated or spooled.
    files: u64,
}

impl Writer<'_> {
    /// [`Feeder::finish`] completes whatever this leaves unwritten.
    fn write(&mut self, count: u64, may_stop_short: bool) -> Result<Range<u64>> {
        let ids = self.checker.lock().next_ids(count);
        self.unwritten.extend(self.fields.lines(ids.clone()).bytes());
        if self.method == Handover::Spooling {
            let hidden = self.path.with_file_name(format!(".{}", ids.start));
            let text = std::mem::take(&mut self.unwritten);
            fs::write(&hidden, if self.random.bool() { gzip(&text)? } else { text })?;
            fs::rename(hidden, self.next_name())?;
        } else {
            let bytes_left = if may_stop_short { self.random.usize(..40) } else { 0 };
            self.append(bytes_left)?;
        }
        self.checker.lock().acknowledged(ids.clone());
        Ok(ids)
    }

    fn append(&mut self, bytes_left: usize) -> Result<()> {
        let bytes = self.unwritten.drain(..self.unwritten.len().saturating_sub(bytes_left));
        Ok(File::options()
            .create(true)
            .append(true)
            .open(&self.path)?
            .write_all(bytes.as_slice())?)
    }

    fn rotate(&mut self) -> Result<()> {
        self.append(0)?;
        let rotated = self.next_name();
        match self.method {
            Handover::Renaming => fs::rename(&self.path, rotated)?,
            _ => drop(fs::copy(&self.path, rotated)?),
        }
        File::create(&self.path)?;
        // Compress one of the last few files, as logrotate does with and without `delaycompress`.
        let number = self.files.saturating_sub(self.random.u64(..3));
        let plain = self.path.with_added_extension(number.to_string());
        if self.random.bool() && plain.exists() {
            fs::write(plain.with_added_extension("gz"), gzip(&fs::read(&plain)?)?)?;
            fs::remove_file(plain)?;
        }
        Ok(())
    }

    fn next_name(&mut self) -> PathBuf {
        self.files += 1;
        self.path.with_added_extension(self.files.to_string())
    }
}

impl Feeder for Writer<'_> {
    fn connect(&mut self, agent: &mut Agent) -> Result<()> {
        agent.wait_for_words(&self.ready_message)
    }

    /// Goes on writing and rotating for a while after the agent has died.
    fn keep_sending(&mut self, signals: &Signals) -> Result<()> {
        let mut writes_after_end = self.random.u32(..2 * WRITES_PER_ROTATION);
        loop {
            let count = self.random.u64(1..=EVENTS_PER_REQUEST_MAX / 2);
            self.write(count, true)?;
            signals.was_acknowledged.store(true, Ordering::SeqCst);
            if self.method != Handover::Spooling && self.random.u32(..WRITES_PER_ROTATION) == 0 {
                self.rotate()?;
            }
            if !signals.is_over.load(Ordering::SeqCst) {
                std::thread::sleep(Duration::from_micros(self.random.u64(..PAUSE_MICROS_MAX)));
            } else if writes_after_end == 0 {
                return Ok(());
            } else {
                writes_after_end -= 1;
            }
        }
    }

    fn finish(&mut self, _: Duration) -> Result<Range<u64>> {
        self.write(2, false)
    }
}

fn gzip(text: &[u8]) -> Result<Vec<u8>> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text)?;
    Ok(encoder.finish()?)
}
