//! The Kafka sink, against librdkafka's mock of a cluster with one broker.

use std::time::Duration;

use logweir_sinks::kafka::{Connection, KafkaSink, KafkaSinkOptions};
use logweir_sinks::{Sink, TallyHandle};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::Forwarding;

const TOPIC: &str = "events";
const TIMEOUT: Duration = Duration::from_secs(60);

type Cluster = MockCluster<'static, DefaultProducerContext>;

/// The topic has one partition, and records may have up to 1,000 bytes.
fn start() -> (Cluster, Forwarding, TallyHandle) {
    let cluster = MockCluster::new(1).unwrap();
    cluster.create_topic(TOPIC, 1, 1).unwrap();
    let mut options = KafkaSinkOptions::new(Connection::new([cluster.bootstrap_servers()]), TOPIC);
    options.record_bytes_max = 1000;
    options.connection.properties.insert("reconnect.backoff.max.ms".into(), "100".into());
    let sink = KafkaSink::new(options).unwrap();
    let tally = sink.counts().unwrap();
    (cluster, Forwarding::new(sink), tally)
}

/// The values of all the topic's records, which are numbers.
fn stored(cluster: &Cluster) -> Vec<u64> {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", cluster.bootstrap_servers()).set("group.id", "test");
    config.set("enable.auto.commit", "false").set("fetch.wait.max.ms", "10");
    let consumer: BaseConsumer = config.create().unwrap();
    let (_, count) = consumer.fetch_watermarks(TOPIC, 0, TIMEOUT).unwrap();
    let mut partition = TopicPartitionList::new();
    partition.add_partition_offset(TOPIC, 0, Offset::Beginning).unwrap();
    consumer.assign(&partition).unwrap();
    let next_value = |_| {
        let record = consumer.poll(TIMEOUT).unwrap().unwrap();
        str::from_utf8(record.payload().unwrap()).unwrap().parse().unwrap()
    };
    (0..count).map(next_value).collect()
}

#[test]
fn every_event_arrives_in_order_and_is_acknowledged_and_counted() {
    let (cluster, mut rig, tally) = start();
    rig.put(0..1000);
    rig.until_delivered();
    assert_eq!(stored(&cluster), Vec::from_iter(0..1000));
    assert_eq!((tally.get().events, tally.get().dead_letters), (1000, 0));
}

#[test]
fn events_wait_in_the_log_while_the_broker_is_down() {
    let (cluster, mut rig, tally) = start();
    rig.put(0..1);
    rig.until_delivered();
    cluster.broker_down(1).unwrap();
    rig.put(1..10);
    rig.until(|rig| {
        rig.log.clock.advance(Duration::from_secs(1));
        rig.trouble().contains("does not answer")
    });
    assert_eq!((rig.backlog(), tally.get().events), (9, 1));

    cluster.broker_up(1).unwrap();
    rig.until_delivered();
    assert_eq!(stored(&cluster), Vec::from_iter(0..10));
    assert_eq!((rig.trouble(), rig.dead_letters()), (String::new(), vec![]));
}

#[test]
fn an_event_over_the_size_limit_is_a_dead_letter() {
    let (cluster, mut rig, tally) = start();
    rig.log.put(["0", &"x".repeat(2000), "2"]);
    rig.until_delivered();
    assert_eq!(stored(&cluster), [0, 2]);
    assert!(matches!(&rig.dead_letters()[..], [(1, reason)] if reason.contains("max_record_size")));
    assert_eq!((tally.get().events, tally.get().dead_letters), (2, 1));
}

#[test]
fn only_a_record_that_the_broker_refuses_alone_is_a_dead_letter() {
    let (cluster, mut rig, _) = start();
    let too_large = [RDKafkaRespErr::RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE];
    for numbers in [0..8, 8..9] {
        cluster.request_errors(RDKafkaApiKey::Produce, &too_large);
        rig.put(numbers);
        rig.until_delivered();
    }
    let mut stored = stored(&cluster);
    stored.sort();
    assert_eq!(stored, Vec::from_iter(0..8));
    assert!(matches!(&rig.dead_letters()[..], [(8, reason)] if reason.contains("Kafka refuses")));
}
