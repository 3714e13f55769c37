//! The Elasticsearch sink of Flume 1.9.

use super::properties::Properties;
use super::property::{Property, is_comma_or_space};
use super::substitute::literal;
use super::table::Table;
use super::types::Types;
use super::{java_time, template};

const SERIALIZERS: Types<&str> = Types {
    noun: "serializer",
    built_in: &[
        ("logstash", "sink.elasticsearch.ElasticSearchLogStashEventSerializer", "flume-logstash"),
        ("dynamic", "sink.elasticsearch.ElasticSearchDynamicSerializer", "flume-dynamic"),
        ("body", "", "body"),
    ],
    nearest: &[("", "`body`, which sends a JSON body as it is")],
};

/// Whether a date follows the index's name.
const INDEX_NAMES: Types<bool> = Types {
    noun: "builder of index names",
    built_in: &[
        ("timebased", "sink.elasticsearch.TimeBasedIndexNameBuilder", true),
        ("simple", "sink.elasticsearch.SimpleIndexNameBuilder", false),
    ],
    nearest: &[("", "`simple`, with escapes in `indexName`")],
};

pub(super) fn translate(props: &Properties<'_>) -> Table {
    let mut table = props.table("elasticsearch");
    let is_rest = props.choice("client", &[("transport", false), ("rest", true)]) == Some(true);
    if let Some(hosts) = props.require("hostNames", "es1:9200,es2:9200") {
        if !is_rest {
            hosts.warn("nodes are reached by HTTP, so a port 93xx becomes 92xx; if theirs is another, give it and set `client = rest`");
        }
        let each = hosts.split(is_comma_or_space).into_iter();
        let endpoints = each.map(|host| endpoint(&hosts.with_text(host), is_rest));
        table.set("endpoints", hosts.item(Vec::from_iter(endpoints)));
    }

    let name = props.get("indexName");
    let mut index = name.as_ref().map_or("flume".into(), |name| template::translate(name).text);
    if INDEX_NAMES.at(props, "indexNameBuilder") {
        let date = |format: Property<'_>| {
            java_time::escapes(&format.resolved()?).map_err(|problem| format.error(problem)).ok()
        };
        let date = props.get("indexNameBuilder.dateFormat").and_then(date);
        index += &format!("-{}", literal(date.as_deref().unwrap_or("%Y-%m-%d")));
        let zone = props.get("indexNameBuilder.timeZone");
        table.set_some("time_zone", zone.map(|zone| java_time::zone(props.agent, Some(zone))));
        if let Some(name) = name.as_ref().filter(|name| template::translate(name).uses_time) {
            name.warn("its time escapes follow the zone of the date after it, not the JVM's");
        }
    } else {
        table.set("time_zone", java_time::zone(props.agent, None));
    }
    table.set("index", name.map_or(index.as_str().into(), |name| name.item(index.as_str())));

    if let Some(kind) = props.get("indexType") {
        kind.warn("Elasticsearch 8 and OpenSearch 2 refuse a type; remove this key for those");
        table.set("document_type", kind.item(template::translate(&kind).text));
    }
    table.set("document", SERIALIZERS.at(props, "serializer"));
    table.set_some("flush.actions", props.number("batchSize"));
    if let Some(ttl) = props.get("ttl") {
        ttl.warn("this is left out, since Elasticsearch 5 dropped it; delete old indexes instead");
    }
    props.unneeded(&["clusterName"]);
    table
}

fn endpoint(host: &Property<'_>, is_rest: bool) -> String {
    let (text, seen) = (&host.text, host.peek().unwrap_or(host.text.clone()));
    if seen.contains("://") {
        return text.clone();
    }
    match text.rsplit_once(":93") {
        Some((name, end)) if !is_rest && end.len() == 2 => format!("http://{name}:92{end}"),
        _ if is_rest || seen.contains(':') => format!("http://{text}"),
        _ => format!("http://{text}:9200"),
    }
}
