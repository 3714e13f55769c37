//! The types of sink, and what a configuration needs to know of each.

use std::fmt::Debug;
use std::path::Path;
use std::sync::Arc;

use logweir_sinks::{BoxError, FileSinkOptions, Sink};

use super::section::Section;
use crate::Result;

pub(super) const IT_WORKS: &str = "it works";

/// A sink's checked settings.
pub(crate) trait SinkSettings: Debug + Send + Sync {
    /// Where its events go, for people to read. No secret is in it.
    fn destination(&self) -> String;

    /// The same for two sinks only if they deliver to the same place. The log stores it.
    fn destination_key(&self) -> String {
        self.destination()
    }

    /// Touches neither files nor the network.
    fn build(&self) -> Result<Box<dyn Sink>>;

    fn try_destination(&self) -> Result<(), BoxError>;

    /// Tries the destination, and says what that showed. A trial that stops short of a delivery
    /// must say so here.
    fn report_trial(&self) -> Result<String, BoxError> {
        self.try_destination().map(|()| IT_WORKS.into())
    }

    fn as_files(&self) -> Option<&FileSinkOptions> {
        None
    }
}

/// Reads the keys that one type has. Relative paths start at the folder.
pub(super) type Read<T> = fn(&mut Section<'_>, &Path) -> Result<Arc<T>>;

pub(super) const TYPES: &[(&str, Read<dyn SinkSettings>)] = &[
    ("files", super::files::read),
    #[cfg(feature = "elasticsearch")]
    ("elasticsearch", super::elasticsearch::read),
    #[cfg(feature = "kafka")]
    ("kafka", super::kafka::read_sink),
    ("avro", super::avro::read_sink),
    #[cfg(feature = "http-sink")]
    ("http", super::http_sink::read),
    ("logger", super::logger::logger),
    ("null", super::logger::null),
];
