//! One line of a dead-letter file.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, Read, Write};

use base64::Engine;
use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use logweir_wal::{Event, Position};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::LetterReader;
use crate::BoxError;

const VERSION: u32 = 1;

/// A whole event, and why it could not be delivered.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Letter<'a> {
    /// The event's position in its log.
    pub position: Position,
    /// When the event was received.
    pub received: jiff::Timestamp,
    /// Why the event could not be delivered. It is empty if the event is not a dead letter.
    pub reason: Cow<'a, str>,
    /// The event's headers, in order.
    pub headers: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    /// The event's body.
    pub body: Cow<'a, [u8]>,
}

#[derive(Deserialize)]
struct LetterLine {
    version: u32,
    position: Position,
    received: String,
    #[serde(default)]
    reason: String,
    headers: Headers,
    body: Option<String>,
    body_base64: Option<String>,
}

impl<'a> Letter<'a> {
    /// A letter that borrows the event and the reason.
    pub fn new(event: &Event<'a>, reason: &'a str) -> Self {
        Self {
            position: event.position(),
            received: received(event),
            reason: reason.into(),
            headers: event.headers().map(|(name, value)| (name.into(), value.into())).collect(),
            body: event.body().into(),
        }
    }

    /// Writes the letter as one line of JSON.
    pub fn write(&self, out: impl Write) -> io::Result<()> {
        let headers = self.headers.iter().map(|(name, value)| (&**name, &**value));
        write_line(self.position, self.received, &self.reason, headers, &self.body, out)
    }

    /// Reads all the letters of a file. A line that is no letter is an error of the kind
    /// `InvalidData`. [`LetterReader`] reads one letter at a time.
    pub fn parse_all(file: &[u8]) -> io::Result<Vec<Self>> {
        let mut reader = LetterReader::new(file);
        std::iter::from_fn(|| reader.next_letter().transpose()).collect()
    }

    pub(super) fn parse(line: &[u8]) -> Result<Self, BoxError> {
        Self::from_line(serde_json::from_slice(line)?)
    }

    /// Slower than [`parse`](Self::parse), but it never holds the whole line in memory.
    pub(super) fn read(line: impl Read) -> Result<Self, BoxError> {
        Self::from_line(serde_json::from_reader(line)?)
    }

    fn from_line(line: LetterLine) -> Result<Self, BoxError> {
        let body = match (line.version, line.body, line.body_base64) {
            (VERSION, Some(text), None) => text.into_bytes(),
            (VERSION, None, Some(base64)) => BASE64_STANDARD.decode(base64)?,
            (VERSION, ..) => return Err("it needs either `body` or `body_base64`".into()),
            (version, ..) => {
                return Err(format!("it has version {version}, from a newer release").into());
            }
        };
        Ok(Self {
            position: line.position,
            received: line.received.parse()?,
            reason: line.reason.into(),
            headers: line.headers.0,
            body: body.into(),
        })
    }
}

fn received(event: &Event<'_>) -> jiff::Timestamp {
    jiff::Timestamp::from_nanosecond(event.received_unix_nanos().into()).unwrap_or_default()
}

/// Writes an event's letter straight from the log, without a copy of any part of it.
pub(super) fn write_event(event: &Event<'_>, reason: &str, out: impl Write) -> io::Result<()> {
    write_line(event.position(), received(event), reason, event.headers(), event.body(), out)
}

/// The size of what [`write_event`] writes.
pub(super) fn line_bytes(event: &Event<'_>, reason: &str) -> u64 {
    struct Counter(u64);

    impl Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len() as u64;
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut counter = Counter(0);
    // Counting cannot fail.
    let _ = write_event(event, reason, &mut counter);
    counter.0
}

fn write_line<'a>(
    position: Position,
    received: jiff::Timestamp,
    reason: &str,
    headers: impl Iterator<Item = (&'a str, &'a str)>,
    body: &[u8],
    mut out: impl Write,
) -> io::Result<()> {
    write!(out, r#"{{"version":{VERSION},"position":{position},"received":"{received}""#)?;
    if !reason.is_empty() {
        out.write_all(br#","reason":"#)?;
        serde_json::to_writer(&mut out, reason)?;
    }
    out.write_all(br#","headers":"#)?;
    serde::Serializer::collect_map(&mut serde_json::Serializer::new(&mut out), headers)?;
    if let Ok(text) = str::from_utf8(body) {
        out.write_all(br#","body":"#)?;
        serde_json::to_writer(&mut out, text)?;
    } else {
        write!(out, r#","body_base64":"{}""#, Base64Display::new(body, &BASE64_STANDARD))?;
    }
    out.write_all(b"}\n")
}

/// A JSON object that keeps its order, and any name that is repeated.
struct Headers(Vec<(Cow<'static, str>, Cow<'static, str>)>);

impl<'de> Deserialize<'de> for Headers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Headers(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Headers {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of strings")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(header) = map.next_entry()? {
            self.0.push(header);
        }
        Ok(self)
    }
}
