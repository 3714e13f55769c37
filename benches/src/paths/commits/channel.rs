//! logweir's side: a channel with default options, and a consumer that acknowledges without reading.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use logweir_wal::{Channel, Consumer, Options, Transaction};
use parking_lot::Mutex;
use tokio::task::JoinSet;

use super::Log;
use super::pace::Pace;
use crate::bench::check_count;

pub struct Logweir {
    channel: Channel,
    consumer: Mutex<Consumer>,
}

impl Log for Logweir {
    type Buffer = Transaction;

    fn open(dir: &Path, _commit_bytes: usize) -> Result<Self> {
        let channel = Channel::open(dir, Options::default())?;
        Ok(Self { consumer: channel.consumer("bench")?.into(), channel })
    }

    fn commit(&self, events: &[Vec<u8>], transaction: &mut Transaction) -> Result<()> {
        for event in events {
            transaction.push(event);
        }
        self.channel.commit(transaction)?;
        Ok(())
    }

    fn release(&self) -> Result<()> {
        let mut consumer = self.consumer.lock();
        let positions = consumer.untaken()?;
        Ok(consumer.acknowledge(&positions)?)
    }

    fn close(self, events: u64) -> Result<()> {
        let consumer = self.consumer.into_inner();
        check_count(events, consumer.acknowledged_count() + consumer.backlog())?;
        Ok(self.channel.close()?)
    }
}

impl Logweir {
    /// Commits from a task for each thread of the shape, on tokio's default runtime.
    pub fn commit_on_tasks(&self, pace: &Arc<Pace>) -> Result<()> {
        let write = |channel: Channel, pace: Arc<Pace>| async move {
            let mut transaction = Transaction::new();
            while let Some(events) = pace.next() {
                for event in events {
                    transaction.push(event);
                }
                channel.commit_async(&mut transaction).await?;
            }
            Ok(())
        };
        tokio::runtime::Builder::new_multi_thread().build()?.block_on(async {
            let writers =
                (0..pace.shape.threads).map(|_| write(self.channel.clone(), pace.clone()));
            writers.collect::<JoinSet<_>>().join_all().await.into_iter().collect()
        })
    }
}
