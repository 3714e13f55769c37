//! Checks all that reading needs, but does not join the group, which would cause a rebalance.

use std::time::Duration;

use fancy_regex::Regex;
use logweir_sinks::BoxError;
use logweir_sinks::net::kafka::{LastClientError, fetch_metadata, usable_topic};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::metadata::Metadata;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::partitions::{ByPartition, PartitionCursor, cursors_of, each, partitions_of, put};
use super::probe::LeaderProbe;
use super::{KafkaOptions, KafkaSource, Topics};
use crate::source::CancellationToken;

const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn run(KafkaSource { options, config }: &KafkaSource) -> Result<(), BoxError> {
    let client: BaseConsumer<LastClientError> = config
        .clone()
        .remove("group.instance.id")
        .create_with_context(LastClientError::default())?;
    let metadata = fetch_metadata(&options.connection, &client)?;
    let mut leaders = ByPartition::new();
    for name in topic_names(options, config, &metadata)? {
        for partition in usable_topic(&metadata, name)?.partitions() {
            put(&mut leaders, name, partition.id(), partition.leader());
        }
    }
    check_group(&client, &options.group, &leaders)?;

    let mut probe = LeaderProbe::new(config, &leaders, TIMEOUT)?;
    let mut newest = ByPartition::new();
    for (topic, partition, (oldest, end)) in each(&probe.ranges()?) {
        let offset = oldest.offset.max(end.offset - 1);
        put(&mut newest, topic, partition, PartitionCursor { offset, epoch: None });
    }
    if probe.failure.is_none() {
        probe.fetch_first(&newest, &CancellationToken::new())?;
    }
    probe.failure.map_or(Ok(()), |failure| Err(failure.into()))
}

fn topic_names<'a>(
    options: &'a KafkaOptions,
    config: &ClientConfig,
    metadata: &'a Metadata,
) -> Result<Vec<&'a str>, BoxError> {
    let pattern = match &options.topics {
        Topics::Named(names) => return Ok(names.iter().map(String::as_str).collect()),
        Topics::Pattern(pattern) => pattern,
    };
    let whole = Regex::new(&format!("^(?:{pattern})$"))?;
    let blacklist = config.get("topic.blacklist").unwrap_or_default().split_terminator(',');
    let blacklist = Vec::from_iter(blacklist.filter_map(|pattern| Regex::new(pattern).ok()));
    let names = metadata.topics().iter().map(|topic| topic.name());
    let is_read = |name: &&str| {
        let matches = |pattern: &Regex| pattern.is_match(name).unwrap_or(false);
        options.reads(name) && matches(&whole) && !blacklist.iter().any(matches)
    };
    let names = Vec::from_iter(names.filter(is_read));
    if names.is_empty() {
        return Err(format!("no topic that this user may see matches {pattern}").into());
    }
    Ok(names)
}

fn check_group(
    client: &BaseConsumer<LastClientError>,
    group: &str,
    partitions: &ByPartition<i32>,
) -> Result<(), BoxError> {
    let forbidden =
        || format!("this user may not join the group {group}; allow it the operation Read").into();
    let committed = client.committed_offsets(partitions_of(partitions), TIMEOUT);
    if let Err(error) = committed.and_then(cursors_of) {
        let cause = LastClientError::poll(client).get().unwrap_or_else(|| error.to_string());
        let is_forbidden = error.rdkafka_error_code() == Some(Code::GroupAuthorizationFailed)
            || cause.contains("Group authorization failed");
        let unreadable = || format!("cannot read the offsets of the group {group}: {cause}");
        return Err(if is_forbidden { forbidden() } else { unreadable().into() });
    }
    // A commit needs the same permission as joining. The broker checks the permission first, and then
    // refuses this partition, which does not exist. So nothing is committed.
    let mut nowhere = TopicPartitionList::new();
    if let Some(topic) = partitions.keys().next() {
        nowhere.add_partition_offset(topic, i32::MAX, Offset::Offset(0))?;
    }
    let refusal = client.commit(&nowhere, CommitMode::Sync).err();
    match refusal.and_then(|error| error.rdkafka_error_code()) {
        Some(Code::GroupAuthorizationFailed) => Err(forbidden()),
        _ => Ok(()),
    }
}
