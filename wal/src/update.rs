//! What a consumer records: acknowledgements, intents, and data of its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::Positions;

/// A durable promise to deliver some events, made before a step that cannot be undone.
///
/// Its positions are kept in the log but never delivered again, even after a rollback or a restart,
/// until the intent is fulfilled or withdrawn.
#[derive(Debug, Clone, PartialEq)]
pub struct Intent {
    /// A name that no other open intent of the consumer has.
    pub name: String,
    /// The events that the intent covers.
    pub positions: Positions,
    /// What the consumer needs to resolve the intent after a crash, in a format of its own.
    pub note: Vec<u8>,
}

/// Changes that [`Consumer::record`](crate::Consumer::record) makes durable together. What is
/// written grows with the update, and not with what the consumer has recorded before.
#[derive(Debug, Clone, Default)]
pub struct Update {
    /// The events to acknowledge.
    pub acknowledge: Positions,
    /// New intents.
    pub intend: Vec<Arc<Intent>>,
    /// Names of intents that were carried out. Their positions are acknowledged.
    pub fulfil: Vec<String>,
    /// Names of intents that are given up. Their positions count as taken, so a rollback or a
    /// restart delivers them again.
    pub withdraw: Vec<String>,
    /// A new value for the consumer's own state. `None` keeps the present one.
    pub state: Option<Arc<[u8]>>,
    /// Values that the consumer keeps by key, beside its state. Keys that are not named keep their
    /// values, and an empty value forgets its key. The channel holds all of them in memory.
    pub memos: BTreeMap<String, Arc<[u8]>>,
}

impl Update {
    pub(crate) fn acknowledging(positions: Positions) -> Self {
        Self { acknowledge: positions, ..Self::default() }
    }

    /// The sets of positions that the update acknowledges or intends.
    pub(crate) fn position_sets(&self) -> impl Iterator<Item = &Positions> {
        self.intend.iter().map(|intent| &intent.positions).chain([&self.acknowledge])
    }
}
