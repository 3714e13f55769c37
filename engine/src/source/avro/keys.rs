//! The keys of a source of type `avro`.

use std::sync::Arc;

use logweir_sinks::net::avro_rpc::is_deflated;
use logweir_sinks::settings::{Section, values};

use super::{AvroOptions, AvroSource};
use crate::source::{SourceSettings, opener};
use crate::{Result, listener};

pub(crate) fn read(table: &mut Section<'_>) -> Result<Arc<dyn SourceSettings>> {
    let mut options = AvroOptions { is_deflated: is_deflated(table)?, ..AvroOptions::default() };
    table.set("max_request_size", &mut options.request_bytes_max, |text| {
        values::size_from::<usize>(text, 1 << 10)
    })?;
    table.set("max_wait", &mut options.wait_max, values::duration)?;
    for rule in table.list("address_rules")? {
        options.address_rules.push(rule.parse()?);
    }
    listener::keys::read(table, &mut options.listener)?;
    let addresses = listener::keys::finish_with_addresses(table)?;
    let origin = format!("avro://{}", addresses.join(", "));
    Ok(opener(origin, move || AvroSource::bind(&addresses, options.clone())))
}
