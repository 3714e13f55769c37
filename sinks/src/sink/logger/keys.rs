//! The keys of the sinks `logger` and `null`.

use std::fmt::Debug;
use std::num::NonZeroU64;
use std::path::Path;
use std::sync::Arc;

use logweir_sinks::{BoxError, LoggerSink, NullSink, Sink};

use super::section::Section;
use super::sinks::SinkSettings;
use super::values;
use crate::Result;

/// A sink that has no server, with the words for its destination.
#[derive(Debug)]
struct Local<S>(S, &'static str);

impl<S: Sink + Clone + Debug + Sync + 'static> SinkSettings for Local<S> {
    fn destination(&self) -> String {
        self.1.into()
    }

    fn build(&self) -> Result<Box<dyn Sink>> {
        Ok(Box::new(self.0.clone()))
    }

    fn try_destination(&self) -> Result<(), BoxError> {
        Ok(())
    }
}

pub(super) fn logger(table: &mut Section<'_>, _: &Path) -> Result<Arc<dyn SinkSettings>> {
    let mut sink = LoggerSink::default();
    table.set("max_body_size", &mut sink.body_bytes_max, |text| {
        values::size_from::<usize>(text, 0)
    })?;
    table.finish()?;
    Ok(Arc::new(Local(sink, "the agent's messages")))
}

pub(super) fn null(table: &mut Section<'_>, _: &Path) -> Result<Arc<dyn SinkSettings>> {
    let mut sink = NullSink::default();
    table.set("log_every", &mut sink.log_every, |text| {
        Ok(values::or_off(text, values::count)?.and_then(NonZeroU64::new))
    })?;
    table.finish()?;
    Ok(Arc::new(Local(sink, "nowhere")))
}
