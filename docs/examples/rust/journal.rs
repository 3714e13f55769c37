//! A sink of your own, which `pipeline.rs` runs and `crash.rs` crashes.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use logweir::sinks::{BoxError, Sink};
use logweir::wal::{Batch, Consumer, Disk, Update};

/// Appends each event to `journal.txt` as a line, exactly once.
///
/// The log stores the file's length together with each acknowledgement. Bytes beyond that length
/// belong to events that will come again, so a start cuts them off.
pub struct Journal {
    /// `LocalDisk`, or the harness's simulated one.
    pub disk: Arc<dyn Disk>,
    /// A folder that exists.
    pub dir: PathBuf,
}

impl Journal {
    fn path(&self) -> PathBuf {
        self.dir.join("journal.txt")
    }
}

impl Sink for Journal {
    fn start(&mut self, log: &mut Consumer) -> Result<(), BoxError> {
        let file = match self.disk.open(&self.path()) {
            Err(error) if error.kind() == ErrorKind::NotFound => self.disk.create(&self.path()),
            opened => opened,
        }?;
        file.truncate(acknowledged_len(log)?)?;
        // Or a power cut could take the file's name, and every acknowledged line with it.
        Ok(self.disk.sync_dir(&self.dir)?)
    }

    fn write(&mut self, batch: &Batch, log: &mut Consumer) -> Result<(), BoxError> {
        let mut lines = Vec::new();
        for event in batch.iter() {
            lines.extend(event.body());
            lines.push(b'\n');
        }
        let (file, offset) = (self.disk.open(&self.path())?, acknowledged_len(log)?);
        file.write_at(offset, &lines)?;
        file.sync()?; // First, since an acknowledgement lets the log drop the events.

        let state = Some((offset + lines.len() as u64).to_le_bytes().into());
        Ok(log.record(Update { acknowledge: batch.positions(), state, ..Update::default() })?)
    }
}

fn acknowledged_len(log: &Consumer) -> Result<u64, BoxError> {
    match &*log.state() {
        [] => Ok(0),
        state => Ok(u64::from_le_bytes(state.try_into()?)),
    }
}
