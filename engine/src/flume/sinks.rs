//! Flume's sinks, and those of them that take only a few keys.

use std::collections::BTreeMap;

use super::properties::Keys;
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
        ("hive", "`hdfs` with `hdfs.fileType = ORC`, under an external table"),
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

pub(super) fn translate(keys: &Keys<'_>) -> Table {
    TYPES.of(keys).map_or(keys.table(""), |translate| translate(keys))
}

fn avro(keys: &Keys<'_>) -> Table {
    let mut table = keys.table("avro");
    let (host, port) = (keys.require("hostname", "collector"), keys.require("port", "4141"));
    let address = host.zip(port.filter(|port| port.number().is_some()));
    let address = address.map(|(host, port)| port.gives(sources::address(&host.text, &port.text)));
    table.set_some("address", address);
    // A Flume at the other end refuses more than its channel's `transactionCapacity`.
    table.set_or("batch_size", keys.number("batch-size"), 100);
    table.set_some("connect_timeout", keys.get("connect-timeout").and_then(|it| it.deadline()));
    table.set_some("request_timeout", keys.get("request-timeout").and_then(|it| it.deadline()));
    table.set_some("reconnect_interval", keys.seconds("reset-connection-interval"));
    table.set_some("compression", sources::avro_compression(keys));
    table.set_some("compression_level", keys.number("compression-level"));
    tls::add_client(keys, &mut table);
    keys.unneeded(&["maxIoWorkers"]);
    table
}

fn http(keys: &Keys<'_>) -> Table {
    let mut table = keys.table("http");
    table.set_some("url", keys.require("endpoint", "http://collector:8080/events"));
    table.set_some("content_type", keys.text("contentTypeHeader"));
    table.set_or("headers.Accept", keys.text("acceptHeader"), "text/plain");
    table.set_some("connect_timeout", keys.get("connectTimeout").and_then(|it| it.deadline()));
    table.set_some("request_timeout", keys.get("requestTimeout").and_then(|it| it.deadline()));
    // Flume keeps the order of events.
    table.set("concurrency", 1);

    let default = keys.flag("defaultRollback").unwrap_or(true);
    let mut retries = BTreeMap::from(["3xx", "4xx", "5xx"].map(|class| (class.into(), default)));
    for status in keys.names_after("rollback.") {
        let is_retried = keys.flag(&format!("rollback.{status}"));
        retries.extend(is_retried.map(|is_retried| (status.to_lowercase(), is_retried)));
    }
    for (status, is_retried) in retries {
        let outcome = match is_retried {
            true => "retry",
            false if status.starts_with('2') => "acknowledge",
            // Flume drops these events.
            false => "dead-letter",
        };
        table.set_in("on_status", &status, Some(outcome));
    }
    keys.unneeded(&["defaultBackoff", "backoff.", "defaultIncrementMetrics", "incrementMetrics."]);
    table
}

fn logger(keys: &Keys<'_>) -> Table {
    let mut table = keys.table("logger");
    table.set_or("max_body_size", keys.number("maxBytesToLog"), 16);
    table
}

fn null(keys: &Keys<'_>) -> Table {
    let mut table = keys.table("null");
    table.set_or("log_every", keys.number("logEveryNEvents"), 10_000);
    keys.unneeded(&["batchSize"]);
    table
}
