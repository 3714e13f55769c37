//! Works out what would give a table's misfits a column, and puts that into words.

use std::collections::BTreeMap;

use logweir_orc::Type;

use super::number::RuledOut;
use super::shape::{Members, Shape};
use crate::json::{Kind, Value};

/// No more fit into a command that anyone would read.
const FIELDS_MAX: usize = 10;
/// About what one of them takes in memory.
const FIELD_BYTES: usize = 512;

#[derive(Debug, Clone, Default)]
pub(crate) struct Remedies {
    /// For a field's dotted name, a type that would hold its misfits too.
    types: BTreeMap<String, Type>,
    /// The cap on columns, if it has left a field without one.
    pub(super) columns_max: Option<usize>,
}

impl Remedies {
    pub(crate) fn is_empty(&self) -> bool {
        self.types.is_empty() && self.columns_max.is_none()
    }

    /// Notes that the value `id` of `record` does not fit its column. Returns the memory taken.
    pub(super) fn note_refusal(&mut self, members: &Members, record: Value<'_>, id: u32) -> usize {
        let (mut path, count) = (String::new(), self.types.len());
        if let Some(ty) = better_type(members, record, id, &mut path) {
            self.suggest(path, ty);
        }
        (self.types.len() - count) * FIELD_BYTES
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
    }

    /// A sentence for each, without a capital or a full stop.
    pub(crate) fn describe(&self, table: &str) -> impl Iterator<Item = String> {
        let flag = |(path, ty)| format!(" --type {}", quoted(&format!("{path}={ty}")));
        let flags: String = self.types.iter().map(flag).collect();
        let copy = format!(
            "a published column keeps its type, so correct the sender, or go on with a copy of the table, where NEW has the same partitions: logweir cat {} --events | logweir load - --to NEW{flags}",
            quoted(table)
        );
        let raise = self.columns_max.map(|max| {
            format!("{table} has reached `max_columns` ({max}), so raise that, or `--max-columns` for a load")
        });
        raise.into_iter().chain((!flags.is_empty()).then_some(copy))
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
