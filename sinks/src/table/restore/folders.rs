//! Puts back the fields whose values only a file's `key=value` folders hold.

use super::text::{self, Entries};
use crate::event::json::write_string;
use crate::event::template::Reference;
use crate::table::Definition;
use crate::table::definition::is_time;

/// A `key=value` folder.
#[derive(Debug)]
pub(super) struct PartitionFolder {
    key: String,
    value: String,
    is_text: bool,
    source: FolderOrigin,
}

/// Where a folder's value came from. Writers may differ in this, so each row is checked for it.
#[derive(Debug)]
enum FolderOrigin {
    /// The time in this field.
    Time(String),
    /// This field, which has a column too.
    Field(String),
    /// The field of the folder's own key, or something that no row holds.
    Own,
}

impl PartitionFolder {
    pub(super) fn new(
        key: String,
        value: String,
        is_text: bool,
        table: Option<&Definition>,
    ) -> Self {
        let (key, source) = match table.and_then(|table| source(&key, table)) {
            Some(FolderOrigin::Field(name)) if name.eq_ignore_ascii_case(&key) => {
                (name, FolderOrigin::Own)
            }
            source => (key, source.unwrap_or(FolderOrigin::Own)),
        };
        Self { key, value, is_text, source }
    }

    /// The key that it adds to every event, if it does.
    pub(super) fn claimed_key(&self) -> Option<&str> {
        matches!(self.source, FolderOrigin::Own).then_some(&self.key)
    }

    fn is_held_by(&self, event: &Entries<'_>) -> bool {
        match &self.source {
            FolderOrigin::Time(path) => find(event, path).is_some(),
            FolderOrigin::Field(path) => {
                find(event, path).is_some_and(|value| self.is_named_by(value))
            }
            FolderOrigin::Own => {
                find(event, &self.key).is_some_and(|value| self.is_named_by(value))
            }
        }
    }

    /// Whether the folder could be named after `value`. A name cannot hold an empty value, and
    /// holds only the start and a hash of a long one.
    fn is_named_by(&self, value: &[u8]) -> bool {
        let value = text::content(value);
        let start = self.value.rsplit_once('~').filter(|(_, hash)| hash.len() == 16);
        value.is_empty() || value == self.value || start.is_some_and(|it| value.starts_with(it.0))
    }
}

fn source(key: &str, table: &Definition) -> Option<FolderOrigin> {
    let mut folders = table.partitioning.iter();
    let template = folders.find_map(|folder| folder.strip_prefix(key)?.strip_prefix('='))?;
    let field = |text: &str| Some(Reference::new(text.trim())).filter(|it| it.in_fields);
    match template.strip_prefix("%{").and_then(|rest| rest.split_once('}')) {
        Some((name, "")) => Some(FolderOrigin::Field(field(name)?.name)),
        _ if is_time(template) => Some(FolderOrigin::Time(table.time_field.clone()?)),
        _ => None,
    }
}

/// Adds the folders' fields to a whole event.
pub(super) fn add(folders: &[PartitionFolder], event: &mut Vec<u8>) -> Option<()> {
    if folders.is_empty() {
        return Some(());
    }
    let entries = text::entries(event)?;
    let (mut front, mut back) = (b"{".to_vec(), b"{".to_vec());
    for folder in folders.iter().filter(|folder| !folder.is_held_by(&entries)) {
        // If a key is repeated, the folder holds its first value.
        let is_repeated = entries.iter().any(|(key, _)| *key == folder.key);
        let out = if is_repeated { &mut front } else { &mut back };
        text::write_key(&folder.key, out);
        if folder.is_text {
            write_string(folder.value.as_bytes(), out);
        } else {
            out.extend_from_slice(folder.value.as_bytes());
        }
    }
    if back.len() > 1 {
        let comma = (!entries.is_empty()).then_some(b',');
        event.pop();
        event.extend(comma.iter().chain(&back[1..]).chain(b"}"));
    }
    if front.len() > 1 {
        event.splice(..1, front.into_iter().chain([b',']));
    }
    Some(())
}

/// A field as a template finds it: in any letter case, or down a dotted path.
fn find<'a>(entries: &Entries<'a>, path: &str) -> Option<&'a [u8]> {
    entries.iter().find_map(|(key, value)| {
        match path.strip_prefix(&**key).and_then(|rest| rest.strip_prefix('.')) {
            Some(rest) => find(&text::entries(value)?, rest),
            None => key.eq_ignore_ascii_case(path).then_some(*value),
        }
    })
}
