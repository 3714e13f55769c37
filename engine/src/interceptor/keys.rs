//! The key `interceptors` of a source.

use std::fmt;
use std::sync::Arc;

use logweir_sinks::settings::Section;
use logweir_sinks::settings::values::{self, choice};
use logweir_sinks::{Host, Result, TimeReader};

use crate::Interceptor;
use crate::interceptor::{
    Extractor, Lift, Pattern, RegexFilter, RemoveHeaders, SearchReplace, SetHeader, Stamp,
};

#[derive(Clone, Default)]
pub(crate) struct Interceptors(pub Vec<Arc<dyn Interceptor>>);

impl fmt::Debug for Interceptors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} interceptors", self.0.len())
    }
}

type Read = fn(&mut Section<'_>) -> Result<Arc<dyn Interceptor>>;

const TYPES: &[(&str, Read)] = &[
    ("timestamp", |table| set_header(table, "timestamp", false, Stamp::Time)),
    ("host", host),
    ("static", fixed),
    ("uuid", uuid),
    ("remove-header", remove_header),
    ("regex-filter", regex_filter),
    ("regex-extractor", regex_extractor),
    ("search-replace", search_replace),
    ("json", json),
];

pub(crate) fn read(source: &mut Section<'_>) -> Result<Interceptors> {
    let read = |mut table: Section<'_>| {
        let read = table.value("type", |text| choice(text, TYPES))?;
        table.refuse_near_miss_of("type")?;
        table.require("type", read, "\"timestamp\"")?(&mut table)
    };
    source
        .table_list("interceptors")?
        .into_iter()
        .map(read)
        .collect::<Result<_>>()
        .map(Interceptors)
}

fn any_text(text: &str) -> Result<String, String> {
    Ok(text.into())
}

fn set_header(
    table: &mut Section<'_>,
    name: &str,
    preserves: bool,
    stamp: Stamp,
) -> Result<Arc<dyn Interceptor>> {
    let mut setter = SetHeader { name: name.into(), stamp, preserves_existing: preserves };
    table.set("header", &mut setter.name, values::text)?;
    table.set("preserve_existing", &mut setter.preserves_existing, values::boolean)?;
    table.finish()?;
    table.require("header", (!setter.name.is_empty()).then_some(()), "\"datacenter\"")?;
    Ok(Arc::new(setter))
}

fn host(table: &mut Section<'_>) -> Result<Arc<dyn Interceptor>> {
    let ways = [("name", Host::Name), ("ip", Host::Address), ("fqdn", Host::CanonicalName)];
    let host = table.value("value", |text| choice(text, &ways))?.unwrap_or(Host::Name);
    set_header(table, "host", false, Stamp::Host(host, Default::default()))
}

fn fixed(table: &mut Section<'_>) -> Result<Arc<dyn Interceptor>> {
    let value = table.value("value", any_text)?;
    let setter = set_header(table, "", true, Stamp::Text(value.clone().unwrap_or_default()))?;
    table.require("value", value, "\"paris\"").map(|_| setter)
}

fn uuid(table: &mut Section<'_>) -> Result<Arc<dyn Interceptor>> {
    let prefix = table.value("prefix", any_text)?.unwrap_or_default();
    set_header(table, "id", true, Stamp::Uuid { prefix })
}

fn remove_header(table: &mut Section<'_>) -> Result<Arc<dyn Interceptor>> {
    let names = table.list("headers")?;
    let pattern = table.value("pattern", |text| Pattern::new(&format!("^(?:{text})$")))?;
    table.finish()?;
    table.require(
        "headers",
        (!names.is_empty() || pattern.is_some()).then_some(()),
        "[\"token\"]",
    )?;
    Ok(Arc::new(RemoveHeaders { names, pattern }))
}

/// Reads the last key of a table.
fn pattern(table: &mut Section<'_>) -> Result<Pattern> {
    let pattern = table.value("pattern", Pattern::new)?;
    table.finish()?;
    table.require("pattern", pattern, "'^(\\w+) '")
}

fn regex_filter(table: &mut Section<'_>) -> Result<Arc<dyn Interceptor>> {
    let excludes = table.value("exclude", values::boolean)?.unwrap_or(false);
    Ok(Arc::new(RegexFilter { pattern: pattern(table)?, excludes }))
}

fn search_replace(table: &mut Section<'_>) -> Result<Arc<dyn Interceptor>> {
    let replacement = table.value("replacement", any_text)?.unwrap_or_default();
    let replacer = SearchReplace::new(pattern(table)?, &replacement);
    Ok(Arc::new(replacer.map_err(|problem| table.error("replacement", problem))?))
}

fn regex_extractor(table: &mut Section<'_>) -> Result<Arc<dyn Interceptor>> {
    let (mut names, zone) = (table.list("headers")?, time_zone(table)?);
    let times = table.table("times")?.map(|times| times.entries()).transpose()?.unwrap_or_default();
    let pattern = pattern(table)?;
    if names.is_empty() {
        names = pattern.group_names();
    }
    if names.iter().all(String::is_empty) || names.len() > pattern.group_count() {
        let problem = format!(
            "the pattern has {} groups; name a header for each, or name the groups",
            pattern.group_count()
        );
        return Err(table.error("headers", problem));
    }
    if let Some((unknown, _)) = times.iter().find(|(name, _)| !names.contains(name)) {
        return Err(table.error("times", format!("`{unknown}` is none of the headers")));
    }
    let with_time = |name: String| {
        let format =
            times.iter().find(|(other, _)| *other == name).map(|(_, format)| format.clone());
        let reader = format
            .map(|format| TimeReader::new(&zone, Some(format).filter(|format| !format.is_empty())));
        Ok((name, reader.transpose().map_err(|error| table.locate(error))?))
    };
    Ok(Arc::new(Extractor {
        pattern,
        headers: names.into_iter().map(with_time).collect::<Result<_>>()?,
    }))
}

fn time_zone(table: &mut Section<'_>) -> Result<String> {
    Ok(table.value("time_zone", values::text)?.unwrap_or("UTC".into()))
}

fn json(table: &mut Section<'_>) -> Result<Arc<dyn Interceptor>> {
    let fields =
        table.table("headers")?.map(|fields| fields.entries()).transpose()?.unwrap_or_default();
    let (field, format) =
        (table.value("time_field", values::text)?, table.value("time_format", values::text)?);
    let reader =
        TimeReader::new(&time_zone(table)?, format).map_err(|error| table.locate(error))?;
    table.finish()?;
    table.require(
        "headers",
        (!fields.is_empty() || field.is_some()).then_some(()),
        "{ table = \"source.table\" }",
    )?;
    Ok(Arc::new(Lift { fields, time: field.map(|field| (field, reader)) }))
}
