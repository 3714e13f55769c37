//! Tries what delivery takes, short of writing a record or creating a topic.

use futures_lite::future::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::metadata::{Metadata, MetadataBroker, MetadataTopic};

use super::KafkaSink;
use crate::BoxError;
use crate::net::kafka::{self, CHECK_TIMEOUT, LastClientError, raw, usable_topic};

type Admin = AdminClient<LastClientError>;

pub(super) fn run(sink: &KafkaSink) -> Result<Option<&'static str>, BoxError> {
    let client = kafka::metadata_client(&sink.options.connection)?;
    let metadata = kafka::fetch_metadata(&sink.options.connection, &client)?;
    let admin: Admin = sink.config.create_with_context(LastClientError::default())?;
    let name = sink.mapping.fixed_topic();
    let exists = |name: &&str| metadata.topics().iter().any(|topic| topic.name() == *name);
    let Some(name) = name.filter(exists) else {
        // Any broker may come to lead a partition.
        let mut creates_topics = false;
        for broker in metadata.brokers() {
            creates_topics |= reach(&admin, broker)?;
        }
        return match name {
            Some(name) if !creates_topics => usable_topic(&metadata, name).map(|_| None),
            Some(_) => Ok(Some("the topic does not exist yet, so they will be asked to create it")),
            None => Ok(Some("events choose their topics, so none was tried")),
        };
    };

    let topic = usable_topic(&metadata, name)?;
    if raw::may_write(client.client(), name, CHECK_TIMEOUT) == Some(false) {
        let advice = "allow it the operation Write";
        return Err(format!("this user may not write to the topic {name}; {advice}").into());
    }
    let count = topic.partitions().len();
    if let Some(partition) = sink.options.partition.filter(|it| *it as usize >= count) {
        let advice = format!("give a `partition` below {count}");
        return Err(format!("the topic {name} has no partition {partition}; {advice}").into());
    }
    try_leaders(&admin, &metadata, topic).map(|()| None)
}

fn try_leaders(admin: &Admin, metadata: &Metadata, topic: &MetadataTopic) -> Result<(), BoxError> {
    let leads = |broker: &&MetadataBroker| {
        topic.partitions().iter().any(|partition| partition.leader() == broker.id())
    };
    for broker in metadata.brokers().iter().filter(leads) {
        reach(admin, broker)?;
    }
    let name = topic.name();
    let wanted = setting(admin, ResourceSpecifier::Topic(name), "min.insync.replicas");
    let wanted: usize = wanted.ok().flatten().and_then(|text| text.parse().ok()).unwrap_or(1);
    for partition in topic.partitions() {
        // Kafka asks for no more replicas than there are.
        let (in_sync, wanted) = (partition.isr().len(), wanted.min(partition.replicas().len()));
        if in_sync < wanted {
            return Err(format!(
                "{name}/{} has {in_sync} of the {wanted} replicas in sync that its `min.insync.replicas` asks for; bring the others back",
                partition.id()
            )
            .into());
        }
    }
    Ok(())
}

/// Asks a broker, at the address that it advertises, whether it creates topics on first use.
fn reach(admin: &Admin, broker: &MetadataBroker) -> Result<bool, BoxError> {
    let (id, host, port) = (broker.id(), broker.host(), broker.port());
    let creates = setting(admin, ResourceSpecifier::Broker(id), "auto.create.topics.enable");
    let creates = creates.map_err(|error| {
        format!(
            "broker {id} does not answer at {host}:{port} ({error}); check that it is up, and its `advertised.listeners`"
        )
    })?;
    Ok(creates.as_deref() == Some("true"))
}

/// `None` if the broker does not tell this user.
fn setting(admin: &Admin, of: ResourceSpecifier<'_>, key: &str) -> KafkaResult<Option<String>> {
    let options = AdminOptions::new().request_timeout(Some(CHECK_TIMEOUT));
    let described = match block_on(admin.describe_configs([&of], &options)) {
        // Some services that speak Kafka's protocol lack this request.
        Err(KafkaError::AdminOp(Code::UnsupportedFeature)) => Vec::new(),
        described => described?,
    };
    Ok(described.iter().flatten().find_map(|settings| settings.get(key)?.value.clone()))
}
