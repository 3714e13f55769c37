//! The keys of a source of type `tcp`.

use std::sync::Arc;

use logweir_sinks::settings::{Section, values};

use super::{TcpOptions, TcpSource};
use crate::source::shared::lines::keys::{LineKeys, line_options, sender_headers};
use crate::source::{SourceSettings, opener};
use crate::{Result, listener};

pub(crate) fn read(table: &mut Section<'_>) -> Result<Arc<dyn SourceSettings>> {
    let lines = line_options(table, LineKeys::Streams)?;
    let sender_headers = sender_headers(table)?;
    let mut options = TcpOptions { lines, sender_headers, ..Default::default() };
    table.set("acknowledge", &mut options.acknowledge, values::boolean)?;
    listener::keys::read(table, &mut options.listener)?;
    let addresses = listener::keys::finish_with_addresses(table)?;
    let origin = format!("lines on TCP {}", addresses.join(", "));
    Ok(opener(origin, move || TcpSource::bind(&addresses, options.clone())))
}
