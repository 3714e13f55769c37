//! What inference knows of a table's columns beyond its schema. A property of the table keeps it.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::sink::iceberg::spec::{FieldType, NestedField, Schema};
use crate::table::Definition;
use crate::table::shape::Member;

pub(crate) const COLUMNS_PROPERTY: &str = "logweir.columns.v1";

/// A column that is not noted here is filled by its name, as a declared one is.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct ColumnNotes {
    /// The first and the last id of each run of inferred columns, in ascending order.
    inferred: Vec<(i32, i32)>,
    /// The JSON key of each column whose name differs from it.
    keys: BTreeMap<i32, String>,
}

impl ColumnNotes {
    /// `schema` must have the columns of `definition`, in the same order.
    pub(crate) fn of(definition: &Definition, schema: &Schema) -> Result<Self, String> {
        let (mut notes, mut inferred) = (Self::default(), Vec::new());
        let fields = schema
            .fields
            .iter()
            .enumerate()
            .filter(|(index, _)| Some(*index) != definition.rescued_at);
        notes.add(&definition.columns.list, &mut fields.map(|(_, field)| field), &mut inferred)?;
        inferred.sort_unstable();
        notes.inferred =
            inferred.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0], run[run.len() - 1])).collect();
        Ok(notes)
    }

    fn add(
        &mut self,
        members: &[Member],
        fields: &mut dyn Iterator<Item = &NestedField>,
        inferred: &mut Vec<i32>,
    ) -> Result<(), String> {
        let mut keys = HashSet::new();
        for (member, field) in members.iter().zip(fields) {
            // A declared column is found by its name, so a renamed one would be added again and again.
            if !keys.insert(&member.key) && member.name != field.name {
                return Err(format!(
                    "the declared column `{}` has a name that a partition field, a nested column, Spark or Trino uses; give it another name",
                    member.name
                ));
            }
            if !member.given {
                inferred.push(field.id);
            }
            if member.key != field.name {
                self.keys.insert(field.id, member.key.clone());
            }
            if let Some(inner) = member.shape.members() {
                self.add(&inner.list, &mut struct_inside(field).iter(), inferred)?;
            }
        }
        Ok(())
    }

    pub(super) fn is_inferred(&self, id: i32) -> bool {
        let run = self.inferred.get(self.inferred.partition_point(|(_, last)| *last < id));
        run.is_some_and(|(first, _)| *first <= id)
    }

    pub(super) fn key(&self, id: i32) -> Option<&String> {
        self.keys.get(&id)
    }
}

/// The members of the struct that lies inside any lists and maps.
fn struct_inside(field: &NestedField) -> &[NestedField] {
    match &field.ty {
        FieldType::List(_) | FieldType::Map(_) => {
            field.children().last().map_or(&[], struct_inside)
        }
        _ => field.children(),
    }
}
