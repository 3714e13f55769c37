//! Moves a running pipeline to a new configuration. Parts that have not changed keep running.
//!
//! Every step that can fail comes before any sink is changed. Changed sources stop first, to free
//! their addresses, and start again if a later step fails. The logs stay open throughout.

use std::path::PathBuf;

use super::Pipeline;
use super::reconcile::{Consumers, Routers};
use super::tasks::blocking;
use crate::config::roster::Roster;
use crate::{Config, Error, Result};

impl Pipeline {
    /// Changes to another configuration. After an error, the present configuration keeps running.
    /// Parts that were added to the builder in code stay as they are.
    ///
    /// New filters and groups apply to the events that are accepted from now on. A changed sink
    /// delivers what it holds, unless it is failing, and then the new sink takes over. That handover
    /// may go on after this call returns. Do not drop the future.
    pub async fn reload(&mut self, new: &Config) -> Result<()> {
        let outcome = self.try_reload(new).await;
        self.monitor.report_reload(outcome.as_ref().err().map(ToString::to_string));
        outcome
    }

    async fn try_reload(&mut self, new: &Config) -> Result<()> {
        let Some(old) = &self.config else {
            let problem = "only a pipeline that was made from a configuration can reload";
            return Err(Error::Invalid(problem.into()));
        };
        old.check_can_become(new)?;
        let (outgoing, incoming) = (old.difference(new), new.difference(old));
        let sinks = incoming.build_sinks()?;
        let roster = self.roster_after(&outgoing, &incoming);
        let routers = {
            let (roster, data_dir) = (roster.clone(), new.data_dir.clone());
            let mut routers = self.routers.clone();
            blocking(move || {
                roster.open_channels(&data_dir, &mut routers)?;
                roster.check(&routers).map(|()| routers)
            })
            .await?
        };

        // An old source must commit its last events before the new routes apply, since their
        // filters may not know its name.
        let timeout = self.quarter_of_stop_timeout();
        self.sources.stop(|name| outgoing.has_source(name), timeout).await;
        if !outgoing.sources.is_empty() {
            self.sources.await_commits().await;
        }
        if outgoing.admin.is_some() {
            self.tasks.stop_configured_admin(timeout).await;
        }
        let attempt = async {
            let (admin, sources) = (incoming.bind_admin()?, incoming.open_sources()?);
            let recorded = self.record(roster.clone(), new.data_dir.clone(), routers).await?;
            Ok((admin, sources, recorded))
        };
        let (admin, sources, (mut routers, consumers)) = match attempt.await {
            Ok(prepared) => prepared,
            Err(error) => {
                self.start_listening(outgoing.bind_admin()?, outgoing.open_sources()?);
                return Err(error);
            }
        };

        // Retired channels are emptied at the next start.
        routers.retain(|name, _| roster.channels.contains_key(name));
        self.add_new_channels(routers);
        self.monitor.forget_sources(|name| outgoing.has_source(name) && !incoming.has_source(name));
        self.sinks.switch(sinks, &self.routers, &consumers);
        self.start_listening(admin, sources);
        self.stop_timeout = new.stop_timeout;
        self.config = Some(new.clone());
        self.roster = roster;
        Ok(())
    }

    fn roster_after(&self, outgoing: &Config, incoming: &Config) -> Roster {
        let Roster { channels, mut sources, mut sinks, .. } = self.roster.clone();
        sources.retain(|source| !outgoing.has_source(&source.name));
        sinks.retain(|sink| outgoing.sinks.iter().all(|other| other.name != sink.name));
        let mut roster = incoming.roster();
        roster.channels.extend(channels);
        roster.sources.extend(sources);
        roster.sinks.extend(sinks);
        roster
    }

    /// Records a new roster in the logs. After an error, the old roster applies.
    async fn record(
        &self,
        new: Roster,
        data_dir: PathBuf,
        mut routers: Routers,
    ) -> Result<(Routers, Consumers)> {
        let old = self.roster.clone();
        blocking(move || {
            // Check again, since the sources may have committed more while they stopped.
            new.check(&routers)?;
            let applied = new.apply(&data_dir, &mut routers);
            if applied.is_err() {
                // Some channels may have the new routes already.
                let _ = old.apply(&data_dir, &mut routers);
            }
            Ok((routers, applied?))
        })
        .await
    }
}
