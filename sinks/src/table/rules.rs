//! The settings by which a sink's events become rows.

use std::sync::Arc;

use logweir_orc::Timestamp;
use logweir_wal::Event;

use super::{CopyFlags, FieldTypes, OnMismatch, TableSetup};
use crate::common::time::TimeReader;
use crate::event::decode::Decoder;
use crate::event::json::Value;
use crate::event::template::Reference;
use crate::format::TimeUnit;
use crate::{Error, Result};

/// A sink's checked settings for decoding and for columns, which all of its tables share.
#[derive(Debug)]
pub(crate) struct TableRules {
    pub on_mismatch: OnMismatch,
    pub columns_max: usize,
    pub partition_keys: Vec<String>,
    pub partition_fields: Vec<String>,
    pub types: FieldTypes,
    pub time_field: Option<Reference>,
    pub times: TimeReader,
    /// The time unit of a new table.
    pub time_unit: TimeUnit,
    pub decoder: Decoder,
    pub copy_flags: Arc<CopyFlags>,
}

impl TableRules {
    pub(crate) fn new(setup: &TableSetup<'_>, times: TimeReader) -> Result<Self> {
        let TableSetup { tables, decoding, template, .. } = setup;
        if tables.columns_max == 0 {
            return Err(Error::setting("max_columns", "give 1 or more"));
        }
        let rules = Self {
            on_mismatch: tables.on_mismatch,
            columns_max: tables.columns_max,
            partition_keys: template.partition_keys(),
            partition_fields: template.partition_fields(decoding.record.as_deref()),
            decoder: Decoder::new(decoding, tables.on_mismatch == OnMismatch::DeadLetter)?,
            copy_flags: CopyFlags::new(setup).into(),
            types: FieldTypes::new(setup)?,
            time_field: setup.time.field.as_deref().map(Reference::new),
            times,
            time_unit: if template.names_tables() {
                TimeUnit::Micros
            } else {
                setup.format.time_unit()
            },
        };
        rules.check_types()?;
        Ok(rules)
    }

    pub(super) fn partition_field_index(&self, key: &[u8]) -> Option<usize> {
        self.partition_fields.iter().position(|field| field.as_bytes() == key)
    }

    pub(super) fn is_partition_key(&self, name: &str) -> bool {
        self.partition_keys.iter().any(|key| key.to_lowercase() == name.to_lowercase())
    }

    /// The text of the event's time field. Callers recognize that field by this slice's address.
    pub(super) fn time_text<'a>(&self, event: &Event<'a>, fields: Value<'a>) -> Option<&'a [u8]> {
        self.time_field.as_ref()?.look_up(event, Some(fields))
    }

    /// Reads any spelling if the value is known to be a time, and else only the unmistakable ones.
    #[inline(always)]
    pub(super) fn read_time(&self, value: Value<'_>, is_known: bool) -> Option<Timestamp> {
        let (text, received) = (value.text(), value.received_unix_nanos());
        if is_known {
            return self.times.read(text, received).filter(|time| time.is_storable());
        }
        self.times.recognize(text, received)
    }
}
