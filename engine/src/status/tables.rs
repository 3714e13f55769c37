//! What a sink has committed to the tables of a catalog.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use logweir_sinks::TableTally;
use serde::{Deserialize, Serialize};

use super::millis;

/// Senders can choose the names of tables, so a status lists only so many.
const TABLES_MAX: usize = 20;

/// A sink's commits to a catalog, since a reload last changed the sink.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CatalogStatus {
    /// How many commits have landed.
    pub commits: u64,
    /// How many commits were tried again, because another writer was first.
    pub conflicts: u64,
    /// When the latest commit landed, in milliseconds since 1970.
    pub last_commit: Option<i64>,
    /// How many tables these counts cover, which is at most 1,000.
    pub table_count: u64,
    /// Up to 20 of the tables: first those with a notice, and then those with the most events.
    pub tables: Vec<TableStatus>,
}

/// A sink's commits to one table.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TableStatus {
    /// The table's name, with its namespace.
    pub name: String,
    /// The events in the commits.
    pub events: u64,
    /// How many commits have landed.
    pub commits: u64,
    /// How many commits were tried again, because another writer was first.
    pub conflicts: u64,
    /// When the latest commit landed, in milliseconds since 1970.
    pub last_commit: Option<i64>,
    /// The id of that commit's snapshot. It is text, since JavaScript would round the number.
    pub snapshot: Option<String>,
    /// What the sink last found amiss, such as that the table was dropped or rolled back.
    pub notice: Option<String>,
}

impl CatalogStatus {
    pub(super) fn of(tallies: BTreeMap<String, TableTally>) -> Self {
        let mut tables = Vec::from_iter(tallies.into_iter().map(|(name, tally)| TableStatus {
            name,
            events: tally.events,
            commits: tally.commits,
            conflicts: tally.conflicts,
            last_commit: tally.committed_unix_nanos.map(millis),
            snapshot: tally.snapshot_id.map(|id| id.to_string()),
            notice: tally.notice,
        }));
        tables.sort_by_key(|table| Reverse((table.notice.is_some(), table.events)));
        Self {
            commits: tables.iter().map(|table| table.commits).sum(),
            conflicts: tables.iter().map(|table| table.conflicts).sum(),
            last_commit: tables.iter().filter_map(|table| table.last_commit).max(),
            table_count: tables.len() as u64,
            tables: tables.into_iter().take(TABLES_MAX).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_totals_cover_all_tables_and_the_short_list_keeps_one_with_a_notice() {
        let table = |number: u64| {
            let mut tally = TableTally::default();
            (tally.events, tally.commits, tally.conflicts) = (number, 2, 1);
            tally.committed_unix_nanos = Some((100 - number as i64) * 1_000_000);
            tally.notice = (number == 3).then(|| "it was dropped".into());
            (format!("logs.t{number}"), tally)
        };
        let status = CatalogStatus::of((0..100).map(table).collect());
        assert_eq!((status.commits, status.conflicts, status.table_count), (200, 100, 100));
        assert_eq!((status.last_commit, status.tables.len()), (Some(100), TABLES_MAX));
        assert_eq!([&status.tables[0].name, &status.tables[1].name], ["logs.t3", "logs.t99"]);
    }
}
