//! A table's definition, which all its writers share: its format, its partitioning and its columns.
//!
//! Columns are only ever appended, at every level. So the columns of any two files of a table agree
//! by name and by position, as far as both go.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::RESCUED;
use super::declared::restore_keys;
use super::shape::{Members, Shape};
use super::{FolderSchemas, SchemaStore, Table, TableSetup};
use crate::event::template::Reference;
use crate::format::TimeUnit;
use crate::{Result, Store};
use logweir_orc::{Field, Type};

/// The advice in errors about a table's format, partitioning or types, which cannot change in
/// place.
pub(crate) const COPY_REMEDY: &str = "copy the table to a new folder with `logweir cat TABLE --events | logweir load - --to NEW` and the new settings";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Definition {
    /// The usual extension of its files, dot included.
    pub format: String,
    /// The folders below the table, as its first writer's template spells them.
    pub partitioning: Vec<String>,
    /// The field of a row that its time folders are made from, if a row has it.
    pub time_field: Option<String>,
    pub time_unit: TimeUnit,
    /// Where `_rescued` stands among the columns, if the table has it.
    pub rescued_at: Option<usize>,
    pub columns: Members,
}

/// How one writer's columns compare with the table's.
pub(crate) enum SchemaComparison {
    /// The table has all of the writer's columns.
    Covered,
    /// The writer has all of the table's columns, and then some more.
    Extends,
    /// Another writer has added other columns first.
    Diverged,
}

impl Definition {
    /// Reads the definition that is stored in the folder `table`, if there is one.
    pub(crate) fn read(store: &dyn Store, table: &str) -> Result<Option<Self>> {
        Ok(FolderSchemas::of_only_table(store, table)?.load(table)?.definition)
    }

    /// Fails if a writer's format, partitioning or time unit, in `wanted`, contradicts the table's.
    pub(crate) fn check_layout(&self, wanted: &Self) -> Result<(), String> {
        if self.format != wanted.format {
            return Err(other_format(&self.format, &wanted.format));
        }
        // `dt=%Y-%m` beside `dt=%Y-%m-%d` would hide rows from a filter on `dt`.
        let values_agree = |a: &str, b: &str| a == b || !is_time(a) || !is_time(b);
        let has_plain_folders = |it: &Self| it.partitioning.iter().any(|it| !it.contains('='));
        if !partitions_agree(&self.partitioning, &wanted.partitioning, values_agree)
            || has_plain_folders(self) != has_plain_folders(wanted)
        {
            return Err(other_partitioning(&self.partitioning, &wanted.partitioning));
        }
        if self.time_unit == TimeUnit::Micros && wanted.time_unit == TimeUnit::Nanos {
            return Err(format!(
                "its times are 64-bit, and the settings ask for INT96; remove `timestamps`, or {COPY_REMEDY}"
            ));
        }
        Ok(())
    }

    pub(crate) fn compare(&self, writer: &Table) -> SchemaComparison {
        let (ours, theirs) =
            ((&self.columns, self.rescued_at), (&writer.members, writer.rescued_at));
        let covers = |(wide, wide_at): (&Members, _),
                      (narrow, narrow_at): (&Members, Option<_>)| {
            let is_rescued_alike = match (wide_at, narrow_at) {
                (Some(index), None) => index >= narrow.len(),
                _ => wide_at == narrow_at,
            };
            is_rescued_alike && starts_with(wide, narrow)
        };
        let has_same_unit = self.time_unit == writer.time_unit;
        if has_same_unit && covers(ours, theirs) {
            SchemaComparison::Covered
        } else if has_same_unit && covers(theirs, ours) {
            SchemaComparison::Extends
        } else {
            SchemaComparison::Diverged
        }
    }

    /// The columns of the table's files.
    pub(crate) fn fields(&self) -> Vec<Field> {
        let mut fields = self.columns.fields();
        if let Some(index) = self.rescued_at {
            fields
                .insert(index.min(fields.len()), Field { name: RESCUED.into(), ty: Type::String });
        }
        fields
    }

    /// Appends the writer's columns that the table lacks.
    pub(crate) fn extend(&mut self, writer: &Table) {
        append_missing(&mut self.columns, restore_keys(writer.members.clone()));
        self.rescued_at = self.rescued_at.or(writer.rescued_at);
    }
}

/// The time field's name within the record, unless it is a header or lies outside the record.
pub(super) fn time_field_in_rows(setup: &TableSetup<'_>) -> Option<String> {
    let field = Reference::new(setup.time.field.as_ref()?);
    field.name_in_record(setup.decoding.record.as_deref()).map(Into::into)
}

/// Whether two lists of folders have the same `key=value` folders in the same order, with values
/// that pass `values_agree`. Other folders are ignored.
pub(crate) fn partitions_agree(
    first: &[String],
    second: &[String],
    values_agree: impl Fn(&str, &str) -> bool,
) -> bool {
    let [first, second] = [first, second]
        .map(|folders| Vec::from_iter(folders.iter().filter_map(|it| it.split_once('='))));
    first.len() == second.len()
        && first.iter().zip(&second).all(|(a, b)| a.0 == b.0 && values_agree(a.1, b.1))
}

/// Whether the spelling of a folder, or of its value, has time escapes and no others.
pub(super) fn is_time(spelling: &str) -> bool {
    spelling.contains('%') && !spelling.contains(['{', '['])
}

/// The literal words in the template of a folder that is not `key=value`. They tell apart tables
/// that share a folder, as in `%Y-%m-%d/web` and `clicks-%Y`.
pub(crate) fn fixed_words(spelling: &str) -> impl Iterator<Item = &str> {
    let pieces = spelling.split('%').enumerate().filter(|_| !spelling.contains('='));
    let literals = pieces.filter_map(|(index, piece)| match piece.chars().next()? {
        _ if index == 0 => Some(piece),
        '{' => Some(piece.split_once('}')?.1),
        '[' => Some(piece.split_once(']')?.1),
        escape => Some(&piece[escape.len_utf8()..]),
    });
    literals.map(|it| it.trim_matches(|c: char| !c.is_alphanumeric())).filter(|it| !it.is_empty())
}

/// The [`fixed_words`] of all the folders, with a slash before each.
pub(crate) fn fixed_words_path(partitioning: &[String]) -> String {
    partitioning.iter().flat_map(|it| fixed_words(it)).flat_map(|word| ["/", word]).collect()
}

pub(crate) fn other_format(has: &str, wanted: &str) -> String {
    format!(
        "its files are `{has}`, and the settings would add `{wanted}` files; keep its format, or {COPY_REMEDY}"
    )
}

pub(crate) fn other_partitioning(has: &[String], wanted: &[String]) -> String {
    let spell = |folders: &[String]| match folders {
        [] => "no partitions".into(),
        _ => format!("the partitions `{}`", folders.join("/")),
    };
    format!(
        "it has {}, and the path gives {}; keep its partitioning, or {COPY_REMEDY}",
        spell(has),
        spell(wanted)
    )
}

fn starts_with(wide: &Members, narrow: &Members) -> bool {
    wide.len() >= narrow.len()
        && wide.list.iter().zip(&narrow.list).all(|(wide, narrow)| {
            // A given column is found by its name, whatever key first made it.
            let is_fed_alike = wide.key == narrow.key || wide.given || narrow.given;
            wide.name == narrow.name && is_fed_alike && holds(&wide.shape, &narrow.shape)
        })
}

fn holds(wide: &Shape, narrow: &Shape) -> bool {
    match (wide, narrow) {
        (Shape::List(wide), Shape::List(narrow)) | (Shape::Map(wide), Shape::Map(narrow)) => {
            holds(wide, narrow)
        }
        (Shape::Struct(wide), Shape::Struct(narrow)) => starts_with(wide, narrow),
        _ => wide.ty() == narrow.ty(),
    }
}

/// Each column's index, by its name in lower case.
pub(super) fn index_by_name(members: &Members) -> HashMap<String, usize> {
    members.list.iter().enumerate().map(|(index, it)| (it.name.to_lowercase(), index)).collect()
}

/// Appends, at every level, the columns of `more` whose names `members` lacks.
pub(super) fn append_missing(members: &mut Members, more: Members) {
    let known = index_by_name(members);
    for mut member in more.list {
        let Some(index) = known.get(&member.name.to_lowercase()) else {
            members.push(member);
            continue;
        };
        let inner = members.list[*index].shape.members_mut();
        if let Some((inner, more)) = inner.zip(member.shape.members_mut()) {
            append_missing(inner, std::mem::take(more));
        }
    }
}
