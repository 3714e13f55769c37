//! The options of a Kafka source, and the client's properties that follow from them.

use std::time::Duration;

use logweir_sinks::net::kafka::{Connection, CopyHeaders, ValueFormat, check_topic, client_config};
use rdkafka::ClientConfig;
use rdkafka::types::RDKafkaType;

use crate::{Error, Result};

/// A smaller `batch_bytes` was probably meant as a number of events. Flume's `batchSize` counts those.
const BATCH_BYTES_PLAUSIBLE: usize = 16 << 10;
/// Kafka's internal topics. As in the Java client, a pattern never matches them.
const INTERNAL_TOPICS: [&str; 3] =
    ["__consumer_offsets", "__transaction_state", "__share_group_state"];

/// Which topics a source reads.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Topics {
    /// The topics with these names.
    Named(Vec<String>),
    /// Present and future topics whose whole name matches this expression, except internal ones.
    Pattern(String),
}

/// Where to start a partition for which neither the log nor the group has an offset.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum StartAt {
    /// At the partition's oldest record.
    Earliest,
    /// After the partition's newest record.
    Latest,
}

/// Which sinks get a tombstone, which is a record without a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tombstones {
    /// No sink gets tombstones.
    Skip,
    /// Only Kafka sinks get tombstones, and send them on as tombstones.
    Forward,
    /// Kafka sinks send tombstones on, and other sinks get them as events with an empty body.
    Keep,
}

/// The names of the headers that say where a record came from. `None` leaves one out.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct RecordHeaders {
    /// The name of the header for the record's topic. Default: `topic`.
    pub topic: Option<String>,
    /// The name of the header for the record's time in milliseconds. Default: `timestamp`.
    pub timestamp: Option<String>,
    /// The name of the header for the record's partition. Default: none.
    pub partition: Option<String>,
    /// The name of the header for the record's offset. Default: none.
    pub offset: Option<String>,
    /// The name of the header for the record's key. Default: none.
    pub key: Option<String>,
}

/// The options of a [`KafkaSource`](super::KafkaSource).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct KafkaOptions {
    /// The cluster's brokers, and how to connect to them.
    pub connection: Connection,
    /// The topics to read.
    pub topics: Topics,
    /// The consumer group. Default: `logweir`.
    pub group: String,
    /// Where to start a partition that has no stored offset. Default: [`StartAt::Earliest`].
    pub start: StartAt,
    /// How a record's value becomes an event. Default: the value is the event's body.
    pub format: ValueFormat,
    /// The headers that say where a record came from. Default: its topic and its time.
    pub headers: RecordHeaders,
    /// Which of a record's own headers are copied to its event. Default: none.
    pub copy_headers: CopyHeaders,
    /// Which sinks get the records that have no value. Default: [`Tombstones::Forward`].
    pub tombstones: Tombstones,
    /// The size in bytes at which a batch is committed. If an agent is killed and another takes over
    /// its partitions, at most one batch is stored twice. Default: 1 MiB.
    pub batch_bytes: usize,
    /// How long a batch waits for more records after its first. Default: 100 ms.
    pub batch_delay: Duration,
}

impl KafkaOptions {
    /// The default options for reading these topics from this cluster.
    pub fn new(connection: Connection, topics: Topics) -> Self {
        Self {
            connection,
            topics,
            group: "logweir".into(),
            start: StartAt::Earliest,
            format: ValueFormat::Body,
            headers: RecordHeaders {
                topic: Some("topic".into()),
                timestamp: Some("timestamp".into()),
                partition: None,
                offset: None,
                key: None,
            },
            copy_headers: CopyHeaders::default(),
            tombstones: Tombstones::Forward,
            batch_bytes: 1 << 20,
            batch_delay: Duration::from_millis(100),
        }
    }

    /// The key `batch_size` counts bytes here, but events in other types of components.
    pub(super) fn batch_size_warning(&self) -> Option<String> {
        let bytes = self.batch_bytes;
        (bytes < BATCH_BYTES_PLAUSIBLE).then(|| format!(
            "`batch_size` counts bytes, not events, so each batch ends after only {bytes} bytes, which is slow; give a size such as batch_size = \"1MiB\""
        ))
    }

    /// Whether to read a topic that the group assigns. With `group.protocol = "consumer"` the
    /// brokers match the pattern, and they may assign their internal topics.
    pub(super) fn reads(&self, topic: &str) -> bool {
        matches!(self.topics, Topics::Named(_)) || !INTERNAL_TOPICS.contains(&topic)
    }

    /// The topics as librdkafka takes them.
    pub(super) fn subscription(&self) -> Result<Vec<String>> {
        match &self.topics {
            Topics::Named(names) if names.is_empty() => Err(Error::setting(
                "topics",
                "give a list such as [\"events\"], or a `topic_pattern`",
            )),
            Topics::Named(names) => {
                let checked = names.iter().try_for_each(|name| check_topic(name));
                checked.map(|()| names.clone()).map_err(|problem| Error::setting("topics", problem))
            }
            Topics::Pattern(pattern) => posix(pattern)
                .map(|pattern| vec![pattern])
                .map_err(|problem| Error::setting("topic_pattern", problem)),
        }
    }

    pub(super) fn client_config(&self) -> Result<ClientConfig> {
        self.subscription()?;
        let defaults = [
            ("isolation.level", "read_committed"),
            ("check.crcs", "true"),
            ("queued.max.messages.kbytes", "16384"),
            // By default, fetching pauses for a second whenever the queue is full.
            ("fetch.queue.backoff.ms", "10"),
            ("topic.metadata.refresh.interval.ms", "30000"),
        ];
        let fixed = [
            ("group.id", self.group.as_str()),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            // A reset by the client would silently skip or repeat records.
            ("auto.offset.reset", "error"),
            ("enable.partition.eof", "false"),
        ];
        let mut config =
            client_config(&self.connection, RDKafkaType::RD_KAFKA_CONSUMER, &defaults, &fixed)?;
        let client_matches = config.get("group.protocol").is_none_or(|it| it == "classic");
        if matches!(self.topics, Topics::Pattern(_)) && client_matches {
            let mut left_out = Vec::from(INTERNAL_TOPICS.map(|name| format!("^{name}$")));
            let users = config.get("topic.blacklist").filter(|list| !list.is_empty());
            left_out.extend(users.map(String::from));
            config.set("topic.blacklist", left_out.join(","));
        }
        Ok(config)
    }
}

/// Translates a Java pattern to POSIX. librdkafka matches with the C library, where `\d` means `d`.
fn posix(pattern: &str) -> Result<String, String> {
    fancy_regex::Regex::new(pattern).map_err(|error| error.to_string())?;
    let pattern = pattern.replace("(?:", "(");
    if pattern.contains("(?") {
        return Err("flags and look-around are not supported; leave topics out with the property `topic.blacklist`".into());
    }
    let (mut posix, mut is_in_class, mut symbols) = (String::new(), false, pattern.chars());
    let mut has_dash = false;
    while let Some(symbol) = symbols.next() {
        match (symbol, is_in_class) {
            ('\\', _) => match (symbols.next().unwrap_or_default(), is_in_class) {
                ('d', true) => posix += "0-9",
                ('d', false) => posix += "[0-9]",
                ('w', true) => posix += "[:alnum:]_",
                ('w', false) => posix += "[[:alnum:]_]",
                ('S', false) => posix += ".",
                ('.', false) => posix += "\\.",
                // A dash is literal only at the end of a class, so it is moved there.
                ('-', true) => has_dash = true,
                (plain @ ('.' | '-' | '_'), _) => posix.push(plain),
                (other, _) => return Err(format!("`\\{other}` is not supported; use [...]")),
            },
            (']', true) if !posix.ends_with(':') => {
                posix += if std::mem::take(&mut has_dash) { "-]" } else { "]" };
                is_in_class = false;
            }
            _ => {
                is_in_class |= symbol == '[';
                posix.push(symbol);
            }
        }
    }
    Ok(format!("^({posix})$"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_size_that_looks_like_a_number_of_events_gets_a_warning() {
        let mut options = KafkaOptions::new(Connection::default(), Topics::Named(Vec::new()));
        assert_eq!(options.batch_size_warning(), None);
        options.batch_bytes = 10_000;
        assert!(options.batch_size_warning().unwrap().contains("only 10000 bytes"));
    }

    #[test]
    fn java_patterns_keep_their_meaning_or_are_refused() {
        assert_eq!(posix(r"a\.\d+|(?:b)").unwrap(), r"^(a\.[0-9]+|(b))$");
        assert_eq!(
            posix(r"[\-\w\.]\w[[:digit:]\d]").unwrap(),
            "^([[:alnum:]_.-][[:alnum:]_][[:digit:]0-9])$"
        );
        for pattern in ["(?!a).*", r"\p{L}", "("] {
            assert!(posix(pattern).is_err(), "{pattern}");
        }
    }
}
