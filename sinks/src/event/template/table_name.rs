//! Templates for the names of a catalog's tables, such as `logs.%{service}`.

use jiff::tz::TimeZone;
use logweir_wal::Event;

use super::{FilePlacement, Part, Segment, Template, parse};
use crate::event::json::Value;
use crate::{Error, Result};

/// Hive's metastore takes names of up to 128 characters.
const VALUE_CHARACTERS_MAX: usize = 100;
const MISSING_VALUE: &str = "unknown";

impl Template {
    /// `folder` holds the catalog, or is empty if a server does.
    pub(crate) fn for_tables(name: &str, folder: &str, zone: TimeZone) -> Result<Self> {
        let parts =
            parse::parts(name.trim()).map_err(|problem| Error::setting("table", problem))?;
        let sample = String::from_iter(parts.iter().map(|part| match part {
            Part::Literal(text) => text.as_str(),
            _ => "x",
        }));
        let is_allowed = |c: char| c.is_alphanumeric() || "_-.".contains(c);
        if !sample.contains('.')
            || sample.split('.').any(str::is_empty)
            || !sample.chars().all(is_allowed)
        {
            let problem = "give a namespace and a table, as in `logs.web`, with only letters, digits, `_` and `-` in each";
            return Err(Error::setting("table", problem));
        }
        let prefix = Segment(vec![Part::Literal("part".into())]);
        Self::of_segments(folder.into(), vec![prefix], Some(Segment(parts)), zone, None)
    }

    /// Whether it was made by [`for_tables`](Self::for_tables).
    pub(crate) fn names_tables(&self) -> bool {
        self.table_name.is_some()
    }

    /// A regular expression for the names of the tables.
    pub(crate) fn table_name_regex(&self) -> String {
        let parts = self.table_name.iter().flat_map(|name| &name.0).map(|part| match part {
            Part::Literal(text) => regex::escape(text),
            _ => "[a-z0-9_]+".into(),
        });
        format!("^{}$", String::from_iter(parts))
    }

    /// An event's table. Its partition is not known until its row is filled.
    pub(super) fn place_in_table(
        &self,
        name: &Segment,
        event: &Event<'_>,
        fields: Option<Value<'_>>,
        unix_nanos: i64,
    ) -> FilePlacement {
        let mut table = String::new();
        for part in &name.0 {
            let mut value = String::new();
            match (part, &self.calendar) {
                (Part::Literal(text), _) => {
                    table += text;
                    continue;
                }
                (Part::Time(escape), Some(calendar)) => {
                    calendar.write(*escape, unix_nanos, &mut value)
                }
                (Part::Time(_), None) => {}
                (Part::Host(host), _) => value += &host.look_up(),
                (Part::Value(reference), _) => {
                    let found = reference.look_up(event, fields).unwrap_or_default();
                    value += &String::from_utf8_lossy(
                        &found[..found.len().min(4 * VALUE_CHARACTERS_MAX)],
                    );
                }
            }
            if value.is_empty() {
                value += self
                    .missing_value
                    .as_deref()
                    .filter(|it| !it.is_empty())
                    .unwrap_or(MISSING_VALUE);
            }
            // Every engine can query such a name. The row still has the value as it was.
            let plain =
                |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' };
            table.extend(value.chars().take(VALUE_CHARACTERS_MAX).map(plain));
        }
        FilePlacement {
            stem: format!("{table}/part"),
            table,
            lossy: false,
            period: None,
            partition: None,
        }
    }
}
