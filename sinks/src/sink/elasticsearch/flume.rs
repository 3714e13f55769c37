//! The documents of Flume's two serializers.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use logweir_wal::Event;

use crate::event::json::{Parser, write_string};
use crate::net::avro_rpc::passed_on;

/// Logstash's fields, each with the header that it comes from.
const LIFTED: [(&str, &str); 4] = [
    ("@source", "source"),
    ("@type", "type"),
    ("@source_host", "host"),
    ("@source_path", "src_path"),
];

/// A JSON object that is being written.
pub(super) struct FlumeDocument<'a> {
    pub out: &'a mut Vec<u8>,
    pub parser: &'a mut Parser,
}

impl FlumeDocument<'_> {
    /// `unix_nanos` is the event's time, which stands in for a `timestamp` that is not a number.
    pub(super) fn write_logstash(mut self, event: &Event<'_>, unix_nanos: i64) {
        let filled = |name| event.header(name).filter(|value| !value.trim().is_empty());
        let lifted = |field, header| filled(header).filter(|_| filled(field).is_none());
        self.open_with_body(["@message", "@message_base64"], event.body());
        if let Some(header) = lifted("@timestamp", "timestamp") {
            let millis = header.parse().unwrap_or(unix_nanos.div_euclid(1_000_000));
            let time = jiff::Timestamp::from_millisecond(millis).unwrap_or_default();
            self.key("@timestamp");
            let _ = std::io::Write::write_fmt(self.out, format_args!("\"{time:.3}\""));
        }
        for (field, header) in LIFTED {
            if let Some(value) = lifted(field, header) {
                self.member(field, value.as_bytes());
            }
        }
        self.key("@fields");
        self.out.push(b'{');
        for (name, value) in passed_on(event) {
            self.member(name, value.as_bytes());
        }
        self.out.extend(b"}}");
    }

    pub(super) fn write_dynamic(mut self, event: &Event<'_>) {
        let names = ["body", "body_base64"];
        self.open_with_body(names, event.body());
        for (name, value) in passed_on(event) {
            // The server refuses a document that has a name twice.
            if names.contains(&name) {
                self.member(&format!("_{name}"), value.as_bytes());
            } else {
                self.member(name, value.as_bytes());
            }
        }
        self.out.push(b'}');
    }

    /// A body that is not UTF-8 is also written in base64. Flume would lose its invalid bytes.
    fn open_with_body(&mut self, [name, name_for_bytes]: [&str; 2], body: &[u8]) {
        self.out.push(b'{');
        self.member(name, body);
        if str::from_utf8(body).is_err() {
            self.member(name_for_bytes, BASE64_STANDARD.encode(body).as_bytes());
        }
    }

    /// A value that is a JSON object stays one. Any other is a string.
    fn member(&mut self, name: &str, value: &[u8]) {
        self.key(name);
        if value.trim_ascii_start().starts_with(b"{")
            && let Ok(object) = self.parser.parse(value)
        {
            self.out.extend_from_slice(object.text());
        } else {
            write_string(value, self.out);
        }
    }

    fn key(&mut self, name: &str) {
        if self.out.last() != Some(&b'{') {
            self.out.push(b',');
        }
        write_string(name.as_bytes(), self.out);
        self.out.push(b':');
    }
}
