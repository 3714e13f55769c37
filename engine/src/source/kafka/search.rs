//! Finds where assigned partitions start. It does so on a thread of its own and reports each as
//! soon as it can, so that one without a leader holds up neither the others nor the group.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use logweir_sinks::BoxError;
use rdkafka::consumer::Consumer;
use tokio_util::sync::DropGuard;

use super::member::Client;
use super::partitions::{ByPartition, each, find, partitions_of, places_of, put, remove};
use super::probe::{Scout, leaders};
use super::progress::Mark;
use super::start::{Evidence, Look, Start};
use super::{KafkaSource, TICK};
use crate::source::CancellationToken;

/// A broker that has just died delays the first try by this much. Later tries allow for slow links.
const FIRST_TIMEOUT: Duration = Duration::from_secs(5);
const TIMEOUT_MAX: Duration = Duration::from_secs(20);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub(super) enum News {
    Found(ByPartition<Start>),
    /// How the latest try ended. Waiting for a leader is no failure.
    Tried(Option<String>),
}

/// Ends when dropped.
pub(super) struct Search {
    pub news: Receiver<News>,
    _stop: DropGuard,
}

struct Searcher<'a> {
    source: &'a KafkaSource,
    client: &'a Client,
    /// With what the log knows of each.
    wanted: ByPartition<Option<Mark>>,
    news: Sender<News>,
    stop: CancellationToken,
    timeout: Duration,
}

impl Search {
    pub(super) fn begin<'scope>(
        scope: &'scope Scope<'scope, '_>,
        source: &'scope KafkaSource,
        client: &'scope Client,
        wanted: ByPartition<Option<Mark>>,
    ) -> std::io::Result<Self> {
        let ((sender, news), stop) = (mpsc::channel(), CancellationToken::new());
        let search = Self { news, _stop: stop.clone().drop_guard() };
        let searcher =
            Searcher { source, client, wanted, news: sender, stop, timeout: FIRST_TIMEOUT };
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
            _ = self.news.send(News::Tried(failure));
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
        // Asked for first, these cannot be beyond the ends merely because time has passed.
        let committed =
            places_of(self.client.committed_offsets(partitions_of(&leaders), self.timeout)?)?;
        let mut scout = Scout::new(&self.source.config, &leaders, self.timeout)?;
        let mut open = Vec::new();
        for (topic, partition, (oldest, end)) in each(&scout.ranges()?) {
            let group = find(&committed, topic, partition);
            let mark = find(&self.wanted, topic, partition).flatten();
            let evidence = Evidence { oldest, end, group, mark, sights: Vec::new() };
            open.push((topic.to_owned(), partition, evidence));
        }
        loop {
            let (mut found, mut looks) = (ByPartition::new(), ByPartition::new());
            for (topic, partition, evidence) in &open {
                match evidence.judge(self.source.options.start) {
                    Ok(start) => {
                        put(&mut found, topic, *partition, start);
                        remove(&mut self.wanted, topic, *partition);
                    }
                    Err(Look(place)) => _ = put(&mut looks, topic, *partition, place),
                }
            }
            _ = self.news.send(News::Found(found));
            if looks.is_empty() {
                return scout.failure.map_or(Ok(()), |failure| Err(failure.into()));
            }
            let sights = scout.look(&looks, &self.stop)?;
            open.retain_mut(|(topic, partition, evidence)| {
                let sight = find(&sights, topic, *partition);
                evidence.sights.extend(sight);
                sight.is_some()
            });
        }
    }
}
