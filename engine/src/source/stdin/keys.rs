//! The keys of a source of type `stdin`.

use std::sync::Arc;

use logweir_sinks::settings::Section;

use super::StdinSource;
use crate::Result;
use crate::source::shared::lines::keys::{LineKeys, line_options};
use crate::source::{SourceSettings, opener};

pub(crate) fn read(table: &mut Section<'_>) -> Result<Arc<dyn SourceSettings>> {
    let options = line_options(table, LineKeys::Streams)?;
    Ok(opener("standard input", move || StdinSource::new(&options)))
}
