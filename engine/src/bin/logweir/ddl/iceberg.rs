//! Queries for a table in an Iceberg catalog, which engines read without any DDL.

use logweir::cli::quote_arguments;

use super::{hadoop_location, hive, python_string, sql_string};

/// For Spark, DuckDB and PyIceberg: a heading, and how to query the table. A REST catalog's
/// warehouse and credentials are left to the user.
pub(crate) fn iceberg_queries(catalog: &str, table: &str) -> String {
    let quoted = |quote: fn(&str) -> String| Vec::from_iter(table.split('.').map(quote)).join(".");
    let is_rest = catalog.starts_with("http");
    let (kind, place, duckdb, python) = if is_rest {
        let (url, name) = (sql_string(catalog), quoted(|name| format!("\"{name}\"")));
        let duckdb = format!(
            "ATTACH '' AS lake (TYPE iceberg, ENDPOINT {url}, AUTHORIZATION_TYPE 'none');\n\
             SELECT * FROM lake.{name};"
        );
        let python = format!(
            "from pyiceberg.catalog.rest import RestCatalog\n\
             rows = RestCatalog(\"lake\", uri={}).load_table({}).scan().to_arrow()",
            python_string(catalog),
            python_string(table)
        );
        ("rest", format!("uri={catalog}"), duckdb, python)
    } else {
        let folder = format!("{catalog}/{}", table.replace('.', "/"));
        let duckdb = format!("SELECT * FROM iceberg_scan({});", sql_string(&folder));
        let python = format!(
            "from pyiceberg.table import StaticTable\n\
             rows = StaticTable.from_metadata({}).scan().to_arrow()",
            python_string(&folder)
        );
        ("hadoop", format!("warehouse={}", hadoop_location(catalog)), duckdb, python)
    };
    let settings =
        ["=org.apache.iceberg.spark.SparkCatalog", &format!(".type={kind}"), &format!(".{place}")]
            .map(|setting| {
                format!("--conf {}", quote_arguments(&[format!("spark.sql.catalog.lake{setting}")]))
            });
    let select = quote_arguments(&[format!("SELECT * FROM lake.{}", quoted(hive::quoted))]);
    let note = if is_rest {
        "Add the catalog's warehouse and credentials, if it needs them.\n\n"
    } else {
        ""
    };
    format!(
        "{note}# Spark, with Iceberg's runtime\nspark-sql {} \\\n  -e {select}\n\n\
         -- DuckDB, for Parquet only\n{duckdb}\n\n\
         # PyIceberg\n{python}",
        settings.join(" \\\n  ")
    )
}
