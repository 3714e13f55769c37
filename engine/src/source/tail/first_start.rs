//! The very first start of a source: takes over Flume's offsets, and skips to the end if asked to.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use super::listing::{FileListing, ListedFile};
use super::names::is_named_after;
use super::position_file::{self, FlumePosition};
use super::tracked::{TrackedFile, save_changed};
use super::{PROGRESS_VERSION, TailOptions, TailSource};
use crate::source::shared::files::{
    FileContent, FileCursor, FileReader, FileStat, FileWorker, LoopExit, ProgressRecord,
};

/// Gives each existing file a record, and returns the version of the progress that it has stored.
///
/// A crash on the way is harmless: the next start runs this again, for the files that have no record.
pub(super) fn run(
    TailSource { options, patterns, .. }: &TailSource,
    reader: &mut FileReader,
    files: &mut Vec<TrackedFile>,
) -> Result<u8, LoopExit> {
    let (positions, written_nanos) = wait_for_positions(options, &mut reader.worker)?;
    let now_nanos = reader.worker.unix_nanos();
    let dirs = positions.iter().filter_map(|position| position.path.parent()).collect();
    let mut listing = FileListing::take(patterns, dirs, &mut reader.worker);
    for id in files.iter().filter_map(|file| file.record.id) {
        listing.files.remove(&id);
    }
    let mut by_inode = HashMap::<_, Vec<_>>::new();
    for position in &positions {
        by_inode.entry(position.inode).or_default().push(position);
    }
    for found in listing.files.values() {
        // The file may have been rotated since Flume stopped.
        let named = by_inode.get(&found.stat.id.inode).into_iter().flatten().filter(|position| {
            listing.matches.get(&position.path) == Some(&found.stat.id)
                || is_named_after(&found.path, &position.path)
        });
        let position = named.max_by_key(|position| (position.path == found.path, position.offset));
        let path = position.map_or(&found.path, |position| &position.path).clone();
        let Some(group) = patterns.group_of(&path).or(found.group) else { continue };
        let start = match position {
            Some(position) => take_over(found, position),
            None if options.starts_at_end => at_end(found, reader.line_bytes_max),
            None => Ok(ProgressRecord::default()),
        };
        match start {
            Ok(start) => {
                let real_path = path.canonicalize().unwrap_or_else(|_| path.clone());
                let since_nanos = position.map_or(now_nanos, |_| written_nanos);
                let record = ProgressRecord { path, real_path, since_nanos, ..start };
                files.push(TrackedFile::discover(found, record, Some(group), reader));
            }
            Err(error) => reader.worker.report_failure("read", &found.path, error),
        }
    }
    save_changed(files, reader)?;
    // Flume may have read files that are now compressed. Like version 1, it has no record of them.
    let version = if positions.is_empty() { PROGRESS_VERSION } else { 1 };
    reader.save_version(version);
    reader.commit()?;
    Ok(version)
}

/// Returns Flume's positions, and when it wrote them. It retries while the file cannot be read,
/// since a start without the positions would repeat all that Flume has delivered.
fn wait_for_positions(
    options: &TailOptions,
    worker: &mut FileWorker,
) -> Result<(Vec<FlumePosition>, u64), LoopExit> {
    let Some(path) = &options.flume_position_file else { return Ok((Vec::new(), 0)) };
    let path = logweir_sinks::common::local_path(&options.base_dir, path);
    loop {
        match read_positions(&path) {
            Ok(positions) => return Ok(positions),
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok((Vec::new(), 0)),
            Err(error) => {
                let cause = format_args!("{error}; repair it, or remove it to start afresh");
                worker.report_failure("take over", &path, cause);
                worker.sleep(options.read.poll_interval)?;
            }
        }
    }
}

fn read_positions(path: &Path) -> io::Result<(Vec<FlumePosition>, u64)> {
    let positions = position_file::parse(&fs::read(path)?).map_err(io::Error::other)?;
    Ok((positions, FileStat::from(path.metadata()?).modified_nanos))
}

/// Starts at Flume's offset. Like Flume, it starts over if the file has become shorter than that.
fn take_over(found: &ListedFile, position: &FlumePosition) -> io::Result<ProgressRecord> {
    let offset = if position.offset <= found.stat.size { position.offset } else { 0 };
    starting_at(&found.open()?, offset)
}

/// Starts at the file's end, or at the start of an unfinished last line so that the line is read whole.
fn at_end(found: &ListedFile, line_bytes_max: usize) -> io::Result<ProgressRecord> {
    let (file, size) = (found.open()?, found.stat.size);
    for reach in [1, line_bytes_max as u64 + 1] {
        let start = size.saturating_sub(reach);
        match memchr::memrchr(b'\n', &file.bytes_at(start, (size - start) as usize)?) {
            Some(feed) => return starting_at(&file, start + feed as u64 + 1),
            None if start == 0 => return Ok(ProgressRecord::default()),
            None => {}
        }
    }
    Ok(ProgressRecord { is_in_long_line: true, ..starting_at(&file, size)? })
}

fn starting_at(file: &File, offset: u64) -> io::Result<ProgressRecord> {
    Ok(ProgressRecord { cursor: FileCursor::at(file, offset)?, ..ProgressRecord::default() })
}
