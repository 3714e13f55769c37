//! Reads one file that has settled, compressed or not.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::WhenDone;
use super::spooler::Spooler;
use crate::input::decompress::is_compressed;
use crate::source::shared::files::{
    Decompressed, FileContent, FileStat, InputEnd, LoopExit, ProgressRecord, ReadOutcome, is_damage,
};

impl Spooler {
    /// Reads a file to its end, and adds it to `finished` unless it is to be kept.
    pub(super) fn read_file(&mut self, path: PathBuf, stat: FileStat) -> Result<(), LoopExit> {
        let file = match stat.id.open(&path) {
            Ok(Some(file)) => file,
            Ok(None) => return Ok(()),
            Err(error) => {
                self.reader.worker.report_failure("read", &path, error);
                return Ok(());
            }
        };
        let decompressed = Decompressed::new(&file, &self.reader.worker.context.stop);
        let text_size = self.size_if_compressed(&file, &decompressed, stat);
        self.reader.worker.check_stop()?;
        let text = match text_size {
            Ok(size) => size.map(|size| (&decompressed, size)),
            Err(error) => {
                self.leave_alone(&path, stat, error);
                return Ok(());
            }
        };
        loop {
            let outcome = self.read_more(&file, text, &path, stat);
            if self.reader.commit_if_full()? {
                self.dispose_of_finished()?;
            }
            match outcome {
                Ok(Some(ReadOutcome::More | ReadOutcome::Rewritten)) => continue,
                Ok(Some(ReadOutcome::CaughtUp))
                    if self.folder.options.when_done != WhenDone::Keep =>
                {
                    self.finished.push((path, stat));
                }
                Ok(Some(_)) => {
                    self.observations.entry(stat.id).and_modify(|seen| seen.is_done = true);
                }
                Ok(None) => self.warn_of_change(&path),
                Err(error) => self.reader.worker.report_failure("read", &path, error),
            }
            return Ok(());
        }
    }

    /// The size of a compressed file's text. The whole file is decompressed first, so that no event of
    /// a damaged file is stored, and an intact file can replace it.
    fn size_if_compressed(
        &self,
        file: &File,
        text: &Decompressed<'_>,
        stat: FileStat,
    ) -> io::Result<Option<u64>> {
        match self.records.get(&stat.id) {
            Some(record) if record.compressed == Some(stat.stamp()) => Ok(Some(record.size)),
            _ if is_compressed(&file.bytes_at(0, 16)?) => {
                let (size, failure) = text.advance_to(u64::MAX);
                failure.map_or(Ok(Some(size)), Err)
            }
            _ => Ok(None),
        }
    }

    fn leave_alone(&mut self, path: &Path, stat: FileStat, cause: io::Error) {
        let what = match cause.kind() {
            ErrorKind::Unsupported => format!("is left alone: {cause}"),
            _ if is_damage(&cause) => {
                format!("is left alone: it is damaged or cut off ({cause}); deliver it again")
            }
            _ => return self.reader.worker.report_failure("read", path, cause),
        };
        self.reader.worker.warn("refused", path, what);
        self.observations.entry(stat.id).and_modify(|seen| seen.is_done = true);
    }

    /// `text` is a compressed file's text and its size. Returns `None` if the file has changed since
    /// it settled.
    fn read_more(
        &mut self,
        file: &File,
        text: Option<(&Decompressed<'_>, u64)>,
        path: &Path,
        stat: FileStat,
    ) -> io::Result<Option<ReadOutcome>> {
        if FileStat::from(file.metadata()?) != stat {
            return Ok(None);
        }
        let new = |number| ProgressRecord { number, id: Some(stat.id), ..Default::default() };
        let record = self.records.entry(stat.id).or_insert_with(|| new(self.reader.new_number()));
        record.path = path.into();
        record.real_path = path.into();
        let (content, size): (&dyn FileContent, _) =
            text.map_or((file, stat.size), |(text, size)| (text, size));
        let stamp = text.map(|_| stat.stamp());
        if stamp.is_some() && record.compressed == stamp && record.cursor.offset == size {
            return Ok(Some(ReadOutcome::CaughtUp));
        }
        let outcome = self.reader.read(content, record, &[], size, InputEnd::Final)?;
        if outcome == ReadOutcome::Rewritten {
            let what = "was overwritten, so it is read from its start";
            self.reader.worker.warn("rewritten", path, what);
            *record = new(record.number);
        } else if outcome != ReadOutcome::Refused && record.compressed != stamp {
            // The read has just confirmed that the cursor belongs to this text.
            record.compressed = stamp;
            self.reader.save(record);
        }
        let is_cut_short = outcome == ReadOutcome::CaughtUp && record.cursor.offset != size;
        Ok((!is_cut_short).then_some(outcome))
    }

    pub(super) fn warn_of_change(&mut self, path: &Path) {
        let what = "changed while it was read, and is read on once it settles; \
                    write files elsewhere and move them in, or raise `settle_time`";
        self.reader.worker.warn("changed", path, what);
    }
}
