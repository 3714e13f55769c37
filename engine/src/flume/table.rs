//! Writes TOML, and remembers the Flume key behind each of its lines.

use std::collections::BTreeSet;
use std::path::Path;

use super::{Diagnostic, Location};
use crate::{Config, Error};

/// A value, in TOML's syntax.
#[derive(Clone, PartialEq)]
pub(super) struct Item {
    toml: String,
    location: Option<Location>,
}

impl Item {
    fn raw(toml: impl ToString) -> Self {
        Self { toml: toml.to_string(), location: None }
    }

    pub(super) fn at(self, location: &Location) -> Self {
        Self { location: Some(location.clone()), ..self }
    }

    pub(super) fn is(&self, value: impl Into<Self>) -> bool {
        self.toml == value.into().toml
    }

    pub(super) fn has_reference(&self) -> bool {
        self.toml.replace("$${", "").contains("${")
    }

    pub(super) fn inline<'a>(pairs: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        let pair = |(name, item): (&str, Self)| format!("{} = {}", key(name), item.toml);
        Self::raw(format!("{{ {} }}", Vec::from_iter(pairs.into_iter().map(pair)).join(", ")))
    }
}

impl From<&str> for Item {
    fn from(text: &str) -> Self {
        Self::raw(toml::Value::from(text))
    }
}

impl From<String> for Item {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<bool> for Item {
    fn from(flag: bool) -> Self {
        Self::raw(flag)
    }
}

impl From<i64> for Item {
    fn from(number: i64) -> Self {
        Self::raw(number)
    }
}

impl<T: Into<Item>> From<Vec<T>> for Item {
    fn from(items: Vec<T>) -> Self {
        let items: Vec<_> = items.into_iter().map(|item| item.into().toml).collect();
        Self::raw(format!("[{}]", items.join(", ")))
    }
}

/// One part of a dotted key.
pub(super) fn key(name: &str) -> String {
    let is_bare = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    if !name.is_empty() && name.chars().all(is_bare) {
        return name.into();
    }
    // A JSON string is also a TOML string, and never takes several lines.
    serde_json::Value::from(name).to_string()
}

#[derive(Clone)]
pub(super) struct Table {
    pub location: Location,
    /// Flume's properties that have no counterpart and need none.
    pub unneeded: BTreeSet<String>,
    rows: Vec<(String, Item)>,
    /// The members of arrays of tables.
    children: Vec<(&'static str, Table)>,
}

impl Table {
    pub(super) fn new(location: &Location) -> Self {
        let location = location.clone();
        Self { location, unneeded: BTreeSet::new(), rows: Vec::new(), children: Vec::new() }
    }

    pub(super) fn set(&mut self, key: &str, value: impl Into<Item>) {
        self.rows.push((key.into(), value.into()));
    }

    pub(super) fn set_some(&mut self, key: &str, value: Option<impl Into<Item>>) {
        self.rows.extend(value.map(|value| (key.into(), value.into())));
    }

    pub(super) fn set_or(&mut self, key: &str, value: Option<Item>, default: impl Into<Item>) {
        self.set(key, value.unwrap_or(default.into()));
    }

    /// Sets `table.name`, where the user chose `name`, so that it may need quotes.
    pub(super) fn set_in(&mut self, table: &str, name: &str, value: Option<impl Into<Item>>) {
        self.set_some(&format!("{table}.{}", key(name)), value);
    }

    pub(super) fn get(&self, key: &str) -> Option<&Item> {
        self.rows.iter().find(|(other, _)| other == key).map(|(_, item)| item)
    }

    pub(super) fn append(&mut self, other: Self) {
        self.rows.extend(other.rows);
    }

    pub(super) fn push(&mut self, array: &'static str, member: Self) {
        self.children.push((array, member));
    }

    pub(super) fn has_members(&self, array: &str) -> bool {
        self.children.iter().any(|(other, _)| *other == array)
    }
}

#[derive(Clone)]
pub(super) struct Document {
    text: String,
    /// The Flume line behind each run of TOML lines, with the number of the run's first line.
    origins: Vec<(usize, Location)>,
    line_count: usize,
    start: Location,
}

impl Document {
    pub(super) fn new(start: &Location) -> Self {
        Self { text: String::new(), origins: Vec::new(), line_count: 0, start: start.clone() }
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    fn write(&mut self, lines: &str, origin: &Location) {
        self.origins.push((self.line_count + 1, origin.clone()));
        self.line_count += lines.split('\n').count();
        self.text.extend([lines, "\n"]);
    }

    pub(super) fn add_rows(&mut self, table: &Table) {
        if !table.unneeded.is_empty() {
            let props = Vec::from_iter(table.unneeded.iter().map(String::as_str)).join(", ");
            self.write(&format!("# Not needed here: {}", props.escape_debug()), &table.location);
        }
        for (key, Item { toml, location }) in &table.rows {
            self.write(&format!("{key} = {toml}"), location.as_ref().unwrap_or(&table.location));
        }
    }

    pub(super) fn add(&mut self, kind: &str, name: &str, table: &Table) {
        self.add_table(&format!("{kind}.{}", key(name)), table);
    }

    pub(super) fn add_table(&mut self, path: &str, table: &Table) {
        self.write(&format!("\n[{path}]"), &table.location);
        self.add_rows(table);
        for (array, member) in &table.children {
            self.write(&format!("\n[[{path}.{array}]]"), &member.location);
            self.add_rows(member);
        }
    }

    /// Parses the text as a configuration. An error is reported at the Flume line that caused it.
    pub(super) fn parse(&self) -> Result<Config, Diagnostic> {
        Config::parse(&self.text, Path::new("")).map_err(|error| {
            let (line, message) = match error {
                Error::Config { line, problem, .. } => match problem.split_once(": ") {
                    Some((key, problem)) => {
                        let key = key.splitn(3, '.').last().unwrap_or(key);
                        (line, format!("as logweir's `{key}`: {problem}"))
                    }
                    None => (line, problem),
                },
                other => (0, other.to_string()),
            };
            let origin = self.origins.iter().rfind(|(first, _)| *first <= line);
            Diagnostic {
                location: origin.map_or(&self.start, |(_, location)| location).clone(),
                message,
            }
        })
    }
}
