//! Flume's interceptors, and our own for JSON.

use super::properties::Keys;
use super::property::Setting;
use super::substitute::literal;
use super::table::{Item, Table};
use super::types::{Translate, Types};
use super::{java_regex, java_time};

const TYPES: Types<Translate> = Types {
    noun: "interceptor",
    built_in: &[
        ("timestamp", "interceptor.TimestampInterceptor", timestamp),
        ("host", "interceptor.HostInterceptor", host),
        ("static", "interceptor.StaticInterceptor", fixed),
        ("uuid", "sink.solr.morphline.UUIDInterceptor", uuid),
        ("remove_header", "interceptor.RemoveHeaderInterceptor", remove_header),
        ("regex_filter", "interceptor.RegexFilteringInterceptor", regex_filter),
        ("regex_extractor", "interceptor.RegexExtractorInterceptor", regex_extractor),
        ("search_replace", "interceptor.SearchAndReplaceInterceptor", search_replace),
        ("json", "", json),
    ],
    nearest: &[
        ("timestampinterceptor", "`timestamp` for the time now, or `json` for one in the event"),
        ("timestampand", LIFTING),
        ("json", LIFTING),
        ("filter", "`regex_filter`"),
        ("", LIFTING),
    ],
};

const LIFTING: &str =
    "`json`, which lifts JSON fields and a time into headers, or `regex_extractor` for other text";

/// Whether a serializer makes a time into milliseconds.
const SERIALIZERS: Types<bool> = Types {
    noun: "serializer",
    built_in: &[
        ("default", "interceptor.RegexExtractorInterceptorPassThroughSerializer", false),
        ("millis", "interceptor.RegexExtractorInterceptorMillisSerializer", true),
    ],
    nearest: &[("", "`DEFAULT`")],
};

pub(super) fn add(source: &Keys<'_>, table: &mut Table) {
    for (_, keys) in source.components("interceptors") {
        if let Some(translate) = TYPES.of(&keys) {
            table.push("interceptors", translate(&keys));
        }
    }
}

fn stamp(keys: &Keys<'_>, kind: &str, header: Option<Item>) -> Table {
    let mut table = keys.table(kind);
    table.set_some("header", header);
    table.set_some("preserve_existing", keys.flag("preserveExisting"));
    table
}

fn timestamp(keys: &Keys<'_>) -> Table {
    stamp(keys, "timestamp", keys.text("headerName"))
}

fn host(keys: &Keys<'_>) -> Table {
    let mut table = stamp(keys, "host", keys.text("hostHeader"));
    table.set("value", if keys.flag("useIP").unwrap_or(true) { "ip" } else { "fqdn" });
    table
}

fn fixed(keys: &Keys<'_>) -> Table {
    let mut table = stamp(keys, "static", keys.text("key").or(Some("key".into())));
    table.set_or("value", keys.verbatim("value").map(Item::from), "value");
    table
}

fn uuid(keys: &Keys<'_>) -> Table {
    let mut table = stamp(keys, "uuid", keys.text("headerName"));
    table.set_some("prefix", keys.text("prefix"));
    table
}

fn remove_header(keys: &Keys<'_>) -> Table {
    let mut table = keys.table("remove_header");
    let mut names = Vec::from_iter(keys.get("withName").map(|name| name.text));
    let separator = keys.verbatim("fromListSeparator");
    if let Some(list) = keys.get("fromList") {
        let split = |separator: Setting<'_>| {
            let (list, pattern) = (list.resolved()?, separator.resolved()?);
            let parts = java_regex::split(&list, &pattern);
            parts.map_err(|problem| separator.error(problem)).ok()
        };
        names.extend(match separator.and_then(split) {
            Some(parts) => parts.iter().map(|name| literal(name)).collect(),
            None => list.split(|c| c == ','),
        });
    }
    table.set_some("headers", (!names.is_empty()).then_some(names));
    let matching = keys.verbatim("matching");
    table.set_some("pattern", matching.and_then(|it| it.rewritten(java_regex::for_names)));
    table
}

fn body_pattern(setting: Option<Setting<'_>>) -> Option<Item> {
    setting?.rewritten(java_regex::for_bodies)
}

fn required_pattern(keys: &Keys<'_>, key: &str) -> Option<Item> {
    body_pattern(keys.verbatim(key).or_else(|| keys.missing(key, "^(\\\\w+) ")))
}

fn regex_filter(keys: &Keys<'_>) -> Table {
    let mut table = keys.table("regex_filter");
    table.set_or("pattern", body_pattern(keys.verbatim("regex")), ".*");
    table.set_some("exclude", keys.flag("excludeEvents"));
    table
}

fn regex_extractor(keys: &Keys<'_>) -> Table {
    let mut table = keys.table("regex_extractor");
    table.set_some("pattern", required_pattern(keys, "regex"));
    let Some(list) = keys.require("serializers", "s1") else { return table };
    let (mut headers, mut times) = (Vec::new(), Vec::new());
    for name in list.names() {
        let serializer = keys.within(&format!("serializers.{name}"));
        let is_time = SERIALIZERS.at(&serializer, "type");
        let format = is_time.then(|| serializer.require("pattern", "yyyy-MM-dd HH:mm")).flatten();
        let header = serializer.require("name", "level").and_then(|header| header.resolved());
        headers.extend(header.as_deref().map(literal));
        times.extend(header.zip(format));
    }
    table.set("headers", list.gives(headers));
    for (header, format) in &times {
        table.set_in("times", header, format.rewritten(java_time::strptime));
    }
    table.set_some("time_zone", times.first().map(|_| java_time::zone(keys.agent, None)));
    table
}

fn search_replace(keys: &Keys<'_>) -> Table {
    let mut table = keys.table("search_replace");
    table.set_some("pattern", required_pattern(keys, "searchPattern"));
    let replacement = keys.verbatim("replaceString");
    table.set_some("replacement", replacement.and_then(|it| it.rewritten(java_regex::replacement)));
    if let Some(charset) = keys.charset("charset").and(keys.get("charset")) {
        charset
            .error("bodies are searched as UTF-8; have the source convert them, and remove this");
    }
    table
}

fn json(keys: &Keys<'_>) -> Table {
    let mut table = keys.table("json");
    for header in keys.names_after("headers.") {
        table.set_in("headers", header, keys.text(&format!("headers.{header}")));
    }
    if let Some(field) = keys.text("timeField") {
        table.set("time_field", field);
        let format = keys.get("timeFormat");
        table.set_some("time_format", format.and_then(|it| it.rewritten(java_time::strptime)));
        table.set("time_zone", java_time::zone(keys.agent, keys.get("timeZone")));
    }
    table
}
