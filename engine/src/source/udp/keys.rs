//! The keys of a source of type `udp`.

use std::sync::Arc;

use logweir_sinks::settings::{Section, values};

use super::{UdpOptions, UdpSource};
use crate::source::shared::lines::keys::{LineKeys, line_options, sender_headers};
use crate::source::{SourceSettings, opener};
use crate::{Result, listener};

pub(crate) fn read(table: &mut Section<'_>) -> Result<Arc<dyn SourceSettings>> {
    let lines = line_options(table, LineKeys::Streams)?;
    let sender_headers = sender_headers(table)?;
    let mut options = UdpOptions { lines, sender_headers, ..Default::default() };
    table.set("first_line_only", &mut options.first_line_only, values::boolean)?;
    let addresses = listener::keys::finish_with_addresses(table)?;
    let origin = format!("lines on UDP {}", addresses.join(", "));
    Ok(opener(origin, move || UdpSource::bind(&addresses, options.clone())))
}
