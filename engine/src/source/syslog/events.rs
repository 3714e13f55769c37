//! Makes an event of a syslog message, with Flume's headers. No message is dropped.

use std::borrow::Cow;
use std::collections::BTreeMap;

use encoding_rs::Encoding;
use fancy_regex::Regex;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use logweir_sinks::common::time::pattern::Pattern;
use logweir_sinks::common::time::zone_named;
use logweir_wal::Transaction;

use super::message::{self, Fields};
use super::{SyslogField, SyslogOptions, SyslogParser, SyslogProtocol, time};
use crate::source::shared::lines::{
    DatagramMode, Framer, MessageFormat, Piece, Pushed, SenderInfo, encoding_named, is_trailer,
};
use crate::{Error, Result};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Syslog messages, as validated [`SyslogOptions`] describe them.
#[derive(Debug)]
pub(crate) struct SyslogFormat {
    options: SyslogOptions,
    zone: TimeZone,
    time_format: Option<Pattern>,
    pattern: Option<Regex>,
    encoding: Option<&'static Encoding>,
    port_encodings: BTreeMap<u16, &'static Encoding>,
}

impl SyslogFormat {
    pub(crate) fn new(options: &SyslogOptions) -> Result<Self> {
        if options.protocol == Some(SyslogProtocol::Udp) && options.listener.tls.is_some() {
            return Err(Error::setting("tls", "UDP has no TLS; set protocol = \"tcp\""));
        }
        let zone = zone_named(&options.time_zone)?;
        let time_format = options.time_format.as_deref().map(Pattern::new).transpose()?;
        let pattern = options.pattern.as_ref().map(|pattern| {
            Regex::new(pattern)
                .and_then(|_| Regex::new(&format!("^(?:{pattern})$")))
                .map_err(|error| Error::setting("pattern", error))
        });
        let encoding = options.encoding.as_ref().map(|label| ascii_compatible("encoding", label));
        let port_encodings = (options.port_encodings.iter())
            .map(|(port, label)| Ok((*port, ascii_compatible("port_encodings", label)?)));
        Ok(Self {
            options: options.clone(),
            zone,
            time_format,
            pattern: pattern.transpose()?,
            encoding: encoding.transpose()?,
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

fn ascii_compatible(key: &str, label: &str) -> Result<&'static Encoding> {
    let problem = "syslog is framed in ASCII, so give an encoding that contains it";
    let encoding = encoding_named(key, label)?;
    if encoding.is_ascii_compatible() { Ok(encoding) } else { Err(Error::setting(key, problem)) }
}

/// The message without its byte order mark, if it has one where text starts. RFC 5424 puts the mark
/// after the structured data. Relays and older senders put it after the tag or the priority.
fn without_byte_order_mark(message: &[u8]) -> Option<Vec<u8>> {
    let mut starts = memchr::memchr_iter(BYTE_ORDER_MARK[0], message);
    let (head, text) =
        message.split_at(starts.find(|at| message[*at..].starts_with(BYTE_ORDER_MARK))?);
    let starts_text = matches!(head, [] | [.., b'>'] | [.., b'-' | b']' | b':', b' ']);
    starts_text.then(|| [head, &text[BYTE_ORDER_MARK.len()..]].concat())
}

impl MessageFormat for SyslogFormat {
    fn framer(&self, bytes_max: usize) -> Framer {
        Framer::syslog(self.options.message_bytes_max.min(bytes_max))
    }

    fn datagram_mode(&self) -> DatagramMode {
        DatagramMode::OneMessage
    }

    fn push(&self, piece: Piece<'_>, sender: &SenderInfo, events: &mut Transaction) -> Pushed {
        let trailer = piece.bytes.iter().rev().take_while(|byte| piece.is_last && is_trailer(byte));
        let bytes = &piece.bytes[..piece.bytes.len() - trailer.count()];
        if bytes.is_empty() {
            return Pushed::Kept;
        }
        let unmarked = if piece.is_first { without_byte_order_mark(bytes) } else { None };
        let encoding = self.port_encodings.get(&sender.port).copied().or(self.encoding);
        let encoding = encoding.filter(|_| unmarked.is_none());
        let text = encoding.map(|encoding| encoding.decode_without_bom_handling(bytes).0);
        let message = unmarked.as_deref().or(text.as_deref().map(str::as_bytes)).unwrap_or(bytes);

        let parser = self.options.parser;
        let is_multiport = parser == SyslogParser::Multiport;
        let head = if piece.is_first { message } else { &[] };
        let (fields, format) = match self.by_pattern(head) {
            Some(fields) => (Some(fields), self.time_format.as_ref()),
            None => (message::fields(head, parser), None),
        };
        let priority = message::priority(head).and_then(|(digits, _)| digits.parse::<u16>().ok());
        let status = if !piece.is_whole() {
            "Incomplete"
        } else if fields.is_some() || (priority.is_some() && !is_multiport) {
            ""
        } else {
            "Invalid"
        };
        let (has_fields, fields) = (fields.is_some(), fields.unwrap_or_default());
        let priority = priority.or_else(|| fields.priority.parse().ok()).unwrap_or(0);
        let now = Timestamp::now();
        let time = match fields.time {
            "" => None,
            "-" => is_multiport.then_some(now),
            text => time::read(text, format, &self.zone, now),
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
            !value.is_empty() && sender.headers().all(|(taken, _)| taken != *name)
        };
        let headers = headers.into_iter().filter(is_set).chain(sender.headers());
        events.push_with_headers(&self.body(message, &fields), headers);
        let is_parsed =
            if fields.time.is_empty() { has_fields } else { time.is_some() || fields.time == "-" };
        if is_parsed || !piece.is_first { Pushed::Kept } else { Pushed::Unparsed }
    }
}
