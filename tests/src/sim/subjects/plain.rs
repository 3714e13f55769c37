//! A consumer without intents, which acknowledges out of order.
//!
//! It may see an event twice, but never once its acknowledgement has returned.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use fastrand::Rng;
use logweir::sinks::{BoxError, Due, Outlook, Sink};
use logweir::wal::{Batch, Consumer, Disk, Position, Positions};
use parking_lot::Mutex;

use crate::sim::Subject;
use crate::{Findings, workload};

#[derive(Default)]
pub(in crate::sim) struct Plain(Arc<Mutex<Delivered>>);

#[derive(Default)]
struct Delivered {
    ids: BTreeMap<Position, u64>,
    acknowledged: Positions,
    findings: Findings,
}

impl Subject for Plain {
    fn name(&self) -> &str {
        "plain"
    }

    fn sink(&mut self, _: Arc<dyn Disk>, seed: u64) -> Box<dyn Sink> {
        let (record, random) = (self.0.clone(), Rng::with_seed(seed));
        Box::new(PlainSink { record, random, held: Positions::new() })
    }

    fn findings(&mut self, _: &dyn Disk) -> io::Result<Findings> {
        Ok(self.0.lock().findings.clone())
    }
}

struct PlainSink {
    record: Arc<Mutex<Delivered>>,
    random: Rng,
    held: Positions,
}

impl Sink for PlainSink {
    fn start(&mut self, _: &mut Consumer) -> Result<(), BoxError> {
        self.held = Positions::new();
        Ok(())
    }

    fn write(&mut self, batch: &Batch, _: &mut Consumer) -> Result<(), BoxError> {
        let mut record = self.record.lock();
        for event in batch.iter() {
            let position = event.position();
            let id = str::from_utf8(event.body()).ok().and_then(workload::id_of);
            let problem = match id.map(|id| (id, record.ids.insert(position, id))) {
                None => "it holds an event that was never sent",
                Some((id, Some(earlier))) if id != earlier => "it held another event before",
                Some((id, earlier)) => {
                    if earlier.is_none() || record.acknowledged.contains(position) {
                        record.findings.delivered.push(id);
                    }
                    continue;
                }
            };
            record.findings.bad_files.push((format!("position {position}").into(), problem.into()));
        }
        self.held.add(&batch.positions());
        Ok(())
    }

    fn flush(&mut self, due: Due, log: &mut Consumer) -> Result<Outlook, BoxError> {
        let quarters = self.random.u8(..=4);
        let is_done = |position: &Position| due.covers(*position) || self.random.u8(..4) < quarters;
        let done: Positions = self.held.iter().filter(is_done).collect();
        if !done.is_empty() {
            log.acknowledge(&done)?;
            self.record.lock().acknowledged.add(&done);
            self.held.subtract(&done);
        }
        Ok(Outlook::default())
    }
}
