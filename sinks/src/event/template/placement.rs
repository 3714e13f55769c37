//! Fills a path template in for one event.

use logweir_wal::Event;
use xxhash_rust::xxh3::xxh3_128;

use super::escape::Overflow;
use super::{FOLDER_NAME_BYTES_MAX, Part, Template, escape, time_escapes};
use crate::event::json::Value;

/// The longest prefix of a file's name. The rest of the name needs the remaining bytes.
const PREFIX_BYTES_MAX: usize = 160;
/// A longer value is hashed for the cache key, and is escaped in pieces of this size.
const VALUE_BYTES_MAX: usize = 1 << 10;

/// The folder and file-name prefix that an event's values select. Intents store it.
#[derive(
    Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub(crate) struct FilePlacement {
    /// The absolute folder and the start of the files' names. In a catalog, the table's name stands for
    /// its folder of data files.
    pub stem: String,
    /// The absolute folder of the table, or its name in a catalog.
    pub table: String,
    /// Whether a value was too long or reads back as null, so that the folder does not hold it.
    pub lossy: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub period: Option<Period>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition: Option<Box<Partition>>,
}

/// A partition of a table in a catalog.
#[derive(
    Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub(crate) struct Partition {
    /// Identifies the partitioning by which the values were worked out.
    pub partitioning_id: u64,
    /// The values, in an encoding of the table format's choice.
    pub key: Vec<u8>,
}

/// The innermost folder that has a time in its name, and when that time ends.
#[derive(
    Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub(crate) struct Period {
    pub folder: String,
    pub end_unix_nanos: i64,
}

impl FilePlacement {
    /// About what it takes on the heap.
    pub(crate) fn memory_bytes(&self) -> usize {
        let period_bytes = self.period.as_ref().map_or(0, |period| period.folder.len());
        let key_bytes =
            self.partition.as_ref().map_or(0, |it| size_of::<Partition>() + it.key.len());
        size_of::<Self>() + key_bytes + self.stem.len() + self.table.len() + period_bytes + 64
    }
}

impl Template {
    fn period(&self, folder: &str, unix_nanos: i64) -> Option<Period> {
        let escapes = time_escapes(self.folders().iter().flat_map(|segment| &segment.0));
        let end_unix_nanos = self.calendar.as_ref()?.next_change(&escapes, unix_nanos);
        Some(Period { folder: folder.into(), end_unix_nanos })
    }

    /// Writes a cache key, which is equal only for events with the same placement. It is much
    /// cheaper than [`place`](Self::place).
    #[inline]
    pub(crate) fn write_key(
        &self,
        event: &Event<'_>,
        fields: Option<Value<'_>>,
        unix_nanos: i64,
        key: &mut Vec<u8>,
    ) {
        if let Some(calendar) = &self.calendar {
            calendar.write_key(unix_nanos, key);
        }
        for reference in &self.references {
            // The bytes from 0xfd on can serve as markers, since UTF-8 never has them.
            match reference.look_up(event, fields) {
                Some(value) if value.len() <= VALUE_BYTES_MAX => key.extend_from_slice(value),
                Some(value) => {
                    key.push(0xfd);
                    key.extend(xxh3_128(value).to_le_bytes());
                }
                None => key.push(0xfe),
            }
            key.push(0xff);
        }
    }

    /// Each name that the template refers to, with whether the event has a value for it.
    pub(crate) fn presence(
        &self,
        event: &Event<'_>,
        fields: Option<Value<'_>>,
    ) -> Vec<(&str, bool)> {
        self.references.iter().map(|it| (&*it.name, it.look_up(event, fields).is_some())).collect()
    }

    pub(crate) fn place(
        &self,
        event: &Event<'_>,
        fields: Option<Value<'_>>,
        unix_nanos: i64,
    ) -> FilePlacement {
        if let Some(name) = &self.table_name {
            return self.place_in_table(name, event, fields, unix_nanos);
        }
        let mut stem = self.base.clone();
        let (mut table, mut period, mut lossy) = (None, None, false);
        for (index, segment) in self.segments.iter().enumerate() {
            let is_prefix = index == self.folders().len();
            if is_prefix || segment.ends_table() {
                table.get_or_insert_with(|| stem.clone());
            }
            let (mut name, mut overflow) = (String::new(), Overflow::default());
            let may_be_hidden =
                self.missing_value.is_some() && matches!(segment.0.first(), Some(Part::Value(_)));
            for part in &segment.0 {
                match (part, &self.calendar) {
                    (Part::Literal(text), _) => name.push_str(text),
                    (Part::Time(escape), Some(calendar)) => {
                        calendar.write(*escape, unix_nanos, &mut name)
                    }
                    (Part::Time(_), None) => {}
                    (Part::Host(host), _) => escape::write_value(&host.look_up(), &mut name),
                    (Part::Value(reference), _) => {
                        let found = reference.look_up(event, fields);
                        lossy |= found.is_some_and(escape::reads_as_missing);
                        let value = found.unwrap_or_default();
                        match self.missing_value.as_deref().filter(|_| value.is_empty()) {
                            None if value.len() > VALUE_BYTES_MAX => {
                                write_long_value(value, may_be_hidden, &mut name, &mut overflow);
                            }
                            Some("") => {}
                            Some(text) => escape::write_value(text, &mut name),
                            None => escape::write_value(&String::from_utf8_lossy(value), &mut name),
                        }
                    }
                }
            }
            if may_be_hidden {
                if name.is_empty() && !is_prefix {
                    continue;
                }
                escape::keep_visible(&mut name);
            }
            let bytes_max = if is_prefix { PREFIX_BYTES_MAX } else { FOLDER_NAME_BYTES_MAX };
            lossy |= overflow.shorten(&mut name, bytes_max);
            stem = stem + "/" + &name;
            if Some(index) == self.period_index {
                period = self.period(&stem, unix_nanos);
            }
        }
        stem.shrink_to_fit();
        FilePlacement { stem, table: table.unwrap_or_default(), lossy, period, partition: None }
    }
}

/// Escapes and hashes a value piece by piece, so that `name` stays small.
fn write_long_value(value: &[u8], may_be_hidden: bool, name: &mut String, overflow: &mut Overflow) {
    let mut rest = &*String::from_utf8_lossy(value);
    while !rest.is_empty() {
        let (piece, after) = rest.split_at(rest.floor_char_boundary(VALUE_BYTES_MAX));
        escape::write_value(piece, name);
        // The hash covers the name's start, so the start must not change after this.
        if may_be_hidden {
            escape::keep_visible(name);
        }
        overflow.take_from(name);
        rest = after;
    }
}
