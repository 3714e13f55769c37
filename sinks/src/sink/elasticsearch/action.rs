//! One action of the bulk API: what makes it valid, and its lines.
//!
//! Some faults of one action make the server refuse the whole request, so they are caught here.

use std::sync::Arc;
use std::{fmt, mem};

use logweir_wal::{Event, Position};
use xxhash_rust::xxh3::xxh3_64;

use super::bulk::{ActionInfo, Bulk};
use crate::BoxError;
use crate::common::error::excerpt;
use crate::event::json::Parser;

const ID_BYTES_MAX: usize = 512;
const INDEX_BYTES_MAX: usize = 255;
/// What stands before and after the document of an upsert.
pub(super) const UPSERT_WRAPPING: (&str, &str) = (r#"{"doc_as_upsert":true,"doc":"#, "}\n");

/// What an action does to its document.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    /// Adds the document, or replaces it.
    Index,
    /// Adds the document, unless its id exists. Data streams accept no other operation.
    Create,
    /// Merges fields into the document, which must exist.
    Update,
    /// Merges fields into the document, or adds it.
    Upsert,
    /// Removes the document, if it exists.
    Delete,
}

impl Operation {
    /// Each operation with its name in a configuration.
    pub const NAMED: [(&str, Self); 5] = [
        ("index", Self::Index),
        ("create", Self::Create),
        ("update", Self::Update),
        ("upsert", Self::Upsert),
        ("delete", Self::Delete),
    ];

    /// Says what an action of this kind lacks, or must not have.
    pub(super) fn check(self, has_id: bool, has_version: bool) -> Result<(), &'static str> {
        match self {
            Self::Update | Self::Upsert | Self::Delete if !has_id => {
                Err("an update, an upsert or a delete needs an `id`")
            }
            Self::Create | Self::Update | Self::Upsert if has_version => {
                Err("the server takes a `version` only with `index` and `delete`")
            }
            _ => Ok(()),
        }
    }
}

/// One action, for [`Actions::push`].
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each field is the bulk API's of that name")]
pub struct Action<'a> {
    pub operation: Operation,
    pub index: &'a str,
    pub id: Option<&'a str>,
    pub routing: Option<&'a str>,
    pub pipeline: Option<&'a str>,
    pub version: Option<u64>,
    pub document_type: Option<&'a str>,
    pub document: &'a [u8],
}

impl<'a> Action<'a> {
    /// An action whose id is made from the event's commit and position.
    pub fn new(operation: Operation, index: &'a str) -> Self {
        Self {
            operation,
            index,
            id: None,
            routing: None,
            pipeline: None,
            version: None,
            document_type: None,
            document: b"",
        }
    }

    /// Sets the id.
    pub fn id(self, id: &'a str) -> Self {
        Self { id: Some(id), ..self }
    }

    /// Sets the external version. An action with a lower one than the document's changes nothing.
    pub fn version(self, version: u64) -> Self {
        Self { version: Some(version), ..self }
    }

    /// Sets the document or, for an update, the fields to merge: one JSON object.
    pub fn document(self, document: &'a [u8]) -> Self {
        Self { document, ..self }
    }
}

type Map = dyn Fn(&Event<'_>, &mut Actions<'_>) -> Result<(), BoxError> + Send + Sync;

/// Turns an event into any number of actions. It is called from several threads, and must give the
/// same actions when it sees an event again. An error or a panic makes the event a dead letter.
#[derive(Clone)]
pub struct Mapper(pub(super) Arc<Map>);

impl Mapper {
    /// Wraps a function.
    pub fn new(
        map: impl Fn(&Event<'_>, &mut Actions<'_>) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(map))
    }
}

impl fmt::Debug for Mapper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Mapper")
    }
}

/// Collects the actions that a [`Mapper`] makes of one event.
pub struct Actions<'a> {
    pub(super) bulk: &'a mut Bulk,
    pub(super) parser: &'a mut Parser,
    /// The start of default ids: the id of the event's commit. `None` leaves ids to the server.
    pub(super) id_prefix: Option<&'a str>,
    pub(super) position: Position,
    pub(super) count: u32,
}

impl Actions<'_> {
    /// Adds an action, or says why no server would take it.
    pub fn push(&mut self, action: Action<'_>) -> Result<(), BoxError> {
        // The document borrows from the parser, so that is moved out of `self` for the call.
        let mut parser = mem::take(self.parser);
        let document = match action.operation {
            Operation::Delete => action.document,
            _ => parser.parse(action.document)?.text(),
        };
        self.push_parsed(Action { document, ..action }, 0)?;
        *self.parser = parser;
        Ok(())
    }

    /// The document must be one JSON object.
    #[inline]
    pub(super) fn push_parsed(
        &mut self,
        action: Action<'_>,
        unix_nanos: i64,
    ) -> Result<(), String> {
        action.operation.check(action.id.is_some(), action.version.is_some())?;
        check_index(action.index)?;
        if action.id.is_some_and(|id| !(1..=ID_BYTES_MAX).contains(&id.len())) {
            return Err(format!("an id has 1 to {ID_BYTES_MAX} bytes"));
        }
        if action.version > Some(i64::MAX as u64) {
            return Err("the version needs more than 63 bits".into());
        }
        let start = self.bulk.lines.len();
        self.write_head(&action);
        write_document(&action, &mut self.bulk.lines);
        self.bulk.actions.push(ActionInfo {
            position: self.position,
            number: self.count,
            len: self.bulk.lines.len() - start,
            operation: action.operation,
            id_hash: action.id.map(|id| xxh3_64(id.as_bytes())),
            unix_nanos,
        });
        self.count += 1;
        Ok(())
    }

    #[inline]
    fn write_head(&mut self, action: &Action<'_>) {
        let (out, mut digits) = (&mut self.bulk.lines, itoa::Buffer::new());
        out.extend_from_slice(match action.operation {
            Operation::Index => br#"{"index":{"_index":"#,
            Operation::Create => br#"{"create":{"_index":"#,
            Operation::Update | Operation::Upsert => br#"{"update":{"_index":"#,
            Operation::Delete => br#"{"delete":{"_index":"#,
        });
        write_text(action.index, out);
        let members = [
            (r#","_id":"#, action.id),
            (r#","_type":"#, action.document_type),
            (r#","routing":"#, action.routing),
            (r#","pipeline":"#, action.pipeline),
        ];
        for (key, text) in members.into_iter().filter_map(|(key, text)| Some((key, text?))) {
            out.extend_from_slice(key.as_bytes());
            write_text(text, out);
        }
        if let (None, Some(id_prefix)) = (action.id, self.id_prefix) {
            out.extend_from_slice(br#","_id":""#);
            out.extend_from_slice(id_prefix.as_bytes());
            out.push(b'-');
            out.extend_from_slice(digits.format(self.position).as_bytes());
            if self.count > 0 {
                out.push(b'-');
                out.extend_from_slice(digits.format(self.count).as_bytes());
            }
            out.push(b'"');
        }
        if let Some(version) = action.version {
            out.extend_from_slice(br#","version_type":"external_gte","version":"#);
            out.extend_from_slice(digits.format(version).as_bytes());
        }
        out.extend_from_slice(b"}}\n");
    }
}

#[inline]
fn write_text(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("writing to a Vec cannot fail");
}

#[inline]
fn write_document(action: &Action<'_>, out: &mut Vec<u8>) {
    let (before, after) = match action.operation {
        Operation::Delete => return,
        Operation::Index | Operation::Create => ("", "\n"),
        Operation::Update => (r#"{"doc":"#, "}\n"),
        Operation::Upsert => UPSERT_WRAPPING,
    };
    out.extend_from_slice(before.as_bytes());
    let start = out.len();
    out.extend_from_slice(action.document);
    // In valid JSON a raw line feed is only ever white space.
    for at in memchr::memchr_iter(b'\n', action.document) {
        out[start + at] = b' ';
    }
    out.extend_from_slice(after.as_bytes());
}

/// Refuses the names that the server refuses, or that it would read as date math or a pattern.
#[inline]
pub(super) fn check_index(name: &str) -> Result<(), String> {
    let is_special = |byte| {
        matches!(
            byte,
            b'\\' | b'/' | b'*' | b'?' | b'"' | b'<' | b'>' | b'|' | b',' | b'#' | b':' | ..=b' '
        )
    };
    let is_valid = (1..=INDEX_BYTES_MAX).contains(&name.len())
        && !name.starts_with(['-', '_', '+'])
        && !matches!(name, "." | "..")
        && !name.bytes().any(is_special);
    if is_valid {
        return Ok(());
    }
    Err(format!(
        "{} is no name for an index, which has up to {INDEX_BYTES_MAX} bytes, no space, none of \\/*?\"<>|,#: and no -, _ or + in front",
        excerpt(name.as_bytes())
    ))
}
