//! Queries that see a whole table. By default, engines take the columns of one file, and guess
//! the types of partition keys, which turns `007` into 7.

use logweir_sinks::{Format, TableSchema};

use super::{default_name, format_name, hive, location, python_string, sql_string, trino};

/// For Spark, Trino, DuckDB and pyarrow: a heading, and the query that sees every column of the
/// table, with its partition keys as strings. `name` is as for [`ddl`](super::ddl).
pub(crate) fn queries(table: &TableSchema, format: &dyn Format, name: &str) -> String {
    let format = format_name(format);
    [
        format!("-- Spark\n{}", spark(table, format)),
        format!("-- Trino, after the statements of --ddl=trino\n{}", trino::query(name)),
        format!("-- DuckDB\n{}", duckdb(table, format)),
        format!("# pyarrow\n{}", pyarrow(table, format)),
    ]
    .join("\n\n")
}

fn spark(table: &TableSchema, format: &str) -> String {
    let view = hive::quoted(&default_name(table));
    let path = hive::string(&escape_glob(&location(table), "\\*?[]{}", |c| format!("\\{c}")));
    let folders = match (table.has_plain_folders, table.partition_keys.is_empty()) {
        (false, _) => "",
        (true, true) => ", recursiveFileLookup true",
        (true, false) => ", ignoreInvalidPartitionPaths true",
    };
    format!(
        "SET spark.sql.sources.partitionColumnTypeInference.enabled=false;\n\
         CREATE OR REPLACE TEMPORARY VIEW {view} USING {format} OPTIONS (path {path}, mergeSchema true{folders});\n\
         SELECT * FROM {view};"
    )
}

fn duckdb(table: &TableSchema, format: &str) -> String {
    if format != "parquet" {
        return "-- It reads no ORC itself. In Python, after pyarrow's lines:\nSELECT * FROM dataset;"
            .into();
    }
    let folder = escape_glob(&table.folder, "*?[", |c| format!("[{c}]"));
    format!(
        "SELECT * FROM read_parquet({}, union_by_name = true, hive_partitioning = true, hive_types_autocast = false);",
        sql_string(&format!("{folder}/**/*.parquet"))
    )
}

fn pyarrow(table: &TableSchema, format: &str) -> String {
    let keys: Vec<_> = table
        .partition_keys
        .iter()
        .map(|key| format!("({}, pa.string())", python_string(key)))
        .collect();
    format!(
        "import pyarrow as pa, pyarrow.dataset as ds\n\
         keys = pa.schema([{}])\n\
         files = dict(source={}, format=\"{format}\", partitioning=ds.partitioning(keys, flavor=\"hive\"))\n\
         schemas = [file.physical_schema for file in ds.dataset(**files).get_fragments()]\n\
         dataset = ds.dataset(**files, schema=pa.unify_schemas([*schemas, keys]))",
        keys.join(", "),
        python_string(&table.folder),
    )
}

fn escape_glob(path: &str, special: &str, escape: impl Fn(char) -> String) -> String {
    path.chars().map(|c| if special.contains(c) { escape(c) } else { c.into() }).collect()
}
