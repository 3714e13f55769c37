//! The two ways to write ORC from a channel whose every batch must be acknowledged by itself.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use logweir::orc::{Column, Options, Rows, Type, Values, Writer};
use logweir::sinks::{BoxError, Due, Outlook, Roll, Sink};
use logweir::wal::disk::Access;
use logweir::wal::{Batch, Consumer, Disk, Position};
use serde_json::Value;

use crate::sim::Subject;
use crate::{Findings, workload};

const STRING_FIELDS: [&str; 3] = ["ts", "service", "token"];

/// A sink to compare ours with. Both kinds write ORC under `/out/NAME`, and publish a file with
/// every sync that it needs. They differ only in when they do so.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reference {
    /// Acknowledges each batch while its rows still sit in the ORC writer, and publishes a file
    /// every five minutes. A crash loses the rows in between.
    EarlyAcknowledgement,
    /// Forces a stripe for each batch before acknowledging it. No reader finds a stripe without a
    /// footer, so each batch becomes a file. A crash before the acknowledgement repeats the batch.
    StripePerBatch,
}

impl Reference {
    /// The columns that both kinds write.
    pub const SCHEMA: &str = "struct<id:bigint,ts:string,service:string,token:string>";

    fn folder(self) -> PathBuf {
        Path::new("/out").join(self.name())
    }
}

impl Subject for Reference {
    fn name(&self) -> &str {
        match self {
            Self::EarlyAcknowledgement => "early-acknowledgement",
            Self::StripePerBatch => "stripe-per-batch",
        }
    }

    fn sink(&mut self, disk: Arc<dyn Disk>, seed: u64) -> Box<dyn Sink> {
        Box::new(ReferenceSink { kind: *self, disk, next_name: seed, open: None })
    }

    fn findings(&mut self, disk: &dyn Disk) -> io::Result<Findings> {
        let mut findings = Findings::default();
        findings.read(disk, &self.folder())?;
        Ok(findings)
    }

    fn may_duplicate(&self) -> bool {
        true
    }
}

struct ReferenceSink {
    kind: Reference,
    disk: Arc<dyn Disk>,
    next_name: u64,
    open: Option<OpenFile>,
}

struct OpenFile {
    writer: Writer,
    first_position: Position,
    due_at: Duration,
}

impl ReferenceSink {
    fn temporary(&self) -> PathBuf {
        self.kind.folder().join(".part.tmp")
    }

    fn publish(&mut self) -> Result<(), BoxError> {
        let Some(OpenFile { writer, first_position, .. }) = self.open.take() else { return Ok(()) };
        let (folder, temporary, mut bytes) = (self.kind.folder(), self.temporary(), Vec::new());
        writer.finish(&mut bytes)?;
        self.disk.create_dirs(&folder, Access::Umask)?;
        let file = self.disk.create(&temporary)?;
        file.write_at(0, &bytes)?;
        file.sync()?;
        self.next_name = self.next_name.wrapping_add(1);
        let name = format!("part-{first_position:012}-{:016x}.orc", self.next_name);
        self.disk.rename(&temporary, &folder.join(name))?;
        Ok(folder.ancestors().try_for_each(|folder| self.disk.sync_dir(folder))?)
    }
}

impl Sink for ReferenceSink {
    fn start(&mut self, _: &mut Consumer) -> Result<(), BoxError> {
        self.open = None;
        self.disk.create_dirs(&self.kind.folder(), Access::Umask)?;
        self.disk.remove_if_present(&self.temporary())?;
        Ok(self.disk.sync_dir(&self.kind.folder())?)
    }

    fn write(&mut self, batch: &Batch, log: &mut Consumer) -> Result<(), BoxError> {
        let open = match &mut self.open {
            Some(open) => open,
            None => {
                let Type::Struct(fields) = Reference::SCHEMA.parse()? else { unreachable!() };
                let interval = Roll::default().interval.unwrap_or_default();
                self.open.insert(OpenFile {
                    writer: Writer::new(&fields, &Options::default())?,
                    first_position: batch.positions().first().unwrap_or(0),
                    due_at: log.channel().clock().elapsed() + interval,
                })
            }
        };
        let selected: Vec<u32> = (0..batch.len() as u32).collect();
        open.writer.append(&[Rows { columns: &columns(batch)?, selected: &selected }])?;
        if self.kind == Reference::StripePerBatch {
            self.publish()?;
        }
        Ok(log.acknowledge(&batch.positions())?)
    }

    fn flush(&mut self, due: Due, log: &mut Consumer) -> Result<Outlook, BoxError> {
        let now = log.channel().clock().elapsed();
        if self.open.as_ref().is_some_and(|open| due == Due::All || open.due_at <= now) {
            self.publish()?;
        }
        Ok(Outlook {
            flush_in: self.open.as_ref().map(|open| open.due_at - now),
            ..Outlook::default()
        })
    }
}

/// An event that is not JSON keeps only its id, so that these sinks need no dead letters.
fn columns(batch: &Batch) -> Result<Vec<Column>, BoxError> {
    let (mut ids, mut rows) = (Vec::new(), Vec::<Value>::new());
    for event in batch.iter() {
        let id = workload::id_of(str::from_utf8(event.body())?).ok_or("an unknown event")?;
        ids.push(id as i64);
        rows.push(serde_json::from_slice(event.body()).unwrap_or_default());
    }
    let strings = STRING_FIELDS.map(|field| {
        let (mut present, mut ends, mut data) = (Vec::new(), Vec::new(), Vec::new());
        for text in rows.iter().map(|row| row[field].as_str()) {
            data.extend(text.unwrap_or_default().bytes());
            present.push(text.is_some());
            ends.push(data.len() as u32);
        }
        Column { present, values: Values::Bytes { ends, data } }
    });
    let ids = Column { present: vec![true; ids.len()], values: Values::Integer(ids) };
    Ok([ids].into_iter().chain(strings).collect())
}
