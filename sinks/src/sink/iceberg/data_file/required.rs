//! Finds the required columns in which a row has no value.

use logweir_orc::{Column, Values};

use crate::format::span;
use crate::sink::iceberg::spec::{FieldType, NestedField};

/// A column that is required, or has a required one inside it.
pub(super) struct RequiredColumn {
    /// Its place among its parent's children.
    pub index: usize,
    name: String,
    is_required: bool,
    children: Vec<Self>,
}

impl RequiredColumn {
    pub(super) fn all_in(fields: &[NestedField]) -> Vec<Self> {
        let column = |(index, field): (usize, &NestedField)| {
            let mut children = Self::all_in(field.children());
            // A map's keys are never null.
            if let FieldType::Map(_) = field.ty {
                children.retain(|child| child.index > 0);
            }
            (field.is_required || !children.is_empty()).then(|| Self {
                index,
                name: field.name.clone(),
                is_required: field.is_required,
                children,
            })
        };
        fields.iter().enumerate().filter_map(column).collect()
    }

    /// The dotted name of a required column, this one or one inside it, that is null in the row.
    pub(super) fn missing(&self, column: Option<&Column>, row: usize) -> Option<String> {
        let Some(column) = column.filter(|it| it.present.get(row) == Some(&true)) else {
            return self.is_required.then(|| self.name.clone());
        };
        let inner = self.children.iter().find_map(|child| match &column.values {
            Values::Struct(members) => child.missing(members.get(child.index), row),
            Values::List { ends, items } | Values::Map { ends, values: items, .. } => {
                span(ends, row).find_map(|item| child.missing(Some(items), item))
            }
            _ => None,
        })?;
        Some(format!("{}.{inner}", self.name))
    }
}
