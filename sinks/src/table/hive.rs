//! How Hive spells a table's location, format, names and types, in DDL and in its metastore.

use std::sync::LazyLock;

use logweir_orc::{Field, Type};
use regex::Regex;

use crate::Format;

/// `name`, with a suffix that tells it from the same name for another `text`.
pub fn with_hash(name: &str, text: &str) -> String {
    format!("{name}__{:08x}", crc32fast::hash(text.as_bytes()))
}

/// Such as `orc` or `parquet`.
pub fn format_name(format: &dyn Format) -> &str {
    format.extension().rsplit('.').next().unwrap_or_default()
}

/// An absolute folder as Hadoop's file systems spell it.
pub fn hadoop_location(folder: &str) -> String {
    match folder.strip_prefix("s3://") {
        Some(rest) => format!("s3a://{rest}"),
        None if folder.starts_with('/') => format!("file://{folder}"),
        None => folder.into(),
    }
}

/// Whether Hive's spelling of a struct type, which has no quotes, can hold this member.
pub fn is_hive_member(name: &str) -> bool {
    // Hive asks Java about each UTF-16 unit, and Java 8 knows Unicode 6.2.
    const PATTERN: &str = r"^[[\p{L}\p{Nd}_.$ ]&&\p{Age=6.2}&&[\x00-\x{FFFF}]]+$";
    static ALLOWED: LazyLock<Regex> = LazyLock::new(|| Regex::new(PATTERN).expect("it is valid"));
    ALLOWED.is_match(name)
}

/// Whether Hive's list of a table's columns, which has no quotes either, can hold this one.
pub fn is_hive_column(name: &str) -> bool {
    !name.contains(',') && name.trim() == name
}

/// Like ORC's own spelling, but with the name of each member as `quote` spells it.
pub fn spell_type(ty: &Type, quote: fn(&str) -> String) -> String {
    let inner = |ty: &Type| spell_type(ty, quote);
    match ty {
        Type::List(item) => format!("array<{}>", inner(item)),
        Type::Map(key, value) => format!("map<{},{}>", inner(key), inner(value)),
        Type::Struct(fields) => {
            let member = |Field { name, ty }: &Field| format!("{}:{}", quote(name), inner(ty));
            format!("struct<{}>", Vec::from_iter(fields.iter().map(member)).join(","))
        }
        plain => plain.to_string(),
    }
}
