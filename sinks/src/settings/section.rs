//! Walks a TOML file's tables, so that every error has a line and a key.

use std::collections::BTreeMap;
use std::path::Path;

use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::values::{expand_environment, suggest};
use crate::{Error, Result};

/// A parsed configuration file.
pub struct Document<'a> {
    text: &'a str,
    file: &'a Path,
    top: DeTable<'a>,
}

impl<'a> Document<'a> {
    /// Parses `text`. Errors name `file`, and relative paths start at its folder.
    pub fn parse(text: &'a str, file: &'a Path) -> Result<Self> {
        let mut document = Self { text, file, top: DeTable::new() };
        // The parser's own report quotes the line, which may hold a secret.
        let describe = |error: toml::de::Error| {
            document.error(
                error.span().map_or(0, |span| span.start),
                format!("this is not valid TOML: {}", error.message()),
            )
        };
        document.top = DeTable::parse(text).map_err(describe)?.into_inner();
        Ok(document)
    }

    /// The top-level table.
    pub fn top(&'a self) -> Section<'a> {
        self.section(&self.top, String::new(), 0)
    }

    fn section(&'a self, table: &'a DeTable<'a>, path: String, offset: usize) -> Section<'a> {
        Section { document: self, table, path, offset, known: Vec::new() }
    }

    fn error(&self, offset: usize, problem: String) -> Error {
        let line = 1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        Error::Config { file: self.file.into(), line, problem }
    }
}

/// One table of a configuration, such as `[sinks.NAME]`.
///
/// It remembers each key that is asked for, and [`finish`](Self::finish) refuses all others. Every
/// value is read as text, with `${NAME}` replaced by that environment variable. Each error is an
/// [`Error::Config`], with the file, the line and the key.
pub struct Section<'a> {
    document: &'a Document<'a>,
    table: &'a DeTable<'a>,
    path: String,
    offset: usize,
    known: Vec<&'static str>,
}

impl<'a> Section<'a> {
    /// The folder of the configuration file, at which relative paths start.
    pub fn base_dir(&self) -> &'a Path {
        self.document.file.parent().unwrap_or(Path::new(""))
    }

    fn path_to(&self, key: &str) -> String {
        let dot = if self.path.is_empty() || key.is_empty() { "" } else { "." };
        format!("{}{dot}{key}", self.path)
    }

    /// Makes an error at the line of `key`. The key may be dotted or absent, and an empty one means
    /// the table itself.
    pub fn error(&self, key: &str, problem: impl AsRef<str>) -> Error {
        let (outer, inner) = key.split_once('.').unwrap_or((key, ""));
        let nested = || self.table.get(outer)?.get_ref().as_table()?.get_key_value(inner);
        let found = self
            .table
            .get_key_value(key)
            .or_else(nested)
            .or_else(|| self.table.get_key_value(outer));
        let offset = found.map_or(self.offset, |(key, _)| key.span().start);
        self.document.error(offset, format!("{}: {}", self.path_to(key), problem.as_ref()))
    }

    fn get(&mut self, key: &'static str) -> Option<&'a DeValue<'a>> {
        self.known.push(key);
        self.table.get(key).map(Spanned::get_ref)
    }

    /// Whether the table has `key`.
    pub fn has(&self, key: &str) -> bool {
        self.table.contains_key(key)
    }

    /// Whether the value of `key` is written as a list.
    pub fn is_list(&self, key: &str) -> bool {
        self.table.get(key).is_some_and(|value| value.get_ref().is_array())
    }

    /// Every value is read as text, so any of them can come from the environment.
    fn text_of(&self, key: &str, value: &DeValue<'_>) -> Result<String> {
        let text = match value {
            DeValue::String(text) => expand_environment(text, |name| std::env::var(name).ok()),
            DeValue::Integer(integer) => Ok(integer.to_string()),
            DeValue::Boolean(boolean) => Ok(boolean.to_string()),
            other => Err(format!(
                "it cannot be of type {}; write one value, in quotes",
                other.type_str()
            )),
        };
        text.map_err(|problem| self.error(key, problem))
    }

    /// The value of `key`, if it is there. `parse` gets its text, and on failure says what to write.
    pub fn value<T>(
        &mut self,
        key: &'static str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>> {
        let Some(value) = self.get(key) else { return Ok(None) };
        parse(&self.text_of(key, value)?).map(Some).map_err(|problem| self.error(key, problem))
    }

    /// Parses the value of `key` into `target`. If the key is absent, `target` keeps its default.
    pub fn set<T, V: Into<T>>(
        &mut self,
        key: &'static str,
        target: &mut T,
        parse: impl Fn(&str) -> Result<V, String>,
    ) -> Result<()> {
        if let Some(value) = self.value(key, parse)? {
            *target = value.into();
        }
        Ok(())
    }

    /// The values of `key`. One value counts as a list of one, and a missing key as an empty list.
    pub fn list(&mut self, key: &'static str) -> Result<Vec<String>> {
        self.get(key).map_or(Ok(Vec::new()), |value| self.texts_of(key, value))
    }

    fn texts_of(&self, key: &str, value: &DeValue<'_>) -> Result<Vec<String>> {
        match value {
            DeValue::Array(items) => {
                items.iter().map(|item| self.text_of(key, item.get_ref())).collect()
            }
            single => Ok(vec![self.text_of(key, single)?]),
        }
    }

    /// The tables in the list `key`. One table counts as a list of one, and a missing key as empty.
    pub fn table_list(&mut self, key: &'static str) -> Result<Vec<Section<'a>>> {
        let Some(DeValue::Array(items)) = self.get(key) else {
            return Ok(Vec::from_iter(self.child(key)?));
        };
        let section = |item: &'a Spanned<DeValue<'a>>| {
            let not_a_table =
                || self.error(key, "each item must be a table, written as { key = \"value\" }");
            let table = item.get_ref().as_table().ok_or_else(not_a_table)?;
            Ok(self.document.section(table, self.path_to(key), item.span().start))
        };
        items.iter().map(section).collect()
    }

    fn child(&self, key: &str) -> Result<Option<Section<'a>>> {
        let Some((spanned_key, value)) = self.table.get_key_value(key) else { return Ok(None) };
        let path = self.path_to(key);
        let not_a_table = || {
            self.error(key, format!("it must be a table, written as [{path}] with its keys below"))
        };
        let table = value.get_ref().as_table().ok_or_else(not_a_table)?;
        Ok(Some(self.document.section(table, path, spanned_key.span().start)))
    }

    /// The nested table `key`, if it is there.
    pub fn table(&mut self, key: &'static str) -> Result<Option<Section<'a>>> {
        self.known.push(key);
        self.child(key)
    }

    /// The tables `[key.NAME]`, by name.
    pub fn tables(&mut self, key: &'static str) -> Result<Vec<(String, Section<'a>)>> {
        let Some(parent) = self.table(key)? else { return Ok(Vec::new()) };
        let mut tables = Vec::new();
        for (name, value) in parent.pairs() {
            if !value.is_table() {
                let problem =
                    format!("each of the {key} needs a name; put this key under [{key}.NAME]");
                return Err(parent.error(name, problem));
            }
            tables.extend(parent.child(name)?.map(|table| (name.into(), table)));
        }
        Ok(tables)
    }

    fn pairs(&self) -> impl Iterator<Item = (&'a str, &'a DeValue<'a>)> + use<'a> {
        self.table.iter().map(|(key, value)| (key.get_ref().as_ref(), value.get_ref()))
    }

    /// All keys and values, for a table whose keys the user chooses.
    pub fn entries(&self) -> Result<Vec<(String, String)>> {
        self.pairs().map(|(key, value)| Ok((key.into(), self.text_of(key, value)?))).collect()
    }

    /// All keys and values, where `a.b` is one key whether or not it is in quotes.
    pub fn dotted_entries(&self) -> Result<Vec<(String, String)>> {
        let mut entries = Vec::new();
        for (key, value) in self.pairs() {
            if value.is_table()
                && let Some(inner) = self.child(key)?
            {
                let inner = inner.dotted_entries()?.into_iter();
                entries.extend(inner.map(|(name, text)| (format!("{key}.{name}"), text)));
            } else {
                entries.push((key.to_string(), self.text_of(key, value)?));
            }
        }
        Ok(entries)
    }

    /// All keys, each with its list of values. One value counts as a list of one.
    pub fn list_entries(&self) -> Result<Vec<(String, Vec<String>)>> {
        self.pairs().map(|(key, value)| Ok((key.into(), self.texts_of(key, value)?))).collect()
    }

    /// A hash of the keys and values, whatever their order and layout.
    pub fn fingerprint(&self) -> u64 {
        fn of_table(table: &DeTable<'_>) -> u64 {
            let entry = |(key, value): (&Spanned<DeString<'_>>, &Spanned<DeValue<'_>>)| {
                xxh3_64_with_seed(key.get_ref().as_bytes(), of(value.get_ref()))
            };
            table.iter().map(entry).fold(0, u64::wrapping_add)
        }
        fn of(value: &DeValue<'_>) -> u64 {
            match value {
                DeValue::Table(table) => of_table(table),
                DeValue::Array(items) => items.iter().fold(1, |hash, item| {
                    xxh3_64_with_seed(&of(item.get_ref()).to_le_bytes(), hash)
                }),
                single => xxh3_64_with_seed(format!("{single:?}").as_bytes(), 2),
            }
        }
        of_table(self.table)
    }

    /// Reads the nested table `key`, whose keys the user chooses and whose values are names in `known`.
    pub fn choices<T: Copy>(
        &mut self,
        key: &'static str,
        known: &[(&str, T)],
    ) -> Result<BTreeMap<String, T>> {
        let Some(table) = self.table(key)? else { return Ok(BTreeMap::new()) };
        let read = |(key, text): (String, String)| {
            let chosen = super::values::choice(&text, known);
            Ok((key.clone(), chosen.map_err(|problem| table.error(&key, problem))?))
        };
        table.entries()?.into_iter().map(read).collect()
    }

    /// Gives an [`Error::Setting`] the line of its key. Any other error is returned unchanged.
    pub fn locate(&self, error: Error) -> Error {
        match error {
            Error::Setting { key, problem } => self.error(&key, problem),
            other => other,
        }
    }

    /// Fails if `key` is absent and a misspelling of it is there. Use it for a key such as `type`, which
    /// decides what other keys exist, so that [`finish`](Self::finish) cannot be called without it.
    pub fn refuse_near_miss_of(&self, key: &str) -> Result<()> {
        let is_near = |typed: &&str| strsim::damerau_levenshtein(&typed.to_lowercase(), key) <= 1;
        match self.table.keys().map(|typed| typed.get_ref().as_ref()).find(is_near) {
            Some(typed) if !self.has(key) => {
                Err(self.error(typed, format!("there is no such key; did you mean `{key}`?")))
            }
            _ => Ok(()),
        }
    }

    /// Refuses any key that was not asked for.
    pub fn finish(&self) -> Result<()> {
        let unknown = self.table.keys().filter(|key| !self.known.contains(&key.get_ref().as_ref()));
        match unknown.min_by_key(|key| key.span().start).map(Spanned::get_ref) {
            Some(key) => {
                Err(self.error(key, format!("there is no such key; {}", suggest(key, &self.known))))
            }
            None => Ok(()),
        }
    }

    /// Unwraps the value of a required key, or reports the key as missing, with an `example` value.
    /// Call [`finish`](Self::finish) first, so that a misspelled key is reported as such.
    pub fn require<T>(&self, key: &str, value: Option<T>, example: &str) -> Result<T> {
        value.ok_or_else(|| {
            self.error(key, format!("it is missing; add a line such as {key} = {example}"))
        })
    }
}
