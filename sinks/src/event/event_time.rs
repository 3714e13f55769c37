//! Says which time an event belongs to. It is never the time of delivery.

use logweir_wal::Event;

use crate::common::time::{TimeReader, parse_epoch, to_unix_nanos};
use crate::event::json::Value;
use crate::event::template::Reference;

#[derive(Debug)]
pub(crate) struct EventTime {
    pub reader: TimeReader,
    pub field: Option<Reference>,
    /// Whether the `timestamp` header comes before the time received.
    pub reads_header: bool,
}

impl EventTime {
    pub(crate) fn uses_fields(&self) -> bool {
        self.field.as_ref().is_some_and(|field| field.in_fields)
    }

    /// Nanoseconds since 1970, or why the event is a dead letter.
    #[inline]
    pub(crate) fn of(&self, event: &Event<'_>, fields: Option<Value<'_>>) -> Result<i64, String> {
        let received = event.received_unix_nanos();
        let read = |text| self.reader.read(text, received).and_then(to_unix_nanos);
        let unreadable = |name: &str, text| {
            let cause = self.reader.explain(text, received);
            format!("`{name}` holds {}, which {cause}", excerpt(text))
        };
        if let Some(field) = &self.field {
            let missing =
                || format!("the time field `{}` is missing; check its spelling", field.name);
            let text = field.look_up(event, fields).ok_or_else(missing)?;
            return read(text).ok_or_else(|| unreadable(&field.name, text));
        }
        match event.header("timestamp").filter(|_| self.reads_header) {
            Some(text) => {
                // This is Flume's header, in which even a small number means milliseconds.
                let as_millis = || {
                    let is_no_epoch = parse_epoch(text.as_bytes()).is_none();
                    text.parse::<i64>().ok().filter(|_| is_no_epoch)?.checked_mul(1_000_000)
                };
                read(text.as_bytes())
                    .or_else(as_millis)
                    .ok_or_else(|| unreadable("timestamp", text.as_bytes()))
            }
            None => Ok(received),
        }
    }
}

/// The start of a value, for a message.
pub(crate) fn excerpt(text: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(&text[..text.len().min(80)]))
}
