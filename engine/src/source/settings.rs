//! What a configuration needs to know of a type of source.

use std::fmt::Debug;
use std::sync::Arc;

use logweir_sinks::BoxError;
use logweir_sinks::settings::Section;

use super::{AnySource, OwnFiles, Source};
use crate::Result;

/// Reads the keys of one type of source from its table, `[sources.NAME]`.
///
/// The caller then refuses unknown keys, and gives an [`Error::Setting`](crate::Error::Setting) the
/// line of its key.
pub type ReadSource = fn(&mut Section<'_>) -> Result<Arc<dyn SourceSettings>>;

/// The settings of one source, from which a pipeline opens it at each start and reload.
pub trait SourceSettings: Debug + Send + Sync {
    /// Where the source's events come from, as `check` and `status` print it. The log stores it, to
    /// recognize a renamed source, so it must hold no secret.
    fn origin(&self) -> String;

    /// Makes the source, and binds its addresses if it has any.
    fn open(&self) -> Result<AnySource>;

    /// Tries the server that the source reads from, for `logweir check --connect`. `None` means that
    /// it has no server.
    fn check(&self) -> Option<Result<(), BoxError>> {
        None
    }

    /// Whether the source would read some of these files, which the agent itself writes.
    fn would_read(&self, files: &OwnFiles) -> bool {
        let _ = files;
        false
    }
}

/// The settings that [`opener`] makes.
struct Opener<Open> {
    origin: String,
    open: Open,
}

impl<Open> std::fmt::Debug for Opener<Open> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.origin)
    }
}

impl<S: Source, Open: Fn() -> Result<S> + Send + Sync> SourceSettings for Opener<Open> {
    fn origin(&self) -> String {
        self.origin.clone()
    }

    fn open(&self) -> Result<AnySource> {
        (self.open)().map(AnySource::new)
    }
}

/// The settings of a source that needs only its [`origin`](SourceSettings::origin) and a way to open it.
pub fn opener<S: Source>(
    origin: impl Into<String>,
    open: impl Fn() -> Result<S> + Send + Sync + 'static,
) -> Arc<dyn SourceSettings> {
    Arc::new(Opener { origin: origin.into(), open })
}
