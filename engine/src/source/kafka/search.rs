//! Finds where assigned partitions start. It runs on its own thread and reports each start as soon
//! as it is known, so that a partition without a leader delays neither the others nor the group.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use logweir_sinks::BoxError;
use rdkafka::consumer::Consumer;
use tokio_util::sync::DropGuard;

use super::member::Client;
use super::partitions::{ByPartition, cursors_of, each, find, partitions_of, put, remove};
use super::probe::{LeaderProbe, leaders};
use super::progress::RecordId;
use super::start::{FetchAt, PartitionStart, StartEvidence};
use super::{KafkaSource, TICK};
use crate::source::CancellationToken;

/// A dead broker delays the first attempt by this much. Each failure doubles it, for slow links.
const FIRST_TIMEOUT: Duration = Duration::from_secs(5);
const TIMEOUT_MAX: Duration = Duration::from_secs(20);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub(super) enum SearchUpdate {
    Found(ByPartition<PartitionStart>),
    /// An attempt has ended, with this failure if any. Waiting for a leader is not a failure.
    Tried(Option<String>),
}

/// A handle on the searching thread, which stops when this is dropped.
pub(super) struct StartSearch {
    pub updates: Receiver<SearchUpdate>,
    _stop: DropGuard,
}

struct Searcher<'a> {
    source: &'a KafkaSource,
    client: &'a Client,
    /// The partitions whose start is still unknown, with their last stored records.
    wanted: ByPartition<Option<RecordId>>,
    updates: Sender<SearchUpdate>,
    stop: CancellationToken,
    timeout: Duration,
}

impl StartSearch {
    pub(super) fn begin<'scope>(
        scope: &'scope Scope<'scope, '_>,
        source: &'scope KafkaSource,
        client: &'scope Client,
        wanted: ByPartition<Option<RecordId>>,
    ) -> std::io::Result<Self> {
        let ((sender, updates), stop) = (mpsc::channel(), CancellationToken::new());
        let search = Self { updates, _stop: stop.clone().drop_guard() };
        let searcher =
            Searcher { source, client, wanted, updates: sender, stop, timeout: FIRST_TIMEOUT };
        let thread = thread::Builder::new().name("logweir-search".into());
        thread.spawn_scoped(scope, move || searcher.run())?;
        Ok(search)
    }
}

impl Searcher<'_> {
    fn run(mut self) {
        while !self.wanted.is_empty() && !self.stop.is_cancelled() {
            let failure = self.try_all().err().map(|error| error.to_string());
            if failure.is_some() {
                self.timeout = TIMEOUT_MAX.min(self.timeout * 2);
            }
            _ = self.updates.send(SearchUpdate::Tried(failure));
            let retry_at = Instant::now() + RETRY_INTERVAL;
            while Instant::now() < retry_at && !self.stop.is_cancelled() {
                thread::sleep(TICK);
            }
        }
    }

    fn try_all(&mut self) -> Result<(), BoxError> {
        let leaders = leaders(self.client, &self.wanted, self.timeout)?;
        if leaders.is_empty() || self.stop.is_cancelled() {
            return Ok(());
        }
        // These are fetched before the partitions' ends, so that new records cannot put them past the ends.
        let committed =
            cursors_of(self.client.committed_offsets(partitions_of(&leaders), self.timeout)?)?;
        let mut probe = LeaderProbe::new(&self.source.config, &leaders, self.timeout)?;
        let mut open = Vec::new();
        for (topic, partition, (oldest, end)) in each(&probe.ranges()?) {
            let group = find(&committed, topic, partition);
            let last_read = find(&self.wanted, topic, partition).flatten();
            let evidence = StartEvidence { oldest, end, group, last_read, fetched: Vec::new() };
            open.push((topic.to_owned(), partition, evidence));
        }
        loop {
            let (mut found, mut to_fetch) = (ByPartition::new(), ByPartition::new());
            for (topic, partition, evidence) in &open {
                match evidence.decide(self.source.options.start) {
                    Ok(start) => {
                        put(&mut found, topic, *partition, start);
                        remove(&mut self.wanted, topic, *partition);
                    }
                    Err(FetchAt(cursor)) => _ = put(&mut to_fetch, topic, *partition, cursor),
                }
            }
            _ = self.updates.send(SearchUpdate::Found(found));
            if to_fetch.is_empty() {
                return probe.failure.map_or(Ok(()), |failure| Err(failure.into()));
            }
            let fetched = probe.fetch_first(&to_fetch, &self.stop)?;
            open.retain_mut(|(topic, partition, evidence)| {
                let record = find(&fetched, topic, *partition);
                evidence.fetched.extend(record);
                record.is_some()
            });
        }
    }
}
