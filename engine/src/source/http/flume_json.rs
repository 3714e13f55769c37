//! Reads the body that Flume's `JSONHandler` takes: an array of `{"headers": {...}, "body": "..."}`.

use std::borrow::Cow;

use jiter::{Jiter, JiterResult, Peek};

/// The charsets that Flume accepts, as Java reads and writes them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JsonCharset {
    Utf8,
    Utf16,
    Utf32,
}

impl JsonCharset {
    /// `None` if the type names another charset.
    pub fn of(content_type: &str) -> Option<Self> {
        let content_type = content_type.to_ascii_lowercase();
        let named = content_type.split(';').find_map(|part| part.trim().strip_prefix("charset="));
        match named.map(|name| name.trim_matches('"')) {
            None | Some("utf-8") => Some(Self::Utf8),
            Some("utf-16") => Some(Self::Utf16),
            Some("utf-32") => Some(Self::Utf32),
            Some(_) => None,
        }
    }

    /// UTF-16 and UTF-32 are big-endian, unless a byte order mark says otherwise.
    fn decode(self, bytes: &[u8]) -> Cow<'_, str> {
        match self {
            Self::Utf8 => String::from_utf8_lossy(bytes),
            Self::Utf16 => encoding_rs::UTF_16BE.decode(bytes).0,
            Self::Utf32 => {
                let is_little = bytes.starts_with(&[0xff, 0xfe, 0, 0]);
                let read = if is_little { u32::from_le_bytes } else { u32::from_be_bytes };
                let units = bytes.as_chunks().0.iter().map(|unit| char::from_u32(read(*unit)));
                units.map(|unit| unit.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
            }
        }
    }

    fn encode(self, text: &str, bytes: &mut Vec<u8>) {
        match self {
            Self::Utf8 => bytes.extend_from_slice(text.as_bytes()),
            Self::Utf16 if text.is_empty() => {}
            Self::Utf16 => {
                bytes.extend_from_slice(&[0xfe, 0xff]);
                bytes.extend(text.encode_utf16().flat_map(u16::to_be_bytes));
            }
            Self::Utf32 => bytes.extend(text.chars().map(u32::from).flat_map(u32::to_be_bytes)),
        }
    }
}

/// One element of the array. Its memory is reused for the next.
#[derive(Default)]
pub struct JsonEvent {
    pub body: Vec<u8>,
    header_text: String,
    /// Where each name and each value ends in `header_text`.
    header_ends: Vec<[u32; 2]>,
}

impl JsonEvent {
    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        self.header_ends.iter().scan(0, |start, ends| {
            let [name_end, end] = ends.map(|end| end as usize);
            let name = self.header_text.get(std::mem::replace(start, end)..name_end)?;
            Some((name, self.header_text.get(name_end..end)?))
        })
    }

    fn read(&mut self, json: &mut Jiter<'_>, charset: JsonCharset) -> JiterResult<()> {
        self.body.clear();
        self.header_text.clear();
        self.header_ends.clear();
        let mut key = json.next_object()?;
        while let Some(name) = key {
            match name {
                "headers" => self.read_headers(json)?,
                "body" => {
                    self.body.clear();
                    charset.encode(scalar(json)?.unwrap_or_default(), &mut self.body);
                }
                _ => json.next_skip()?,
            }
            key = json.next_key()?;
        }
        Ok(())
    }

    fn read_headers(&mut self, json: &mut Jiter<'_>) -> JiterResult<()> {
        if json.peek()? == Peek::Null {
            return json.known_null();
        }
        let mut key = json.next_object()?;
        while let Some(name) = key {
            let start = self.header_text.len();
            self.header_text.push_str(name);
            let name_end = self.header_text.len();
            match scalar(json)? {
                Some(value) => {
                    self.header_text.push_str(value);
                    self.header_ends.push([name_end as u32, self.header_text.len() as u32]);
                }
                None => self.header_text.truncate(start),
            }
            key = json.next_key()?;
        }
        Ok(())
    }
}

/// The text of a string, a number or a boolean. `None` for null.
fn scalar<'a>(json: &'a mut Jiter<'_>) -> JiterResult<Option<&'a str>> {
    match json.peek()? {
        Peek::Null => json.known_null().map(|()| None),
        Peek::String | Peek::Array | Peek::Object => json.next_str().map(Some),
        _ => {
            let start = json.current_index();
            json.next_skip()?;
            Ok(str::from_utf8(json.slice_to_current(start)).ok())
        }
    }
}

/// Gives each element to `take`, for as long as that returns true. An error says what is wrong.
pub fn read(
    body: &[u8],
    charset: JsonCharset,
    mut take: impl FnMut(&JsonEvent) -> bool,
) -> Result<(), String> {
    let text = charset.decode(body);
    let mut json = Jiter::new(text.trim_start_matches('\u{feff}').as_bytes());
    let mut read_all = |json: &mut Jiter<'_>| {
        let (mut event, mut next) = (JsonEvent::default(), json.next_array()?);
        while next.is_some() {
            event.read(json, charset)?;
            if !take(&event) {
                return Ok(());
            }
            next = json.array_step()?;
        }
        json.finish()
    };
    read_all(&mut json).map_err(|error| error.description(&json))
}
