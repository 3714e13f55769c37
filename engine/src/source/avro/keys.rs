//! The keys of the source and the sink of type `avro`.

use std::path::Path;
use std::sync::Arc;

use logweir_sinks::avro::{AvroSink, AvroSinkOptions};
use logweir_sinks::{BoxError, Sink};

use super::section::Section;
use super::sinks::SinkSettings;
use super::sources::SourceSettings;
use super::{lines, listener, tls, values};
use crate::{AvroOptions, AvroSource, Result};

fn is_deflated(table: &mut Section<'_>) -> Result<bool> {
    let choices = [("none", false), ("deflate", true)];
    Ok(table.value("compression", |text| values::choice(text, &choices))?.unwrap_or(false))
}

pub(super) fn read_source(
    table: &mut Section<'_>,
    base_dir: &Path,
) -> Result<Arc<dyn SourceSettings>> {
    let mut options = AvroOptions { is_deflated: is_deflated(table)?, ..AvroOptions::default() };
    table.set("max_request_size", &mut options.request_bytes_max, |text| {
        values::size_from::<usize>(text, 1 << 10)
    })?;
    table.set("max_wait", &mut options.wait_max, values::duration)?;
    for rule in table.list("address_rules")? {
        let rule = rule.parse().map_err(|problem: String| table.error("address_rules", problem))?;
        options.address_rules.push(rule);
    }
    listener::read(table, base_dir, &mut options.listener)?;
    let addresses = lines::finish_with_addresses(table)?;
    let origin = format!("avro://{}", addresses.join(", "));
    Ok(lines::settings(origin, move || AvroSource::bind(&addresses, options.clone())))
}

impl SinkSettings for AvroSinkOptions {
    fn destination(&self) -> String {
        format!("avro://{}", self.address)
    }

    fn build(&self) -> Result<Box<dyn Sink>> {
        Ok(Box::new(AvroSink::new(self.clone())?))
    }

    fn try_destination(&self) -> Result<(), BoxError> {
        AvroSink::new(self.clone())?.try_connection()
    }

    fn report_trial(&self) -> Result<String, BoxError> {
        self.try_destination().map(|()| format!("{} accepts a batch without events", self.address))
    }
}

pub(super) fn read_sink(table: &mut Section<'_>, base_dir: &Path) -> Result<Arc<dyn SinkSettings>> {
    let address = table.value("address", values::address)?;
    let mut options = AvroSinkOptions::new("");
    table.set("batch_size", &mut options.batch_events_max, values::positive::<usize>)?;
    table.set("max_request_size", &mut options.request_bytes_max, |text| {
        values::size_from::<usize>(text, 1)
    })?;
    table.set("concurrency", &mut options.concurrency, values::positive::<usize>)?;
    table.set("connect_timeout", &mut options.connect_timeout, values::timeout)?;
    table.set("request_timeout", &mut options.request_timeout, values::timeout)?;
    table.set("reconnect_interval", &mut options.reconnect_interval, |text| {
        values::or_off(text, values::duration)
    })?;
    let level = table.value("compression_level", values::count)?;
    options.deflate_level = is_deflated(table)?.then_some(level.unwrap_or(6));
    options.tls = tls::optional_client(table, base_dir)?;
    table.finish()?;
    if level.is_some() && options.deflate_level.is_none() {
        return Err(table.error("compression_level", "it needs `compression = \"deflate\"`"));
    }
    options.address = table.require("address", address, "\"collector:4141\"")?;
    options.build().map_err(|error| table.locate(error))?;
    Ok(Arc::new(options))
}
