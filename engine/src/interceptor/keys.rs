//! The key `interceptors` of a source.

use std::sync::Arc;

use logweir_sinks::Result;
use logweir_sinks::common::Host;
use logweir_sinks::common::time::TimeReader;
use logweir_sinks::settings::Section;
use logweir_sinks::settings::values::{self, choice};

use super::Interceptor;
use super::json::JsonToHeaders;
use super::patterns::{Extractor, Pattern, RegexFilter, RemoveHeaders, SearchReplace};
use super::set_header::{HeaderValue, SetHeader};

pub(crate) type Interceptors = Vec<Arc<dyn Interceptor>>;
type Read = fn(&mut Section<'_>) -> Result<Arc<dyn Interceptor>>;

const TYPES: &[(&str, Read)] = &[
    ("timestamp", |table| set_header(table, "timestamp", false, HeaderValue::Time)),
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
    let mut interceptors = Vec::new();
    for mut table in source.table_list("interceptors")? {
        let read = table.value("type", |text| choice(text, TYPES))?;
        table.refuse_near_miss_of("type")?;
        interceptors.push(table.require("type", read, "\"timestamp\"")?(&mut table)?);
    }
    Ok(interceptors)
}

fn any_text(text: &str) -> Result<String, String> {
    Ok(text.into())
}

fn set_header(
    table: &mut Section<'_>,
    name: &str,
    preserves: bool,
    value: HeaderValue,
) -> Result<Arc<dyn Interceptor>> {
    let mut setter = SetHeader { name: name.into(), value, preserves_existing: preserves };
    table.set("header", &mut setter.name, values::text)?;
    table.set("preserve_existing", &mut setter.preserves_existing, values::boolean)?;
    table.finish()?;
    table.require("header", (!setter.name.is_empty()).then_some(()), "\"datacenter\"")?;
    Ok(Arc::new(setter))
}

fn host(table: &mut Section<'_>) -> Result<Arc<dyn Interceptor>> {
    let ways = [("name", Host::Name), ("ip", Host::Address), ("fqdn", Host::CanonicalName)];
    let host = table.value("value", |text| choice(text, &ways))?.unwrap_or(Host::Name);
    set_header(table, "host", false, HeaderValue::Host(host, Default::default()))
}

fn fixed(table: &mut Section<'_>) -> Result<Arc<dyn Interceptor>> {
    let value = table.value("value", any_text)?;
    let setter = set_header(table, "", true, HeaderValue::Text(value.clone().unwrap_or_default()))?;
    table.require("value", value, "\"paris\"").map(|_| setter)
}

fn uuid(table: &mut Section<'_>) -> Result<Arc<dyn Interceptor>> {
    let prefix = table.value("prefix", any_text)?.unwrap_or_default();
    set_header(table, "id", true, HeaderValue::Uuid { prefix })
}

fn remove_header(table: &mut Section<'_>) -> Result<Arc<dyn Interceptor>> {
    let names = table.list("headers")?;
    let pattern = table.value("pattern", |text| Pattern::new(&format!("^(?:{text})$")))?;
    table.finish()?;
    let is_given = !names.is_empty() || pattern.is_some();
    table.require("headers", is_given.then_some(()), "[\"token\"]")?;
    Ok(Arc::new(RemoveHeaders { names, pattern }))
}

/// Reads `pattern` and finishes the table, so call it after reading the other keys.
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
    let mut headers = Vec::new();
    for name in names {
        let mut reader = None;
        if let Some((_, format)) = times.iter().find(|(other, _)| *other == name) {
            let format = Some(format.clone()).filter(|format| !format.is_empty());
            reader = Some(TimeReader::new(&zone, format).map_err(|error| table.locate(error))?);
        }
        headers.push((name, reader));
    }
    Ok(Arc::new(Extractor { pattern, headers }))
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
    let is_given = !fields.is_empty() || field.is_some();
    table.require("headers", is_given.then_some(()), "{ table = \"source.table\" }")?;
    Ok(Arc::new(JsonToHeaders { fields, time: field.map(|field| (field, reader)) }))
}
