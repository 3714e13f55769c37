//! The very first start of a source: takes over Flume's offsets, and skips to the end if asked to.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::SystemTime;

use super::follower::{Follower, VERSION};
use super::listing::{FileListing, ListedFile};
use super::names::is_named_after;
use super::position_file::{self, FlumePosition};
use crate::source::shared::files::{FileContent, FileCursor, FileStat, LoopExit, ProgressRecord};

impl Follower {
    /// A crash on the way is harmless: files that have no record yet get theirs at the next start.
    pub(super) fn start_first(&mut self) -> Result<(), LoopExit> {
        let (positions, written_nanos) = self.wait_for_positions()?;
        let now_nanos = FileStat::nanos(SystemTime::now());
        let dirs = positions.iter().filter_map(|position| position.path.parent()).collect();
        let mut listing = FileListing::take(&self.patterns, dirs, &mut self.reader.worker);
        let known: HashSet<_> = self.files.iter().filter_map(|file| file.record.id).collect();
        listing.files.retain(|id, _| !known.contains(id));

        let mut by_inode = HashMap::<_, Vec<_>>::new();
        positions
            .iter()
            .for_each(|position| by_inode.entry(position.inode).or_default().push(position));
        for found in listing.files.values() {
            // The file may have been rotated since Flume stopped.
            let positions = by_inode.get(&found.stat.id.inode).into_iter().flatten();
            let named = positions.filter(|position| {
                listing.matches.get(&position.path) == Some(&found.stat.id)
                    || is_named_after(&found.path, &position.path)
            });
            let position =
                named.max_by_key(|position| (position.path == found.path, position.offset));
            let path = position.map_or(&found.path, |position| &position.path);
            let Some(group) = self.patterns.group_of(path).or(found.group) else { continue };
            let start = match position {
                Some(position) => take_over(found, position),
                None if self.options.starts_at_end => at_end(found, self.reader.line_bytes_max()),
                None => Ok(ProgressRecord::default()),
            };
            match start {
                Ok(start) => {
                    let real_path = path.canonicalize().unwrap_or_else(|_| path.clone());
                    let since_nanos = position.map_or(now_nanos, |_| written_nanos);
                    let record =
                        ProgressRecord { path: path.clone(), real_path, since_nanos, ..start };
                    self.track(record, Some(group), found);
                }
                Err(error) => self.reader.worker.report_failure("read", &found.path, error),
            }
        }
        self.save()?;
        // Flume may have read some of what is compressed by now.
        self.records_compressed = positions.is_empty();
        self.reader.save_version(if self.records_compressed { VERSION } else { 1 });
        self.reader.commit()
    }

    /// To start without them would deliver again all that Flume has delivered.
    fn wait_for_positions(&mut self) -> Result<(Vec<FlumePosition>, u64), LoopExit> {
        let Some(path) = &self.options.flume_position_file else { return Ok(Default::default()) };
        let path = logweir_sinks::common::local_path(&self.options.base_dir, path);
        loop {
            match read_positions(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    return Ok(Default::default());
                }
                Err(error) => {
                    let cause = format_args!("{error}; repair it, or remove it to start afresh");
                    self.reader.worker.report_failure("take over", &path, cause);
                    self.reader.worker.sleep(self.options.read.poll_interval)?;
                }
                Ok(positions) => return Ok(positions),
            }
        }
    }
}

fn read_positions(path: &Path) -> io::Result<(Vec<FlumePosition>, u64)> {
    let positions = position_file::parse(&fs::read(path)?).map_err(io::Error::other)?;
    Ok((positions, FileStat::from(path.metadata()?).modified_nanos))
}

/// Like Flume, it starts over in a file that has become shorter.
fn take_over(found: &ListedFile, position: &FlumePosition) -> io::Result<ProgressRecord> {
    let offset = if position.offset <= found.stat.size { position.offset } else { 0 };
    starting_at(&found.open()?, offset)
}

/// Before an unfinished last line, so that it comes whole.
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
