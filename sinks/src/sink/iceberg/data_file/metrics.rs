//! The metrics of a data file, by which readers skip it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::value::RawValue;

use super::bounds::Bounds;
use super::{DataFilePlan, StoredEntry, column_at, key_values};
use crate::event::template::Partition;
use crate::format::Rows;
use crate::sink::files::catalog::FileMetrics;
use crate::sink::iceberg::spec::{BoundField, ColumnMetrics, DataFile, Leaf, Primitive, Schema};

/// These are the defaults of Iceberg's properties for metrics.
const COLUMNS_MAX: usize = 100;
const DEFAULT_MODE: &str = "truncate(16)";

pub(crate) struct MeasuredColumn {
    leaf: Leaf,
    /// The characters that a bound may have. `None` if the column gets only counts.
    width: Option<usize>,
}

impl MeasuredColumn {
    /// The columns that get metrics, by the table's properties `write.metadata.metrics.*`.
    pub(crate) fn all_in(
        schema: &Schema,
        partition: &[BoundField],
        properties: &BTreeMap<String, String>,
    ) -> Vec<Self> {
        let property = |key: &str| {
            properties
                .get(&format!("write.metadata.metrics.{key}"))
                .map(|it| it.trim().to_lowercase())
        };
        let columns_max = property("max-inferred-column-defaults")
            .and_then(|it| it.parse().ok())
            .unwrap_or(COLUMNS_MAX);
        let column = |(index, leaf): (usize, Leaf)| {
            let has_default =
                index < columns_max || partition.iter().any(|field| field.source_path == leaf.path);
            let mode = property(&format!("column.{}", leaf.name)).or_else(|| property("default"));
            let width = match mode.as_deref().or(has_default.then_some(DEFAULT_MODE))? {
                "none" => return None,
                "full" => Some(usize::MAX),
                mode => {
                    mode.strip_prefix("truncate(").and_then(|it| it.strip_suffix(')')?.parse().ok())
                }
            };
            let width = width.filter(|_| leaf.ty.has_agreed_order());
            // A value of a fixed length cannot be cut.
            let is_cut = matches!(leaf.ty, Primitive::String | Primitive::Binary);
            Some(Self { leaf, width: width.map(|width| if is_cut { width } else { usize::MAX }) })
        };
        schema.leaves().into_iter().enumerate().filter_map(column).collect()
    }
}

pub(super) struct Metrics {
    plan: Arc<DataFilePlan>,
    rows: i64,
    /// One for each of the plan's measured columns.
    bounds: Vec<Bounds>,
    split_offsets: Vec<i64>,
}

impl Metrics {
    pub(super) fn new(plan: Arc<DataFilePlan>) -> Self {
        Self {
            bounds: vec![Bounds::default(); plan.measured.len()],
            plan,
            rows: 0,
            split_offsets: Vec::new(),
        }
    }
}

impl FileMetrics for Metrics {
    fn add_rows(&mut self, parts: &[Rows<'_>]) {
        for part in parts {
            self.rows += part.selected.len() as i64;
            for (MeasuredColumn { leaf, width }, bounds) in
                self.plan.measured.iter().zip(&mut self.bounds)
            {
                if let Some(column) = column_at(part.columns, &leaf.path) {
                    bounds.add(column, part.selected, width.unwrap_or(0));
                }
            }
        }
    }

    fn add_block(&mut self, offset: u64) {
        // The first block follows the file's magic bytes.
        let magic = if self.plan.format.extension() == ".orc" { "ORC" } else { "PAR1" };
        self.split_offsets.push(offset.max(magic.len() as u64) as i64);
    }

    fn memory_bytes(&self) -> usize {
        2 * size_of_val(&self.bounds[..])
    }

    fn finish(
        self: Box<Self>,
        table_id: String,
        partition: Option<&Partition>,
        opening_salt: u64,
    ) -> Box<RawValue> {
        let column = |(MeasuredColumn { leaf, width }, bounds): (&MeasuredColumn, &Bounds)| {
            let (lower, upper) =
                width.map(|width| bounds.finish(leaf.ty, width)).unwrap_or_default();
            let nans =
                matches!(leaf.ty, Primitive::Float | Primitive::Double).then_some(bounds.nans);
            ColumnMetrics { id: leaf.id, nulls: self.rows - bounds.count, nans, lower, upper }
        };
        let file = DataFile {
            format: self.plan.format.extension()[1..].to_uppercase(),
            partition: key_values(partition.map_or(&[], |it| &it.key))
                .map(|value| value.map(Vec::from))
                .collect(),
            rows: self.rows,
            columns: self.plan.measured.iter().zip(&self.bounds).map(column).collect(),
            split_offsets: self.split_offsets.clone(),
        };
        let entry =
            StoredEntry { table_uuid: table_id, spec_id: self.plan.spec_id, opening_salt, file };
        serde_json::value::to_raw_value(&entry).expect("an entry is plain data")
    }
}
