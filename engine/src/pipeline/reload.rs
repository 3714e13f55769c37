//! Moves a running pipeline to a new configuration. What has not changed is not touched.
//!
//! All that can fail comes before any sink is changed, and a source that had to make way for one
//! that then fails to open is put back. The logs stay open throughout.

use std::collections::{BTreeMap, BTreeSet};

use logweir_wal::Channel;

use super::Pipeline;
use crate::builder::{self, SinkPart};
use crate::{Config, Error, Result};

impl Pipeline {
    /// Changes to another configuration, or leaves the present one running and says why not.
    /// Sources and sinks that were added to the builder by hand stay as they are.
    ///
    /// A changed sink delivers what it holds, unless it is failing, and its successor takes the
    /// rest. That goes on after this returns. Do not drop the future.
    pub async fn reload(&mut self, new: &Config) -> Result<()> {
        let not_configured = || {
            Error::Pipeline("only a pipeline that was made from a configuration can reload".into())
        };
        let old = self.config.clone().ok_or_else(not_configured)?;
        old.check_can_become(new)?;
        let (old_sinks, new_sinks) = (old.sinks_unlike(new), new.sinks_unlike(&old));
        let sinks = new.build_sinks(|name| new_sinks.contains(name))?;

        let mut wanted = BTreeMap::<String, BTreeSet<String>>::new();
        for kept in self.sinks.running().iter().filter(|sink| !old_sinks.contains(&sink.name)) {
            wanted.entry(kept.channel.clone()).or_default().insert(kept.consumer().into());
        }
        let (channels, sinks, orphans) = {
            let (open, new) = (self.channels.clone(), new.clone());
            let prepared =
                tokio::task::spawn_blocking(move || prepare_logs(open, &new, sinks, wanted));
            prepared.await.map_err(|error| Error::Pipeline(error.to_string()))??
        };

        let (old_sources, new_sources) = (old.sources_unlike(new), new.sources_unlike(&old));
        self.sources
            .stop(|source| old_sources.contains(&source.name), self.quarter_of_stop_timeout())
            .await;
        if !old_sources.is_empty() {
            self.sources.await_commits().await;
        }
        let sources = match new.open_sources(|name| new_sources.contains(name)) {
            Ok(sources) => sources,
            Err(error) => {
                let restored = old.open_sources(|name| old_sources.contains(name))?;
                restored.into_iter().for_each(|source| self.sources.start(source));
                return Err(error);
            }
        };

        create_consumers(&sinks, &channels).await;
        for (name, channel) in channels {
            if !self.channels.contains_key(&name) {
                self.add_channel(name, channel);
            }
        }
        let names: BTreeSet<_> = sinks.iter().map(|sink| sink.name.clone()).collect();
        self.monitor.forget(&(&old_sources - &new_sources), &(&old_sinks - &names));
        self.sinks.finish(|sink| old_sinks.contains(&sink.name), &sinks, &self.channels);
        self.sinks.start(sinks, &self.channels);
        for (channel, consumer) in orphans {
            self.sinks.retire(consumer, &channel, self.channels[&channel].clone());
        }
        sources.into_iter().for_each(|source| self.sources.start(source));
        (self.stop_timeout, self.config) = (new.stop_timeout(), Some(new.clone()));
        Ok(())
    }
}

/// A sink may start much later, and until its consumer exists the log keeps nothing for it.
fn create_consumers(
    sinks: &[SinkPart],
    channels: &BTreeMap<String, Channel>,
) -> impl Future<Output = ()> + use<> {
    let consumer_of = |sink: &SinkPart| {
        (channels[&sink.channel].clone(), sink.inner.1.consumer(&sink.name).to_owned())
    };
    let mut missing = Vec::from_iter(sinks.iter().map(consumer_of));
    missing.retain(|(channel, name)| !channel.status().consumers.contains_key(name));
    // A failure of the log shows again when the sink starts.
    let create = move || missing.iter().for_each(|(channel, name)| drop(channel.consumer(name)));
    async { drop(tokio::task::spawn_blocking(create).await) }
}

type Prepared = (BTreeMap<String, Channel>, Vec<SinkPart>, Vec<(String, String)>);

/// Opens new channels, and finds the consumers that no sink will have, each with its channel.
fn prepare_logs(
    mut channels: BTreeMap<String, Channel>,
    new: &Config,
    sinks: Vec<SinkPart>,
    mut wanted: BTreeMap<String, BTreeSet<String>>,
) -> Result<Prepared> {
    for sink in &sinks {
        let consumer = sink.inner.1.consumer(&sink.name);
        if !wanted.entry(sink.channel.clone()).or_default().insert(consumer.into()) {
            return Err(Error::Pipeline(format!(
                "two sinks are known to the log as `{consumer}`; rename one"
            )));
        }
    }
    let mut orphans = Vec::new();
    for (name, options) in new.channels() {
        if !channels.contains_key(name) {
            channels.insert(name.clone(), builder::open_channel(new.data_dir(), name, options)?);
        }
        let found = builder::orphans(
            &channels[name],
            wanted.entry(name.clone()).or_default(),
            new.retired_sinks(),
        )?;
        orphans.extend(found.into_iter().map(|consumer| (name.clone(), consumer)));
    }
    Ok((channels, sinks, orphans))
}
