//! Looks at the destination while files are open, so that an outage shows long before they roll.

use std::time::Duration;

use super::run::Run;
use crate::common::error::Context;

impl Run {
    /// Says how soon to look again.
    pub(super) fn watch_destination(&mut self) -> Option<Duration> {
        let interval = self.settings.options.watch_interval?;
        // A missing mount is worth reporting before any event comes, such as just after a boot.
        if self.stalled.is_some() || (self.growing.is_empty() && !self.publisher.is_unmounted()) {
            return None;
        }
        if self.now() >= self.next_watch {
            let root = self.settings.template.root();
            match self.intake.store.probe(&root).or_store("create files in", &root) {
                Ok(()) => self.next_watch = self.now() + interval,
                Err(error) => {
                    self.stall(error);
                    self.only_watch_failed = true;
                    return None;
                }
            }
        }
        Some(self.next_watch.saturating_sub(self.now()))
    }
}
