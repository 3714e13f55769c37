//! Makes an event of a syslog message, with Flume's headers. No message is dropped.

use std::borrow::Cow;
use std::collections::BTreeMap;

use encoding_rs::Encoding;
use fancy_regex::Regex;
use jiff::Timestamp;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use logweir_sinks::TimeReader;
use logweir_wal::Transaction;

use super::message::{self, Fields};
use super::{SyslogField, SyslogOptions, SyslogParser};
use crate::source::lines::{
    Framer, InDatagram, Origin, Piece, Protocol, encoding_named, wrong_setting,
};
use crate::{LineEnd, Result};

/// Checked [`SyslogOptions`].
#[derive(Debug)]
pub(crate) struct Syslog {
    options: SyslogOptions,
    zone: TimeZone,
    pattern: Option<Regex>,
    encoding: Option<&'static Encoding>,
    port_encodings: BTreeMap<u16, &'static Encoding>,
}

impl Syslog {
    pub(crate) fn new(options: &SyslogOptions) -> Result<Self> {
        let zone = match options.time_zone.as_str() {
            "local" => TimeZone::system(),
            name => DateTimeParser::new().parse_time_zone(name).map_err(|_| {
                wrong_setting(
                    "time_zone",
                    "give an IANA name such as `Europe/Paris`, `UTC` or `local`",
                )
            })?,
        };
        TimeReader::new("UTC", options.time_format.clone())?;
        let pattern = options.pattern.as_ref().map(|pattern| {
            Regex::new(pattern)
                .and_then(|_| Regex::new(&format!("^(?:{pattern})$")))
                .map_err(|error| wrong_setting("pattern", error.to_string()))
        });
        let port_encodings = (options.port_encodings.iter())
            .map(|(port, label)| Ok((*port, encoding("port_encodings", label)?)));
        Ok(Self {
            options: options.clone(),
            zone,
            pattern: pattern.transpose()?,
            encoding: options
                .encoding
                .as_ref()
                .map(|label| encoding("encoding", label))
                .transpose()?,
            port_encodings: port_encodings.collect::<Result<_>>()?,
        })
    }

    fn by_pattern<'a>(&self, message: &'a [u8]) -> Option<Fields<'a>> {
        let groups = self.pattern.as_ref()?.captures(str::from_utf8(message).ok()?).ok()??;
        let [priority, version, time, host, body] =
            [1, 2, 3, 4, 5].map(|index| groups.get(index).map_or("", |group| group.as_str()));
        Some(Fields { priority, version, time, host, body: body.as_bytes() })
    }

    fn body<'a>(&self, message: &'a [u8], fields: &Fields<'a>) -> Cow<'a, [u8]> {
        let kept = &self.options.keep_fields;
        if fields.body.is_empty() || kept.contains(&SyslogField::All) {
            return message.into();
        }
        if kept.is_empty() {
            return fields.body.into();
        }
        let mut body = Vec::with_capacity(message.len());
        for (field, parts) in [
            (SyslogField::Priority, ["<", fields.priority, ">"]),
            (SyslogField::Version, ["", fields.version, " "]),
            (SyslogField::Timestamp, ["", fields.time, " "]),
            (SyslogField::Hostname, ["", fields.host, " "]),
        ] {
            if kept.contains(&field) && !parts[1].is_empty() {
                body.extend(parts.into_iter().flat_map(str::bytes));
            }
        }
        body.extend_from_slice(fields.body);
        body.into()
    }
}

fn encoding(key: &str, label: &str) -> Result<&'static Encoding> {
    Some(encoding_named(key, label)?).filter(|encoding| encoding.is_ascii_compatible()).ok_or_else(
        || wrong_setting(key, "syslog is framed in ASCII, so give an encoding that contains it"),
    )
}

impl Protocol for Syslog {
    fn framer(&self, bytes_max: usize) -> Framer {
        Framer::new(self.options.message_bytes_max.min(bytes_max), LineEnd::Lf, true)
    }

    fn in_datagram(&self) -> InDatagram {
        InDatagram::OneMessage
    }

    fn push(&self, piece: Piece<'_>, origin: &Origin, transaction: &mut Transaction) -> bool {
        // Some senders end a message with a line feed even where they need not.
        let bytes =
            piece.bytes.strip_suffix(b"\n").filter(|_| piece.is_last).unwrap_or(piece.bytes);
        if bytes.is_empty() {
            return true;
        }
        let encoding = self.port_encodings.get(&origin.port).copied().or(self.encoding);
        let text = encoding.map(|encoding| encoding.decode_without_bom_handling(bytes).0);
        let message = text.as_ref().map_or(bytes, |text| text.as_bytes());

        let parser = self.options.parser;
        let is_multiport = parser == SyslogParser::Multiport;
        let head = if piece.is_first { message } else { &[] };
        let (fields, format) = match self.by_pattern(head) {
            Some(fields) => (Some(fields), self.options.time_format.as_deref()),
            None => (message::fields(head, parser), None),
        };
        let priority = message::priority(head).and_then(|(digits, _)| digits.parse::<u16>().ok());
        let status = match (priority.is_some() && !is_multiport) || fields.is_some() {
            _ if !piece.is_whole() => "Incomplete",
            true => "",
            false => "Invalid",
        };
        let fields = fields.unwrap_or_default();
        let priority = priority.or_else(|| fields.priority.parse().ok()).unwrap_or(0);
        let now = Timestamp::now();
        let time = match fields.time {
            "" => None,
            "-" => is_multiport.then_some(now),
            text => message::time(text, format, &self.zone, now),
        };

        let [mut facility, mut severity, mut millis] = [itoa::Buffer::new(); 3];
        let headers = [
            ("Facility", facility.format(priority / 8)),
            ("Severity", severity.format(priority % 8)),
            (if is_multiport { "Priority" } else { "priority" }, fields.priority),
            (if is_multiport { "Version" } else { "version" }, fields.version),
            ("timestamp", time.map_or("", |time| millis.format(time.as_millisecond()))),
            ("host", if fields.host == "-" && !is_multiport { "" } else { fields.host }),
            ("flume.syslog.status", status),
        ];
        let is_set = |(name, value): &(&str, &str)| {
            !value.is_empty() && origin.headers().all(|(taken, _)| taken != *name)
        };
        let headers = headers.into_iter().filter(is_set).chain(origin.headers());
        transaction.push_with_headers(&self.body(message, &fields), headers);
        true
    }
}
