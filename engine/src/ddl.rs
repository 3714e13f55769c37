//! The statements that make a table's files a table in Hive and Spark.

use logweir_orc::{Field, Type};
use logweir_sinks::{Format, TableSchema};

/// `CREATE EXTERNAL TABLE` for a table of ORC or Parquet files, and what finds its partitions.
/// `name` may have a database before a dot. By default it is made from the folder's name.
pub fn ddl(table: &TableSchema, format: &dyn Format, name: Option<&str>) -> String {
    let from_folder = || {
        let folder = table.folder.rsplit('/').next().unwrap_or_default();
        quoted(&folder.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
    };
    let name = name
        .map_or_else(from_folder, |name| name.split('.').map(quoted).collect::<Vec<_>>().join("."));
    let columns: Vec<_> = table
        .fields
        .iter()
        .map(|Field { name, ty }| format!("  {} {}", quoted(name), sql_type(ty)))
        .collect();
    let keys: Vec<_> =
        table.partition_keys.iter().map(|key| format!("{} string", quoted(key))).collect();
    let scheme = if table.folder.starts_with('/') { "file://" } else { "" };

    let mut lines = Vec::new();
    if table.has_plain_folders {
        lines.push("-- The files lie in folders that are not key=value. To read those, in Spark and in Hive:".into());
        lines.push("SET spark.sql.hive.convertMetastoreOrc=false;".into());
        lines.push("SET spark.sql.hive.convertMetastoreParquet=false;".into());
        lines.push("SET mapreduce.input.fileinputformat.input.dir.recursive=true;".into());
    }
    lines.push(format!("CREATE EXTERNAL TABLE {name} (\n{}\n)", columns.join(",\n")));
    let is_partitioned = !keys.is_empty() && !table.has_plain_folders;
    lines.extend(is_partitioned.then(|| format!("PARTITIONED BY ({})", keys.join(", "))));
    lines.push(format!(
        "STORED AS {}",
        format.extension().rsplit('.').next().unwrap_or_default().to_uppercase()
    ));
    lines.push(format!(
        "LOCATION '{scheme}{}';",
        // Hadoop knows S3 by this scheme.
        table.folder.replacen("s3://", "s3a://", 1).replace('\\', "\\\\").replace('\'', "\\'")
    ));
    lines.extend(is_partitioned.then(|| format!("MSCK REPAIR TABLE {name};")));
    lines.join("\n")
}

fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// Like ORC's own spelling, but with every name quoted, since any may be a keyword.
fn sql_type(ty: &Type) -> String {
    match ty {
        Type::List(item) => format!("array<{}>", sql_type(item)),
        Type::Map(key, value) => format!("map<{},{}>", sql_type(key), sql_type(value)),
        Type::Struct(fields) => {
            let members: Vec<_> = fields
                .iter()
                .map(|Field { name, ty }| format!("{}:{}", quoted(name), sql_type(ty)))
                .collect();
            format!("struct<{}>", members.join(","))
        }
        plain => plain.to_string(),
    }
}
