//! What a table is to become, so that it takes files with given columns.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::columns::evolve;
use super::data_file::{DataFilePlan, MeasuredColumn};
use super::partition_term::{PartitionTerm, spec_of};
use super::spec::{BoundField, PartitionSpec, Schema, TableMetadata, Transform};
use crate::format::{Field, Format, Orc, Parquet};

/// A table that has this property was created by logweir.
pub(super) const CREATED_PROPERTY: &str = "logweir.created";
const FORMAT_PROPERTY: &str = "write.format.default";

/// The settings for a new table.
pub(super) struct NewTableSettings {
    pub format: Arc<dyn Format>,
    pub partition: Option<Vec<PartitionTerm>>,
    pub time_column: Option<String>,
}

pub(super) struct Target {
    pub schema: Schema,
    pub last_column_id: i32,
    /// The error says why no file can be written for the table.
    pub spec: Result<PartitionSpec, String>,
    pub properties: BTreeMap<String, String>,
}

impl Target {
    pub(super) fn of_new(fields: &[Field], settings: &NewTableSettings) -> Self {
        let mut schema =
            evolve(&Schema::default(), &PartitionSpec::default(), fields).unwrap_or_default();
        let last_column_id = schema.assign_ids(0);
        let by_day = |column: &String| {
            spec_of(&[PartitionTerm { transform: Transform::Day, column: column.clone() }], &schema)
                .ok()
        };
        let spec = match &settings.partition {
            Some(terms) => spec_of(terms, &schema)
                .and_then(|spec| check_readable(spec, &schema, &*settings.format)),
            None => Ok(settings.time_column.as_ref().and_then(by_day).unwrap_or_default()),
        };
        let properties = [
            ("format-version", "2"),
            (CREATED_PROPERTY, "true"),
            (FORMAT_PROPERTY, &settings.format.extension()[1..]),
            ("write.metadata.delete-after-commit.enabled", "true"),
            ("write.metadata.previous-versions-max", "20"),
        ];
        Self {
            schema,
            last_column_id,
            spec,
            properties: properties.map(|(key, value)| (key.into(), value.into())).into(),
        }
    }

    /// `None` unless `fields` start with all of the table's columns.
    pub(super) fn of_existing(fields: &[Field], table: &TableMetadata) -> Option<Self> {
        let spec = table.spec(table.default_spec_id).ok()?;
        let mut schema = evolve(table.schema().ok()?, spec, fields)?;
        let last_column_id = schema.assign_ids(table.last_column_id);
        let spec = spec.bind(&schema).map(|_| spec.clone());

        Some(Self { schema, last_column_id, spec, properties: table.properties.clone() })
    }

    /// `configured` is used unless the table asks for the other format.
    pub(super) fn plan(&self, configured: &Arc<dyn Format>) -> DataFilePlan {
        let asked = self.properties.get(FORMAT_PROPERTY).map(|name| name.trim().to_lowercase());
        let format: Arc<dyn Format> =
            match (asked.as_deref().unwrap_or("parquet"), configured.extension()) {
                ("parquet", ".orc") => Arc::new(Parquet::default()),
                ("orc", ".parquet") => Arc::new(Orc::default()),
                _ => configured.clone(),
            };
        let spec = self.spec.clone().unwrap_or_default();
        let partition = spec.bind(&self.schema).unwrap_or_default();
        let measured = MeasuredColumn::all_in(&self.schema, &partition, &self.properties);
        DataFilePlan::new(format, &self.schema, spec.spec_id, partition, measured)
    }
}

/// Spark fails on an ORC table that is partitioned by the very value of a nested column.
fn check_readable(
    spec: PartitionSpec,
    schema: &Schema,
    format: &dyn Format,
) -> Result<PartitionSpec, String> {
    let is_unreadable = |field: &BoundField| {
        format.extension() == ".orc"
            && field.transform == Transform::Identity
            && field.source_path.len() > 1
    };
    match spec.bind(schema)?.into_iter().find(is_unreadable) {
        Some(field) => Err(format!(
            "Spark cannot read ORC files that are partitioned by the nested column `{}`; use Parquet, or `truncate` or `bucket` of that column",
            field.source_name
        )),
        None => Ok(spec),
    }
}

#[cfg(test)]
mod tests {
    use logweir_orc::Type;

    use super::*;

    #[test]
    fn only_parquet_is_partitioned_by_a_nested_column() {
        let Ok(Type::Struct(fields)) = "struct<host:struct<name:string>>".parse() else { panic!() };
        let spec = |format, term: &str| {
            let partition = PartitionTerm::parse_all(&[term.into()]).ok();
            Target::of_new(&fields, &NewTableSettings { format, partition, time_column: None }).spec
        };
        assert!(spec(Arc::new(Orc::default()), "host.name").unwrap_err().contains("`host.name`"));
        assert!(spec(Arc::new(Orc::default()), "bucket(4, host.name)").is_ok());
        assert!(spec(Arc::new(Parquet::default()), "host.name").is_ok());
    }
}
