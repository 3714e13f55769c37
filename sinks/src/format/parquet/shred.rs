//! Splits nested columns into Parquet's leaves.
//!
//! Each leaf gets a pair of levels for every value, null and empty collection at or above it. The
//! definition level counts the optional and repeated ancestors that are there. The repetition
//! level is the depth of the collection that the entry continues, or 0 at the start of a row.

use std::ops::Range;

use logweir_orc::{Column, DEPTH_MAX, Type, Values};

use super::leaf::Leaf;
use super::schema::{Tags, stored_type};
use crate::format::TimeUnit;

pub(super) const MISMATCH: &str = "holds values of another type";

const _: () = assert!(2 * DEPTH_MAX < u8::MAX as usize, "levels are kept in bytes");

/// The buffered rows of one column.
pub(super) enum Shredder {
    Leaf(Leaf),
    Struct(Vec<Shredder>),
    /// A list's items, or a map's keys and values.
    Collection(Vec<Shredder>),
    /// A column that cannot be null, and so adds no definition level.
    Required(Box<Shredder>),
}

#[derive(Clone, Copy, Default)]
pub(super) struct Levels {
    pub definition: u8,
    pub repetition: u8,
    /// How many collections enclose the value.
    depth: u8,
}

impl Shredder {
    pub(super) fn new(
        ty: &Type,
        time_unit: TimeUnit,
        is_repeated: bool,
        tags: &mut Tags<'_>,
    ) -> Self {
        let tag = tags.next();
        let mut new = |ty, is_repeated| Self::new(ty, time_unit, is_repeated, tags);
        let shredder = match ty {
            Type::Struct(fields) => {
                Self::Struct(fields.iter().map(|field| new(&field.ty, is_repeated)).collect())
            }
            Type::List(item) => Self::Collection(vec![new(item, true)]),
            Type::Map(key, value) => Self::Collection(vec![new(key, true), new(value, true)]),
            _ => Self::Leaf(Leaf::new(stored_type(ty, tag), time_unit, is_repeated)),
        };
        if tag.is_some_and(|tag| tag.is_required) {
            Self::Required(shredder.into())
        } else {
            shredder
        }
    }

    /// Adds the leaves in the order of the schema.
    pub(super) fn collect_leaves<'a>(&'a mut self, leaves: &mut Vec<&'a mut Leaf>) {
        match self {
            Self::Leaf(leaf) => leaves.push(leaf),
            Self::Required(inner) => inner.collect_leaves(leaves),
            Self::Struct(children) | Self::Collection(children) => {
                for child in children {
                    child.collect_leaves(leaves);
                }
            }
        }
    }

    /// The text of an error is meant to follow the column's name.
    pub(super) fn append(&mut self, column: &Column, rows: &[u32]) -> Result<(), String> {
        rows.iter().try_for_each(|row| self.push_optional(column, *row as usize, Levels::default()))
    }

    fn push_optional(&mut self, column: &Column, row: usize, at: Levels) -> Result<(), String> {
        let is_optional = !matches!(self, Self::Required(_));
        if column.present.get(row) == Some(&true) {
            let definition = at.definition + u8::from(is_optional);
            return self.push(column, row, Levels { definition, ..at });
        }
        if !is_optional {
            return Err("holds a null where a value is required".into());
        }
        self.push_nothing(at);
        Ok(())
    }

    fn push_nothing(&mut self, at: Levels) {
        match self {
            Self::Leaf(leaf) => leaf.push_levels(at),
            Self::Required(inner) => inner.push_nothing(at),
            Self::Struct(children) | Self::Collection(children) => {
                for child in children {
                    child.push_nothing(at);
                }
            }
        }
    }

    fn push(&mut self, column: &Column, row: usize, at: Levels) -> Result<(), String> {
        let (children, ends, keys, items) = match (&mut *self, &column.values) {
            (Self::Leaf(leaf), values) => {
                leaf.push_levels(at);
                return leaf.push_value(values, row);
            }
            (Self::Required(inner), _) => return inner.push(column, row, at),
            (Self::Struct(children), Values::Struct(columns))
                if children.len() == columns.len() =>
            {
                let mut pairs = children.iter_mut().zip(columns);
                return pairs.try_for_each(|(child, column)| child.push_optional(column, row, at));
            }
            (Self::Collection(children), Values::List { ends, items }) => {
                (children, ends, None, items)
            }
            (Self::Collection(children), Values::Map { ends, keys, values }) => {
                (children, ends, Some(keys), values)
            }
            _ => return Err(MISMATCH.into()),
        };
        let entries = span(ends, row);
        if entries.is_empty() {
            self.push_nothing(at);
            return Ok(());
        }
        let mut at = Levels { definition: at.definition + 1, depth: at.depth + 1, ..at };
        for entry in entries {
            match (&mut children[..], keys) {
                ([item], None) => item.push_optional(items, entry, at)?,
                ([key, value], Some(keys)) if keys.present.get(entry) == Some(&true) => {
                    key.push(keys, entry, at)?;
                    value.push_optional(items, entry, at)?;
                }
                ([_, _], Some(_)) => return Err("holds a map with a null key".into()),
                _ => return Err(MISMATCH.into()),
            }
            at.repetition = at.depth;
        }
        Ok(())
    }
}

#[inline]
pub(crate) fn span(ends: &[u32], row: usize) -> Range<usize> {
    row.checked_sub(1).map_or(0, |before| ends[before] as usize)..ends[row] as usize
}
