//! Column types, and their spelling as ORC type strings.

use std::collections::HashSet;
use std::fmt;

/// How many lists, maps and structs may enclose one another, the root struct included.
pub const DEPTH_MAX: usize = 64;
const PRECISION_MAX: u8 = 38;
/// Hive's longest `varchar`.
const CHARACTERS_MAX: u32 = 65_535;

/// The type of a column. It parses from, and displays as, an ORC type string such as
/// ``struct<id:bigint,`id.orig_h`:string,tags:array<string>>``.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    /// `boolean`
    Boolean,
    /// `tinyint`: 8 bits, signed.
    Byte,
    /// `smallint`: 16 bits, signed.
    Short,
    /// `int`: 32 bits, signed.
    Int,
    /// `bigint`: 64 bits, signed.
    Long,
    /// `float`: 32 bits.
    Float,
    /// `double`: 64 bits.
    Double,
    /// `decimal(precision,scale)`
    Decimal {
        /// The number of digits, from 1 to 38.
        precision: u8,
        /// How many of the digits follow the decimal point.
        scale: u8,
    },
    /// `string`: UTF-8 text.
    String,
    /// `char(length)`: text that the writer pads with spaces to this many characters.
    Char(u32),
    /// `varchar(length)`: text of at most this many characters.
    Varchar(u32),
    /// `binary`
    Binary,
    /// `date`: days since 1970, in 32 bits.
    Date,
    /// `timestamp`: to the nanosecond. Readers in every zone see the clock time of UTC.
    Timestamp,
    /// `timestamp with local time zone`: an instant, which readers show in their own zone.
    TimestampInstant,
    /// `array<item>`
    List(Box<Type>),
    /// `map<key,value>`
    Map(Box<Type>, Box<Type>),
    /// `struct<name:type,...>`
    Struct(Vec<Field>),
}

/// A named member of a struct.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// The name, unquoted.
    pub name: String,
    /// The type of the field's values.
    pub ty: Type,
}

impl Type {
    /// The largest value of an integer type. The smallest is its bitwise complement.
    pub(crate) fn integer_max(&self) -> i64 {
        match self {
            Type::Byte => i8::MAX.into(),
            Type::Short => i16::MAX.into(),
            Type::Int | Type::Date => i32::MAX.into(),
            _ => i64::MAX,
        }
    }

    /// Checks the numbers in the type's parentheses.
    pub(crate) fn check_parameters(&self) -> Result<(), String> {
        match *self {
            Type::Decimal { precision, scale }
                if !(1..=PRECISION_MAX).contains(&precision) || scale > precision =>
            {
                Err(format!(
                    "{self} needs a precision from 1 to {PRECISION_MAX}, and a scale no larger"
                ))
            }
            Type::Char(length) | Type::Varchar(length)
                if !(1..=CHARACTERS_MAX).contains(&length) =>
            {
                Err(format!("{self} needs a length from 1 to {CHARACTERS_MAX}; or use string"))
            }
            _ => Ok(()),
        }
    }
}

/// Applies the parser's rules to fields that were built in code. `depth` includes their own struct.
pub(crate) fn check_fields(fields: &[Field], depth: usize) -> Result<(), String> {
    if fields.is_empty() {
        return Err("a struct has no fields; give it at least one".into());
    }
    let mut seen = HashSet::with_capacity(fields.len());
    for Field { name, ty } in fields {
        if !seen.insert(name.to_lowercase()) {
            return Err(repeated_name(name));
        }
        check_type(ty, depth)?;
    }
    Ok(())
}

fn check_type(ty: &Type, enclosing: usize) -> Result<(), String> {
    match ty {
        Type::List(_) | Type::Map(..) | Type::Struct(_) if enclosing == DEPTH_MAX => {
            Err(too_deep())
        }
        Type::List(item) => check_type(item, enclosing + 1),
        Type::Map(key, value) => {
            check_type(key, enclosing + 1)?;
            check_type(value, enclosing + 1)
        }
        Type::Struct(fields) => check_fields(fields, enclosing + 1),
        _ => ty.check_parameters(),
    }
}

pub(crate) fn repeated_name(name: &str) -> String {
    format!("the field `{name}` repeats an earlier name, as Hive and Spark ignore case; rename it")
}

pub(crate) fn too_deep() -> String {
    format!("types nest more than {DEPTH_MAX} deep; keep the inner part as a string")
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Boolean => f.write_str("boolean"),
            Type::Byte => f.write_str("tinyint"),
            Type::Short => f.write_str("smallint"),
            Type::Int => f.write_str("int"),
            Type::Long => f.write_str("bigint"),
            Type::Float => f.write_str("float"),
            Type::Double => f.write_str("double"),
            Type::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Type::String => f.write_str("string"),
            Type::Char(length) => write!(f, "char({length})"),
            Type::Varchar(length) => write!(f, "varchar({length})"),
            Type::Binary => f.write_str("binary"),
            Type::Date => f.write_str("date"),
            Type::Timestamp => f.write_str("timestamp"),
            Type::TimestampInstant => f.write_str("timestamp with local time zone"),
            Type::List(item) => write!(f, "array<{item}>"),
            Type::Map(key, value) => write!(f, "map<{key},{value}>"),
            Type::Struct(fields) => {
                f.write_str("struct<")?;
                for (index, field) in fields.iter().enumerate() {
                    let comma = if index == 0 { "" } else { "," };
                    write!(f, "{comma}{}:{}", QuotedName(&field.name), field.ty)?;
                }
                f.write_str(">")
            }
        }
    }
}

/// Displays a field name, in back-quotes unless every ORC parser takes it bare.
pub(crate) struct QuotedName<'a>(pub &'a str);

impl fmt::Display for QuotedName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
        if !self.0.is_empty() && self.0.bytes().all(is_plain) {
            f.write_str(self.0)
        } else {
            write!(f, "`{}`", self.0.replace('`', "``"))
        }
    }
}
