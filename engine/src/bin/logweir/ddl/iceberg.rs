//! Queries for a table in an Iceberg catalog, which engines read without any DDL.

use logweir::cli::quote_arguments;

use super::{hadoop_location, hive, python_string, sql_string};

/// How each engine reaches one table.
struct Access {
    /// The properties of Spark's catalog, as `KEY=VALUE`.
    spark: Vec<String>,
    duckdb: String,
    python: String,
}

/// For Spark, DuckDB and PyIceberg: a heading, and how to query the table. `catalog` is as
/// [`FileSinkOptions::catalog`](logweir_sinks::FileSinkOptions::catalog) gives it.
pub(crate) fn iceberg_queries(catalog: &str, table: &str) -> String {
    let (note, Access { spark, duckdb, python }) = if catalog.starts_with("http") {
        ("Add the catalog's credentials, if it needs any.\n\n", by_server(catalog, table))
    } else {
        ("", by_folder(catalog, table))
    };
    let flag =
        |rest: String| quote_arguments(&["--conf", &format!("spark.sql.catalog.lake{rest}")]);
    let mut flags = vec![flag("=org.apache.iceberg.spark.SparkCatalog".into())];
    flags.extend(spark.iter().map(|property| flag(format!(".{property}"))));
    let select = format!("SELECT * FROM lake.{}", quote_levels(table, hive::quoted));
    flags.push(quote_arguments(&["-e", &select]));
    format!(
        "{note}# Spark, with Iceberg's runtime jar\nspark-sql {}\n\n\
         -- DuckDB, for Parquet only\n{duckdb}\n\n\
         # PyIceberg\n{python}",
        flags.join(" \\\n  ")
    )
}

fn by_folder(catalog: &str, table: &str) -> Access {
    let folder = format!("{catalog}/{}", table.replace('.', "/"));
    Access {
        spark: vec!["type=hadoop".into(), format!("warehouse={}", hadoop_location(catalog))],
        duckdb: format!("SELECT * FROM iceberg_scan({});", sql_string(&folder)),
        python: format!(
            "from pyiceberg.table import StaticTable\n\
             rows = StaticTable.from_metadata({}).scan().to_arrow()",
            python_string(&folder)
        ),
    }
}

fn by_server(catalog: &str, table: &str) -> Access {
    let (url, keys) = catalog.split_once('?').unwrap_or((catalog, ""));
    let mut properties = vec![("uri", url)];
    properties.extend(keys.split('&').filter_map(|key| key.split_once('=')));
    let warehouse = properties.iter().find(|it| it.0 == "warehouse").map_or("", |it| it.1);
    let spark = properties.iter().map(|(key, value)| format!("{key}={value}"));
    let python = properties.iter().map(|(key, value)| format!(", {key}={}", python_string(value)));
    Access {
        spark: ["type=rest".into()].into_iter().chain(spark).collect(),
        duckdb: format!(
            "ATTACH {} AS lake (TYPE iceberg, ENDPOINT {}, AUTHORIZATION_TYPE 'none');\n\
             SELECT * FROM lake.{};",
            sql_string(warehouse),
            sql_string(url),
            quote_levels(table, |name| format!("\"{name}\""))
        ),
        python: format!(
            "from pyiceberg.catalog.rest import RestCatalog\n\
             rows = RestCatalog(\"lake\"{}).load_table({}).scan().to_arrow()",
            String::from_iter(python),
            python_string(table)
        ),
    }
}

fn quote_levels(table: &str, quote: fn(&str) -> String) -> String {
    Vec::from_iter(table.split('.').map(quote)).join(".")
}
