//! The values that the key `type` of a source or a sink may have.

use logweir_sinks::{ReadSink, SINK_TYPES};

use crate::source::{ReadSource, SOURCE_TYPES};

/// The types of source and sink that a configuration may use. The default has the built-in ones.
/// Add your own, and pass the result to [`Config::read_with`](super::Config::read_with).
#[derive(Debug, Clone)]
pub struct ComponentTypes {
    pub(super) sources: Vec<(&'static str, ReadSource)>,
    pub(super) sinks: Vec<(&'static str, ReadSink)>,
}

impl Default for ComponentTypes {
    fn default() -> Self {
        Self { sources: SOURCE_TYPES.into(), sinks: SINK_TYPES.into() }
    }
}

impl ComponentTypes {
    /// Adds a type of source. It replaces any built-in type of that name, even one of a later release.
    pub fn with_source(mut self, name: &'static str, read: ReadSource) -> Self {
        self.sources.retain(|(other, _)| *other != name);
        self.sources.push((name, read));
        self
    }

    /// Adds a type of sink. It replaces any built-in type of that name, even one of a later release.
    pub fn with_sink(mut self, name: &'static str, read: ReadSink) -> Self {
        self.sinks.retain(|(other, _)| *other != name);
        self.sinks.push((name, read));
        self
    }
}
