//! The keys of the Kafka source and sink.

use std::path::Path;

use logweir::{Config, Result};

const SOURCE: &str = "[sinks.lake]\ntype = 'files'\npath = 'out'\n\
    [sources.bus]\ntype = 'kafka'\nbrokers = '127.0.0.1:1'\ntopics = 'a'\n";
const SINK: &str = "[sinks.bus]\ntype = 'kafka'\nbrokers = '127.0.0.1:1'\ntopic = 'a'\n";

fn parse(text: &str) -> Result<Config> {
    Config::parse(text, Path::new("agent.toml"))
}

#[test]
fn wrong_settings_are_refused_offline_without_their_values() {
    let cases = [
        (SOURCE, "properties.'enable.auto.commit' = true", "enable.auto.commit: logweir's"),
        (SOURCE, "properties.'topic.auto.offset.reset' = 'latest'", "reset: logweir's"),
        (SOURCE, "properties.'buffer.memory' = 'hush'", "memory: librdkafka has no such"),
        (SOURCE, "properties.'isolation.level' = 'hush'", "does not take the value"),
        (SOURCE, "topic_pattern = 'a.*'", "topic_pattern: give either"),
        (SOURCE, "password = 'hush'", "user: it is missing"),
        (SOURCE, "tls = false\nca_file = 'ca.pem'", "tls: it is off"),
        (SOURCE, "headers.ofset = 'x'", "did you mean `offset`?"),
        (SINK, "properties.'request.required.acks' = 1", "acks: logweir's"),
        (SINK, "properties.'max.in.flight.requests.per.connection' = 6", "`max.in.flight`"),
        (SINK, "partition = -1", "partition: give a whole number"),
        (&SINK.replace("'a'", "'a b'"), "", "topic: \"a b\" is no topic's name"),
        (&SINK.replace(":1", ""), "", "brokers: give a list"),
    ];
    for (table, keys, expected) in cases {
        let problem = parse(&format!("{table}{keys}")).unwrap_err().to_string();
        assert!(problem.contains(expected) && !problem.contains("hush"), "{keys}: {problem}");
    }
}

#[test]
fn a_check_reads_no_file_and_shows_no_secret() {
    let keys = "ca_file = 'missing.pem'\nuser = 'ada'\npassword = 'hush'\n\
        properties = { 'ssl.key.password' = 'hush' }";
    for table in [SOURCE, SINK] {
        let config = parse(&format!("{table}{keys}")).unwrap();
        assert!(!format!("{config:?}{:?}", config.describe()).contains("hush"));
    }
}
