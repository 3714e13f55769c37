//! Some events of one table, decoded into columns.

use std::sync::Arc;

use foldhash::HashMap;
use logweir_orc::{Column, Type, Values};
use logweir_wal::Event;

use super::fill::{Filler, Notes, push_bytes, push_with};
use super::infer::Learner;
use super::shape::Members;
use super::{Catalog, OnMismatch, Origin, Rules, Table};
use crate::json::{self, Kind, Value};
use crate::room::{Refusal, Room};
use crate::time;

/// About what a column takes with its first few rows.
const COLUMN_BYTES: usize = 200;
/// A dotted name is cut to this length, in counts and in reasons.
const NAME_BYTES_MAX: usize = 512;
/// An event can have millions of keys, so only this many names are counted.
const NAMES_MAX: usize = 4096;
/// The name under which an event is counted if all of it is rescued.
const WHOLE_EVENT: &[u8] = b"(the whole event)";

pub(crate) struct Sheet<'a> {
    pub table_path: String,
    pub table: Arc<Table>,
    /// One for each of the table's fields, once the sheet is finished.
    pub columns: Vec<Column>,
    /// The event behind each row.
    pub events: Vec<Event<'a>>,
    /// Events that change the schema. If there are any, the rows are of no use.
    pub teachers: Vec<Event<'a>>,
    /// How often each field did not fit, by its dotted name.
    pub mismatches: HashMap<Vec<u8>, u64>,
    rules: &'a Rules,
    rescued: Column,
    /// A private schema on which misfits are tried, so that threads need not share one.
    trial: Option<(Members, Learner<'a>)>,
    /// How many more columns inference may give the table. `None` if it may change nothing.
    columns_left: Option<usize>,
    misfits: Vec<u32>,
    name: Vec<u8>,
}

impl<'a> Sheet<'a> {
    pub(crate) fn new(
        table_path: String,
        catalog: &Catalog,
        rules: &'a Rules,
        may_learn: bool,
    ) -> Self {
        let table = catalog.table(&table_path);
        Self {
            columns: table
                .members
                .list
                .iter()
                .map(|member| Column::new(&member.shape.ty()))
                .collect(),
            columns_left: (may_learn && table.origin == Origin::Inferred)
                .then(|| catalog.columns_max().saturating_sub(table.width)),
            table_path,
            table,
            events: Vec::new(),
            teachers: Vec::new(),
            mismatches: HashMap::default(),
            rules,
            rescued: Column::new(&Type::String),
            trial: None,
            misfits: Vec::new(),
            name: Vec::new(),
        }
    }

    /// What the sheet takes without any rows. It may be all that keeps its table in memory.
    pub(crate) fn overhead_bytes(&self) -> usize {
        let own_bytes = size_of::<Self>() + 2 * self.table_path.len();
        own_bytes + self.table.memory_bytes + self.table.width * COLUMN_BYTES
    }

    /// Adds an event as the next row. After [`Refusal::TooLarge`] the sheet is of no use.
    #[inline]
    pub(crate) fn add(
        &mut self,
        event: Event<'a>,
        fields: Option<Value<'_>>,
        lossy_place: bool,
        room: &mut Room,
    ) -> Result<u32, Refusal> {
        let row = self.events.len();
        match (self.table.origin, fields) {
            (Origin::Text, _) => self.add_text(&event, row)?,
            (Origin::Inferred | Origin::Declared, Some(fields)) => {
                let fields = self.rules.decoder.record(fields)?;
                self.misfits.clear();
                let mut filler = Filler {
                    rules: self.rules,
                    is_untyped: self.rules.decoder.is_untyped(),
                    record_id: fields.ids().start,
                    in_folder: if lossy_place { 0 } else { u64::MAX },
                    misfits: &mut self.misfits,
                    room,
                    notes: Notes::default(),
                };
                filler.fill_members(&self.table.members, &mut self.columns, row, fields);
                let notes = filler.notes;
                if notes.ran_out_of_room {
                    return Err(Refusal::TooLarge);
                }
                if fields.kind() == Kind::Folded {
                    self.rescue_whole(fields, row)?;
                } else if !self.misfits.is_empty() {
                    self.handle_misfits(event, fields, row, &notes, room)?;
                }
            }
            _ => {}
        }
        self.events.push(event);
        Ok(row as u32)
    }

    fn add_text(&mut self, event: &Event<'_>, row: usize) -> Result<(), String> {
        if let Err(error) = str::from_utf8(event.body()) {
            return Err(format!(
                "the body is not UTF-8 at byte {}; convert the input, or use the text format",
                error.valid_up_to() + 1
            ));
        }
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
            for (name, value) in crate::carried::others(event) {
                push_bytes(keys, 0, name.as_bytes());
                push_bytes(values, 0, value.as_bytes());
            }
            ends.push(keys.len() as u32);
            headers.present.push(true);
        }
        push_bytes(body, row, event.body());
        Ok(())
    }

    #[cold]
    fn rescue_whole(&mut self, record: Value<'_>, row: usize) -> Result<(), Refusal> {
        if self.rules.on_mismatch != OnMismatch::Rescue {
            return Err(Refusal::TooLarge);
        }
        count(&mut self.mismatches, WHOLE_EVENT);
        push_bytes(&mut self.rescued, row, record.text());
        Ok(())
    }

    fn handle_misfits(
        &mut self,
        event: Event<'a>,
        fields: Value<'_>,
        row: usize,
        notes: &Notes,
        room: &mut Room,
    ) -> Result<(), Refusal> {
        room.take(size_of_val(&self.misfits[..]))?;
        if let Some(columns_left) = self.columns_left {
            if self.trial.is_none() {
                room.take_overhead(self.table.memory_bytes)?;
            }
            let start_trial =
                || (self.table.members.clone(), Learner::new(self.rules, columns_left));
            let (members, learner) = self.trial.get_or_insert_with(start_trial);
            let bytes_before = learner.added_bytes;
            if learner.learn(members, fields) {
                room.take_overhead(learner.added_bytes - bytes_before)?;
                self.teachers.push(event);
            }
        }
        if !self.teachers.is_empty() {
            return Ok(());
        }

        let (policy, is_inferred) = (self.rules.on_mismatch, self.table.origin == Origin::Inferred);
        let (mut first, mut names_bytes, mut has_folded) = (None, 0, false);
        self.name.clear();
        visit_misfits(fields, &self.misfits, &mut self.name, &mut |name, value| {
            if is_inferred && value.is_undecided() {
                return;
            }
            has_folded |= value.kind() == Kind::Folded;
            if policy == OnMismatch::DeadLetter {
                first.get_or_insert_with(|| String::from_utf8_lossy(name).into_owned());
            } else {
                names_bytes += count(&mut self.mismatches, name);
            }
        });
        room.take_overhead(names_bytes)?;
        // A value that lacks a column only for its size may be rescued, but never dropped.
        if policy != OnMismatch::Rescue
            && (notes.refused_a_folded_value || (is_inferred && has_folded))
        {
            return Err(Refusal::TooLarge);
        }
        if let Some(name) = first {
            self.columns.iter_mut().for_each(|column| column.truncate(row));
            return Err(Refusal::Invalid(format!(
                "the field `{name}` has no column, or does not fit it; change the schema or `on_mismatch`"
            )));
        }
        if policy == OnMismatch::Rescue {
            if notes.stored_a_misfit {
                room.take(fields.text().len())?;
            }
            if self.rules.decoder.is_untyped() {
                // Unlike JSON, such text has not been escaped yet, and its names are not in it.
                let growth =
                    |value: Value<'_>| value.key().len() + 6 + escaping_bytes(value.text());
                room.take(affected(fields, &self.misfits).map(|(value, _)| growth(value)).sum())?;
            }
            push_with(&mut self.rescued, row, |data| write_misfits(fields, &self.misfits, data));
        }
        Ok(())
    }

    pub(crate) fn finish(&mut self) {
        if let Some(index) = self.table.rescued_index(self.rules.on_mismatch) {
            self.columns
                .insert(index, std::mem::replace(&mut self.rescued, Column::new(&Type::String)));
        }
    }
}

/// Counts a mismatch, and returns the memory that this took.
fn count(mismatches: &mut HashMap<Vec<u8>, u64>, name: &[u8]) -> usize {
    if let Some(count) = mismatches.get_mut(name) {
        *count += 1;
    } else if mismatches.len() < NAMES_MAX {
        mismatches.insert(name.into(), 1);
        return name.len() + 96;
    }
    0
}

/// The most by which text grows when it is written as a JSON string.
fn escaping_bytes(text: &[u8]) -> usize {
    let growth = |byte: &u8| match byte {
        b'"' | b'\\' => 1,
        0..0x20 => 5,
        _ => 0,
    };
    text.iter().map(growth).sum()
}

/// The members of `object` that are misfits or hold any, and whether each is one itself.
fn affected<'v>(object: Value<'v>, misfits: &[u32]) -> impl Iterator<Item = (Value<'v>, bool)> {
    object.children().filter_map(|member| {
        let ids = member.ids();
        let next = misfits
            .get(misfits.partition_point(|id| *id < ids.start))
            .filter(|id| ids.contains(id))?;
        Some((member, *next == ids.start))
    })
}

fn visit_misfits(
    object: Value<'_>,
    misfits: &[u32],
    name: &mut Vec<u8>,
    visit: &mut impl FnMut(&[u8], Value<'_>),
) {
    let parent_len = name.len();
    for (member, is_misfit) in affected(object, misfits) {
        let key = member.key();
        name.extend_from_slice(&key[..key.len().min(NAME_BYTES_MAX.saturating_sub(parent_len))]);
        if is_misfit {
            visit(name, member);
        } else {
            name.push(b'.');
            visit_misfits(member, misfits, name, visit);
        }
        name.truncate(parent_len);
    }
}

/// Writes the misfits as one JSON object, nested as they were in the event.
fn write_misfits(object: Value<'_>, misfits: &[u32], out: &mut Vec<u8>) {
    for (index, (member, is_misfit)) in affected(object, misfits).enumerate() {
        out.push(if index == 0 { b'{' } else { b',' });
        json::write_string(member.key(), out);
        out.push(b':');
        if is_misfit { member.write_json(out) } else { write_misfits(member, misfits, out) }
    }
    out.push(b'}');
}
