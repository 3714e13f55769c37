//! Reads the top level of a configuration file, and the keys that all sources or all sinks have.

use std::path::{Path, PathBuf};

use logweir_sinks::internal::read_route;
use logweir_sinks::settings::{Document, Section, values};
use logweir_wal::{OnDamage, Options};

use super::roster::{ChannelEntry, Channels, Retired, check_channel_name, resolve_channel};
use super::{
    ComponentTypes, Config, ConfiguredSink, ConfiguredSource, DEFAULT_CHANNEL, STOP_TIMEOUT,
    overlap,
};
use crate::error::Context;
use crate::{Error, Result, admin, interceptor};

const LOG_BYTES_MIN: u64 = 64 << 10;

impl Config {
    /// Reads and checks a file. `${NAME}` in a value reads the environment.
    pub fn read(file: impl AsRef<Path>) -> Result<Self> {
        Self::read_with(file, &ComponentTypes::default())
    }

    /// Reads and checks a file whose sources and sinks may have types of your own.
    pub fn read_with(file: impl AsRef<Path>, types: &ComponentTypes) -> Result<Self> {
        let file = file.as_ref();
        Self::parse_with(&std::fs::read_to_string(file).or_io("read", file)?, file, types)
    }

    /// Checks `text` as the contents of `file`. Errors name `file`, and relative paths start at its
    /// folder.
    pub fn parse(text: &str, file: &Path) -> Result<Self> {
        Self::parse_with(text, file, &ComponentTypes::default())
    }

    fn parse_with(text: &str, file: &Path, types: &ComponentTypes) -> Result<Self> {
        let document = Document::parse(text, file)?;
        let mut top = document.top();
        let mut config = Self {
            data_dir: data_dir(&mut top)?,
            stop_timeout: top.value("stop_timeout", values::duration)?.unwrap_or(STOP_TIMEOUT),
            retired: Retired {
                channels: top.list("retired_channels")?.into_iter().collect(),
                sources: top.list("retired_sources")?.into_iter().collect(),
                sinks: top.list("retired_sinks")?.into_iter().collect(),
            },
            channels: Channels::new(),
            sources: Vec::new(),
            sinks: Vec::new(),
            admin: None,
        };
        let (channels, sources) = (top.tables("channels")?, top.tables("sources")?);
        let (sinks, admin) = (top.tables("sinks")?, top.table("admin")?);
        top.finish()?;

        for (name, mut table) in channels {
            check_channel_name(&name).map_err(|problem| table.error("", problem))?;
            config.channels.insert(name, channel(&mut table)?);
        }
        if config.channels.is_empty() {
            config.channels.insert(DEFAULT_CHANNEL.into(), ChannelEntry::default());
        }
        for (name, mut table) in sources {
            config.add_source(name, &mut table, types)?;
        }
        for (name, mut table) in sinks {
            config.add_sink(name, &mut table, types)?;
        }
        if let Some(mut table) = admin {
            config.admin = Some(admin::keys::read(&mut table)?);
        }
        config.check_whole().map_err(|(key, problem)| top.error(&key, problem))?;
        Ok(config)
    }

    fn add_source(
        &mut self,
        name: String,
        table: &mut Section<'_>,
        types: &ComponentTypes,
    ) -> Result<()> {
        let (kind, read) = component_type(table, &types.sources)?;
        let channel = table.value("channel", values::text)?;
        let renamed_from = table.value("renamed_from", values::text)?;
        let interceptors = interceptor::keys::read(table)?;
        let settings = read(table).map_err(|error| match error {
            Error::Setting { key, problem } => table.error(&key, problem).into(),
            other => other,
        })?;
        table.finish()?;
        self.sources.push(ConfiguredSource {
            name,
            channel: self.channel_of(table, channel)?,
            kind,
            settings,
            interceptors,
            renamed_from,
            fingerprint: table.fingerprint(),
        });
        Ok(())
    }

    fn add_sink(
        &mut self,
        name: String,
        table: &mut Section<'_>,
        types: &ComponentTypes,
    ) -> Result<()> {
        let (_, read) = component_type(table, &types.sinks)?;
        let channel = table.value("channel", values::text)?;
        let route = read_route(table, &Vec::from_iter(self.sources.iter().map(|it| &*it.name)))?;
        let settings = read(table).map_err(|error| table.locate(error))?;
        table.finish()?;
        settings.build().map_err(|error| table.locate(error))?;
        let (channel, fingerprint) = (self.channel_of(table, channel)?, table.fingerprint());
        self.sinks.push(ConfiguredSink { name, channel, settings, route, fingerprint });
        Ok(())
    }

    fn channel_of(&self, table: &Section<'_>, named: Option<String>) -> Result<String> {
        Ok(resolve_channel(named, &self.channels).map_err(|it| table.error("channel", it))?)
    }

    /// Checks that the parts fit together. The error is a key, and what is wrong with it.
    fn check_whole(&self) -> Result<(), (String, String)> {
        for channel in self.channels.keys() {
            if self.sinks.iter().all(|sink| sink.channel != *channel) {
                let problem = format!(
                    "no sink reads the channel `{channel}`, so it would only fill up; add one, such as [sinks.lake] with type = \"files\" and a path"
                );
                return Err(("sinks".into(), problem));
            }
        }
        self.roster()
            .check_sinks()
            .map_err(|(name, problem)| (format!("sinks.{name}"), problem))?;
        overlap::check_tables(&self.sinks)?;
        overlap::check_loops(&self.sources, &self.sinks, &self.data_dir)
    }

    /// Reads only the key `data_dir`, so the other keys may be wrong.
    pub(crate) fn read_data_dir(file: &Path) -> Option<PathBuf> {
        let text = std::fs::read_to_string(file).ok()?;
        data_dir(&mut Document::parse(&text, file).ok()?.top()).ok()
    }
}

/// The row of `types` that the key `type` names.
fn component_type<Read: Copy>(
    table: &mut Section<'_>,
    types: &[(&'static str, Read)],
) -> Result<(&'static str, Read)> {
    let choices = Vec::from_iter(types.iter().map(|row| (row.0, *row)));
    let row = table.value("type", |text| values::choice(text, &choices))?;
    table.refuse_near_miss_of("type")?;
    Ok(table.require("type", row, &format!("\"{}\"", types[0].0))?)
}

fn data_dir(top: &mut Section<'_>) -> Result<PathBuf> {
    let base_dir = top.base_dir();
    Ok(top.value("data_dir", values::path(base_dir))?.unwrap_or(base_dir.join("data")))
}

fn channel(table: &mut Section<'_>) -> Result<ChannelEntry> {
    let mut options = Options::default();
    table.set("max_size", &mut options.bytes_max, |text| {
        values::size_from::<u64>(text, LOG_BYTES_MIN)
    })?;
    table.set("segment_size", &mut options.segment_bytes, |text| {
        values::size_from::<u64>(text, LOG_BYTES_MIN / 8)
    })?;
    table.set("min_free_space", &mut options.free_bytes_min, values::size)?;
    table.set("on_damage", &mut options.on_damage, |text| {
        values::choice(text, &[("skip", OnDamage::Skip), ("stop", OnDamage::Stop)])
    })?;
    let renamed_from =
        table.value("renamed_from", |text| check_channel_name(text).map(|()| text.to_owned()))?;
    table.finish()?;
    Ok(ChannelEntry { options, renamed_from })
}
