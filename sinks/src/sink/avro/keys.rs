//! The keys of a sink of type `avro`.

use std::sync::Arc;

use super::{AvroSink, AvroSinkOptions};
use crate::net::avro_rpc::is_deflated;
use crate::net::tls;
use crate::settings::{Section, values};
use crate::{Result, Sink, SinkSettings};

impl SinkSettings for AvroSinkOptions {
    fn destination(&self) -> String {
        format!("avro://{}", self.address)
    }

    fn build(&self) -> Result<Box<dyn Sink>> {
        Ok(Box::new(AvroSink::new(self.clone())?))
    }
}

pub(crate) fn read(table: &mut Section<'_>) -> Result<Arc<dyn SinkSettings>> {
    let address = table.value("address", values::address)?;
    let mut options = AvroSinkOptions::new("");
    options.limits.read_keys(table)?;
    options.backoff.read_keys(table)?;
    table.set("reconnect_interval", &mut options.reconnect_interval, |text| {
        values::or_off(text, values::duration)
    })?;
    let level = table.value("compression_level", values::count)?;
    options.deflate_level = is_deflated(table)?.then_some(level.unwrap_or(6));
    options.tls = tls::keys::optional_client(table)?;
    table.finish()?;
    if level.is_some() && options.deflate_level.is_none() {
        return Err(table.error("compression_level", "it needs `compression = \"deflate\"`"));
    }
    options.address = table.require("address", address, "\"collector:4141\"")?;
    Ok(Arc::new(options))
}
