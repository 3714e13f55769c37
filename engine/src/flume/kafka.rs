//! Flume's Kafka source, sink and channel.

use super::agent::Agent;
use super::properties::Properties;
use super::property::{Property, is_comma_or_space};
use super::substitute::literal;
use super::table::{Item, Table};
use super::{java_regex, java_time, kafka_client, template};

const BROKERS: &str = "kafka.bootstrap.servers";

/// The properties of a Kafka channel that only matter if a sink reads it.
pub(super) const CHANNEL_READER_KEYS: &[&str] =
    &["kafka.consumer.", "groupId", "readSmallestOffset"];
/// The properties of a Kafka channel that only matter if a source feeds it.
pub(super) const CHANNEL_WRITER_KEYS: &[&str] =
    &["kafka.producer.", "defaultPartitionId", "partitionIdHeader"];

fn client(props: &Properties<'_>) -> Table {
    let mut table = props.table("kafka");
    let brokers = props.first_of(&[BROKERS, "brokerList"]).map(|it| it.list(is_comma_or_space));
    if brokers.is_some() {
        props.unneeded(&["zookeeperConnect"]);
    }
    let brokers = brokers.or_else(|| props.get("zookeeperConnect").map(|it| beside_zookeeper(&it)));
    table.set_some("brokers", brokers.or_else(|| props.missing(BROKERS, "kafka1:9092")));
    table
}

fn beside_zookeeper(ensemble: &Property<'_>) -> Item {
    ensemble.warn(format!("ZooKeeper is not asked for brokers or offsets, so brokers are looked for on its hosts at port 9092; if they are elsewhere, set `{BROKERS}`"));
    let servers = ensemble.resolved().unwrap_or_default();
    let hosts = servers.split(',').filter_map(|server| server.trim().split([':', '/']).next());
    ensemble.item(Vec::from_iter(hosts.map(|host| format!("{}:9092", literal(host)))))
}

fn add_consumer(props: &Properties<'_>, default_start: &str, table: &mut Table) {
    let group = props.first_of(&["kafka.consumer.group.id", "groupId"]);
    table.set_or("group", group.map(Item::from), "flume");
    let starts = [
        ("earliest", "earliest"),
        ("latest", "latest"),
        ("smallest", "earliest"),
        ("largest", "latest"),
    ];
    let start = props.choice("kafka.consumer.auto.offset.reset", &starts);
    table.set("start", start.unwrap_or(default_start));
    kafka_client::add(&props.within("kafka.consumer"), table);
    props.unneeded(&["migrateZookeeperOffsets"]);
}

fn add_producer(props: &Properties<'_>, table: &mut Table) {
    table.set("key_header", "key");
    table.set_some("partition", props.number("defaultPartitionId"));
    table.set_some("partition_header", props.text("partitionIdHeader"));
    let producer = props.within("kafka.producer");
    table.set_some("compression", producer.text("compression.type"));
    table.set_some("max_record_size", producer.number("max.request.size"));
    table.set_some("memory", producer.number("buffer.memory"));
    kafka_client::add(&producer, table);
}

fn add_format(props: &Properties<'_>, key: &str, default: bool, table: &mut Table) {
    table.set_some("format", props.flag(key).unwrap_or(default).then_some("flume"));
}

/// `header.TO = FROM` copies the header FROM to TO, in both the source and the sink.
fn add_copied_headers(props: &Properties<'_>, table: &mut Table) {
    for name in props.names_after("header.") {
        table.set_in("copy_headers", name, props.text(&format!("header.{name}")));
    }
}

pub(super) fn source(props: &Properties<'_>) -> Table {
    let mut table = client(props);
    if let Some(pattern) = props.verbatim("kafka.topics.regex") {
        table.set_some("topic_pattern", pattern.rewritten(java_regex::for_names));
        props.unneeded(&["kafka.topics", "topic"]);
    } else {
        let topics = props.first_of(&["kafka.topics", "topic"]);
        let topics = topics.or_else(|| props.missing("kafka.topics", "clicks,orders"));
        table.set_some("topics", topics.map(|topics| topics.list(is_comma_or_space)));
    }
    add_format(props, "useFlumeEventFormat", false, &mut table);
    let topic_header = props.text("topicHeader").unwrap_or("topic".into());
    let is_set = props.flag("setTopicHeader").unwrap_or(true);
    table.set_or("headers.topic", is_set.then_some(topic_header), "off");
    for header in ["partition", "offset", "key"] {
        table.set_in("headers", header, Some(header));
    }
    add_copied_headers(props, &mut table);
    add_consumer(props, "latest", &mut table);
    props.unneeded(&[
        "batchSize",
        "batchDurationMillis",
        "backoffSleepIncrement",
        "maxBackoffSleep",
    ]);
    table
}

pub(super) fn sink(props: &Properties<'_>) -> Table {
    let mut table = client(props);
    match props.first_of(&["kafka.topic", "topic"]) {
        Some(topic) => {
            let template = template::translate(&topic);
            table.set("topic", topic.item(template.text));
            let zone = template.uses_time.then(|| java_time::zone(props.agent, None));
            table.set_some("time_zone", zone);
        }
        None => table.set("topic", "default-flume-topic"),
    }
    let topic_header = props.text("topicHeader").unwrap_or("topic".into());
    let overrides = props.flag("allowTopicOverride").unwrap_or(true);
    table.set_some("topic_header", overrides.then_some(topic_header));
    table.set_some("timestamp_header", props.text("timestampHeader"));
    add_format(props, "useFlumeEventFormat", false, &mut table);
    add_copied_headers(props, &mut table);
    add_producer(props, &mut table);
    props.unneeded(&["flumeBatchSize", "batchSize", "requiredAcks"]);
    table
}

fn channel(props: &Properties<'_>, topic_key: &str) -> Table {
    let mut table = client(props);
    let topic = props.first_of(&["kafka.topic", "topic"]);
    table.set_or(topic_key, topic.map(Item::from), "flume-channel");
    add_format(props, "parseAsFlumeEvent", true, &mut table);
    props.unneeded(&["kafka.pollTimeout", "pollTimeout", "migrateZookeeperOffsets"]);
    table
}

pub(super) fn channel_reader(props: &Properties<'_>) -> Table {
    let mut table = channel(props, "topics");
    table.set("headers.topic", "off");
    table.set("headers.timestamp", "off");
    table.set("headers.key", "key");
    let start = if props.flag("readSmallestOffset") == Some(false) { "latest" } else { "earliest" };
    add_consumer(props, start, &mut table);
    table
}

pub(super) fn channel_writer(props: &Properties<'_>) -> Table {
    let mut table = channel(props, "topic");
    add_producer(props, &mut table);
    table
}

pub(super) fn warn_of_loop(agent: &Agent, source: &Table, sink: &Table) {
    let header = source.get("headers.topic").filter(|_| !source.has_members("interceptors"));
    if header.zip(sink.get("topic_header")).is_some_and(|(set, read)| set.is(read.clone())) {
        agent.warn(&sink.location, "the Kafka source's topic header overrides this sink's topic, as in Flume, so on one cluster events go round in a loop; set `allowTopicOverride = false`");
    }
}
