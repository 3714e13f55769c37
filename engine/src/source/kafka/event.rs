//! Turns a record into an event.

use std::borrow::Cow;
use std::panic::{AssertUnwindSafe, catch_unwind};

use logweir_sinks::common::carried;
use logweir_sinks::net::avro_rpc::FlumeEvent;
use logweir_sinks::net::kafka::{CopyHeaders, ValueFormat};
use logweir_wal::Transaction;
use rdkafka::Message;
use rdkafka::message::{BorrowedMessage, Headers};

use super::{KafkaOptions, Tombstones};
use crate::HeaderList;

/// Reuses its buffer of headers from one record to the next.
#[derive(Default)]
pub(super) struct EventWriter {
    headers: HeaderList,
    has_warned: bool,
}

impl EventWriter {
    /// If two headers have one name the first counts, so they are added in order of precedence.
    pub(super) fn push(
        &mut self,
        record: &BorrowedMessage<'_>,
        options: &KafkaOptions,
        transaction: &mut Transaction,
    ) {
        if record.payload().is_none() && options.tombstones == Tombstones::Skip {
            return;
        }
        let mut body = record.payload().unwrap_or_default();
        self.headers.clear();
        if options.format == ValueFormat::Flume && record.payload().is_some() {
            body = self.unwrap_flume_event(record, body);
        }
        let (names, mut digits) = (&options.headers, itoa::Buffer::new());
        if let Some(name) = &names.topic {
            self.add(name, record.topic());
        }
        let numbers = [
            (&names.timestamp, record.timestamp().to_millis()),
            (&names.partition, Some(record.partition().into())),
            (&names.offset, Some(record.offset())),
        ];
        for named in numbers {
            if let (Some(name), Some(number)) = named {
                self.add(name, digits.format(number));
            }
        }
        if let Some(key) = record.key() {
            if let Some(name) = names.key.as_ref().filter(|name| self.headers.get(name).is_none()) {
                self.add_bytes(name, Some(key));
            }
            let (name, value) = carried::for_key(key);
            self.headers.push(name, &value);
        }
        if record.payload().is_none() {
            let (name, value) = carried::for_tombstone(options.tombstones == Tombstones::Keep);
            self.headers.push(name, value);
        }
        if options.copy_headers != CopyHeaders::None {
            self.copy_headers(record, options);
        }
        transaction.push_with_headers(body, self.headers.iter());
    }

    fn add(&mut self, name: &str, value: &str) {
        if self.headers.get(name).is_none() {
            self.headers.push(name, value);
        }
    }

    fn add_bytes(&mut self, name: &str, value: Option<&[u8]>) {
        let text = String::from_utf8_lossy(value.unwrap_or_default());
        self.headers.push(name, &text);
        if value.is_none() || matches!(text, Cow::Owned(_)) {
            let (name, value) = carried::for_value(name, value);
            self.headers.push(&name, &value);
        }
    }

    fn copy_headers(&mut self, record: &BorrowedMessage<'_>, options: &KafkaOptions) {
        let Some(originals) = record.headers() else { return };
        // In Kafka the last header of a name counts, so they are added in reverse.
        for index in (0..originals.count()).rev() {
            // rdkafka panics at a name that is not UTF-8.
            let read = catch_unwind(AssertUnwindSafe(|| originals.try_get(index)));
            let Ok(Some(original)) = read else { continue };
            for name in options.copy_headers.names_for(original.key) {
                if !carried::is_carried(name) {
                    self.add_bytes(name, original.value);
                }
            }
        }
    }

    /// Returns the Flume event's body. A value that cannot be decoded is returned whole, so that it is
    /// not lost and does not block its partition.
    fn unwrap_flume_event<'a>(
        &mut self,
        record: &BorrowedMessage<'_>,
        value: &'a [u8],
    ) -> &'a [u8] {
        match FlumeEvent::decode(value) {
            Ok(event) => {
                for (name, value) in event.headers().filter(|it| !carried::is_carried(it.0)) {
                    self.headers.push(name, value);
                }
                return event.body();
            }
            Err(cause) if !std::mem::replace(&mut self.has_warned, true) => tracing::warn!(
                "the record at offset {} of {}/{} is no Flume event ({cause}), so its whole value is the body, as for any others like it; check the source's `format`",
                record.offset(),
                record.topic(),
                record.partition()
            ),
            Err(_) => {}
        }
        value
    }
}
