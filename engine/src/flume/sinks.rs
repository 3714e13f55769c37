//! The table of Flume's sinks, and the translation of those with only a few properties.

use std::collections::BTreeMap;

use super::properties::Properties;
use super::table::Table;
use super::types::{Translate, Types};
use super::{elasticsearch, file_sinks, kafka, sources, tls};

const TYPES: Types<Translate> = Types {
    noun: "sink",
    built_in: &[
        ("hdfs", "sink.hdfs.HDFSEventSink", file_sinks::hdfs),
        ("file_roll", "sink.RollingFileSink", file_sinks::file_roll),
        ("avro", "sink.AvroSink", avro),
        ("http", "sink.http.HttpSink", http),
        ("logger", "sink.LoggerSink", logger),
        ("null", "sink.NullSink", null),
        ("kafka", "sink.kafka.KafkaSink", kafka::sink),
        ("elasticsearch", "sink.elasticsearch.ElasticSearchSink", elasticsearch::translate),
    ],
    nearest: &[
        (
            "hive",
            "`hdfs` with `hdfs.fileType = ORC` and a path such as `/web/dt=%Y-%m-%d`; then run `logweir convert`, and add `metastore = { uris = [\"thrift://HOST:9083\"], table = \"DATABASE.TABLE\" }` to that sink, which keeps an external table up to date",
        ),
        ("dataset", "`hdfs` with `hdfs.fileType = ORC`"),
        (
            "hbase",
            "`elasticsearch` to look events up, or `hdfs` with `hdfs.fileType = ORC` to scan them",
        ),
        ("solr", "`elasticsearch`"),
        ("thrift", "`avro`"),
        ("spark", "`avro`"),
        ("s3", "`hdfs`, with an `s3a://` path"),
        ("file", "`file_roll`, or `hdfs` with a `file://` path"),
        ("", "`http`, which posts events to a program of your own"),
    ],
};

pub(super) fn translate(props: &Properties<'_>) -> Table {
    TYPES.of(props).map_or(props.table(""), |translate| translate(props))
}

fn avro(props: &Properties<'_>) -> Table {
    let mut table = props.table("avro");
    let (host, port) = (props.require("hostname", "collector"), props.require("port", "4141"));
    let address = host.zip(port.filter(|port| port.number().is_some()));
    let address = address.map(|(host, port)| port.item(sources::address(&host.text, &port.text)));
    table.set_some("address", address);
    // A receiving Flume agent refuses a batch larger than its channel's `transactionCapacity`.
    table.set_or("batch_size", props.number("batch-size"), 100);
    table.set_some("connect_timeout", props.deadline("connect-timeout"));
    table.set_some("request_timeout", props.deadline("request-timeout"));
    table.set_some("reconnect_interval", props.seconds("reset-connection-interval"));
    table.set_some("compression", sources::avro_compression(props));
    table.set_some("compression_level", props.number("compression-level"));
    tls::add_client(props, &mut table);
    props.unneeded(&["maxIoWorkers"]);
    table
}

fn http(props: &Properties<'_>) -> Table {
    let mut table = props.table("http");
    table.set_some("url", props.require("endpoint", "http://collector:8080/events"));
    table.set_some("content_type", props.text("contentTypeHeader"));
    table.set_or("headers.Accept", props.text("acceptHeader"), "text/plain");
    table.set_some("connect_timeout", props.deadline("connectTimeout"));
    table.set_some("request_timeout", props.deadline("requestTimeout"));
    // Flume keeps the order of events.
    table.set("concurrency", 1);

    let default = props.flag("defaultRollback").unwrap_or(true);
    let mut retries = BTreeMap::from(["3xx", "4xx", "5xx"].map(|class| (class.into(), default)));
    for status in props.names_after("rollback.") {
        let is_retried = props.flag(&format!("rollback.{status}"));
        retries.extend(is_retried.map(|is_retried| (status.to_lowercase(), is_retried)));
    }
    for (status, is_retried) in retries {
        let outcome = if is_retried {
            "retry"
        } else if status.starts_with('2') {
            "acknowledge"
        } else {
            // Flume drops these events.
            "dead-letter"
        };
        table.set_in("on_status", &status, Some(outcome));
    }
    props.unneeded(&["defaultBackoff", "backoff.", "defaultIncrementMetrics", "incrementMetrics."]);
    table
}

fn logger(props: &Properties<'_>) -> Table {
    let mut table = props.table("logger");
    table.set_or("max_body_size", props.number("maxBytesToLog"), 16);
    table
}

fn null(props: &Properties<'_>) -> Table {
    let mut table = props.table("null");
    table.set_or("log_every", props.number("logEveryNEvents"), 10_000);
    props.unneeded(&["batchSize"]);
    table
}
