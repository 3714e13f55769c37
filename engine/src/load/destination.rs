//! What a load does differently for files and for an index.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

#[cfg(feature = "elasticsearch")]
use logweir_sinks::elasticsearch::ElasticsearchSink;
use logweir_sinks::store::split_url;
use logweir_sinks::{Decode, FileId, FileSink, Preview, Sink, TallyHandle};
use logweir_wal::{Consumer, Position};

use super::Load;
use crate::error::Context;
use crate::{Error, Result};

/// Someone is waiting for a load, so it does not retry without end as an agent does.
const TROUBLE_MAX: Duration = Duration::from_secs(1);
/// Long enough for a server's restart or failover.
const REMOTE_TROUBLE_MAX: Duration = Duration::from_secs(60);

pub(super) enum Destination {
    Files(Box<FileSink>),
    #[cfg(feature = "elasticsearch")]
    Index(Box<ElasticsearchSink>, String),
}

impl Destination {
    /// Fails at once if the destination does not answer.
    pub(super) fn reach(load: &Load) -> Result<Self> {
        #[cfg(feature = "elasticsearch")]
        if let Some(options) = &load.index {
            let sink = ElasticsearchSink::new(options.clone())?;
            let tried = sink.try_endpoints().into_iter().reduce(Result::or);
            tried.transpose().map_err(|error| Error::Pipeline(error.to_string()))?;
            let (id, action) = (options.id.as_deref().unwrap_or_default(), &options.action);
            let name = format!("{} {} {action} {id}", sink.endpoints().join(" "), options.index);
            return Ok(Self::Index(sink.into(), name));
        }
        let sink = FileSink::new(load.sink.clone())?;
        sink.store().reach(&sink.root()).or_io("reach", sink.root())?;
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

    /// The data folder, and the name in it of this destination's log.
    pub(super) fn log_place(&self, load: &Load) -> Result<(PathBuf, String)> {
        let homeless = || {
            Error::Pipeline(
                "there is no home folder to keep the progress in; give --data-dir".into(),
            )
        };
        let data_dir = match (&load.data_dir, self.local_root()) {
            (Some(data_dir), _) => data_dir.clone(),
            (None, Some(root)) => Path::new(&root).join(".logweir"),
            (None, None) => std::env::home_dir().ok_or_else(homeless)?.join(".logweir"),
        };
        let decode = match load.sink.decode {
            Decode::Json => "json".into(),
            Decode::Regex => "regex".into(),
            // Lines that a killed load left in the log must never be read under other names.
            Decode::Delimited => {
                load.sink.fields.join(&char::from(load.sink.delimiter).to_string()).to_lowercase()
            }
            _ => String::from("text"),
        };
        let key = match self {
            Self::Files(sink) => {
                // Under the root, the key leaves the root out, so that the whole folder can be moved.
                let is_under_root = load.data_dir.is_none() && self.local_root().is_some();
                let root = if is_under_root { String::new() } else { sink.root() };
                [&root, &sink.pattern(), load.sink.format.extension(), &decode].join("\0")
            }
            #[cfg(feature = "elasticsearch")]
            Self::Index(_, name) => format!("{name}\0{decode}"),
        };
        Ok((data_dir, format!("{:016x}", xxhash_rust::xxh3::xxh3_64(key.as_bytes()))))
    }

    /// The first positions of the files that this log's loads published, if there are files.
    pub(super) fn file_starts(&self, log: &Consumer) -> Result<Option<Vec<Position>>> {
        let files = match (self, self.local_root()) {
            (_, Some(root)) => {
                let found = crate::cat::visible_files(root.as_ref()).flatten();
                found.map(|file| file.file_name().to_string_lossy().into()).collect()
            }
            (Self::Files(sink), None) => {
                sink.store().visible_files(&sink.root()).or_io("list", sink.root())?
            }
            #[cfg(feature = "elasticsearch")]
            (Self::Index(..), None) => return Ok(None),
        };
        let ids =
            files.iter().filter_map(|file| FileId::published_by(log, file.rsplit('/').next()?));
        Ok(Some(ids.map(|id| id.first_position).collect()))
    }

    pub(super) fn into_sink(
        self,
        load: &Load,
        input: Arc<dyn Preview>,
    ) -> Result<(TallyHandle, Box<dyn Sink>)> {
        match self {
            Self::Files(_) => {
                let mut options = load.sink.clone();
                (options.roll.interval, options.roll.idle) = (None, None);
                (options.preview, options.look_ahead_bytes) = (Some(input), u64::MAX);
                let sink = FileSink::new(options)?;
                Ok((sink.tally(), Box::new(sink)))
            }
            #[cfg(feature = "elasticsearch")]
            Self::Index(sink, _) => Ok((sink.tally(), sink)),
        }
    }
}
