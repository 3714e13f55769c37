//! The sink that copies keys from the log into the index, and rebuilds an index that has lost any.

use std::sync::Arc;
use std::time::{Duration, Instant};

use logweir_sinks::{BoxError, Due, Outlook, Sink};
use logweir_wal::{Batch, Consumer, Position, Positions, Update};

use super::files::{IndexFolder, Manifest, VERSION};
use super::index::KeyIndex;
use super::record::{Fingerprint, KeyRecord};
use super::version1::SledIndex;
use super::{DIGEST_HEADER, Digest, IdempotencyKeys, KEY_HEADER, RECORDS_PER_WRITE, RecentKey};

const SYNC_INTERVAL: Duration = Duration::from_secs(1);
/// How often an idle index stores its uptime. A crash makes keys live longer by at most this.
const IDLE_SYNC_INTERVAL: Duration = Duration::from_secs(600);

pub(super) struct Indexer {
    keys: Arc<IdempotencyKeys>,
    folder: IndexFolder,
    open: Option<OpenIndex>,
}

/// The indexer's state, which is loaded again after an error.
struct OpenIndex {
    index: Arc<KeyIndex>,
    manifest: Manifest,
    /// Whether the index has caught up with `ready_at`, so that lookups are allowed.
    is_ready: bool,
    /// The end of the log when the index was opened. Any later key is among the recent ones.
    ready_at: Position,
    /// The events since the last sync, and their keys.
    taken: Positions,
    unwritten: Vec<KeyRecord>,
    sync_at: Option<Instant>,
}

/// The state of the indexer's consumer.
enum IndexerState {
    /// The consumer is new, or was rewound.
    Empty,
    /// The position below which the sled database must have every key.
    Version1(Position),
    Current(Manifest),
}

impl IndexerState {
    fn parse(bytes: &[u8]) -> Result<Self, BoxError> {
        if bytes.is_empty() {
            return Ok(Self::Empty);
        }
        if let Ok(position) = bytes.try_into() {
            return Ok(Self::Version1(Position::from_le_bytes(position)));
        }
        let state = serde_json::from_slice::<serde_json::Value>(bytes).unwrap_or_default();
        if state["version"] != VERSION {
            return Err("a newer logweir wrote the index of idempotency keys; run that".into());
        }
        Ok(Self::Current(serde_json::from_value(state)?))
    }
}

impl Indexer {
    pub(super) fn new(keys: Arc<IdempotencyKeys>) -> Self {
        let folder = IndexFolder::new(keys.channel.disk().clone(), keys.channel.dir().into());
        Self { keys, folder, open: None }
    }

    /// Returns the manifest, and whether it has all the keys that were acknowledged.
    ///
    /// A sled index of version 1 stays authoritative until the log has a manifest, so a crash during
    /// the conversion only restarts it.
    fn manifest(
        &self,
        state: IndexerState,
        old: Option<&SledIndex>,
    ) -> Result<(Manifest, bool), BoxError> {
        let (mut manifest, acknowledged_below) = match state {
            IndexerState::Current(manifest) => return Ok((manifest, true)),
            IndexerState::Version1(position) if old.is_some() => (Manifest::new(), position),
            IndexerState::Version1(position) => (Manifest::adopt(&self.folder)?, position),
            IndexerState::Empty => (Manifest::adopt(&self.folder)?, 0),
        };
        let converted_below = match old {
            Some(old) => old.export(|records| manifest.append(&self.folder, records).map(drop))?,
            None => 0,
        };
        Ok((manifest, converted_below >= acknowledged_below))
    }
}

impl OpenIndex {
    fn sync(
        &mut self,
        keys: &IdempotencyKeys,
        folder: &IndexFolder,
        log: &mut Consumer,
    ) -> Result<(), BoxError> {
        let records = std::mem::take(&mut self.unwritten);
        let locations = self.manifest.append(folder, &records)?;
        self.manifest.uptime_seconds = self.index.uptime_seconds();
        let has_expired_files = self.manifest.expire();
        let indexed_below = self.taken.last().map_or(log.low_mark(), |last| last + 1);
        log.record(Update {
            acknowledge: std::mem::take(&mut self.taken),
            state: Some(serde_json::to_vec(&self.manifest)?.into()),
            ..Update::default()
        })?;
        // A key must be in the index before it leaves the recent ones.
        self.index.add(&locations, &records);
        keys.recent.lock().retain(|_, recent| match recent {
            RecentKey::Committed(_, position) => *position >= indexed_below,
            RecentKey::Committing(_) => true,
        });
        self.sync_at = None;
        if has_expired_files {
            self.index.forget_unlisted(&self.manifest);
            folder.remove_unlisted(&self.manifest)?;
        }
        Ok(())
    }

    /// The time until the next sync, if one is needed.
    fn sync_in(&self) -> Option<Duration> {
        if let Some(at) = self.sync_at {
            return Some(at.saturating_duration_since(Instant::now()));
        }
        if self.manifest.is_empty() {
            return None;
        }
        let unstored = self.index.uptime_seconds().saturating_sub(self.manifest.uptime_seconds);
        Some(IDLE_SYNC_INTERVAL.saturating_sub(Duration::from_secs(unstored.into())))
    }
}

const NOT_OPEN: &str = "the index of idempotency keys is not open";

impl Sink for Indexer {
    fn start(&mut self, log: &mut Consumer) -> Result<(), BoxError> {
        self.keys.index.send_replace(None);
        self.open = None;
        let old = SledIndex::find(log.channel().dir())?;
        let (mut manifest, is_complete) =
            self.manifest(IndexerState::parse(&log.state())?, old.as_ref())?;
        let clock = log.channel().clock().clone();
        let (index, is_whole) = KeyIndex::load(self.folder.clone(), &mut manifest, clock)?;
        if !is_complete || !is_whole {
            tracing::error!(
                "the index of idempotency keys has lost some, and is rebuilt from the log; a request that has left the log would be stored again"
            );
            log.rewind()?;
        }
        let state = Some(serde_json::to_vec(&manifest)?.into());
        log.record(Update { state, ..Update::default() })?;
        self.folder.remove_unlisted(&manifest)?;
        if let Some(old) = old {
            old.remove();
        }
        self.open = Some(OpenIndex {
            index: Arc::new(index),
            manifest,
            is_ready: false,
            ready_at: log.channel().status().kept.end,
            taken: Positions::new(),
            unwritten: Vec::new(),
            sync_at: None,
        });
        Ok(())
    }

    fn write(&mut self, batch: &Batch, _: &mut Consumer) -> Result<(), BoxError> {
        let open = self.open.as_mut().ok_or(NOT_OPEN)?;
        let added_seconds = open.index.uptime_seconds();
        open.unwritten.extend(batch.iter().filter_map(|event| {
            let fingerprint = Fingerprint::of(event.header(KEY_HEADER)?.as_bytes());
            let digest = Digest::from_header(event.header(DIGEST_HEADER)?)?;
            Some(KeyRecord { fingerprint, digest, added_seconds })
        }));
        open.taken.add(&batch.positions());
        open.sync_at.get_or_insert_with(|| Instant::now() + SYNC_INTERVAL);
        Ok(())
    }

    fn flush(&mut self, due: Due, log: &mut Consumer) -> Result<Outlook, BoxError> {
        let open = self.open.as_mut().ok_or(NOT_OPEN)?;
        if open.is_ready && self.keys.index.borrow().is_none() {
            return Err("the index of idempotency keys cannot be read".into());
        }
        let becomes_ready =
            !open.is_ready && log.untaken()?.first().is_none_or(|next| next >= open.ready_at);
        let is_urgent =
            due != Due::Timers || becomes_ready || open.unwritten.len() >= RECORDS_PER_WRITE;
        if open.sync_in().is_some_and(|wait| is_urgent || wait.is_zero()) {
            open.sync(&self.keys, &self.folder, log)?;
        }
        if becomes_ready {
            self.keys.index.send_replace(Some(open.index.clone()));
            open.is_ready = true;
        }
        Ok(Outlook { flush_in: open.sync_in(), ..Outlook::default() })
    }
}

impl Drop for Indexer {
    fn drop(&mut self) {
        self.keys.index.send_replace(None);
    }
}
