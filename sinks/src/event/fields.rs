//! Reads single values out of JSON bodies, for code outside this crate.

use crate::event::json::{Parser, ValueKind};

/// Finds fields as templates do. Reuse it, since it keeps its buffers.
#[derive(Default)]
pub struct FieldReader(Parser);

impl FieldReader {
    /// Parses `body`, and returns a function that looks up a field by its name or dotted path. A
    /// string comes without its quotes, and any other value as it is written. Null counts as
    /// missing, and so does every field of a body that is not a JSON object.
    pub fn read<'a>(&'a mut self, body: &'a [u8]) -> impl Fn(&str) -> Option<&'a str> {
        let object = self.0.fields_of(body);
        move |name| {
            let value = object?.find(name).filter(|value| value.kind() != ValueKind::Null)?;
            str::from_utf8(value.text()).ok()
        }
    }
}
