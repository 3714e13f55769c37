//! Adoption: taking over an existing table's columns, unless the settings contradict them.

use std::cmp::Reverse;

use logweir_orc::Field;
use serde::Deserialize;

use super::TableRegistry;
use crate::format::TimeUnit;
use crate::table::declared::overlay;
use crate::table::definition::append_missing;
use crate::table::shape::Members;
use crate::table::{Definition, RESCUED, SchemaOrigin};

/// The key of a memo that holds a [`FirstVersionSchema`] is this prefix and the table's folder.
pub(crate) const TABLE_KEYS: &str = "table/";

/// An inferred schema as version 1 of the log's format stored it. Its memo is kept until the table
/// has a definition of its own.
#[derive(Deserialize)]
struct FirstVersionSchema {
    columns: Members,
    rescued_at: Option<usize>,
}

/// The schema that was read from one of a table's files.
#[derive(PartialEq)]
pub(crate) struct FileSchema {
    pub fields: Vec<Field>,
    pub time_unit: Option<TimeUnit>,
}

impl TableRegistry {
    /// The definition of a new table, without any columns.
    pub(crate) fn blank(&self) -> &Definition {
        &self.blank
    }

    /// The table's columns as this sink fills them, or how the settings contradict them.
    fn view(&self, path: &str, columns: &Members) -> Result<Members, String> {
        let initial = self.initial(path);
        let mut members = match initial.origin {
            SchemaOrigin::Inferred => columns.clone(),
            _ => overlay(&initial.members, columns, "")?,
        };
        self.rules.rename_partition_keys(&mut members);
        if initial.origin == SchemaOrigin::Inferred {
            self.rules.types.check(&mut members)?;
        }
        Ok(members)
    }

    /// Says how the settings contradict a table, if they do.
    pub(crate) fn check(&self, path: &str, definition: &Definition) -> Result<(), String> {
        definition.check_layout(&self.blank)?;
        let view = self.view(path, &definition.columns);
        view.map(drop).map_err(|problem| self.rules.copy_flags.adapt(problem, path))
    }

    /// Replaces our schema for the table by its definition or, if it has none, by the settings'
    /// own.
    pub(crate) fn adopt(
        &mut self,
        path: &str,
        definition: Option<&Definition>,
    ) -> Result<(), String> {
        let initial = self.initial(path).clone();
        let (members, rescued_at, time_unit) = match definition {
            Some(it) => (self.view(path, &it.columns)?, it.rescued_at, it.time_unit),
            None => (initial.members.clone(), initial.rescued_at, initial.time_unit),
        };
        self.width_max = self.width_max.max(members.width());
        self.schemas.set(path, (initial.origin, time_unit), &members, rescued_at);
        Ok(())
    }

    /// Converts a memo under [`TABLE_KEYS`], if the table is inferred and the settings agree.
    pub(crate) fn definition_from_memo(&self, path: &str, memo: &[u8]) -> Option<Definition> {
        let FirstVersionSchema { columns, rescued_at } = serde_json::from_slice(memo).ok()?;
        let applies = self.initial(path).origin == SchemaOrigin::Inferred
            && self.view(path, &columns).is_ok();
        let blank = Definition::clone(&self.blank);
        applies.then_some(Definition { columns, rescued_at, time_unit: TimeUnit::Nanos, ..blank })
    }

    /// Works out the definition of a table that has none. It has the columns that are `known`, then
    /// those of the widest file, then any that only other files have.
    pub(crate) fn reconstruct(
        &self,
        path: &str,
        known: Option<Definition>,
        files: Vec<FileSchema>,
    ) -> Option<Definition> {
        let define = |FileSchema { mut fields, time_unit }| {
            let is_rescued = |field: &Field| field.name.eq_ignore_ascii_case(RESCUED);
            let rescued_at = fields.iter().position(is_rescued);
            if let Some(index) = rescued_at {
                fields.remove(index);
            }
            let mut columns = Members::given(&fields);
            self.rules.adopt(&mut columns, 0);
            (columns, rescued_at, time_unit)
        };
        let mut files: Vec<_> = files.into_iter().map(define).collect();
        // Where the files disagree with each other, the settings decide.
        files.sort_by_cached_key(|(columns, ..)| {
            (self.view(path, columns).is_err(), Reverse(columns.width()))
        });
        let time_unit = files.iter().find_map(|(.., time_unit)| *time_unit);
        let mut definition = known.or_else(|| files.first().map(|_| (*self.blank).clone()))?;
        definition.time_unit = time_unit.unwrap_or(definition.time_unit);
        for (columns, rescued_at, _) in files {
            let known_count = definition.columns.len();
            append_missing(&mut definition.columns, columns);
            let rescued_at = rescued_at.map(|at| at.clamp(known_count, definition.columns.len()));
            definition.rescued_at = definition.rescued_at.or(rescued_at);
        }
        self.rules.rename_partition_keys(&mut definition.columns);
        Some(definition)
    }
}
