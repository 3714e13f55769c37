//! The settings of a Kafka source.

use std::time::Duration;

use logweir_sinks::net::kafka::{Connection, CopyHeaders, ValueFormat, check_topic, client_config};
use rdkafka::ClientConfig;
use rdkafka::types::RDKafkaType;

use crate::{Error, Result};

/// Kafka's own, which the Java client leaves out of patterns too.
const INTERNAL_TOPICS: [&str; 3] =
    ["__consumer_offsets", "__transaction_state", "__share_group_state"];

/// Which topics a source reads.
#[derive(Debug, Clone)]
pub enum Topics {
    /// These.
    Named(Vec<String>),
    /// All whose whole name matches this expression, now or later, except Kafka's internal ones.
    Pattern(String),
}

/// Where to start a partition for which neither the log nor the group has an offset.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StartAt {
    /// At its oldest record.
    Earliest,
    /// After its newest record.
    Latest,
}

/// The names of the headers that say where a record came from. `None` leaves one out.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct RecordHeaders {
    /// Default: `topic`.
    pub topic: Option<String>,
    /// The record's time in milliseconds. Default: `timestamp`.
    pub timestamp: Option<String>,
    /// Default: none.
    pub partition: Option<String>,
    /// Default: none.
    pub offset: Option<String>,
    /// Default: none.
    pub key: Option<String>,
}

/// The settings of a [`KafkaSource`](super::KafkaSource).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct KafkaOptions {
    /// The cluster.
    pub connection: Connection,
    /// What to read.
    pub topics: Topics,
    /// The consumer group. Default: `logweir`.
    pub group: String,
    /// Default: at the oldest record.
    pub start: StartAt,
    /// Default: the value is the body.
    pub format: ValueFormat,
    /// Default: the topic and the time.
    pub headers: RecordHeaders,
    /// The record's headers that the event gets. Default: none.
    pub copy_headers: CopyHeaders,
    /// Whether Kafka sinks get the records that have no value, and send them as such. Default: true.
    pub forwards_tombstones: bool,
    /// Whether all other sinks get them too, as events with an empty body. Default: false.
    pub keeps_tombstones: bool,
    /// A log transaction ends at this size. It bounds the duplicates of a kill. Default: 1 MiB.
    pub batch_bytes: usize,
    /// How long after its first record a log transaction waits for more. Default: 100 ms.
    pub batch_delay: Duration,
}

impl KafkaOptions {
    /// The defaults.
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
            forwards_tombstones: true,
            keeps_tombstones: false,
            batch_bytes: 1 << 20,
            batch_delay: Duration::from_millis(100),
        }
    }

    /// Whether to read a topic that the group assigns. With `group.protocol = "consumer"` the
    /// brokers match the pattern, and nothing keeps them from assigning their internal topics.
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
            // By default, fetching rests for a second whenever the queue is full.
            ("fetch.queue.backoff.ms", "10"),
            ("topic.metadata.refresh.interval.ms", "30000"),
        ];
        let fixed = [
            ("group.id", self.group.as_str()),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            // A reset by the client would skip or repeat records without a word.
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

/// librdkafka matches with the C library, where `\d` would silently mean `d`.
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
                // Only at the end of a class does it stand for itself.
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
    use super::posix;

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
