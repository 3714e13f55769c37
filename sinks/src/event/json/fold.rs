//! Folding: an array or an object is validated but kept only as text, so that it takes no memory.
//!
//! A member of a folded object can still be looked up, by reading through the text. So filters and
//! templates give the same answer for a body of any size.

use std::sync::OnceLock;

use jiter::{Jiter, JiterError, Peek};

use super::descent::ParseError;
use super::{DEPTH_MAX, Parser, Span, Value, ValueKind};

/// The longest escape, `\u0041`, stands for one byte.
const ESCAPE_BYTES_MAX: usize = 6;

/// Checks the value at `peek` and moves past it. Its strings are not checked to be UTF-8.
pub(super) fn skip(jiter: &mut Jiter<'_>, peek: Peek, depth: usize) -> Result<(), ParseError> {
    let first = match peek {
        Peek::Object | Peek::Array if depth == DEPTH_MAX => return Err(ParseError::TooDeep),
        Peek::Object if jiter.next_object_bytes()?.is_some() => Some(jiter.peek()?),
        Peek::Object => None,
        Peek::Array => jiter.known_array()?,
        _ => return Ok(jiter.known_skip(peek)?),
    };
    let Some(first) = first else { return Ok(()) };
    skip(jiter, first, depth + 1)?;
    skip_rest(jiter, peek, depth)
}

/// Like [`skip`], for the rest of an array or an object of which a value has just been read.
pub(super) fn skip_rest(
    jiter: &mut Jiter<'_>,
    container: Peek,
    depth: usize,
) -> Result<(), ParseError> {
    while let Some(peek) = step(jiter, container)? {
        skip(jiter, peek, depth + 1)?;
    }
    Ok(())
}

fn step(jiter: &mut Jiter<'_>, container: Peek) -> Result<Option<Peek>, JiterError> {
    if container == Peek::Array {
        jiter.array_step()
    } else if jiter.next_key_bytes()?.is_some() {
        jiter.peek().map(Some)
    } else {
        Ok(None)
    }
}

/// The values that were looked up in folded objects. It is a linked list that can grow behind a
/// shared reference, because the values that it has returned borrow from it.
#[derive(Default)]
pub(super) struct LookupCache(OnceLock<Box<CachedLookup>>);

struct CachedLookup {
    /// The address of the value's text, which is the cache key.
    address: usize,
    parser: Parser,
    next: LookupCache,
}

impl LookupCache {
    pub(super) fn held_bytes(&self) -> usize {
        self.0.get().map_or(0, |entry| entry.parser.held_bytes() + entry.next.held_bytes())
    }

    /// The first member of a folded object whose key passes `is_wanted`, and has `key_len` bytes.
    #[cold]
    pub(super) fn member<'a>(
        &'a self,
        object: &'a [u8],
        key_len: usize,
        is_wanted: &dyn Fn(&[u8]) -> bool,
    ) -> Option<Value<'a>> {
        let is_wanted = |written: &[u8]| {
            if written.len() > ESCAPE_BYTES_MAX * key_len || !written.contains(&b'\\') {
                return is_wanted(written);
            }
            let quoted = [b"\"", written, b"\""].concat();
            Jiter::new(&quoted).next_str().is_ok_and(|key| is_wanted(key.as_bytes()))
        };
        let mut jiter = Jiter::new(object).with_allow_inf_nan();
        let mut is_found = is_wanted(jiter.next_object_bytes().ok()??);
        loop {
            let peek = jiter.peek().ok()?;
            let start = jiter.current_index();
            skip(&mut jiter, peek, 0).ok()?;
            if is_found {
                return self.value(&object[start..jiter.current_index()], peek);
            }
            is_found = is_wanted(jiter.next_key_bytes().ok()??);
        }
    }

    fn value<'a>(&'a self, text: &'a [u8], peek: Peek) -> Option<Value<'a>> {
        let (mut list, address) = (self, text.as_ptr().addr());
        while let Some(entry) = list.0.get() {
            if entry.address == address {
                return Some(Value::root(&entry.parser, text));
            }
            list = &entry.next;
        }
        let mut parser = Parser::default();
        if matches!(peek, Peek::Object | Peek::Array) {
            parser.push(
                ValueKind::Folded,
                Span::default(),
                Span { start: 0, end: text.len() as u32 },
            );
        } else {
            let mut jiter = Jiter::new(text).with_allow_inf_nan();
            parser.container_or_scalar(&mut jiter, text, peek, Span::default(), 0).ok()?;
        }
        let entry =
            list.0.get_or_init(|| CachedLookup { address, parser, next: Self::default() }.into());
        Some(Value::root(&entry.parser, text))
    }
}
