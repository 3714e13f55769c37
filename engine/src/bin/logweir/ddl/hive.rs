//! The statements for Spark and Hive, which share a dialect.

use logweir_orc::{Field, Type};
use logweir_sinks::internal::hive::spell_type;
use logweir_sinks::{Format, TableSchema};

use super::{format_name, is_hive_column, is_hive_member, location, metastore_keys, with_hash};

/// Statements that show a table of ORC or Parquet files in Spark and Hive as the view `name`.
/// Running them again takes in new columns and partitions. They drop nothing.
///
/// `name` may have a database before a dot. If Hive cannot spell a name in the table, the
/// statements are for Spark alone.
pub(crate) fn ddl(table: &TableSchema, format: &dyn Format, name: &str) -> String {
    let suits_hive = (table.fields.iter()).all(|Field { name, ty }| {
        is_hive_column(name) && !has_shell_syntax(name) && has_hive_members(ty)
    });
    // Every name is quoted, since any may be a keyword.
    let declare =
        |Field { name, ty }: &Field| format!("{} {}", quoted(name), spell_type(ty, quoted));
    let columns: Vec<_> = table.fields.iter().map(declare).collect();
    let keys: Vec<_> =
        metastore_keys(table).iter().map(|key| format!("{} string", quoted(key))).collect();
    let format = format_name(format).to_uppercase();

    let mut partitions = String::new();
    if !keys.is_empty() {
        partitions = format!("\nPARTITIONED BY ({})", keys.join(", "));
    }
    let clauses = if suits_hive {
        format!("{partitions}\nSTORED AS {format}")
    } else {
        format!("\nUSING {format}{partitions}")
    };
    let (columns, location) = (columns.join(",\n  "), string(&location(table)));
    let definition = format!("(\n  {columns}\n){clauses}\nLOCATION {location}");

    let qualified = |name: &str| name.split('.').map(quoted).collect::<Vec<_>>().join(".");
    let (view, files) = (qualified(name), qualified(&with_hash(name, &definition)));
    let mut lines = Vec::new();
    if !suits_hive {
        lines.push("-- Hive cannot spell some of these names, so this is for Spark alone.".into());
    }
    if table.has_plain_folders {
        lines.push("-- Some folders are not key=value, so the table has no partition keys. Hive needs the SET in each session.".into());
        lines.push("SET mapreduce.input.fileinputformat.input.dir.recursive=true;".into());
    }
    // With `USING`, the location makes a table external, and older versions refuse the word.
    let external = if suits_hive { " EXTERNAL" } else { "" };
    lines.push(format!("CREATE{external} TABLE IF NOT EXISTS {files} {definition};"));
    if table.has_plain_folders {
        lines.push(format!(
            "ALTER TABLE {files} SET SERDEPROPERTIES ('recursiveFileLookup' = 'true');"
        ));
    }
    if !keys.is_empty() {
        lines.push(format!("MSCK REPAIR TABLE {files};"));
    }
    lines.push(format!("CREATE OR REPLACE VIEW {view} AS SELECT * FROM {files};"));
    lines.join("\n")
}

fn has_hive_members(ty: &Type) -> bool {
    match ty {
        Type::List(item) => has_hive_members(item),
        Type::Map(key, value) => has_hive_members(key) && has_hive_members(value),
        Type::Struct(fields) => {
            fields.iter().all(|Field { name, ty }| is_hive_member(name) && has_hive_members(ty))
        }
        _ => true,
    }
}

/// Before parsing a script, the engines' shells split it at `;` and at line ends, and substitute
/// `${variables}`. They do so even inside back-quotes.
fn has_shell_syntax(name: &str) -> bool {
    name.contains("${") || name.contains(|c: char| c == ';' || c.is_control())
}

pub(super) fn quoted(name: &str) -> String {
    let quoted = format!("`{}`", name.replace('`', "``"));
    // A string literal has escapes, and a quoted name has none.
    if has_shell_syntax(name) { format!("IDENTIFIER({})", string(&quoted)) } else { quoted }
}

pub(super) fn string(text: &str) -> String {
    let escaped = |c| match c {
        '\\' | '\'' => format!("\\{c}"),
        _ if matches!(c, ';' | '{') || c.is_control() => format!("\\u{:04x}", u32::from(c)),
        _ => c.into(),
    };
    format!("'{}'", text.chars().map(escaped).collect::<String>())
}
