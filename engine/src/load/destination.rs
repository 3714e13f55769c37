//! What a load does differently for files and for an index.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

#[cfg(feature = "elasticsearch")]
use logweir_sinks::elasticsearch::{ElasticsearchOptions, ElasticsearchSink};
use logweir_sinks::store::split_url;
use logweir_sinks::{Decode, DecodeOptions, FileSink, FileSinkOptions, Preview, Sink, TallyHandle};
use logweir_wal::disk::Access;
use logweir_wal::{Consumer, Intent, Options};

use super::Load;
use super::released::OldLog;
use crate::error::Context;
use crate::{Error, Result};

/// Someone is waiting for a load, so it does not retry without end as an agent does.
const TROUBLE_MAX: Duration = Duration::from_secs(1);
/// Long enough for a server's restart or failover.
const REMOTE_TROUBLE_MAX: Duration = Duration::from_secs(60);

/// Where a [`Load`] delivers.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Destination {
    /// A table of files, in a folder or in a catalog. They are rolled by size and count only, and a
    /// catalog gets a commit only when the input ends or the log is nearly full.
    Files(Box<FileSinkOptions>),
    /// An index of Elasticsearch or OpenSearch.
    #[cfg(feature = "elasticsearch")]
    Index {
        /// The cluster and the index.
        options: Box<ElasticsearchOptions>,
        /// Whether the inputs are split into lines of text, and not into JSON objects.
        is_text: bool,
    },
}

impl From<FileSinkOptions> for Destination {
    fn from(options: FileSinkOptions) -> Self {
        Self::Files(options.into())
    }
}

#[cfg(feature = "elasticsearch")]
impl From<ElasticsearchOptions> for Destination {
    fn from(options: ElasticsearchOptions) -> Self {
        Self::Index { options: options.into(), is_text: false }
    }
}

impl Destination {
    /// The options of the file sink, or `None` for an index.
    pub fn files(&self) -> Option<&FileSinkOptions> {
        match self {
            Self::Files(options) => Some(options),
            #[cfg(feature = "elasticsearch")]
            Self::Index { .. } => None,
        }
    }

    /// How the inputs are split and decoded.
    pub fn decoding(&self) -> DecodeOptions {
        #[allow(unused_mut, reason = "only an index changes it")]
        let mut decoding = self.files().map(|options| options.decoding.clone()).unwrap_or_default();
        #[cfg(feature = "elasticsearch")]
        if let Self::Index { is_text: true, .. } = self {
            decoding.decode = Decode::Text;
        }
        decoding
    }

    /// The decoding as progress stores it. For delimited input, that is the names of the values.
    pub(super) fn decode_name(&self) -> String {
        let DecodeOptions { decode, fields, delimiter, .. } = self.decoding();
        match decode {
            Decode::Json => "json".into(),
            Decode::Regex => "regex".into(),
            Decode::Delimited => fields.join(&char::from(delimiter).to_string()).to_lowercase(),
            _ => "text".into(),
        }
    }

    /// A file sink infers its schema from all of `preview`.
    pub(super) fn new_sink(
        &self,
        preview: Option<Arc<dyn Preview>>,
    ) -> Result<(TallyHandle, Box<dyn Sink>)> {
        match self.clone() {
            Self::Files(mut options) => {
                options.roll.interval = None;
                options.roll.idle = None;
                // A load publishes as soon as its input ends, and reports any failure then.
                options.watch_interval = None;
                options.preview = preview;
                options.look_ahead_bytes = u64::MAX;
                let sink = FileSink::new(*options)?;
                Ok((sink.tally(), Box::new(sink)))
            }
            #[cfg(feature = "elasticsearch")]
            Self::Index { options, .. } => {
                let sink = ElasticsearchSink::new(*options)?;
                Ok((sink.tally(), Box::new(sink)))
            }
        }
    }
}

/// A destination that has answered, with a sink that inspects it and never delivers.
pub(super) enum OpenDestination<'a> {
    Files(Box<FileSink>, &'a FileSinkOptions),
    #[cfg(feature = "elasticsearch")]
    Index(Box<ElasticsearchSink>, &'a ElasticsearchOptions),
}

impl<'a> OpenDestination<'a> {
    /// Fails at once if the destination does not answer, or its table contradicts the options.
    pub(super) fn open(destination: &'a Destination) -> Result<Self> {
        match destination {
            Destination::Files(options) => {
                let sink = FileSink::new(*options.clone())?;
                if options.catalog().is_none() {
                    sink.store().reach(&sink.root()).or_io("reach", sink.root())?;
                }
                sink.check_tables()?;
                Ok(Self::Files(sink.into(), options))
            }
            #[cfg(feature = "elasticsearch")]
            Destination::Index { options, .. } => {
                let sink = ElasticsearchSink::new(*options.clone())?;
                sink.check_any_endpoint().map_err(Error::Unreachable)?;
                Ok(Self::Index(sink.into(), options))
            }
        }
    }

    fn local_root(&self) -> Option<String> {
        match self {
            Self::Files(sink, _) => Some(sink.root()).filter(|root| split_url(root).is_none()),
            #[cfg(feature = "elasticsearch")]
            Self::Index(..) => None,
        }
    }

    pub(super) fn trouble_max(&self) -> Duration {
        let has_metastore = matches!(self, Self::Files(_, options) if options.metastore.is_some());
        self.local_root().filter(|_| !has_metastore).map_or(REMOTE_TROUBLE_MAX, |_| TROUBLE_MAX)
    }

    pub(super) fn has_catalog(&self) -> bool {
        matches!(self, Self::Files(_, options) if options.catalog().is_some())
    }

    pub(super) fn create_data_dir(&self, load: &Load) -> Result<PathBuf> {
        let dir = load.data_dir.clone().map_or_else(|| self.default_data_dir(), Ok)?;
        match Options::default().disk.create_dirs(&dir, Access::Owner) {
            // Whoever may write to a catalog need not be allowed to write beside it.
            Err(cause) if self.has_catalog() && load.data_dir.is_none() => {
                Err(Error::Invalid(format!(
                    "cannot create {} for the load's progress: {cause}; name another folder with the option `data_dir`",
                    dir.display()
                )))
            }
            created => created.or_io("create", &dir).map(|()| dir),
        }
    }

    fn default_data_dir(&self) -> Result<PathBuf> {
        if let Some(catalog) = self.local_root().filter(|_| self.has_catalog()) {
            // Engines take every folder in a catalog for a namespace, even a hidden one.
            let catalog = canonical(&catalog);
            let (parent, name) = catalog.rsplit_once('/').unwrap_or_default();
            return Ok(format!("{parent}/.{name}.logweir").into());
        }
        let parent = self.local_root().map(PathBuf::from).or_else(std::env::home_dir);
        let problem = "there is no home folder to keep the progress in; give the option `data_dir`";
        Ok(parent.ok_or(Error::Invalid(problem.into()))?.join(".logweir"))
    }

    /// The name of this destination's log in `data_dir`. It is the same for every spelling,
    /// partitioning and format of the same tables.
    pub(super) fn log_name(&self, data_dir: &Path) -> String {
        let key = match self {
            Self::Files(sink, _) if self.has_catalog() => {
                format!("{}\0{}\0catalog", canonical(&sink.root()), sink.table_pattern())
            }
            Self::Files(sink, _) => {
                let root = canonical(&sink.root());
                // A log under the root is not named after it, so that the whole folder can be moved.
                let is_under_root = canonical(&data_dir.to_string_lossy())
                    == canonical(&format!("{root}/.logweir"));
                format!("{}\0{}", if is_under_root { "" } else { &root }, sink.table_pattern())
            }
            #[cfg(feature = "elasticsearch")]
            Self::Index(sink, options) => {
                format!("{}\0{}\0{}", sink.endpoints().join(" "), options.index, options.action)
            }
        };
        hashed(&format!("table\0{key}"))
    }

    /// The logs that release 0.1.0 would have used for this template. This decoding's comes first.
    pub(super) fn old_logs(&self, load: &Load) -> Vec<OldLog> {
        let place = match self {
            Self::Files(..) if self.has_catalog() => return Vec::new(),
            Self::Files(sink, options) => {
                let is_under_root = load.data_dir.is_none() && self.local_root().is_some();
                let root = if is_under_root { String::new() } else { sink.root() };
                [&root, &sink.pattern(), options.format.extension()].join("\0")
            }
            #[cfg(feature = "elasticsearch")]
            Self::Index(sink, options) => {
                let id = options.id.as_deref().unwrap_or_default();
                format!("{} {} {} {id}", sink.endpoints().join(" "), options.index, options.action)
            }
        };
        let current = load.destination.decode_name();
        let others =
            ["json", "text", "regex"].map(String::from).into_iter().filter(|it| *it != current);
        let log = |decode: String| OldLog {
            name: hashed(&format!("{place}\0{decode}")),
            is_current: decode == current,
            decode,
        };
        [current.clone()].into_iter().chain(others).map(log).collect()
    }

    /// Whether the destination is known to be empty.
    pub(super) fn is_empty(&self, log: &Consumer) -> Result<bool> {
        match self {
            Self::Files(sink, _) => {
                sink.has_no_files(log).map_err(|error| Error::Stalled(error.into()))
            }
            #[cfg(feature = "elasticsearch")]
            Self::Index(sink, _) => Ok(sink.has_no_documents()),
        }
    }

    /// Says which tables of a catalog may have lost rows of earlier loads.
    pub(super) fn lost_commits(&self, log: &Consumer) -> Result<Vec<String>> {
        match self {
            Self::Files(sink, _) if self.has_catalog() => {
                sink.lost_commits(log).map_err(|error| Error::Stalled(error.into()))
            }
            _ => Ok(Vec::new()),
        }
    }

    /// Removes the staged file of a withdrawn intent. A failure is harmless, as readers skip it.
    pub(super) fn remove_unpublished(&self, intent: &Intent) {
        let note = serde_json::from_slice::<serde_json::Value>(&intent.note).unwrap_or_default();
        if let (Self::Files(sink, _), Some(path)) = (self, note["temporary"].as_str())
            && path.starts_with(&format!("{}/", sink.root()))
        {
            let _ = sink.store().remove(path);
        }
    }
}

fn hashed(key: &str) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(key.as_bytes()))
}

/// The canonical spelling of a folder's path or URL. The folder need not exist.
fn canonical(folder: &str) -> String {
    if let Some((address, path)) = split_url(folder) {
        let address = address.to_lowercase().replacen("s3a:", "s3:", 1);
        return format!("{}{path}", address.strip_suffix(":8020").unwrap_or(&address));
    }
    let mut real = PathBuf::new();
    for name in std::path::absolute(folder).unwrap_or_default().components() {
        match name {
            std::path::Component::ParentDir => _ = real.pop(),
            name => real.push(name),
        }
        real = real.canonicalize().unwrap_or(real);
    }
    real.to_string_lossy().into()
}

#[cfg(test)]
mod tests {
    use super::canonical;

    #[test]
    fn a_remote_folder_has_one_spelling() {
        assert_eq!(canonical("s3a://lake/Web"), canonical("s3://lake/Web"));
        assert_eq!(canonical("hdfs://Name:8020/web"), canonical("hdfs://name/web"));
        assert_ne!(canonical("s3://lake/Web"), canonical("s3://lake/web"));
    }
}
