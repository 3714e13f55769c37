//! A copy of a configuration that can reach nothing but a scratch folder, the loopback network,
//! a new folder on each remote store, and new namespaces in each REST catalog.
//!
//! Only what is known to be harmless is copied. Any other kind of source, sink or section is
//! refused, so a feature that the agent gains later cannot reach real data through this copy.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use logweir::config::{Config, DEFAULT_CHANNEL};
use logweir::sinks::FileSink;
use logweir::sinks::store::split_url;
use toml::{Table, Value};

use super::catalog::{Catalog, RestCatalog};
use super::feed::{self, Feed};
use super::fields::Fields;
use super::remote::Remote;
use crate::findings::InUse;

/// The folder, beside the copy, under which the agent writes everything.
pub(super) const DISK: &str = "disk";
const TOP_KEYS: [&str; 8] = [
    "data_dir",
    "stop_timeout",
    "retired_channels",
    "retired_sources",
    "retired_sinks",
    "channels",
    "sources",
    "sinks",
];

/// The configuration to test, with its folders and addresses replaced by harmless ones.
#[derive(Debug, Clone)]
pub struct Setup {
    top: Table,
    pub(super) sources: Vec<Source>,
    pub(super) sinks: Vec<Sink>,
    pub(super) fields: Fields,
}

#[derive(Debug, Clone)]
pub(super) struct Source {
    pub feed: Arc<dyn Feed>,
    pub channel: String,
}

#[derive(Debug, Clone)]
pub(super) struct Sink {
    pub name: String,
    pub channel: String,
    pub in_use: InUse,
    pub remote: Option<Remote>,
    /// Only for an Iceberg sink.
    pub catalog: Option<Catalog>,
    /// The configured path, in a form that can be appended to another folder.
    below: String,
}

impl Sink {
    pub(super) fn log_dir(&self, scratch: &Path) -> PathBuf {
        scratch.join(DISK).join("data").join(&self.channel)
    }

    /// The key that says where the sink writes, and its value for one run.
    fn destination(&self, run: &str) -> (&'static str, String) {
        let folder = match &self.remote {
            Some(remote) => remote.url(run, &self.name).replace('%', "%%"),
            None => format!("{DISK}/out/{}", self.name),
        };
        let (key, value) = match &self.catalog {
            None => ("path", folder + &self.below),
            Some(Catalog::Folder) => ("catalog", folder),
            Some(Catalog::Rest(rest)) => ("table", rest.table(run, &self.name)),
        };
        (key, value.replace("${", "$${"))
    }

    /// Where its files, or the copies of remote ones, and its dead letters lie.
    pub(super) fn dirs(&self, scratch: &Path) -> [PathBuf; 2] {
        [scratch.join(DISK).join("out"), self.log_dir(scratch).join("dead-letters")]
            .map(|dir| dir.join(&self.name))
    }
}

impl Default for Setup {
    /// A small log, quick rolls, and an ORC and a text sink.
    fn default() -> Self {
        Self::copy(include_str!("default.toml"), "default.toml".as_ref())
            .expect("the built-in configuration is valid")
    }
}

impl Setup {
    /// Copies a configuration file. Nothing that the file names is touched.
    pub fn read(file: &Path) -> Result<Self> {
        let text =
            fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
        Self::copy(&text, file)
    }

    /// A small log, and two Iceberg sinks with quick commits. `catalog` is the URL of a REST
    /// catalog, or `folder`.
    pub fn with_catalog(catalog: &str) -> Result<Self> {
        ensure!(
            catalog == "folder" || catalog.contains("://"),
            "`{catalog}` is no catalog to test; give `folder`, or the URL of a REST catalog"
        );
        let catalog = Value::from(catalog).to_string();
        let text = include_str!("iceberg.toml").replace("\"folder\"", &catalog);
        Self::copy(&text, "iceberg.toml".as_ref())
    }

    /// How the names of the new namespaces in REST catalogs start. Those are never removed.
    pub fn namespace_prefix(&self) -> Option<&str> {
        self.rest_catalog().map(|catalog| catalog.prefix.as_str())
    }

    fn rest_catalog(&self) -> Option<&RestCatalog> {
        self.sinks.iter().find_map(|sink| match &sink.catalog {
            Some(Catalog::Rest(rest)) => Some(rest),
            _ => None,
        })
    }

    /// The new folders on HDFS and S3 under which trials write. They are never removed.
    pub fn remote_folders(&self) -> BTreeSet<&str> {
        self.remotes().map(|remote| remote.folder.as_str()).collect()
    }

    /// The longest of the stores' settling times.
    pub(super) fn settling_time(&self) -> Duration {
        self.remotes().map(|remote| remote.store.settling_time()).max().unwrap_or_default()
    }

    pub(super) fn is_remote(&self) -> bool {
        self.remotes().next().is_some() || self.rest_catalog().is_some()
    }

    /// Whether a source fetches its events, and so may lag behind what is acknowledged.
    pub(super) fn is_pulled(&self) -> bool {
        self.sources.iter().any(|source| source.feed.is_pulled())
    }

    fn remotes(&self) -> impl Iterator<Item = &Remote> {
        self.sinks.iter().filter_map(|sink| sink.remote.as_ref())
    }

    /// Writes the copy into a folder, where its relative paths then start. Returns its name.
    /// `redirect` must move each source away from what the original reads.
    pub(super) fn write(
        &self,
        scratch: &Path,
        run: &str,
        mut redirect: impl FnMut(&Source, &mut Table) -> Result<()>,
    ) -> Result<PathBuf> {
        let (file, mut top) = (scratch.join("agent.toml"), self.top.clone());
        for ((name, table), source) in tables(&mut top, "sources").zip(&self.sources) {
            redirect(source, table).with_context(|| format!("cannot feed the source {name}"))?;
        }
        for ((_, table), sink) in tables(&mut top, "sinks").zip(&self.sinks) {
            let (key, value) = sink.destination(run);
            table.insert(key.into(), value.into());
        }
        fs::write(&file, top.to_string())
            .with_context(|| format!("cannot write {}", file.display()))?;
        Ok(file)
    }

    fn copy(text: &str, file: &Path) -> Result<Self> {
        // The agent's own messages name the line, and its checks make the rest of this simple.
        let config = Config::parse(text, file)?;
        let base_dir = std::path::absolute(file)?.with_file_name("");
        Self::move_all(text.parse()?, &config, &base_dir)
            .with_context(|| format!("{} cannot be tested", file.display()))
    }

    fn move_all(mut top: Table, config: &Config, base_dir: &Path) -> Result<Self> {
        // The admin server stores nothing, and its port may be a running agent's.
        top.remove("admin");
        if let Some(key) = top.keys().find(|key| !TOP_KEYS.contains(&key.as_str())) {
            bail!("the harness cannot move `{key}` into its scratch folder; leave it out");
        }
        top.insert("data_dir".into(), format!("{DISK}/data").into());
        let first_channel = tables(&mut top, "channels").next().map(|(name, _)| name.clone());
        let only_channel = first_channel.unwrap_or(DEFAULT_CHANNEL.into());
        let channel_of = |table: &Table| value(table, "channel").unwrap_or(only_channel.clone());

        let (mut sources, mut sinks, mut fields) = (Vec::new(), Vec::new(), Fields::default());
        for ((name, table), number) in tables(&mut top, "sources").zip(0..) {
            let feed =
                feed::adopt(table, number, base_dir).with_context(|| format!("source {name}"))?;
            sources.push(Source { feed, channel: channel_of(table) });
        }
        let folder_name = unique_name();
        for (name, table) in tables(&mut top, "sinks") {
            let channel = channel_of(table);
            ensure!(
                sources.iter().any(|source| source.channel == channel),
                "no source feeds the channel `{channel}`; add one with type = \"http\""
            );
            let below =
                follow_sink(name, table, &mut fields).with_context(|| format!("sink {name}"))?;
            anchor_hdfs_files(table, base_dir);
            let options = config.sink_options(Some(name))?.remove(0);
            let in_use = (options.in_use_prefix.clone(), options.in_use_suffix.clone());
            let moved = |catalog| Catalog::new(catalog, &options.path, &folder_name);
            let catalog = options.catalog().map(moved).transpose();
            let catalog = catalog.with_context(|| format!("sink {name}"))?;
            let configured = FileSink::new(options)?;
            let is_remote = catalog.is_none() && split_url(&configured.root()).is_some();
            let remote = is_remote.then(|| Remote::new(&configured, &folder_name));
            let in_use = InUse(Some(in_use));
            sinks.push(Sink { name: name.clone(), channel, in_use, remote, catalog, below });
        }
        Ok(Self { top, sources, sinks, fields })
    }
}

/// Random whatever the seed, so that a replay gets a folder of its own.
pub(super) fn unique_name() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}

/// Checks that the harness can find its events in the sink's output, and returns the path to put
/// below a new folder.
fn follow_sink(name: &str, table: &Table, fields: &mut Fields) -> Result<String> {
    ensure!(
        ["files", "iceberg"].contains(&feed::type_of(table).as_str()),
        "the harness can test only the types `files` and `iceberg` here; leave this one out"
    );
    ensure!(
        !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '_')),
        "its name becomes a folder's; use only letters, digits, `-` and `_`"
    );
    if let Some(key) =
        ["location", "warehouse", "prefix"].iter().find(|it| table.contains_key(**it))
    {
        bail!("the harness uses only the catalog's default warehouse; leave `{key}` out");
    }
    let path = value(table, "path").unwrap_or_default();
    let path = split_url(&path).map_or(path.as_str(), |(_, path)| path);
    let prefix = value(table, "file_prefix").unwrap_or_default();
    ensure!(!prefix.contains('/'), "its file_prefix names a folder; move that into its path");
    fields.add_template(path)?;
    fields.add_template(&prefix)?;
    fields.add_template(&value(table, "table").unwrap_or_default())?;
    value(table, "time_field").map_or(Ok(()), |field| fields.add_time(&field))?;

    // Keep every folder, since folders name tables. A leading dot could hide one or lead out, as
    // `..` does.
    let folders = path.split('/').filter(|folder| !matches!(*folder, "" | "."));
    Ok(folders
        .flat_map(|folder| [if folder.starts_with('.') { "/dot" } else { "/" }, folder])
        .collect())
}

/// These files are only read, so the copied configuration names the originals.
fn anchor_hdfs_files(sink: &mut Table, base_dir: &Path) {
    let Some(hdfs) = sink.get_mut("hdfs").and_then(Value::as_table_mut) else { return };
    for key in ["conf_dir", "kerberos_keytab"] {
        if let Some(path) = value(hdfs, key) {
            let path = base_dir.join(path).to_string_lossy().replace("${", "$${");
            hdfs.insert(key.into(), path.into());
        }
    }
}

/// The tables `[key.NAME]`.
fn tables<'a>(top: &'a mut Table, key: &str) -> impl Iterator<Item = (&'a String, &'a mut Table)> {
    let named = top.get_mut(key).and_then(Value::as_table_mut).into_iter().flatten();
    named.filter_map(|(name, value)| Some((name, value.as_table_mut()?)))
}

/// A value as the agent would read it, with each `${NAME}` replaced.
pub(super) fn value(table: &Table, key: &str) -> Option<String> {
    let value = table.get(key)?;
    let Some(mut rest) = value.as_str() else { return Some(value.to_string()) };
    let mut text = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        let (replacement, after) = match after.split_once('}') {
            Some((name, after)) if !before.ends_with('$') => {
                (std::env::var(name).unwrap_or_default(), after)
            }
            _ => ("{".into(), after),
        };
        text.extend([before, &replacement]);
        rest = after;
    }
    Some(text + rest)
}
