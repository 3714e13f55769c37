//! The keys of a sink of type `kafka`.

use std::sync::Arc;

use super::{Compression, Connection, KafkaSink, KafkaSinkOptions};
use crate::net::kafka::keys::{FORMATS, copy_headers, finish_with_connection};
use crate::settings::Section;
use crate::settings::values::{self, choice, or_off};
use crate::{Result, Sink, SinkSettings, TimeOptions};

const COMPRESSIONS: [(&str, Compression); 5] = [
    ("none", Compression::None),
    ("gzip", Compression::Gzip),
    ("snappy", Compression::Snappy),
    ("lz4", Compression::Lz4),
    ("zstd", Compression::Zstd),
];

impl SinkSettings for KafkaSinkOptions {
    fn destination(&self) -> String {
        format!("topic {} at {}", self.topic, self.connection.brokers.join(", "))
    }

    fn build(&self) -> Result<Box<dyn Sink>> {
        Ok(Box::new(KafkaSink::new(self.clone())?))
    }
}

pub(crate) fn read(table: &mut Section<'_>) -> Result<Arc<dyn SinkSettings>> {
    let mut options = KafkaSinkOptions::new(Connection::default(), "");
    let topic = table.value("topic", values::text)?;
    table.set("topic_header", &mut options.topic_header, values::text)?;
    if let Some(key) = table.value("key", |text| or_off(text, values::text))? {
        options.keeps_keys = key.is_some();
        options.key = key;
    }
    table.set("key_header", &mut options.key_header, values::text)?;
    table.set("partition", &mut options.partition, values::count::<i32>)?;
    table.set("partition_header", &mut options.partition_header, values::text)?;
    table.set("timestamp_header", &mut options.timestamp_header, values::text)?;
    options.copy_headers = copy_headers(table)?;
    table.set("format", &mut options.format, |text| choice(text, &FORMATS))?;
    options.time = TimeOptions::read(table)?;
    table.set("compression", &mut options.compression, |text| choice(text, &COMPRESSIONS))?;
    let size = |text: &str| values::size_from::<usize>(text, 1000);
    table.set("max_record_size", &mut options.record_bytes_max, size)?;
    table.set("memory", &mut options.memory_bytes, size)?;
    options.connection = finish_with_connection(table)?;
    options.topic = table.require("topic", topic, "\"events\"")?;
    Ok(Arc::new(options))
}
