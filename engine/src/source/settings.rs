//! The types of source, and what a configuration needs to know of each.

use std::fmt::Debug;

use logweir_sinks::BoxError;

use super::sinks::Read;
use crate::Result;
use crate::source::{AnySource, OwnFiles};

/// A source's checked settings.
pub(crate) trait SourceSettings: Debug + Send + Sync {
    /// Where its events come from, for people to read. No secret is in it.
    fn origin(&self) -> String;

    /// Binds its addresses, if it has any.
    fn open(&self) -> Result<AnySource>;

    /// Tries the server that it reads from. `None` if it has none.
    fn try_origin(&self) -> Option<Result<(), BoxError>> {
        None
    }

    /// Whether it would read some of these files.
    fn would_read(&self, files: &OwnFiles) -> bool {
        let _ = files;
        false
    }
}

pub(super) const TYPES: &[(&str, Read<dyn SourceSettings>)] = &[
    ("http", super::http::read),
    ("avro", super::avro::read_source),
    ("tail", super::tail::read),
    ("spooldir", super::spooldir::read),
    ("tcp", super::lines::tcp),
    ("udp", super::lines::udp),
    ("syslog", super::syslog::read),
    ("exec", super::lines::exec),
    ("stdin", super::lines::stdin),
    ("sequence", super::lines::sequence),
    #[cfg(feature = "kafka")]
    ("kafka", super::kafka::read_source),
];
