//! The keys of a sink of type `logger`.

use std::sync::Arc;

use super::LoggerSink;
use crate::settings::{Section, values};
use crate::{Result, Sink, SinkSettings};

impl SinkSettings for LoggerSink {
    fn destination(&self) -> String {
        "the agent's messages".into()
    }

    fn build(&self) -> Result<Box<dyn Sink>> {
        Ok(Box::new(self.clone()))
    }
}

pub(crate) fn read(table: &mut Section<'_>) -> Result<Arc<dyn SinkSettings>> {
    let mut sink = LoggerSink::default();
    table.set("max_body_size", &mut sink.body_bytes_max, |text| {
        values::size_from::<usize>(text, 0)
    })?;
    Ok(Arc::new(sink))
}
