//! Opens the logs of a roster's channels, and handles the logs of channels that are gone.

use std::collections::BTreeSet;
use std::path::Path;

use logweir_sinks::{Router, dead_letters};
use logweir_wal::disk::Access;
use logweir_wal::{Channel, Disk, Error as LogError, Inspection, Options};

use super::{Routers, release_removed_sinks};
use crate::config::roster::{ChannelEntry, Roster, check_channel_name};
use crate::error::Context;
use crate::source::shared::idempotency as keys;
use crate::{Error, Result};

impl Roster {
    /// Opens the existing logs that `routers` lacks, renaming them as needed. The logs of retired
    /// channels are opened too, for [`empty_retired_channels`](Self::empty_retired_channels).
    pub(in crate::pipeline) fn open_channels(
        &self,
        data_dir: &Path,
        routers: &mut Routers,
    ) -> Result<()> {
        let unopened = self.channels.iter().filter(|(name, _)| !routers.contains_key(*name));
        let unopened: Vec<_> = unopened.collect();
        let Some((_, ChannelEntry { options: any_options, .. })) = unopened.first() else {
            return Ok(());
        };
        for (name, entry) in &unopened {
            check_channel_name(name).map_err(Error::Invalid)?;
            entry.options.disk.create_dirs(data_dir, Access::Owner).or_io("create", data_dir)?;
            if let Some(earlier) = &entry.renamed_from {
                check_channel_name(earlier).map_err(Error::Invalid)?;
                rename(&*entry.options.disk, &data_dir.join(earlier), &data_dir.join(name))?;
            }
        }
        let (existing, new): (Vec<_>, Vec<_>) = unopened
            .iter()
            .partition(|(name, it)| Inspection::is_log(&*it.options.disk, &data_dir.join(name)));
        for (name, entry) in existing {
            routers.insert(name.to_string(), open(&data_dir.join(name), &entry.options)?);
        }

        let mut former_channels = BTreeSet::new();
        for router in routers.values() {
            former_channels.extend(router.channels()?);
        }
        // A folder that cannot be listed has no logs that we could have put there.
        for name in any_options.disk.list(data_dir).unwrap_or_default() {
            let dir = data_dir.join(&name);
            if self.channels.contains_key(&name) {
                continue;
            }
            let Some(StrayLog { contents }) = find_stray_log(&dir, any_options) else { continue };
            if self.retired.channels.contains(&name) {
                routers.insert(name, open(&dir, any_options)?);
            } else if let Some(contents) = contents {
                let (has_our_source, dir) = (self.has_source_of(&dir, any_options), dir.display());
                let is_successor =
                    |(_, it): &(_, &ChannelEntry)| it.renamed_from.as_ref() == Some(&name);
                if let Some((successor, _)) = self.channels.iter().find(is_successor) {
                    return Err(Error::Stranded(format!(
                        "{dir} holds {contents}, and cannot be renamed since {} holds a log already; remove that folder if `logweir log verify` shows nothing there that you need, or else give the channel `{successor}` another name",
                        data_dir.join(successor).display()
                    )));
                }
                // Refuse only on a sign that the log is this agent's, since agents may share a folder.
                if former_channels.contains(&name) || !new.is_empty() || has_our_source {
                    return Err(Error::Stranded(format!(
                        "{dir} holds {contents} for a channel named `{name}`, and there is no such channel now; give it that name again, let a new channel take over with `renamed_from = \"{name}\"`, or discard it with `retired_channels = [\"{name}\"]`; if it is another agent's, give this one a `data_dir` of its own"
                    )));
                }
                tracing::warn!("{dir} holds {contents} for a channel that is not configured here");
            }
        }
        Ok(())
    }

    /// Whether the log in `dir` was last fed by a source that is in the roster.
    fn has_source_of(&self, dir: &Path, options: &Options) -> bool {
        let known = Router::sources_in(&*options.disk, dir).unwrap_or_default();
        let mut sources = self.sources.iter().filter(|source| !source.origin.is_empty());
        sources.any(|source| known.get(&source.name).is_some_and(|it| it.origin == source.origin))
    }

    /// Call it after all checks. A log created by a refused start would block a later `renamed_from`.
    pub(super) fn create_channels(&self, data_dir: &Path, routers: &mut Routers) -> Result<()> {
        for (name, entry) in &self.channels {
            if !routers.contains_key(name) {
                routers.insert(name.clone(), open(&data_dir.join(name), &entry.options)?);
            }
        }
        Ok(())
    }

    /// Discards the events of retired channels, and closes tsuccessor logs. Call it after
    /// [`apply`](Self::apply), which takes the progress of the sources that have moved out of them.
    pub(super) fn empty_retired_channels(&self, routers: &mut Routers) -> Result<()> {
        for (name, router) in routers.extract_if(.., |name, _| !self.channels.contains_key(name)) {
            let (channel, mut routes) = (router.channel(), self.routes(&name));
            routes.retired_sinks.extend(channel.status().consumers.into_keys());
            let progress = channel.progress_under("").into_iter();
            routes.progress.extend(progress.map(|(key, _)| (key, Vec::new())));
            router.apply(&routes)?;
            release_removed_sinks(&router)?;
            // A log without consumers keeps everything, so a temporary one acknowledges it all.
            let mut last = channel.consumer(keys::CONSUMER)?;
            last.acknowledge(&last.untaken()?)?;
            drop(last);
            channel.remove_consumer(keys::CONSUMER)?;
            channel.close()?;
            tracing::info!(
                "the channel {name} is retired, and {} can be removed",
                channel.dir().display()
            );
        }
        Ok(())
    }
}

fn open(dir: &Path, options: &Options) -> Result<Router> {
    Ok(Router::new(Channel::open(dir, options.clone())?))
}

/// Renames a log's folder, unless it is renamed already. Opening the log makes its new name durable.
fn rename(disk: &dyn Disk, from: &Path, to: &Path) -> Result<()> {
    if !Inspection::is_log(disk, from) || Inspection::is_log(disk, to) {
        return Ok(());
    }
    let _lock = disk.lock(&from.join("lock")).map_err(|_| LogError::Locked { dir: from.into() })?;
    disk.rename(from, to).or_io("rename", from)?;
    tracing::info!("renamed {} to {}", from.display(), to.display());
    Ok(())
}

/// An agent's log that no process has open, and that belongs to no configured channel.
struct StrayLog {
    /// Describes what the log still holds, if anything.
    contents: Option<String>,
}

fn find_stray_log(dir: &Path, options: &Options) -> Option<StrayLog> {
    if !Inspection::is_log(&*options.disk, dir) {
        return None;
    }
    let inspection = match Inspection::new(dir, options.clone()) {
        Ok(inspection) => inspection,
        Err(LogError::Locked { .. }) => return None,
        Err(_) => return Some(StrayLog { contents: Some("a log that cannot be read".into()) }),
    };
    let mut log = inspection.status();
    let has_keys = log.consumers.remove(keys::CONSUMER).is_some();
    // Skip the log of a load, which has only this consumer and no routes.
    if log.consumers.keys().eq(["load"]) && !inspection.has_routing() {
        return None;
    }
    let backlogs = log.consumers.values().map(|consumer| consumer.backlog);
    let waiting = backlogs.max().unwrap_or(log.kept.end - log.kept.start);
    let has_letters = log.consumers.keys().any(|sink| {
        let files = dead_letters::files(&*options.disk, &dead_letters::folder(dir, sink));
        files.is_ok_and(|files| !files.is_empty())
    });
    let contents = [
        (waiting > 0, format!("{waiting} waiting event{}", if waiting == 1 { "" } else { "s" })),
        (inspection.has_progress(), "the progress of sources".into()),
        (has_letters, "dead letters".into()),
        (has_keys, "idempotency keys".into()),
    ];
    let found = contents.into_iter().find(|(is_there, _)| *is_there).map(|(_, what)| what);
    (found.is_some() || !log.consumers.is_empty()).then_some(StrayLog { contents: found })
}
