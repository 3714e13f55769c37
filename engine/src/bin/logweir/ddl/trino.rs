//! The statements for Trino's Hive connector.

use logweir_orc::{Field, Type};
use logweir_sinks::{Format, TableSchema};

use super::{
    format_name, is_hive_column, is_hive_member, location, metastore_keys, sql_string, with_hash,
};

const TIMESTAMP: &str = "timestamp(6)";
/// The connector gives these to tables itself.
const HIDDEN_COLUMNS: [&str; 5] =
    ["$bucket", "$file_modified_time", "$file_size", "$partition", "$path"];

/// As [`ddl`](super::ddl), for Trino. `name` may have a schema, or a catalog and a schema, before
/// it. They are `default` and `hive` otherwise.
///
/// The connector cannot declare every column and member. Comments at the top list what is left out.
pub(crate) fn trino_ddl(table: &TableSchema, format: &dyn Format, name: &str) -> String {
    let (catalog, schema, name) = split_name(name);
    let format = format_name(format).to_uppercase();
    let mut list = Columns { is_orc: format == "ORC", ..Columns::default() };
    for field in &table.fields {
        list.add(field);
    }
    let Columns { declared: mut columns, mut selected, notes, .. } = list;
    let keys = metastore_keys(table);
    columns.extend(keys.iter().map(|key| format!("{} varchar", quoted(key))));
    selected.extend(keys.iter().map(|key| quoted(key)));
    let lower_keys: Vec<_> = keys.iter().map(|key| sql_string(&key.to_lowercase())).collect();
    let definition = format!(
        "(\n  {}\n)\nWITH (\n  format = '{format}',\n  partitioned_by = ARRAY[{}],\n  external_location = {}\n)",
        columns.join(",\n  "),
        lower_keys.join(", "),
        sql_string(&location(table)),
    );

    let (view, version) = (qualified(&catalog, &schema, &name), with_hash(&name, &definition));
    let files = qualified(&catalog, &schema, &version);
    let catalog = quoted(&catalog);
    let mut lines = notes;
    if table.has_plain_folders {
        lines.push("-- Some folders are not key=value, so the table has no partition keys, and no rows without hive.recursive-directories=true.".into());
    }
    // A column's precision must be the session's.
    lines.push(format!("SET SESSION {catalog}.timestamp_precision = 'MICROSECONDS';"));
    lines.push(format!("CREATE TABLE IF NOT EXISTS {files} {definition};"));
    if !keys.is_empty() {
        // `false` turns off case sensitivity, so that folders whose keys have capitals are found.
        let (schema, version) = (sql_string(&schema), sql_string(&version));
        lines.push(format!(
            "CALL {catalog}.system.sync_partition_metadata({schema}, {version}, 'FULL', false);"
        ));
    }
    lines.push(format!(
        "CREATE OR REPLACE VIEW {view} SECURITY INVOKER AS SELECT\n  {}\nFROM {files};",
        selected.join(",\n  ")
    ));
    lines.join("\n")
}

/// The query for the view that the DDL creates.
pub(super) fn query(name: &str) -> String {
    let (catalog, schema, name) = split_name(name);
    format!("SELECT * FROM {};", qualified(&catalog, &schema, &name))
}

/// The catalog, the schema and the name, in lower case as Trino keeps them.
fn split_name(name: &str) -> (String, String, String) {
    let name = name.to_lowercase();
    let mut parts = name.rsplitn(3, '.');
    let [name, schema, catalog] = ["", "default", "hive"].map(|or| parts.next().unwrap_or(or));
    (catalog.into(), schema.into(), name.into())
}

fn qualified(catalog: &str, schema: &str, name: &str) -> String {
    [catalog, schema, name].map(quoted).join(".")
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

#[derive(Default)]
struct Columns {
    /// ORC's columns are read by position, and Parquet's by name. Members are always read by name.
    is_orc: bool,
    /// The table's columns.
    declared: Vec<String>,
    /// The view's columns.
    selected: Vec<String>,
    notes: Vec<String>,
}

impl Columns {
    fn add(&mut self, Field { name, ty }: &Field) {
        let is_named = is_hive_column(name) && !HIDDEN_COLUMNS.contains(&&*name.to_lowercase());
        let column = quoted(&if is_named { name.clone() } else { with_hash("column", name) });
        let ty = if is_named || self.is_orc { self.sql_type(ty, name) } else { None };
        let Some(ty) = ty else {
            self.leave_out(name);
            // This keeps the later columns in their positions.
            return self.declared.push(format!("{column} boolean"));
        };
        self.declared.push(format!("{column} {ty}"));
        if !is_named {
            let note = "is read by position, so it is null if hive.orc.use-column-names is set";
            self.notes.push(format!("-- {name:?} {note}."));
        }
        // The table's times have the precision of each session, and a view's type is fixed.
        self.selected.push(match (ty.contains(TIMESTAMP), is_named) {
            (true, _) => format!("CAST({column} AS {ty}) AS {}", quoted(name)),
            (false, false) => format!("{column} AS {}", quoted(name)),
            (false, true) => column,
        });
    }

    fn leave_out(&mut self, path: &str) {
        // `{:?}` keeps a name on the comment's line.
        self.notes.push(format!(
            "-- Left out, since Trino's Hive connector cannot declare it: {path:?}. Spark reads it."
        ));
    }

    /// `None` if the connector has no such type.
    fn sql_type(&mut self, ty: &Type, path: &str) -> Option<String> {
        Some(match ty {
            Type::Float => "real".into(),
            Type::String | Type::Char(256..) => "varchar".into(),
            Type::Binary => "varbinary".into(),
            Type::TimestampInstant if self.is_orc => return None,
            Type::Timestamp | Type::TimestampInstant => TIMESTAMP.into(),
            Type::List(item) => format!("array({})", self.sql_type(item, path)?),
            Type::Map(key, value) => {
                format!("map({}, {})", self.sql_type(key, path)?, self.sql_type(value, path)?)
            }
            Type::Struct(fields) => {
                let mut members = Vec::new();
                for Field { name, ty } in fields {
                    let path = format!("{path}.{name}");
                    let ty = if is_hive_member(name) { self.sql_type(ty, &path) } else { None };
                    match ty {
                        Some(ty) => members.push(format!("{} {ty}", quoted(name))),
                        None => self.leave_out(&path),
                    }
                }
                // A row needs a member.
                if members.is_empty() {
                    return None;
                }
                format!("row({})", members.join(", "))
            }
            plain => plain.to_string(),
        })
    }
}
