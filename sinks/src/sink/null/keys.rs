//! The keys of a sink of type `null`.

use std::num::NonZeroU64;
use std::sync::Arc;

use super::NullSink;
use crate::settings::{Section, values};
use crate::{Result, Sink, SinkSettings};

impl SinkSettings for NullSink {
    fn destination(&self) -> String {
        "nowhere".into()
    }

    fn build(&self) -> Result<Box<dyn Sink>> {
        Ok(Box::new(self.clone()))
    }
}

pub(crate) fn read(table: &mut Section<'_>) -> Result<Arc<dyn SinkSettings>> {
    let mut sink = NullSink::default();
    table.set("log_every", &mut sink.log_every, |text| {
        Ok(values::or_off(text, values::count)?.and_then(NonZeroU64::new))
    })?;
    Ok(Arc::new(sink))
}
