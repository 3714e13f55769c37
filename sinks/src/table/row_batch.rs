//! Some events of one table, decoded into columns.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashMap;
use logweir_orc::{Column, Type, Values};
use logweir_wal::Event;

use super::fill::{FillBuffers, FillNotes, Filler, push_bytes, push_with};
use super::infer::Inferrer;
use super::mismatches::{affected, escaping_bytes, visit_mismatches, write_mismatches};
use super::{MismatchAdvice, OnMismatch, SchemaOrigin, Table, TableRegistry, TableRules, text};
use crate::common::time;
use crate::event::allowance::{DecodeError, MemoryAllowance};
use crate::event::json::{Value, ValueKind};
use crate::format::TimeUnit;

/// About what a column takes with its first few rows.
const COLUMN_BYTES: usize = 200;
/// An event can have millions of keys, so only this many names are counted.
const NAMES_MAX: usize = 4096;
/// The name under which an event is counted if all of it is rescued.
const WHOLE_EVENT: &[u8] = b"(the whole event)";

pub(crate) struct RowBatch<'a> {
    pub table_path: String,
    pub table: Arc<Table>,
    /// One column for each of the table's fields. `_rescued` is added by [`finish`](Self::finish).
    pub columns: Vec<Column>,
    /// The event behind each row.
    pub events: Vec<Event<'a>>,
    /// The events that change the schema. If there are any, the rows must be decoded again.
    pub events_to_infer: Vec<Event<'a>>,
    /// How often each field did not fit, by its dotted name.
    pub mismatches: HashMap<Vec<u8>, u64>,
    pub advice: MismatchAdvice,
    rules: &'a TableRules,
    rescued: Column,
    /// A private copy of the schema, which shows whether an event would change it, without locking.
    private_schema: Option<Inferrer<'a>>,
    /// How many columns inference may give the table. `None` if it may change nothing.
    columns_max: Option<usize>,
    /// Whether the settings name a column that the table lacks, until an event has tried to add it.
    is_incomplete: bool,
    buffers: FillBuffers,
    name: Vec<u8>,
}

impl<'a> RowBatch<'a> {
    pub(crate) fn new(
        table_path: String,
        registry: &TableRegistry,
        rules: &'a TableRules,
        may_infer: bool,
    ) -> Self {
        let table = registry.table(&table_path);
        Self {
            columns: table.members.list.iter().map(|it| Column::new(&it.shape.ty())).collect(),
            columns_max: may_infer.then(|| registry.columns_max()),
            is_incomplete: table.origin == SchemaOrigin::Inferred
                && rules.names_more_than(&table.members),
            table_path,
            table,
            events: Vec::new(),
            events_to_infer: Vec::new(),
            mismatches: HashMap::default(),
            advice: MismatchAdvice::new(rules.copy_flags.clone()),
            rules,
            rescued: Column::new(&Type::String),
            private_schema: None,
            buffers: FillBuffers::default(),
            name: Vec::new(),
        }
    }

    /// The memory without any rows. The schema counts too, since the cache may have dropped it.
    pub(crate) fn overhead_bytes(&self) -> usize {
        let own_bytes = size_of::<Self>() + 2 * self.table_path.len();
        own_bytes + self.table.memory_bytes + self.table.width * COLUMN_BYTES
    }

    /// Adds an event as the next row. After [`DecodeError::TooLarge`] the batch is unusable.
    #[inline]
    pub(crate) fn add(
        &mut self,
        event: Event<'a>,
        fields: Option<Value<'_>>,
        lossy_place: bool,
        allowance: &mut MemoryAllowance,
    ) -> Result<u32, DecodeError> {
        let row = self.events.len();
        match (self.table.origin, fields) {
            (SchemaOrigin::Text, _) => self.add_text(&event, row, allowance)?,
            (SchemaOrigin::Inferred | SchemaOrigin::Declared, Some(fields)) => {
                let record = self.rules.decoder.record(fields)?;
                self.buffers.mismatches.clear();
                self.buffers.refusals.clear();
                let mut filler = Filler {
                    rules: self.rules,
                    event: &event,
                    fields,
                    holds_micros: self.table.time_unit == TimeUnit::Micros,
                    is_untyped: self.rules.decoder.is_untyped(),
                    record_id: record.ids().start,
                    in_folder: if lossy_place { 0 } else { u64::MAX },
                    buffers: &mut self.buffers,
                    allowance,
                    notes: FillNotes::default(),
                };
                filler.fill_members(&self.table.members, &mut self.columns, row, record);
                let notes = filler.notes;
                if notes.ran_out_of_memory {
                    return Err(DecodeError::TooLarge);
                }
                if record.kind() == ValueKind::Folded {
                    self.rescue_whole(record, row)?;
                } else if !self.buffers.mismatches.is_empty() || self.is_incomplete {
                    allowance.take(size_of_val(&self.buffers.mismatches[..]))?;
                    self.try_inference(event, fields, &notes, allowance)?;
                    if self.events_to_infer.is_empty() && !self.buffers.mismatches.is_empty() {
                        self.handle_mismatches(record, row, &notes, allowance)?;
                    }
                }
                if fields.is_repaired() && self.count_repaired(&event, allowance)? {
                    text::rescue_original(&mut self.rescued, row, event.body());
                }
            }
            _ => {}
        }
        self.events.push(event);
        Ok(row as u32)
    }

    /// Counts an event whose Unicode was repaired, and returns whether to keep its original body.
    #[cold]
    fn count_repaired(
        &mut self,
        event: &Event<'_>,
        allowance: &mut MemoryAllowance,
    ) -> Result<bool, DecodeError> {
        // The added bytes are copied once more on their way into a column.
        allowance.take(2 * text::growth_bytes(event.body()))?;
        count(&mut self.mismatches, text::REPAIRED);
        Ok(self.rules.on_mismatch == OnMismatch::Rescue)
    }

    fn add_text(
        &mut self,
        event: &Event<'_>,
        row: usize,
        allowance: &mut MemoryAllowance,
    ) -> Result<(), DecodeError> {
        let (line, keeps_original) = match str::from_utf8(event.body()) {
            Ok(line) => (line.into(), false),
            Err(error) if self.rules.on_mismatch == OnMismatch::DeadLetter => {
                return Err(crate::event::decode::repair::refusal(error.valid_up_to()));
            }
            Err(_) => {
                let keeps_original = self.count_repaired(event, allowance)?;
                (String::from_utf8_lossy(event.body()), keeps_original)
            }
        };
        // The table may have more columns, from other writers.
        let index_of = |(at, key): (usize, &str)| self.table.members.index_of(key.as_bytes(), at);
        let indexes = [(0, "time"), (1, "body"), (2, "headers")].map(index_of);
        let Ok([time, body, headers]) =
            self.columns.get_disjoint_mut(indexes.map(|index| index.unwrap_or(usize::MAX)))
        else {
            return Ok(());
        };
        // Whole microseconds, which is all that Spark and Python's datetime can hold.
        let received = time::from_unix_nanos(event.received_unix_nanos() / 1000 * 1000);
        if let (Values::Timestamp(times), Values::Map { ends, keys, values }) =
            (&mut time.values, &mut headers.values)
        {
            times.push(received);
            time.present.push(received.is_storable());
            for (name, value) in crate::common::carried::others(event) {
                push_bytes(keys, 0, name.as_bytes());
                push_bytes(values, 0, value.as_bytes());
            }
            if keeps_original {
                push_bytes(keys, 0, text::ORIGINAL.as_bytes());
                push_bytes(values, 0, BASE64_STANDARD.encode(event.body()).as_bytes());
            }
            ends.push(keys.len() as u32);
            headers.present.push(true);
        }
        push_bytes(body, row, line.as_bytes());
        Ok(())
    }

    #[cold]
    fn rescue_whole(&mut self, record: Value<'_>, row: usize) -> Result<(), DecodeError> {
        if self.rules.on_mismatch != OnMismatch::Rescue {
            return Err(DecodeError::TooLarge);
        }
        count(&mut self.mismatches, WHOLE_EVENT);
        push_bytes(&mut self.rescued, row, record.text());
        Ok(())
    }

    /// Adds the event to `events_to_infer` if it would change the schema.
    fn try_inference(
        &mut self,
        event: Event<'a>,
        fields: Value<'_>,
        notes: &FillNotes,
        allowance: &mut MemoryAllowance,
    ) -> Result<(), DecodeError> {
        let is_incomplete = std::mem::take(&mut self.is_incomplete);
        let may_change = self.table.origin == SchemaOrigin::Inferred || notes.lacks_nanos;
        let Some(columns_max) = self.columns_max.filter(|_| may_change) else { return Ok(()) };
        if self.private_schema.is_none() {
            allowance.take_overhead(self.table.memory_bytes)?;
        }
        let start = || Inferrer::new(self.rules, &self.table, columns_max);
        let completes = is_incomplete && start().finish().width() > self.table.width;
        let inferrer = self.private_schema.get_or_insert_with(start);
        let bytes_before = inferrer.added_bytes;
        if inferrer.infer(&event, fields) || completes {
            allowance.take_overhead(inferrer.added_bytes - bytes_before)?;
            self.events_to_infer.push(event);
        }
        // A limit of 0 means that the schemas' memory is used up, which has a warning of its own.
        if inferrer.hit_columns_max && columns_max > 0 {
            self.advice.columns_max = Some(columns_max);
        }
        Ok(())
    }

    fn handle_mismatches(
        &mut self,
        fields: Value<'_>,
        row: usize,
        notes: &FillNotes,
        allowance: &mut MemoryAllowance,
    ) -> Result<(), DecodeError> {
        let FillBuffers { mismatches, refusals, .. } = &self.buffers;
        let (policy, is_inferred) =
            (self.rules.on_mismatch, self.table.origin == SchemaOrigin::Inferred);
        let (mut first, mut names_bytes, mut has_folded) = (None, 0, false);
        self.name.clear();
        visit_mismatches(fields, mismatches, &mut self.name, &mut |name, value| {
            has_folded |= value.kind() == ValueKind::Folded;
            if policy == OnMismatch::DeadLetter {
                first.get_or_insert_with(|| String::from_utf8_lossy(name).into_owned());
            } else {
                names_bytes += count(&mut self.mismatches, name);
            }
        });
        allowance.take_overhead(names_bytes)?;
        // A value that lacks a column only for its size may be rescued, but never dropped.
        if policy != OnMismatch::Rescue
            && (notes.refused_a_folded_value || (is_inferred && has_folded))
        {
            return Err(DecodeError::TooLarge);
        }
        if let Some(name) = first {
            for column in &mut self.columns {
                column.truncate(row);
            }
            let is_capped =
                self.private_schema.as_ref().is_some_and(|inferrer| inferrer.hit_columns_max);
            let setting = if is_capped { "`max_columns`" } else { "the schema" };
            return Err(DecodeError::Invalid(format!(
                "the field `{name}` has no column, or does not fit it; change {setting} or `on_mismatch`"
            )));
        }
        for id in refusals {
            allowance.take_overhead(self.advice.note_refusal(&self.table.members, fields, *id))?;
        }
        if policy == OnMismatch::Rescue {
            if notes.stored_a_mismatch {
                allowance.take(fields.text().len())?;
            }
            if self.rules.decoder.is_untyped() {
                // Unlike JSON, such text has not been escaped yet, and its names are not in it.
                let growth =
                    |value: Value<'_>| value.key().len() + 6 + escaping_bytes(value.text());
                allowance
                    .take(affected(fields, mismatches).map(|(value, _)| growth(value)).sum())?;
            }
            push_with(&mut self.rescued, row, |data| write_mismatches(fields, mismatches, data));
        }
        Ok(())
    }

    pub(crate) fn finish(&mut self) {
        if let Some(index) = self.table.rescued_index(self.rules.on_mismatch) {
            let rescued = std::mem::replace(&mut self.rescued, Column::new(&Type::String));
            self.columns.insert(index, rescued);
        }
    }
}

/// Counts a mismatch by its name, and returns the memory that this took.
fn count(mismatches: &mut HashMap<Vec<u8>, u64>, name: &[u8]) -> usize {
    if let Some(count) = mismatches.get_mut(name) {
        *count += 1;
    } else if mismatches.len() < NAMES_MAX {
        mismatches.insert(name.into(), 1);
        return name.len() + 96;
    }
    0
}
