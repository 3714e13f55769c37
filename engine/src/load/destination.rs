//! What a load does differently for files and for an index.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

#[cfg(feature = "elasticsearch")]
use logweir_sinks::elasticsearch::{ElasticsearchOptions, ElasticsearchSink};
use logweir_sinks::store::split_url;
use logweir_sinks::{Decode, FileSink, Preview, Sink, TallyHandle};
use logweir_wal::{Consumer, Intent};

use super::Load;
use super::released::OldLog;
use crate::error::Context;
use crate::{Error, Result};

/// Someone is waiting for a load, so it does not retry without end as an agent does.
const TROUBLE_MAX: Duration = Duration::from_secs(1);
/// Long enough for a server's restart or failover.
const REMOTE_TROUBLE_MAX: Duration = Duration::from_secs(60);

pub(super) enum Destination {
    Files(Box<FileSink>),
    #[cfg(feature = "elasticsearch")]
    Index(Box<ElasticsearchSink>, Box<ElasticsearchOptions>),
}

impl Destination {
    /// Fails at once if the destination does not answer, or its table contradicts the settings.
    pub(super) fn reach(load: &Load) -> Result<Self> {
        #[cfg(feature = "elasticsearch")]
        if let Some(options) = &load.index {
            let sink = ElasticsearchSink::new(options.clone())?;
            sink.check_any_endpoint().map_err(Error::Unreachable)?;
            return Ok(Self::Index(sink.into(), options.clone().into()));
        }
        let sink = FileSink::new(load.sink.clone())?;
        sink.store().reach(&sink.root()).or_io("reach", sink.root())?;
        sink.check_tables()?;
        Ok(Self::Files(sink.into()))
    }

    fn local_root(&self) -> Option<String> {
        match self {
            Self::Files(sink) => Some(sink.root()).filter(|root| split_url(root).is_none()),
            #[cfg(feature = "elasticsearch")]
            Self::Index(..) => None,
        }
    }

    pub(super) fn trouble_max(&self) -> Duration {
        self.local_root().map_or(REMOTE_TROUBLE_MAX, |_| TROUBLE_MAX)
    }

    pub(super) fn data_dir(&self, load: &Load) -> Result<PathBuf> {
        let homeless =
            "there is no home folder to keep the progress in; give the option `data_dir`";
        Ok(match (&load.data_dir, self.local_root()) {
            (Some(data_dir), _) => data_dir.clone(),
            (None, Some(root)) => Path::new(&root).join(".logweir"),
            (None, None) => {
                std::env::home_dir().ok_or(Error::Invalid(homeless.into()))?.join(".logweir")
            }
        })
    }

    /// The name in `data_dir` of the log of this destination's tables, however they are spelled,
    /// partitioned and written.
    pub(super) fn log_name(&self, data_dir: &Path) -> String {
        let key = match self {
            Self::Files(sink) => {
                let root = canonical(&sink.root());
                // Under the root, the key leaves the root out, so that the whole folder can be moved.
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

    /// The logs that release 0.1.0 would have used for this template, that of this decoding first.
    pub(super) fn old_logs(&self, load: &Load) -> Vec<OldLog> {
        let place = match self {
            Self::Files(sink) => {
                let is_under_root = load.data_dir.is_none() && self.local_root().is_some();
                let root = if is_under_root { String::new() } else { sink.root() };
                [&root, &sink.pattern(), load.sink.format.extension()].join("\0")
            }
            #[cfg(feature = "elasticsearch")]
            Self::Index(sink, options) => {
                let (endpoints, id) =
                    (sink.endpoints().join(" "), options.id.as_deref().unwrap_or_default());
                format!("{endpoints} {} {} {id}", options.index, options.action)
            }
        };
        let current = decode_name(load);
        let others =
            ["json", "text", "regex"].map(String::from).into_iter().filter(|it| *it != current);
        let log = |decode: String| OldLog {
            name: hashed(&format!("{place}\0{decode}")),
            is_current: decode == current,
            decode,
        };
        [current.clone()].into_iter().chain(others).map(log).collect()
    }

    /// Whether it is known to hold nothing.
    pub(super) fn is_empty(&self, log: &Consumer) -> Result<bool> {
        match self {
            Self::Files(sink) => {
                sink.has_no_files(log).map_err(|error| Error::Stalled(error.into()))
            }
            #[cfg(feature = "elasticsearch")]
            Self::Index(sink, _) => Ok(sink.has_no_documents()),
        }
    }

    /// Whether it can take events and stay empty.
    pub(super) fn may_hide_rows(&self) -> bool {
        !matches!(self, Self::Files(_))
    }

    /// Removes the temporary file of an intent that was withdrawn. One that stays is hidden anyway.
    pub(super) fn remove_unpublished(&self, intent: &Intent) {
        let note = serde_json::from_slice::<serde_json::Value>(&intent.note).unwrap_or_default();
        if let (Self::Files(sink), Some(path)) = (self, note["temporary"].as_str())
            && path.starts_with(&format!("{}/", sink.root()))
        {
            let _ = sink.store().remove(path);
        }
    }

    pub(super) fn sink(
        &self,
        load: &Load,
        input: Option<Arc<dyn Preview>>,
    ) -> Result<(TallyHandle, Box<dyn Sink>)> {
        match self {
            Self::Files(_) => {
                let mut options = load.sink.clone();
                (options.roll.interval, options.roll.idle) = (None, None);
                (options.preview, options.look_ahead_bytes) = (input, u64::MAX);
                let sink = FileSink::new(options)?;
                Ok((sink.tally(), Box::new(sink)))
            }
            #[cfg(feature = "elasticsearch")]
            Self::Index(_, options) => {
                let sink = ElasticsearchSink::new(ElasticsearchOptions::clone(options))?;
                Ok((sink.tally(), Box::new(sink)))
            }
        }
    }
}

/// The decoding, with the names of delimited values.
pub(super) fn decode_name(Load { sink, .. }: &Load) -> String {
    match sink.decoding.decode {
        Decode::Json => "json".into(),
        Decode::Regex => "regex".into(),
        Decode::Delimited => sink
            .decoding
            .fields
            .join(&char::from(sink.decoding.delimiter).to_string())
            .to_lowercase(),
        _ => "text".into(),
    }
}

fn hashed(key: &str) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(key.as_bytes()))
}

/// One spelling for all that name the same folder, which need not exist.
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
