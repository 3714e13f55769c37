//! What a data file of an Iceberg table records about each column, besides its name and its type.

/// Tags are listed in the order of a type string, so a struct, a list or a map comes before the
/// columns inside it.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ColumnTag {
    pub(crate) field_id: i32,
    pub(crate) is_required: bool,
    pub(crate) logical_type: Option<LogicalType>,
}

/// Tells apart the types of a table that have the same [`Type`](logweir_orc::Type).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "iceberg"), allow(dead_code))]
pub(crate) enum LogicalType {
    /// A `timestamp` that is a clock time, and not an instant.
    LocalTimestamp,
    /// A `bigint` of microseconds since midnight.
    Time,
    /// A `binary` of 16 bytes.
    Uuid,
    /// A `binary` of this many bytes.
    Fixed(u32),
}
