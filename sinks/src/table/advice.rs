//! Advises the user on how to give a table's mismatched values a column.

use std::collections::BTreeMap;
use std::sync::Arc;

use logweir_orc::Type;

use super::TableSetup;
use super::definition::{COPY_REMEDY, is_time, time_field_in_rows};
use super::number::RuledOut;
use super::shape::{Members, Shape};
use crate::event::json::{Value, ValueKind};

/// The most fields that get a suggested type, so that the suggested command stays readable.
const FIELDS_MAX: usize = 10;
/// About the memory that the advice for one field takes.
const FIELD_BYTES: usize = 512;

#[derive(Debug, Clone, Default)]
pub(crate) struct MismatchAdvice {
    /// For a field's dotted name, a type that would hold its mismatches too.
    types: BTreeMap<String, Type>,
    /// The table's types that a copy must be given, since inference would choose others. They are
    /// listed at the first mismatch.
    kept: Option<Vec<(String, String)>>,
    /// The value of `max_columns`, if it has left a field without a column.
    pub(super) columns_max: Option<usize>,
    copy: Arc<CopyFlags>,
}

impl MismatchAdvice {
    pub(super) fn new(copy: Arc<CopyFlags>) -> Self {
        Self { copy, ..Self::default() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.types.is_empty() && self.columns_max.is_none()
    }

    /// Notes that the value `id` of `record` does not fit its column. Returns the memory taken.
    pub(super) fn note_refusal(&mut self, members: &Members, record: Value<'_>, id: u32) -> usize {
        let (mut path, count) = (String::new(), self.types.len());
        if let Some(ty) = better_type(members, record, id, &mut path) {
            self.suggest(path, ty);
        }
        let mut added = self.types.len() - count;
        if self.kept.is_none() {
            let kept = self.kept.insert(Vec::new());
            list_uninferred(members, "", kept);
            added += kept.len();
        }
        added * FIELD_BYTES
    }

    fn suggest(&mut self, path: String, ty: Type) {
        if self.types.len() < FIELDS_MAX || self.types.contains_key(&path) {
            let known = self.types.entry(path).or_insert_with(|| ty.clone());
            if *known != ty {
                *known = Type::String;
            }
        }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        for (path, ty) in &other.types {
            self.suggest(path.clone(), ty.clone());
        }
        self.columns_max = other.columns_max.or(self.columns_max);
        self.copy.clone_from(&other.copy);
        self.kept = other.kept.clone().or(self.kept.take());
    }

    /// One sentence for each piece of advice, without a capital or a full stop.
    pub(crate) fn describe(&self, table: &str) -> impl Iterator<Item = String> {
        let mut types = self.copy.types.clone();
        types.extend(self.kept.iter().flatten().cloned());
        let is_by_folder = self.copy.is_by_folder;
        let how = if is_by_folder { ", made for each FOLDER that holds files" } else { "" };
        let from = if is_by_folder { format!("{table}/FOLDER") } else { table.into() };
        types.extend(self.types.iter().map(|(path, ty)| (path.clone(), ty.to_string())));
        let flag = |(path, ty)| format!(" --type {}", quoted(&format!("{path}={ty}")));
        let catalog = &self.copy.catalog;
        let place = if catalog.is_empty() { "in a folder NEW" } else { "under a name NEW" };
        let copy = format!(
            "a published column keeps its type, so correct the sender, or go on with a copy of the table {place}{how}: logweir cat {}{catalog} --events | logweir load -{catalog} {}{}",
            quoted(&from),
            self.copy.layout,
            String::from_iter(types.iter().map(flag))
        );
        let raise = self.columns_max.map(|max| {
            format!("{table} has reached `max_columns` ({max}), so raise that, or `--max-columns` for a load")
        });
        raise.into_iter().chain((!self.types.is_empty()).then_some(copy))
    }
}

/// The flags with which `load` builds a table like the sink's from the output of `cat --events`.
#[derive(Debug, Default)]
pub(crate) struct CopyFlags {
    /// The flags that both commands need for a catalog, each with a space before it.
    catalog: String,
    layout: String,
    /// Whether the rows do not determine their folder, so that each folder must be copied by
    /// itself.
    is_by_folder: bool,
    types: BTreeMap<String, String>,
}

impl CopyFlags {
    pub(crate) fn new(setup: &TableSetup<'_>) -> Self {
        let partitioning = setup.template.partitioning();
        let record =
            setup.decoding.record.as_ref().map_or(String::new(), |name| format!("{name}."));
        let time_field = time_field_in_rows(setup);
        let is_in_rows = |value: &str| {
            let has_field = value.contains(&format!("%{{{record}"));
            has_field || (is_time(value) && time_field.is_some())
        };
        // Only a `key=value` folder can become a field.
        let is_by_folder = (partitioning.iter())
            .any(|it| !it.contains('=') && it.contains('%') && !is_in_rows(it));
        let folder = |folder: &String| {
            match folder.split_once('=') {
                // If the rows cannot reproduce a folder's value, `cat` prints it as a field.
                Some((key, value)) if !is_in_rows(value) => format!("/{key}=%{{{key}}}"),
                _ => format!("/{}", folder.replace(&format!("%{{{record}"), "%{")),
            }
        };
        let folders = String::from_iter(partitioning.iter().map(folder));
        let path = format!("NEW{}", if is_by_folder { "/FOLDER" } else { &folders });
        let has_other_format = (setup.format.extension() == ".parquet") != setup.catalog.is_some();
        let flags = [
            ("to", Some(&*path)),
            ("time-field", time_field.as_deref()),
            ("time-format", setup.time.format.as_deref()),
            ("time-zone", Some(&*setup.time.zone).filter(|zone| *zone != "UTC")),
            ("format", setup.format.extension().get(1..).filter(|_| has_other_format)),
        ];
        let spell = |(flag, value): (_, Option<&str>)| Some(format!("--{flag} {}", quoted(value?)));
        let layout = Vec::from_iter(flags.into_iter().filter_map(spell)).join(" ");
        let catalog = setup.catalog.map(catalog_flags).unwrap_or_default();
        Self { catalog, layout, is_by_folder, types: setup.tables.types.clone() }
    }

    /// Makes the [`COPY_REMEDY`] in a problem fit a table in a catalog.
    pub(crate) fn adapt(&self, problem: String, table: &str) -> String {
        let Self { catalog, .. } = self;
        match problem.strip_suffix(COPY_REMEDY).filter(|_| !catalog.is_empty()) {
            Some(start) => format!(
                "{start}copy the table with `logweir cat {table}{catalog} --events | logweir load -{catalog} --to NEW` and the new settings"
            ),
            None => problem,
        }
    }
}

/// A REST catalog's location ends with the keys that choose among its server's catalogs.
fn catalog_flags(location: &str) -> String {
    let url_and_keys = location.split_once('?').filter(|_| location.starts_with("http"));
    let (catalog, keys) = url_and_keys.unwrap_or((location, ""));
    let flags = keys.split_terminator('&').map(|key| format!(" --store {}", quoted(key)));
    format!(" --catalog {}{}", quoted(catalog), String::from_iter(flags))
}

/// Quotes a word for the shell, if it needs that.
fn quoted(word: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-./:=@".contains(&byte);
    if word.bytes().all(is_plain) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// Adds the dotted name and the type of each column that `cat` prints as if it had another type.
fn list_uninferred(members: &Members, parent: &str, found: &mut Vec<(String, String)>) {
    for member in members.list.iter().filter(|member| !member.is_for_nanos()) {
        let path = format!("{parent}{}", member.name);
        match member.shape.clone().core_mut() {
            Shape::Struct(inner) => list_uninferred(inner, &format!("{path}."), found),
            Shape::Boolean | Shape::Long | Shape::Double | Shape::String | Shape::Timestamp => {}
            Shape::Foreign(_) => {}
            _ => found.push((path, member.shape.ty().to_string())),
        }
    }
}

fn child_with(value: Value<'_>, id: u32) -> Option<Value<'_>> {
    value.children().find(|child| child.ids().contains(&id))
}

/// Finds the innermost member that contains the value `id`, and leaves its dotted name in `path`.
/// Returns a type for that member which would hold the value too.
fn better_type(members: &Members, object: Value<'_>, id: u32, path: &mut String) -> Option<Type> {
    let value = child_with(object, id)?;
    let in_other_case = || members.index_in_other_case(object, value.key(), &mut 1);
    let member = &members.list[members.index_of(value.key(), 0).or_else(in_other_case)?];
    path.push_str(&member.key);
    let (mut shape, mut value, mut around) = (&member.shape, value, Vec::new());
    while value.ids().start != id {
        match shape {
            Shape::Struct(inner) => {
                path.push('.');
                return better_type(inner, value, id, path);
            }
            Shape::List(item) | Shape::Map(item) => {
                around.push(shape);
                (shape, value) = (item, child_with(value, id)?);
            }
            _ => return None,
        }
    }
    let better = match (shape, value.kind(), RuledOut::by_column(shape)) {
        // The value has the right kind, so another type would not help.
        (Shape::List(_), ValueKind::Array, _)
        | (Shape::Map(_) | Shape::Struct(_), ValueKind::Object, _)
        | (_, ValueKind::Folded, _) => return None,
        (_, ValueKind::Number, Some(ruled_out)) => ruled_out.with(value).best().ty(),
        _ => Type::String,
    };
    Some(around.into_iter().rfold(better, |inner, outer| match outer {
        Shape::List(_) => Type::List(inner.into()),
        _ => Type::Map(Type::String.into(), inner.into()),
    }))
}
