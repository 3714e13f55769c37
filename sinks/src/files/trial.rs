//! Tries a sink's destination, without a log.

use logweir_wal::{Clock, SystemClock};

use super::FileSink;
use crate::Result;
use crate::error::Context;

impl FileSink {
    /// Writes, syncs and removes a hidden file in the [`root`](Self::root), which it creates.
    pub fn try_destination(&self) -> Result<()> {
        let (store, root) = (self.store(), self.root());
        store.reach(&root).or_store("reach", &root)?;
        let path = format!("{root}/.logweir-check-{}.tmp", SystemClock.unix_nanos());
        let mut file = store.create(&path).or_store("create a file in", &root)?;
        let written = file.append(b"\n").and_then(|()| file.stage());
        let removed = store.remove(&path).or_store("remove", &path);
        written.or_store("write a file in", &root).and(removed)
    }
}
