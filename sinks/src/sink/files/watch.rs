//! Probes the destination while files are open, so that an outage shows long before they roll.

use std::time::Duration;

use super::context::RunContext;
use super::drafts::Drafts;
use crate::common::error::Context;

#[derive(Default)]
pub(super) struct DestinationWatch {
    next_probe: Duration,
}

impl DestinationWatch {
    /// Returns the time until the next probe, if there is to be one.
    pub(super) fn probe_if_due(
        &mut self,
        drafts: &Drafts,
        cx: &mut RunContext,
    ) -> Option<Duration> {
        let (interval, outbox) = (cx.settings.options.watch_interval?, &mut cx.outbox);
        // A missing mount is worth reporting before any event comes, such as just after a boot.
        let is_idle =
            || drafts.growing_places().next().is_none() && !outbox.publisher.is_unmounted();
        if outbox.retry.is_waiting() || is_idle() {
            return None;
        }
        if outbox.now() >= self.next_probe {
            let root = cx.settings.template.root();
            let probed = cx.decoder.store.probe(&root).or_store("create files in", &root);
            if let Err(error) =
                probed.and_then(|()| cx.decoder.catalog.iter().try_for_each(|it| it.probe()))
            {
                outbox.retry.fail_probe(error);
                return None;
            }
            self.next_probe = outbox.now().saturating_add(interval);
        }
        Some(self.next_probe.saturating_sub(outbox.now()))
    }
}
