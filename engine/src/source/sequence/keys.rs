//! The keys of a source of type `sequence`.

use std::sync::Arc;

use logweir_sinks::settings::{Section, values};

use super::SequenceSource;
use crate::Result;
use crate::source::{SourceSettings, opener};

pub(crate) fn read(table: &mut Section<'_>) -> Result<Arc<dyn SourceSettings>> {
    let mut sequence = SequenceSource::default();
    table.set("count", &mut sequence.count, values::count::<u64>)?;
    table.set("batch_size", &mut sequence.batch_events, values::positive::<u32>)?;
    Ok(opener("a sequence of numbers", move || Ok(sequence.clone())))
}
