//! Some events of one table, decoded into columns.

use std::sync::Arc;

use foldhash::HashMap;
use logweir_orc::{Column, Type, Values};
use logweir_wal::Event;

use super::fill::{Filler, push_bytes};
use super::infer::Learner;
use super::shape::Members;
use super::{Catalog, OnMismatch, Origin, Rules, Table};
use crate::json::{self, Value};
use crate::time;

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
    scratch: Vec<u8>,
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
            scratch: Vec::new(),
        }
    }

    /// Adds an event as the next row, or says why it is a dead letter.
    #[inline]
    pub(crate) fn add(
        &mut self,
        event: Event<'a>,
        fields: Option<Value<'_>>,
        lossy_place: bool,
    ) -> Result<u32, String> {
        let row = self.events.len();
        match (self.table.origin, fields) {
            (Origin::Text, _) => self.add_text(&event, row)?,
            (Origin::Inferred | Origin::Declared, Some(fields)) => {
                let fields = self.rules.decoder.record(fields)?;
                self.misfits.clear();
                let record_id = fields.ids().start;
                let in_folder = if lossy_place { 0 } else { u64::MAX };
                let mut filler =
                    Filler { rules: self.rules, record_id, in_folder, misfits: &mut self.misfits };
                filler.fill_members(&self.table.members, &mut self.columns, row, fields);
                if !self.misfits.is_empty() {
                    self.handle_misfits(event, fields, row)?;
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
        let [time, body, headers] = &mut self.columns[..] else { return Ok(()) };
        // Whole microseconds, which is all that Spark and Python's datetime can hold.
        let received = time::from_unix_nanos(event.received_unix_nanos() / 1000 * 1000);
        if let (Values::Timestamp(times), Values::Map { ends, keys, values }) =
            (&mut time.values, &mut headers.values)
        {
            times.push(received);
            time.present.push(received.is_storable());
            for (name, value) in event.headers() {
                push_bytes(keys, 0, name.as_bytes());
                push_bytes(values, 0, value.as_bytes());
            }
            ends.push(keys.len() as u32);
            headers.present.push(true);
        }
        push_bytes(body, row, event.body());
        Ok(())
    }

    fn handle_misfits(
        &mut self,
        event: Event<'a>,
        fields: Value<'_>,
        row: usize,
    ) -> Result<(), String> {
        if let Some(columns_left) = self.columns_left {
            let start_trial =
                || (self.table.members.clone(), Learner::new(self.rules, columns_left));
            let (members, learner) = self.trial.get_or_insert_with(start_trial);
            if learner.learn(members, fields) {
                self.teachers.push(event);
            }
        }
        if !self.teachers.is_empty() {
            return Ok(());
        }

        let (mut first, mut name) = (None, std::mem::take(&mut self.scratch));
        name.clear();
        visit_misfits(fields, &self.misfits, &mut name, &mut |name, value| {
            if self.table.origin == Origin::Inferred && value.is_undecided() {
                return;
            }
            if self.rules.on_mismatch == OnMismatch::DeadLetter {
                first.get_or_insert_with(|| String::from_utf8_lossy(name).into_owned());
            } else if let Some(count) = self.mismatches.get_mut(name) {
                *count += 1;
            } else {
                self.mismatches.insert(name.into(), 1);
            }
        });
        self.scratch = name;
        if let Some(name) = first {
            self.columns.iter_mut().for_each(|column| column.truncate(row));
            return Err(format!(
                "the field `{name}` has no column, or does not fit it; change the schema or `on_mismatch`"
            ));
        }
        if self.rules.on_mismatch == OnMismatch::Rescue {
            write_misfits(fields, &self.misfits, &mut self.scratch);
            push_bytes(&mut self.rescued, row, &self.scratch);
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
        name.extend_from_slice(member.key());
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
