//! Schemas that the settings declare.

use std::sync::Arc;

use logweir_orc::{Field, Type};

use super::definition::{COPY_REMEDY, index_by_name};
use super::shape::{Member, Members, Shape};
use super::{RESCUED, SchemaOrigin, Table, TableRules};
use crate::{Error, Result};

/// A prefix for the key of a column that the table has and the declared schema lacks. No field has
/// such a key, so the column keeps its position in our files and stays null.
const UNDECLARED: &str = "\0unfed\0";

impl TableRules {
    pub(super) fn declare(
        &self,
        key: &str,
        schema: &str,
        origin: SchemaOrigin,
    ) -> Result<Arc<Table>> {
        let refuse = |problem: &str| Err(Error::setting(key, problem));
        let ty = schema.parse().map_err(|error| Error::setting(key, error))?;
        let Type::Struct(mut fields) = ty else {
            return refuse("a schema is a struct, such as `struct<id:bigint,path:string>`");
        };
        if let Some(Field { name, .. }) = fields.iter().find(|it| self.is_partition_key(&it.name)) {
            return refuse(&format!(
                "`{name}` is both a column and a partition key of the path, and readers would fail or ignore the column; leave the column out, or rename the key"
            ));
        }
        let rescued_at = fields.iter().position(|field| field.name.eq_ignore_ascii_case(RESCUED));
        if rescued_at.is_some_and(|index| fields.remove(index).ty != Type::String) {
            return refuse(&format!(
                "`{RESCUED}` holds what fits no other column; make it a string, or leave it out"
            ));
        }
        let members = Members::given(&fields);
        for member in &members.list {
            member.shape.check_map_keys().map_err(|problem| Error::setting(key, problem))?;
        }
        Ok(self.new_table(origin, members, rescued_at, self.time_unit))
    }
}

/// Merges a declared schema with an existing table: first the table's columns in the table's order,
/// then the declared ones that it lacks. `parent` is their struct's dotted name and a dot, for
/// errors.
pub(super) fn overlay(
    declared: &Members,
    table: &Members,
    parent: &str,
) -> Result<Members, String> {
    let (mut view, mut unmatched) = (Members::default(), index_by_name(declared));
    for column in &table.list {
        let name = column.name.clone();
        let wanted = unmatched.remove(&name.to_lowercase()).map(|index| &declared.list[index]);
        view.push(match wanted {
            // No field fills this column, but the nanoseconds of a declared time may.
            _ if column.is_for_nanos() => column.clone(),
            Some(wanted) => {
                let shape = fit(&wanted.shape, &column.shape, &format!("{parent}{name}"))?;
                Member { name, shape, ..wanted.clone() }
            }
            None => {
                Member { key: format!("{UNDECLARED}{}", column.key), given: true, ..column.clone() }
            }
        });
    }
    for member in &declared.list {
        if unmatched.contains_key(&member.name.to_lowercase()) {
            view.push(member.clone());
        }
    }
    Ok(view)
}

/// The shape to use for a column that is declared as `wanted`, where the table `has` another.
fn fit(wanted: &Shape, has: &Shape, name: &str) -> Result<Shape, String> {
    Ok(match (wanted, has) {
        (Shape::List(wanted), Shape::List(has)) => Shape::List(fit(wanted, has, name)?.into()),
        (Shape::Map(wanted), Shape::Map(has)) => Shape::Map(fit(wanted, has, name)?.into()),
        (Shape::Struct(wanted), Shape::Struct(has)) => {
            Shape::Struct(overlay(wanted, has, &format!("{name}."))?)
        }
        // The table's type holds the same values, and Parquet's files do not tell these apart.
        (Shape::Char(_) | Shape::Varchar(_), Shape::String)
        | (Shape::Timestamp | Shape::Instant, Shape::Timestamp | Shape::Instant) => has.clone(),
        _ if wanted.ty() == has.ty() => has.clone(),
        _ => {
            return Err(format!(
                "its column `{name}` is `{}`, and the settings make it `{}`; keep its type, or {COPY_REMEDY}",
                has.ty(),
                wanted.ty()
            ));
        }
    })
}

/// Removes the [`UNDECLARED`] prefix that [`overlay`] has put on some keys.
pub(super) fn restore_keys(members: Members) -> Members {
    let mut restored = Members::default();
    for mut member in members.list {
        member.key = member.key.trim_start_matches(UNDECLARED).into();
        if let Some(inner) = member.shape.members_mut() {
            *inner = restore_keys(std::mem::take(inner));
        }
        restored.push(member);
    }
    restored
}
