//! The keys of a source of type `kafka`.

use std::sync::Arc;

use logweir_sinks::BoxError;
use logweir_sinks::net::kafka::Connection;
use logweir_sinks::net::kafka::keys::{FORMATS, copy_headers, finish_with_connection};
use logweir_sinks::settings::Section;
use logweir_sinks::settings::values::{self, choice, or_off};

use super::{KafkaOptions, KafkaSource, StartAt, Tombstones, Topics};
use crate::Result;
use crate::source::{AnySource, SourceSettings};

const TOMBSTONES: [(&str, Tombstones); 3] =
    [("forward", Tombstones::Forward), ("skip", Tombstones::Skip), ("keep", Tombstones::Keep)];

impl SourceSettings for KafkaOptions {
    fn origin(&self) -> String {
        let topics = match &self.topics {
            Topics::Named(names) => names.join(", "),
            Topics::Pattern(pattern) => format!("topics like {pattern}"),
        };
        format!("{topics} at {}, as the group {}", self.connection.brokers.join(", "), self.group)
    }

    fn open(&self) -> Result<AnySource> {
        Ok(AnySource::new(KafkaSource::new(self.clone())?))
    }

    fn check(&self) -> Option<Result<(), BoxError>> {
        Some(KafkaSource::new(self.clone()).map_err(Into::into).and_then(|it| it.check()))
    }
}

pub(crate) fn read(table: &mut Section<'_>) -> Result<Arc<dyn SourceSettings>> {
    Ok(Arc::new(KafkaOptions::from_keys(table)?))
}

impl KafkaOptions {
    /// Reads the options from the table of a `kafka` source, which must have no other unread keys.
    pub fn from_keys(table: &mut Section<'_>) -> Result<Self> {
        let topics = match (table.list("topics")?, table.value("topic_pattern", values::text)?) {
            (names, None) => Topics::Named(names),
            (names, Some(pattern)) if names.is_empty() => Topics::Pattern(pattern),
            _ => return Err(table.error("topic_pattern", "give either it or `topics`").into()),
        };
        let mut options = Self::new(Connection::default(), topics);
        table.set("group", &mut options.group, values::text)?;
        table.set("start", &mut options.start, |text| {
            choice(text, &[("earliest", StartAt::Earliest), ("latest", StartAt::Latest)])
        })?;
        table.set("format", &mut options.format, |text| choice(text, &FORMATS))?;
        if let Some(mut table) = table.table("headers")? {
            let (names, name) = (&mut options.headers, |text: &str| or_off(text, values::text));
            table.set("topic", &mut names.topic, name)?;
            table.set("timestamp", &mut names.timestamp, name)?;
            table.set("partition", &mut names.partition, name)?;
            table.set("offset", &mut names.offset, name)?;
            table.set("key", &mut names.key, name)?;
            table.finish()?;
        }
        options.copy_headers = copy_headers(table)?;
        table.set("tombstones", &mut options.tombstones, |text| choice(text, &TOMBSTONES))?;
        table
            .set("batch_size", &mut options.batch_bytes, |it| values::size_from::<usize>(it, 1))?;
        table.set("batch_delay", &mut options.batch_delay, values::duration)?;
        options.connection = finish_with_connection(table)?;
        KafkaSource::new(options.clone())?;
        Ok(options)
    }
}
