//! What a configuration needs to know of a type of sink.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use super::Sink;
use crate::Result;
use crate::settings::Section;

/// Reads the keys of one type of sink from its table, `[sinks.NAME]`.
///
/// The caller then refuses unknown keys, builds the sink once to check the settings, and gives an
/// [`Error::Setting`](crate::Error::Setting) from either step the line of its key.
pub type ReadSink = fn(&mut Section<'_>) -> Result<Arc<dyn SinkSettings>>;

/// The settings of one sink, from which a pipeline builds it at each start and reload.
pub trait SinkSettings: Any + Debug + Send + Sync {
    /// Where the sink's events go, as `check` and `status` print it. It must hold no secret.
    fn destination(&self) -> String;

    /// Text that is equal for two sinks only if they deliver to the same place. The log stores it, to
    /// recognize a renamed sink, so it must hold no secret.
    fn destination_key(&self) -> String {
        self.destination()
    }

    /// Checks the settings and makes the sink, without touching files or the network.
    fn build(&self) -> Result<Box<dyn Sink>>;
}

impl dyn SinkSettings {
    /// The settings as their own type, if that is `T`.
    pub fn downcast_ref<T: SinkSettings>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }
}
