//! The metastore's tables and partitions. The numbers are the ids of their fields in
//! `hive_metastore.thrift`.

use std::fmt;

use super::client::thrift::{Struct, Value};

/// The property in which the metastore keeps the second of a table's latest change.
pub(super) const CHANGED_AT: &str = "transient_lastDdlTime";
/// Sizes that the server worked out would go stale, and a planner would take the table for small.
pub(super) const NO_STATISTICS: (&str, &str) = ("DO_NOT_UPDATE_STATS", "true");

/// The classes by which Hive knows a format.
pub(super) struct HiveFormat {
    pub name: &'static str,
    pub input: &'static str,
    output: &'static str,
    serde: &'static str,
}

pub(super) static FORMATS: [HiveFormat; 2] = [
    HiveFormat {
        name: "orc",
        input: "org.apache.hadoop.hive.ql.io.orc.OrcInputFormat",
        output: "org.apache.hadoop.hive.ql.io.orc.OrcOutputFormat",
        serde: "org.apache.hadoop.hive.ql.io.orc.OrcSerde",
    },
    HiveFormat {
        name: "parquet",
        input: "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat",
        output: "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat",
        serde: "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe",
    },
];

pub(super) struct TableName {
    pub database: String,
    table: String,
}

impl TableName {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_lowercase();
        let (database, table) = text.split_once('.')?;
        let is_allowed = |it: u8| it.is_ascii_alphanumeric() || it == b'_';
        let is_name = |it: &str| (1..=128).contains(&it.len()) && it.bytes().all(is_allowed);
        (is_name(database) && is_name(table))
            .then(|| Self { database: database.into(), table: table.into() })
    }

    /// The first two fields of most requests.
    pub(super) fn request(&self) -> Struct {
        Struct::of(1, &*self.database).with(2, &*self.table)
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.table)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Column(pub Struct);

impl Column {
    pub(super) fn new(name: &str, ty: &str) -> Self {
        Self(Struct::of(1, name).with(2, ty))
    }

    pub(super) fn name(&self) -> &str {
        self.0.text(1)
    }

    pub(super) fn ty(&self) -> &str {
        self.0.text(2)
    }

    pub(super) fn with_type(&self, ty: &str) -> Self {
        Self(self.0.clone().with(2, ty))
    }
}

fn columns_in(fields: &Struct, id: i16) -> Vec<Column> {
    fields.items(id).iter().map(|it| Column(it.as_struct().clone())).collect()
}

fn column_list(columns: Vec<Column>) -> Value {
    Value::structs(columns.into_iter().map(|column| column.0))
}

/// A table or a partition. Both have a storage descriptor.
pub(super) trait Stored: Sized {
    fn storage(&self) -> &Struct;

    fn with_storage(&self, storage: Struct) -> Self;

    fn location(&self) -> &str {
        self.storage().text(2)
    }

    fn columns(&self) -> Vec<Column> {
        columns_in(self.storage(), 1)
    }

    fn with_columns(&self, columns: Vec<Column>) -> Self {
        self.with_storage(self.storage().clone().with(1, column_list(columns)))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Table(pub Struct);

impl Stored for Table {
    fn storage(&self) -> &Struct {
        self.0.child(7)
    }

    fn with_storage(&self, storage: Struct) -> Self {
        Self(self.0.clone().with(7, storage))
    }
}

impl Table {
    /// An external table without columns, whose partition keys are strings.
    pub(super) fn external(
        name: &TableName,
        owner: &str,
        location: &str,
        format: &HiveFormat,
        keys: &[String],
    ) -> Self {
        let serde =
            Struct::of(2, format.serde).with(3, Value::properties([("serialization.format", "1")]));
        let storage = Struct::of(2, location).with(3, format.input).with(4, format.output);
        // No compression of its own, no buckets, and no order.
        let storage = storage.with(5, false).with(6, -1).with(7, serde).with(8, Value::texts([]));
        let storage = storage.with(9, Value::structs([])).with(10, Value::properties([]));
        let keys = column_list(keys.iter().map(|key| Column::new(key, "string")).collect());
        let table = Struct::of(1, &*name.table).with(2, &*name.database).with(3, owner);
        let properties = Value::properties([("EXTERNAL", "TRUE"), NO_STATISTICS]);
        Self(table.with(7, storage).with(8, keys).with(9, properties).with(12, "EXTERNAL_TABLE"))
    }

    pub(super) fn input_format(&self) -> &str {
        self.storage().text(3)
    }

    pub(super) fn has_buckets(&self) -> bool {
        !self.storage().items(8).is_empty()
    }

    pub(super) fn partition_keys(&self) -> Vec<String> {
        columns_in(&self.0, 8).iter().map(|key| key.name().to_lowercase()).collect()
    }

    pub(super) fn property(&self, key: &str) -> Option<&str> {
        self.0.property(9, key)
    }

    pub(super) fn with_property(self, key: &str, value: Option<&str>) -> Self {
        Self(self.0.with_property(9, key, value))
    }

    /// A partition that is stored as the table is.
    pub(super) fn partition(&self, values: &[String], location: &str) -> Partition {
        let values = Value::texts(values.iter().map(String::as_str));
        let partition = Struct::of(1, values).with(2, self.0.text(2)).with(3, self.0.text(1));
        let storage = self.storage().clone().with(2, location);
        Partition(partition.with(6, storage).with(7, Value::properties([])))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Partition(pub Struct);

impl Stored for Partition {
    fn storage(&self) -> &Struct {
        self.0.child(6)
    }

    fn with_storage(&self, storage: Struct) -> Self {
        Self(self.0.clone().with(6, storage))
    }
}
