//! Moves a running pipeline to a new configuration. What has not changed is not touched.
//!
//! All that can fail comes before any sink is changed, and a source that had to make way for one
//! that then fails to open is put back. The logs stay open throughout.

use std::path::Path;

use super::{Pipeline, blocking};
use crate::pipeline::builder::Part;
use crate::pipeline::reconcile::{Consumers, Roster, Routers};
use crate::source::AnySource;
use crate::{Config, Error, Result};

impl Pipeline {
    /// Changes to another configuration, or leaves the present one running and says why not.
    /// Sources and sinks that were added to the builder by hand stay as they are.
    ///
    /// New filters and groups apply to the events that are accepted from now on. A changed sink
    /// delivers what it holds, unless it is failing, and its successor takes the rest. That goes on
    /// after this returns. Do not drop the future.
    pub async fn reload(&mut self, new: &Config) -> Result<()> {
        let outcome = self.try_reload(new).await;
        self.monitor.report_reload(outcome.as_ref().err().map(ToString::to_string));
        outcome
    }

    async fn try_reload(&mut self, new: &Config) -> Result<()> {
        let not_configured = || {
            Error::Invalid("only a pipeline that was made from a configuration can reload".into())
        };
        let old = self.config.clone().ok_or_else(not_configured)?;
        old.check_can_become(new)?;
        let (old_sinks, new_sinks) = (old.sinks_unlike(new), new.sinks_unlike(&old));
        let (old_sources, new_sources) = (old.sources_unlike(new), new.sources_unlike(&old));
        let sinks = new.build_sinks(|name| new_sinks.contains(name))?;

        let mut roster = new.roster();
        roster.sinks.retain(|sink| new_sinks.contains(&sink.name));
        roster.sources.retain(|source| new_sources.contains(&source.name));
        let present = self.roster.clone();
        roster.sinks.extend(present.sinks.into_iter().filter(|it| !old_sinks.contains(&it.name)));
        roster
            .sources
            .extend(present.sources.into_iter().filter(|it| !old_sources.contains(&it.name)));
        for (name, channel) in present.channels {
            roster.channels.insert(name, channel);
        }
        let routers = {
            let (roster, mut routers, data_dir) =
                (roster.clone(), self.routers.clone(), new.data_dir().to_owned());
            blocking(move || {
                roster.open_channels(&data_dir, &mut routers)?;
                roster.check(&routers).map(|()| routers)
            })
            .await?
        };

        // The events of an old source must all come before the new rules, which may not know it.
        let patience = self.quarter_of_stop_timeout();
        self.sources.stop(|source| old_sources.contains(&source.name), patience).await;
        if !old_sources.is_empty() {
            self.sources.await_commits().await;
        }
        let opened = new.open_sources(|name| new_sources.contains(name));
        let recorded = self.record(opened, &roster, new.data_dir(), routers).await;
        let (sources, consumers, mut routers) = match recorded {
            Ok(recorded) => recorded,
            Err(error) => {
                let restored = old.open_sources(|name| old_sources.contains(name))?;
                restored.into_iter().for_each(|source| self.sources.start(source));
                return Err(error);
            }
        };

        // Retired channels are emptied at the next start.
        routers.retain(|name, _| roster.channels.contains_key(name));
        for (name, router) in routers {
            if !self.routers.contains_key(&name) {
                self.add_channel(name, router);
            }
        }
        self.monitor.report_config(new);
        self.monitor.forget_sources(&(&old_sources - &new_sources));
        self.sinks.switch(sinks, &self.routers, &consumers);
        sources.into_iter().for_each(|source| self.sources.start(source));
        (self.stop_timeout, self.config, self.roster) =
            (new.stop_timeout(), Some(new.clone()), roster);
        Ok(())
    }

    /// Records the new roster if its sources could be opened. After an error, the old one applies.
    async fn record(
        &self,
        sources: Result<Vec<Part<AnySource>>>,
        roster: &Roster,
        data_dir: &Path,
        mut routers: Routers,
    ) -> Result<(Vec<Part<AnySource>>, Consumers, Routers)> {
        let sources = sources?;
        let (old, new, data_dir) = (self.roster.clone(), roster.clone(), data_dir.to_owned());
        let (consumers, routers) = blocking(move || {
            // Again, since the sources that have stopped may have stored more.
            new.check(&routers)?;
            let applied = new.apply(&data_dir, &mut routers);
            // Some of the channels may have the new rules already.
            Ok((applied.inspect_err(|_| drop(old.apply(&data_dir, &mut routers)))?, routers))
        })
        .await?;
        Ok((sources, consumers, routers))
    }
}
