//! Turns an event into a record.

use std::borrow::Cow;

use logweir_wal::Event;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;

use super::{CopyHeaders, KafkaSinkOptions, ValueFormat};
use crate::common::carried;
use crate::common::error::excerpt;
use crate::event::event_time::EventTime;
use crate::event::json::Parser;
use crate::event::template::{Rendering, TextTemplate};
use crate::net::avro_rpc::{FlumeEvent, passed_on};
use crate::net::kafka::check_topic;
use crate::{Error, Result};

/// Its opaque value is the event's position, which comes back in the delivery report.
pub(super) type KafkaRecord<'a> = BaseRecord<'a, [u8], [u8], usize>;

pub(super) struct RecordMapping {
    pub options: KafkaSinkOptions,
    topic: TextTemplate,
    key: Option<TextTemplate>,
    /// `None` if no template has a time.
    time: Option<EventTime>,
    reads_fields: bool,
}

#[derive(Default)]
pub(super) struct RecordBuffers {
    parser: Parser,
    topic: Rendering,
    key: Rendering,
    binary_key: Vec<u8>,
    value: Vec<u8>,
}

impl RecordMapping {
    pub(super) fn new(options: KafkaSinkOptions) -> Result<Self> {
        let time = EventTime::new(&options.time)?;
        let topic = TextTemplate::new("topic", &options.topic, &time.reader.zone)?;
        check_topic(&topic.sample()).map_err(|problem| Error::setting("topic", problem))?;
        let key = options.key.as_ref().map(|key| TextTemplate::new("key", key, &time.reader.zone));
        let key = key.transpose()?;
        let templates = || key.iter().chain([&topic]);
        let time = templates().any(TextTemplate::uses_time).then_some(time);
        let reads_fields = templates().any(TextTemplate::uses_fields)
            || time.as_ref().is_some_and(EventTime::uses_fields);
        Ok(Self { options, topic, key, time, reads_fields })
    }

    /// The option `topic`, unless it is a template.
    pub(super) fn fixed_topic(&self) -> Option<&str> {
        self.topic.literal()
    }

    /// Whether the event's own values chose its topic, so that other events may go to other topics.
    pub(super) fn chooses_topic(&self, event: &Event<'_>) -> bool {
        let named = header(event, &self.options.topic_header);
        named.map_or(self.topic.uses_values(), |named| self.topic.literal() != Some(named))
    }

    pub(super) fn chooses_partition(&self, event: &Event<'_>) -> bool {
        header(event, &self.options.partition_header).is_some() || self.chooses_topic(event)
    }

    /// The error says why the event is a dead letter.
    pub(super) fn record<'a>(
        &'a self,
        event: &Event<'a>,
        buffers: &'a mut RecordBuffers,
    ) -> Result<KafkaRecord<'a>, String> {
        let options = &self.options;
        let fields = self.reads_fields.then(|| buffers.parser.fields_of(event.body())).flatten();
        let time = self.time.as_ref().map_or(Ok(0), |time| time.of(event, fields))?;
        let topic = match header(event, &options.topic_header) {
            Some(topic) => topic,
            None => self.topic.render(event, fields, time, &mut buffers.topic)?,
        };
        check_topic(topic).map_err(|error| error.to_string())?;
        let key = match (header(event, &options.key_header), &self.key) {
            (None, Some(key)) => Some(key.render(event, fields, time, &mut buffers.key)?.as_str()),
            (named, _) => named,
        };
        let key = match key {
            Some(text) => Some(carried::key_for(event, text)),
            None if options.keeps_keys && options.key_header.is_none() => carried::key(event),
            None => None,
        };
        let key = match key {
            Some(Cow::Borrowed(key)) => Some(key),
            Some(Cow::Owned(key)) => {
                buffers.binary_key = key;
                Some(&buffers.binary_key[..])
            }
            None => None,
        };
        let payload = match options.format {
            _ if carried::is_tombstone(event) => None,
            ValueFormat::Body => Some(event.body()),
            ValueFormat::Flume => {
                buffers.value.clear();
                FlumeEvent::encode(event, &mut buffers.value);
                Some(&buffers.value[..])
            }
        };
        let received_millis = event.received_unix_nanos() / 1_000_000;
        Ok(KafkaRecord {
            topic,
            partition: number(event, &options.partition_header)?.or(options.partition),
            payload,
            key,
            timestamp: number(event, &options.timestamp_header)?.or(Some(received_millis)),
            headers: self.headers(event),
            delivery_opaque: event.position() as usize,
        })
    }

    fn headers(&self, event: &Event<'_>) -> Option<OwnedHeaders> {
        if self.options.copy_headers == CopyHeaders::None {
            return None;
        }
        let mut copies = None;
        for (name, value) in passed_on(event) {
            for key in self.options.copy_headers.names_for(name) {
                let value = carried::value_for(event, name, value);
                let earlier = copies.unwrap_or_else(OwnedHeaders::new);
                copies = Some(earlier.insert(Header { key, value: value.as_deref() }));
            }
        }
        copies
    }
}

fn header<'a>(event: &Event<'a>, name: &Option<String>) -> Option<&'a str> {
    event.header(name.as_ref()?)
}

fn number<T: TryFrom<u64>>(event: &Event<'_>, name: &Option<String>) -> Result<Option<T>, String> {
    let parse = |text: &str| {
        text.parse::<u64>().ok().and_then(|number| number.try_into().ok()).ok_or_else(|| {
            let (name, shown) = (name.as_deref().unwrap_or_default(), excerpt(text.as_bytes()));
            format!("the header `{name}` holds {shown}, which is no whole number in range")
        })
    };
    header(event, name).map(parse).transpose()
}
