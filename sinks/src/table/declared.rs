//! Schemas that the settings declare.

use std::sync::Arc;

use logweir_orc::{Field, Type};

use super::definition::{COPY_REMEDY, index_by_name};
use super::shape::{Member, Members, Shape};
use super::{Origin, RESCUED, Rules, Table};
use crate::{Error, Result};

/// Starts the key of a column that the table has and the declared schema lacks. No field has such a
/// key, so the column keeps its place in our files and stays null.
const UNFED: &str = "\0unfed\0";

impl Rules {
    pub(super) fn declare(&self, key: &str, schema: &str, origin: Origin) -> Result<Arc<Table>> {
        let problem = |text: String| Error::setting(key, text);
        let Type::Struct(mut fields) =
            schema.parse().map_err(|error| Error::setting(key, error))?
        else {
            return Err(problem(
                "a schema is a struct, such as `struct<id:bigint,path:string>`".into(),
            ));
        };
        let is_partition_key = |field: &&Field| self.is_partition_key(&field.name);
        if let Some(Field { name, .. }) = fields.iter().find(is_partition_key) {
            return Err(problem(format!(
                "`{name}` is both a column and a partition key of the path, and readers would fail or ignore the column; leave the column out, or rename the key"
            )));
        }
        let rescued_at = fields.iter().position(|field| field.name.eq_ignore_ascii_case(RESCUED));
        if rescued_at.is_some_and(|index| fields.remove(index).ty != Type::String) {
            return Err(problem(format!(
                "`{RESCUED}` holds what fits no other column; make it a string, or leave it out"
            )));
        }
        let members = Members::given(&fields);
        if let Some(ty) = members.list.iter().find_map(|member| member.shape.find_foreign()) {
            return Err(problem(format!(
                "JSON keys are strings, so `{ty}` needs `string` as its key type"
            )));
        }
        Ok(Table::new(origin, members, rescued_at, self.time_unit, self.on_mismatch).into())
    }
}

/// The table's columns in the table's order, and then the declared ones that it lacks. `parent` is
/// the dotted name of their struct, with its dot.
pub(super) fn lay_over(
    declared: &Members,
    table: &Members,
    parent: &str,
) -> Result<Members, String> {
    let (mut view, mut unmatched) = (Members::default(), index_by_name(declared));
    for column in &table.list {
        let name = column.name.clone();
        view.push(
            match unmatched.remove(&name.to_lowercase()).map(|index| &declared.list[index]) {
                // No field feeds it, but a declared time may.
                _ if column.is_for_nanos() => column.clone(),
                Some(wanted) => {
                    let shape = fit(&wanted.shape, &column.shape, &format!("{parent}{name}"))?;
                    Member { name, shape, ..wanted.clone() }
                }
                None => {
                    Member { key: format!("{UNFED}{}", column.key), given: true, ..column.clone() }
                }
            },
        );
    }
    let added = declared.list.iter().filter(|it| unmatched.contains_key(&it.name.to_lowercase()));
    added.for_each(|member| view.push(member.clone()));
    Ok(view)
}

fn fit(wanted: &Shape, has: &Shape, name: &str) -> Result<Shape, String> {
    Ok(match (wanted, has) {
        (Shape::List(wanted), Shape::List(has)) => Shape::List(fit(wanted, has, name)?.into()),
        (Shape::Map(wanted), Shape::Map(has)) => Shape::Map(fit(wanted, has, name)?.into()),
        (Shape::Struct(wanted), Shape::Struct(has)) => {
            Shape::Struct(lay_over(wanted, has, &format!("{name}."))?)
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

/// Gives the columns that [`lay_over`] left unfed their keys back.
pub(super) fn reopen(members: Members) -> Members {
    let reopened = |mut member: Member| {
        member.key = member.key.trim_start_matches(UNFED).into();
        if let Some(inner) = member.shape.members_mut() {
            *inner = reopen(std::mem::take(inner));
        }
        member
    };
    members.list.into_iter().map(reopened).collect::<Vec<_>>().into()
}
