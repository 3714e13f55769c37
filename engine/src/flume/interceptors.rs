//! Flume's interceptors, and our own for JSON.

use super::properties::Properties;
use super::property::Property;
use super::substitute::literal;
use super::table::{Item, Table};
use super::types::{Translate, Types};
use super::{java_regex, java_time};

const TYPES: Types<Translate> = Types {
    noun: "interceptor",
    built_in: &[
        ("timestamp", "interceptor.TimestampInterceptor", timestamp),
        ("host", "interceptor.HostInterceptor", host),
        ("static", "interceptor.StaticInterceptor", static_header),
        ("uuid", "sink.solr.morphline.UUIDInterceptor", uuid),
        ("remove_header", "interceptor.RemoveHeaderInterceptor", remove_header),
        ("regex_filter", "interceptor.RegexFilteringInterceptor", regex_filter),
        ("regex_extractor", "interceptor.RegexExtractorInterceptor", regex_extractor),
        ("search_replace", "interceptor.SearchAndReplaceInterceptor", search_replace),
        ("json", "", json),
    ],
    nearest: &[
        ("timestampinterceptor", "`timestamp` for the time now, or `json` for one in the event"),
        ("timestampand", EXTRACTOR_ADVICE),
        ("json", EXTRACTOR_ADVICE),
        ("filter", "`regex_filter`"),
        ("", EXTRACTOR_ADVICE),
    ],
};

const EXTRACTOR_ADVICE: &str =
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

pub(super) fn add(source: &Properties<'_>, table: &mut Table) {
    for (_, props) in source.components("interceptors") {
        if let Some(translate) = TYPES.of(&props) {
            table.push("interceptors", translate(&props));
        }
    }
}

fn header_interceptor(props: &Properties<'_>, kind: &str, header: Option<Item>) -> Table {
    let mut table = props.table(kind);
    table.set_some("header", header);
    table.set_some("preserve_existing", props.flag("preserveExisting"));
    table
}

fn timestamp(props: &Properties<'_>) -> Table {
    header_interceptor(props, "timestamp", props.text("headerName"))
}

fn host(props: &Properties<'_>) -> Table {
    let mut table = header_interceptor(props, "host", props.text("hostHeader"));
    table.set("value", if props.flag("useIP").unwrap_or(true) { "ip" } else { "fqdn" });
    table
}

fn static_header(props: &Properties<'_>) -> Table {
    let mut table = header_interceptor(props, "static", props.text("key").or(Some("key".into())));
    table.set_or("value", props.verbatim("value").map(Item::from), "value");
    table
}

fn uuid(props: &Properties<'_>) -> Table {
    let mut table = header_interceptor(props, "uuid", props.text("headerName"));
    table.set_some("prefix", props.text("prefix"));
    table
}

fn remove_header(props: &Properties<'_>) -> Table {
    let mut table = props.table("remove_header");
    let mut names = Vec::from_iter(props.get("withName").map(|name| name.text));
    let separator = props.verbatim("fromListSeparator");
    if let Some(list) = props.get("fromList") {
        let split = |separator: Property<'_>| {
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
    table.set_some("pattern", props.name_pattern("matching"));
    table
}

fn body_pattern(property: Option<Property<'_>>) -> Option<Item> {
    property?.rewritten(java_regex::for_bodies)
}

fn required_pattern(props: &Properties<'_>, key: &str) -> Option<Item> {
    body_pattern(props.verbatim(key).or_else(|| props.missing(key, "^(\\\\w+) ")))
}

fn regex_filter(props: &Properties<'_>) -> Table {
    let mut table = props.table("regex_filter");
    table.set_or("pattern", body_pattern(props.verbatim("regex")), ".*");
    table.set_some("exclude", props.flag("excludeEvents"));
    table
}

fn regex_extractor(props: &Properties<'_>) -> Table {
    let mut table = props.table("regex_extractor");
    table.set_some("pattern", required_pattern(props, "regex"));
    let Some(list) = props.require("serializers", "s1") else { return table };
    let (mut headers, mut times) = (Vec::new(), Vec::new());
    for name in list.names() {
        let serializer = props.within(&format!("serializers.{name}"));
        let is_time = SERIALIZERS.at(&serializer, "type");
        let format = if is_time { serializer.require("pattern", "yyyy-MM-dd HH:mm") } else { None };
        let header = serializer.require("name", "level").and_then(|header| header.resolved());
        headers.extend(header.as_deref().map(literal));
        times.extend(header.zip(format));
    }
    table.set("headers", list.item(headers));
    for (header, format) in &times {
        table.set_in("times", header, format.rewritten(java_time::strptime));
    }
    table.set_some("time_zone", times.first().map(|_| java_time::zone(props.agent, None)));
    table
}

fn search_replace(props: &Properties<'_>) -> Table {
    let mut table = props.table("search_replace");
    table.set_some("pattern", required_pattern(props, "searchPattern"));
    let replacement = props.verbatim("replaceString");
    table.set_some("replacement", replacement.and_then(|it| it.rewritten(java_regex::replacement)));
    if let Some(charset) = props.charset("charset").and(props.get("charset")) {
        charset
            .error("bodies are searched as UTF-8; have the source convert them, and remove this");
    }
    table
}

fn json(props: &Properties<'_>) -> Table {
    let mut table = props.table("json");
    for header in props.names_after("headers.") {
        table.set_in("headers", header, props.text(&format!("headers.{header}")));
    }
    if let Some(field) = props.text("timeField") {
        table.set("time_field", field);
        table.set_some("time_format", props.time_format("timeFormat"));
        table.set("time_zone", java_time::zone(props.agent, props.get("timeZone")));
    }
    table
}
