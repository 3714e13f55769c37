//! What all the parts of a run work with.

use std::sync::Arc;

use logweir_wal::Consumer;

use super::rounds::RoundDecoder;
use super::settings::FileSettings;
use crate::Result;
use crate::dead_letters::Outbox;
use crate::publish::{Publisher, refuse_foreign_intents, refuse_uncommitted};
use crate::table::TABLE_KEYS;

/// The settings, the way in from events to rows, and the way out to the destination.
pub(super) struct RunContext {
    pub settings: Arc<FileSettings>,
    pub decoder: RoundDecoder,
    pub outbox: Outbox,
}

impl RunContext {
    pub(super) fn recover(settings: Arc<FileSettings>, log: &Consumer) -> Result<Self> {
        let concurrency = settings.store(log.channel().disk().clone()).concurrency();
        let in_use = settings.in_use.clone();
        let mut publisher = Publisher::recover(&settings.stores, concurrency, in_use, log)?;
        refuse_foreign_intents(log)?;
        let root = settings.template.root();
        publisher.follow_mount(&root, log);
        let (store, mark) = (publisher.store(&root)?, publisher.new_mark(log));
        let catalog = settings.open_catalog(
            publisher.stores().clone(),
            log.channel().clock().clone(),
            store.clone(),
            mark,
        );
        match &catalog {
            Some(catalog) => catalog.recover(&publisher, log)?,
            None => refuse_uncommitted(log)?,
        }
        let mut decoder = RoundDecoder::new(&settings, store, catalog);
        decoder.tables.memos = publisher.remembered(TABLE_KEYS, log);
        let outbox = Outbox::new(publisher, settings.tally.clone(), log);
        Ok(Self { settings, decoder, outbox })
    }
}
