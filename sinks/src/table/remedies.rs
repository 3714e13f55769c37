//! Works out what would give a table's misfits a column, and puts that into words.

use std::collections::BTreeMap;
use std::sync::Arc;

use logweir_orc::Type;

use super::TableSetup;
use super::definition::{is_time, time_field_in_rows};
use super::number::RuledOut;
use super::shape::{Members, Shape};
use crate::event::json::{Kind, Value};

/// No more fit into a command that anyone would read.
const FIELDS_MAX: usize = 10;
/// About what one of them takes in memory.
const FIELD_BYTES: usize = 512;

#[derive(Debug, Clone, Default)]
pub(crate) struct Remedies {
    /// For a field's dotted name, a type that would hold its misfits too.
    types: BTreeMap<String, Type>,
    /// The table's types that inference would not give a copy. They are listed with the first misfit.
    kept: Option<Vec<(String, String)>>,
    /// The cap on columns, if it has left a field without one.
    pub(super) columns_max: Option<usize>,
    copy: Arc<CopyFlags>,
}

impl Remedies {
    pub(super) fn new(copy: Arc<CopyFlags>) -> Self {
        Self { types: BTreeMap::new(), kept: None, columns_max: None, copy }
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
        other.types.iter().for_each(|(path, ty)| self.suggest(path.clone(), ty.clone()));
        self.columns_max = other.columns_max.or(self.columns_max);
        self.copy.clone_from(&other.copy);
        self.kept = other.kept.clone().or(self.kept.take());
    }

    /// A sentence for each, without a capital or a full stop.
    pub(crate) fn describe(&self, table: &str) -> impl Iterator<Item = String> {
        let mut types = self.copy.types.clone();
        types.extend(self.kept.iter().flatten().cloned());
        let (how, from) = match self.copy.is_by_folder {
            true => (", made for each FOLDER that holds files", format!("{table}/FOLDER")),
            false => ("", table.into()),
        };
        types.extend(self.types.iter().map(|(path, ty)| (path.clone(), ty.to_string())));
        let flag = |(path, ty)| format!(" --type {}", quoted(&format!("{path}={ty}")));
        let copy = format!(
            "a published column keeps its type, so correct the sender, or go on with a copy of the table in a folder NEW{how}: logweir cat {} --events | logweir load - {}{}",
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

/// The flags with which `load` makes a table like the sink's own, of what `cat --events` prints.
#[derive(Debug, Default)]
pub(crate) struct CopyFlags {
    layout: String,
    /// Whether the rows cannot say which folder they belong in.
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
                // `cat` makes a field of a folder that the rows cannot give again.
                Some((key, value)) if !is_in_rows(value) => format!("/{key}=%{{{key}}}"),
                _ => format!("/{}", folder.replace(&format!("%{{{record}"), "%{")),
            }
        };
        let path = match is_by_folder {
            true => "NEW/FOLDER".into(),
            false => format!("NEW{}", String::from_iter(partitioning.iter().map(folder))),
        };
        let flags = [
            ("to", Some(&*path)),
            ("time-field", time_field.as_deref()),
            ("time-format", setup.time.format.as_deref()),
            ("time-zone", Some(&*setup.time.zone).filter(|zone| *zone != "UTC")),
            ("format", (setup.format.extension() == ".parquet").then_some("parquet")),
        ];
        let spell = |(flag, value): (_, Option<&str>)| Some(format!("--{flag} {}", quoted(value?)));
        let layout = Vec::from_iter(flags.into_iter().filter_map(spell)).join(" ");
        Self { layout, is_by_folder, types: setup.tables.types.clone() }
    }
}

/// A word as a shell needs it.
fn quoted(word: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-./:=@".contains(&byte);
    if word.bytes().all(is_plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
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

/// Follows `object` down to the innermost member that has the value `id`, and leaves its dotted
/// name in `path`.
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
        // The type is not to blame.
        (Shape::List(_), Kind::Array, _)
        | (Shape::Map(_) | Shape::Struct(_), Kind::Object, _)
        | (_, Kind::Folded, _) => return None,
        (_, Kind::Number, Some(ruled_out)) => ruled_out.with(value).best().ty(),
        _ => Type::String,
    };
    Some(around.into_iter().rfold(better, |inner, outer| match outer {
        Shape::List(_) => Type::List(inner.into()),
        _ => Type::Map(Type::String.into(), inner.into()),
    }))
}
