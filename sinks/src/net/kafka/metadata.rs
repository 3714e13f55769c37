//! Checks of topics: their names, and what the cluster's metadata says about them.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::metadata::{Metadata, MetadataTopic};
use rdkafka::types::RDKafkaType;

use super::{Connection, LastClientError, client_config};
use crate::BoxError;
use crate::common::error::excerpt;

/// The deadline of each request of a check.
pub(crate) const CHECK_TIMEOUT: Duration = Duration::from_secs(10);

/// Fails if Kafka does not allow a topic of this name.
pub fn check_topic(name: &str) -> Result<(), BoxError> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if (1..=249).contains(&name.len()) && name.bytes().all(is_legal) && !matches!(name, "." | "..")
    {
        return Ok(());
    }
    let rule = "1 to 249 of a-z, A-Z, 0-9, `.`, `_` and `-`";
    Err(format!("{} is no topic's name, which has {rule}", excerpt(name.as_bytes())).into())
}

/// A client for [`fetch_metadata`], which joins no group and creates no topic.
pub fn metadata_client(connection: &Connection) -> Result<BaseConsumer<LastClientError>, BoxError> {
    let mut config = client_config(connection, RDKafkaType::RD_KAFKA_CONSUMER, &[], &[])?;
    config.set("allow.auto.create.topics", "false");
    Ok(config.create_with_context(LastClientError::default())?)
}

/// The brokers, and the topics that the user may see. The error says why no broker answers.
pub fn fetch_metadata(
    connection: &Connection,
    client: &BaseConsumer<LastClientError>,
) -> Result<Metadata, BoxError> {
    let metadata = client.fetch_metadata(None, CHECK_TIMEOUT);
    metadata.map_err(|_| LastClientError::poll(client).explain_silence(connection).into())
}

pub(crate) fn no_such_topic(name: &str) -> BoxError {
    format!("the topic {name} does not exist, or this user may not see it").into()
}

/// The topic of this name, if it exists and all of its partitions have a leader.
pub fn usable_topic<'a>(metadata: &'a Metadata, name: &str) -> Result<&'a MetadataTopic, BoxError> {
    let topic = metadata.topics().iter().find(|topic| topic.name() == name);
    let topic = topic.ok_or_else(|| no_such_topic(name))?;
    if let Some(partition) = topic.partitions().iter().find(|partition| partition.leader() < 0) {
        let (id, advice) = (partition.id(), "bring back a broker with a replica");
        return Err(format!("Kafka has no leader for {name}/{id}, so {advice}").into());
    }
    Ok(topic)
}
