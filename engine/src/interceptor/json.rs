//! The interceptor that copies JSON fields and times into headers.

use std::cell::RefCell;

use logweir_sinks::common::time::TimeReader;
use logweir_sinks::internal::FieldReader;

use super::{HeaderList, Incoming, Interceptor};

thread_local! {
    static READER: RefCell<FieldReader> = RefCell::default();
}

pub(super) struct JsonToHeaders {
    /// Each header's name, with the field that it is copied from.
    pub fields: Vec<(String, String)>,
    /// The field that the `timestamp` header comes from.
    pub time: Option<(String, TimeReader)>,
}

/// Sets a header to a time in milliseconds. Text that is no time is marked as unreadable, so that a
/// sink which needs the time makes the event a dead letter, and does not file it under today.
pub(super) fn set_time(
    headers: &mut HeaderList,
    name: &str,
    text: &str,
    reader: &TimeReader,
    now_unix_nanos: i64,
) {
    match reader.unix_nanos_as_of(text, now_unix_nanos) {
        Some(nanos) => headers.set(name, itoa::Buffer::new().format(nanos.div_euclid(1_000_000))),
        // Without the prefix, a sink would read any number as milliseconds.
        None => headers.set(name, &format!("unreadable: {text}")),
    }
}

impl Interceptor for JsonToHeaders {
    fn intercept(&self, event: &mut Incoming<'_>) -> bool {
        READER.with_borrow_mut(|reader| {
            let find = reader.read(&event.body);
            for (header, field) in &self.fields {
                if let Some(value) = find(field) {
                    event.headers.set(header, value);
                }
            }
            if let Some((field, times)) = &self.time {
                match find(field) {
                    Some(text) => {
                        set_time(&mut event.headers, "timestamp", text, times, event.unix_nanos)
                    }
                    None => event.headers.set("timestamp", &format!("no field {field}")),
                }
            }
        });
        true
    }
}
