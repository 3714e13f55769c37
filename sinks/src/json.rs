//! Parses an event's body once, into a flat list of values that routing and decoding both read.
//!
//! The list is reused from one event to the next and points into the body, so nothing is allocated.

mod layout;
mod value;

use jiter::{Jiter, JiterError, Peek};

use self::layout::Layouts;
pub(crate) use self::value::Value;

const DEPTH_MAX: usize = 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

/// Bytes of the body or, at offsets past its end, of the unescaped strings.
#[derive(Debug, Clone, Copy, Default)]
struct Span {
    start: u32,
    end: u32,
}

#[derive(Debug, Clone, Copy)]
struct Node {
    kind: Kind,
    key: Span,
    text: Span,
    /// The index after this value and everything inside it.
    end: u32,
}

#[derive(Default)]
pub(crate) struct Parser {
    nodes: Vec<Node>,
    unescaped: Vec<u8>,
    jiter_tape: Vec<u8>,
    layouts: Layouts,
}

enum Problem {
    Syntax(JiterError),
    TooDeep,
}

impl From<JiterError> for Problem {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error)
    }
}

impl Parser {
    /// Parses a body that must be one JSON object, or says why it is not.
    pub(crate) fn parse<'a>(&'a mut self, body: &'a [u8]) -> Result<Value<'a>, String> {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let mut layouts = std::mem::take(&mut self.layouts);
        let parsed = match layouts.read(body, self) {
            true => Ok(()),
            false => self.parse_anew(body).inspect(|()| layouts.learn(body, self)),
        };
        self.layouts = layouts;
        parsed.map(|()| Value { parser: self, body, index: 0 })
    }

    fn parse_anew(&mut self, body: &[u8]) -> Result<(), String> {
        self.nodes.clear();
        self.unescaped.clear();
        // Python writes NaN and Infinity, and a double can hold them.
        let mut jiter =
            Jiter::with_tape(body, std::mem::take(&mut self.jiter_tape)).with_allow_inf_nan();
        let parsed = self.document(&mut jiter, body);
        self.jiter_tape = jiter.into_tape();
        match parsed {
            Ok(()) if self.nodes[0].kind == Kind::Object => Ok(()),
            Ok(()) => {
                Err("the body is JSON but not an object; send one object for each event".into())
            }
            Err(Problem::TooDeep) => {
                Err(format!("the JSON is nested more than {DEPTH_MAX} levels deep"))
            }
            Err(Problem::Syntax(error)) => Err(format!(
                "the body is not valid JSON: {} at byte {}",
                error.error_type,
                error.index + 1
            )),
        }
    }

    /// Makes an object of values that were not written as JSON. All text must be UTF-8.
    #[inline]
    pub(crate) fn assemble<'t>(
        &mut self,
        members: impl Iterator<Item = (&'t str, Kind, &'t [u8])>,
    ) -> Value<'_> {
        self.nodes.clear();
        self.unescaped.clear();
        self.push(Kind::Object, Span::default(), Span::default());
        for (key, kind, text) in members {
            let [key, text] = [key.as_bytes(), text].map(|bytes| {
                self.unescaped.extend_from_slice(bytes);
                Span {
                    start: (self.unescaped.len() - bytes.len()) as u32,
                    end: self.unescaped.len() as u32,
                }
            });
            self.push(kind, key, text);
        }
        self.nodes[0].end = self.nodes.len() as u32;
        Value { parser: self, body: &[], index: 0 }
    }

    fn document(&mut self, jiter: &mut Jiter<'_>, body: &[u8]) -> Result<(), Problem> {
        let peek = jiter.peek()?;
        self.container_or_scalar(jiter, body, peek, Span::default(), 0)?;
        Ok(jiter.finish()?)
    }

    #[inline(always)]
    fn container_or_scalar(
        &mut self,
        jiter: &mut Jiter<'_>,
        body: &[u8],
        peek: Peek,
        key: Span,
        depth: usize,
    ) -> Result<(), Problem> {
        let start = jiter.current_index() as u32;
        let kind = match peek {
            Peek::String => {
                let text = self.span(body, jiter.known_str()?);
                self.push(Kind::String, key, text);
                return Ok(());
            }
            Peek::Object | Peek::Array => return self.container(jiter, body, peek, key, depth),
            Peek::Null => jiter.known_null().map(|()| Kind::Null)?,
            Peek::True | Peek::False => jiter.known_bool(peek).map(|_| Kind::Boolean)?,
            _ => jiter.known_number_bytes(peek).map(|_| Kind::Number)?,
        };
        self.push(kind, key, Span { start, end: jiter.current_index() as u32 });
        Ok(())
    }

    fn container(
        &mut self,
        jiter: &mut Jiter<'_>,
        body: &[u8],
        peek: Peek,
        key: Span,
        depth: usize,
    ) -> Result<(), Problem> {
        if depth == DEPTH_MAX {
            return Err(Problem::TooDeep);
        }
        let (index, start) = (self.nodes.len(), jiter.current_index() as u32);
        if peek == Peek::Object {
            self.push(Kind::Object, key, Span::default());
            let mut next = jiter.known_object()?.map(|key| self.span(body, key));
            while let Some(key) = next {
                let peek = jiter.peek()?;
                self.container_or_scalar(jiter, body, peek, key, depth + 1)?;
                next = jiter.next_key()?.map(|key| self.span(body, key));
            }
        } else {
            self.push(Kind::Array, key, Span::default());
            let mut next = jiter.known_array()?;
            while let Some(peek) = next {
                self.container_or_scalar(jiter, body, peek, Span::default(), depth + 1)?;
                next = jiter.array_step()?;
            }
        }
        self.nodes[index].text = Span { start, end: jiter.current_index() as u32 };
        self.nodes[index].end = self.nodes.len() as u32;
        Ok(())
    }

    #[inline(always)]
    fn push(&mut self, kind: Kind, key: Span, text: Span) {
        self.nodes.push(Node { kind, key, text, end: self.nodes.len() as u32 + 1 });
    }

    /// A string without escapes lies in the body. Any other lies in a buffer that jiter reuses.
    #[inline(always)]
    fn span(&mut self, body: &[u8], text: &str) -> Span {
        let mut start = text.as_ptr().addr().wrapping_sub(body.as_ptr().addr());
        if start >= body.len() {
            start = body.len() + self.unescaped.len();
            self.unescaped.extend_from_slice(text.as_bytes());
        }
        Span { start: start as u32, end: (start + text.len()) as u32 }
    }
}

pub(crate) fn write_string(text: &[u8], out: &mut Vec<u8>) {
    serde_json::to_writer(out, &String::from_utf8_lossy(text))
        .expect("writing to a Vec cannot fail");
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_value<T>(json: &str, check: impl FnOnce(Value<'_>) -> T) -> T {
        let (mut parser, body) = (Parser::default(), format!(r#"{{"v": {json}}}"#));
        check(parser.parse(body.as_bytes()).unwrap().find("v").unwrap())
    }

    #[test]
    fn a_literal_dotted_key_wins_over_descending() {
        let found = |json, path| {
            with_value(json, |value| value.find(path).map(|found| found.text().to_vec()))
        };
        assert_eq!(found(r#"{"a": {"b": 1}, "a.b": 2}"#, "a.b").unwrap(), b"2");
        assert_eq!(found(r#"{"a": {"b.c": "x\ty"}}"#, "a.b.c").unwrap(), b"x\ty");
        assert_eq!(found(r#"{"a": [1]}"#, "a."), None);
    }

    #[test]
    fn short_numbers_read_as_the_standard_library_reads_them() {
        let mut state = 1_u64;
        for _ in 0..20_000 {
            state = xxhash_rust::xxh3::xxh3_64(&state.to_le_bytes());
            let digits = (state >> (state % 64)).to_string();
            let (whole, fraction) = digits.split_at(1 + (state >> 8) as usize % digits.len());
            let (sign, point) =
                (["", "-"][(state >> 7 & 1) as usize], &"."[..fraction.len().min(1)]);
            let text = format!("{sign}{whole}{point}{fraction}");
            with_value(&text, |value| {
                assert_eq!(value.as_integer(), text.parse().ok(), "{text}");
                if text.len() <= 15 {
                    let bits = |double: Option<f64>| double.map(f64::to_bits);
                    assert_eq!(bits(value.as_double()), bits(text.parse().ok()), "{text}");
                }
            });
        }
    }

    #[test]
    fn a_double_refuses_numbers_that_it_would_round() {
        for exact in [
            "0",
            "-0.0",
            "0.1",
            "9007199254740992",
            "0.0008699893951416016",
            "5e-324",
            "1e308",
            "0.10000000000000000555",
        ] {
            assert_eq!(with_value(exact, |value| value.as_double()), exact.parse().ok(), "{exact}");
        }
        for rounded in [
            "9007199254740993",
            "18446744073709551615",
            "1e999",
            "1e-999",
            "0.12345678901234567890123",
        ] {
            assert_eq!(with_value(rounded, |value| value.as_double()), None, "{rounded}");
        }
    }

    #[test]
    fn bodies_that_are_no_object_are_refused_with_the_cause() {
        let reason = |body: &[u8]| Parser::default().parse(body).err().unwrap();
        assert!(reason(b"[1]").contains("not an object"));
        assert!(reason(b"{\"a\": 1,}").contains("at byte 9"));
        assert!(reason(b"{\"a\": \"\xff\"}").contains("not valid JSON"));
        assert!(reason(&b"[".repeat(100_000)).contains("nested more than 128"));
    }
}
