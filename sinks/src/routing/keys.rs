//! The keys by which any sink says which events it gets: `filter`, `group`, `priority` and
//! `renamed_from`.

use super::{Filter, Route, Rule};
use crate::Result;
use crate::settings::Section;
use crate::settings::values::{self, suggest};

/// Reads a sink's route from its table. `sources` are the names that a filter may use.
pub fn read_route(sink: &mut Section<'_>, sources: &[&str]) -> Result<Route> {
    let rules = sink.table_list("filter")?.into_iter().map(|table| rule(table, sources));
    let rules = rules.collect::<Result<Vec<_>>>()?;
    let filter = if rules.is_empty() { None } else { Some(Filter::any_of(rules)) };
    let mut route = Route { filter, ..Route::default() };
    sink.set("renamed_from", &mut route.renamed_from, values::text)?;
    sink.set("group", &mut route.group, values::text)?;
    sink.set("priority", &mut route.priority, |text| {
        text.trim().parse::<i64>().map_err(|_| "give a whole number".into())
    })?;
    if sink.has("priority") {
        sink.require("group", route.group.as_ref(), "\"collectors\"")?;
    }
    Ok(route)
}

fn rule(mut table: Section<'_>, sources: &[&str]) -> Result<Rule> {
    let named = table.list("source")?;
    if let Some(unknown) = named.iter().find(|name| !sources.contains(&name.as_str())) {
        let problem = format!("there is no source `{unknown}`; {}", suggest(unknown, sources));
        return Err(table.error("source", problem));
    }
    let mut rule = Rule::default().from_sources(named);
    for (key, add) in [("equals", Rule::equals as fn(_, &_, _) -> _), ("differs", Rule::differs)] {
        let Some(names) = table.table(key)? else { continue };
        for (name, values) in names.list_entries()? {
            rule = add(rule, &name, values);
        }
    }
    if let Some(patterns) = table.table("matches")? {
        for (name, pattern) in patterns.entries()? {
            rule = rule.matches(&name, &pattern).map_err(|error| patterns.locate(error))?;
        }
    }
    table.finish().map(|()| rule)
}
