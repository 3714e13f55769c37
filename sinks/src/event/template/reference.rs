//! How a template or a setting names a field or a header.

use logweir_wal::Event;

use crate::event::json::{Ambiguity, Value, ValueKind};

/// Names a value of an event: `name`, `field:name` or `header:name`.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Reference {
    pub name: String,
    pub in_fields: bool,
    in_headers: bool,
}

impl Reference {
    pub(crate) fn new(text: &str) -> Self {
        let (name, in_fields, in_headers) = match text.split_once(':') {
            Some(("field", name)) => (name, true, false),
            Some(("header", name)) => (name, false, true),
            _ => (text, true, true),
        };
        Self { name: name.into(), in_fields, in_headers }
    }

    /// The field's name within the object `record`. `None` for a header, or a field outside it.
    pub(crate) fn name_in_record(&self, record: Option<&str>) -> Option<&str> {
        match record {
            _ if !self.in_fields => None,
            Some(record) => self.name.strip_prefix(record)?.strip_prefix('.'),
            None => Some(&self.name),
        }
    }

    #[inline]
    pub(crate) fn look_up<'a>(
        &self,
        event: &Event<'a>,
        fields: Option<Value<'a>>,
    ) -> Option<&'a [u8]> {
        let fields = fields.filter(|_| self.in_fields);
        let text = |field: Value<'a>| {
            (field.kind() != ValueKind::Null || field.ambiguity() == Ambiguity::MayBeText)
                .then(|| field.text())
        };
        let header = || event.header(&self.name).filter(|_| self.in_headers).map(str::as_bytes);
        match fields.and_then(|fields| fields.find(&self.name)) {
            Some(field) => text(field).or_else(header),
            None => {
                header().or_else(|| text(fields?.member(&self.name, <[u8]>::eq_ignore_ascii_case)?))
            }
        }
    }
}
