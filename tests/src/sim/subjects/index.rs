//! A destination that keeps each event under a name, and overwrites what had that name before.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use logweir::sinks::{BoxError, Sink};
use logweir::wal::{Batch, Consumer, Disk, Position};
use parking_lot::Mutex;

use crate::sim::Subject;
use crate::{Findings, workload};

/// Names events as the Elasticsearch sink does.
#[derive(Clone, Default)]
pub(in crate::sim) struct Index {
    pub name: String,
    /// Whether to name events by the log's identity, which a restored log shares, instead.
    pub ignores_commit_ids: bool,
    pub documents: Arc<Mutex<BTreeMap<(u128, Position), u64>>>,
}

impl Subject for Index {
    fn name(&self) -> &str {
        &self.name
    }

    fn sink(&mut self, _: Arc<dyn Disk>, _: u64) -> Box<dyn Sink> {
        Box::new(self.clone())
    }

    fn findings(&mut self, _: &dyn Disk) -> io::Result<Findings> {
        Ok(Findings {
            delivered: self.documents.lock().values().copied().collect(),
            ..Findings::default()
        })
    }
}

impl Sink for Index {
    fn write(&mut self, batch: &Batch, log: &mut Consumer) -> Result<(), BoxError> {
        for event in batch.iter() {
            let id = workload::id_of(str::from_utf8(event.body())?).ok_or("it was never sent")?;
            let prefix =
                if self.ignores_commit_ids { log.channel().identity() } else { event.commit_id() };
            self.documents.lock().insert((prefix, event.position()), id);
        }
        Ok(log.acknowledge(&batch.positions())?)
    }
}
