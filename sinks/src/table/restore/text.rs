//! Takes JSON text apart one level at a time, and leaves each part as it is written.

use std::borrow::Cow;

use jiter::{Jiter, JiterResult, Peek};

/// An object's keys and values in order, repeated keys included.
pub(super) type Entries<'a> = Vec<(String, &'a [u8])>;

/// `None` if `text` is no object.
pub(super) fn entries(text: &[u8]) -> Option<Entries<'_>> {
    let (mut reader, mut entries) = (Jiter::new(text).with_allow_inf_nan(), Vec::new());
    let mut next = reader.next_object().ok()?.map(String::from);
    while let Some(key) = next {
        let start = reader.peek().ok()?;
        entries.push((key, take(&mut reader, start, text).ok()?));
        next = reader.next_key().ok()?.map(String::from);
    }
    reader.finish().ok().map(|()| entries)
}

/// `None` if `text` is no array.
pub(super) fn items(text: &[u8]) -> Option<Vec<&[u8]>> {
    let (mut reader, mut items) = (Jiter::new(text).with_allow_inf_nan(), Vec::new());
    let mut next = reader.next_array().ok()?;
    while let Some(start) = next {
        items.push(take(&mut reader, start, text).ok()?);
        next = reader.array_step().ok()?;
    }
    Some(items)
}

fn take<'a>(reader: &mut Jiter<'_>, start: Peek, text: &'a [u8]) -> JiterResult<&'a [u8]> {
    let first = reader.current_index();
    reader.known_skip(start)?;
    Ok(&text[first..reader.current_index()])
}

/// A string's content, or any other value as it is written.
pub(super) fn content(value: &[u8]) -> Cow<'_, str> {
    match Jiter::new(value).next_str() {
        Ok(content) => content.to_owned().into(),
        Err(_) => String::from_utf8_lossy(value),
    }
}

/// Starts the next member of the object that is open at the end of `out`.
pub(super) fn write_key(key: &str, out: &mut Vec<u8>) {
    if out.last() != Some(&b'{') {
        out.push(b',');
    }
    crate::event::json::write_string(key.as_bytes(), out);
    out.push(b':');
}
