//! Checks what delivery needs, without writing a record or creating a topic.

use futures_lite::future::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::metadata::{Metadata, MetadataBroker, MetadataTopic};

use super::KafkaSink;
use crate::net::kafka::{self, CHECK_TIMEOUT, LastClientError, raw, usable_topic};
use crate::{BoxError, IT_WORKS};

type Admin = AdminClient<LastClientError>;

pub(super) fn run(sink: &KafkaSink) -> Result<String, BoxError> {
    let options = &sink.mapping.options;
    let client = kafka::metadata_client(&options.connection)?;
    let metadata = kafka::fetch_metadata(&options.connection, &client)?;
    let admin: Admin = sink.config.create_with_context(LastClientError::default())?;
    let name = sink.mapping.fixed_topic();
    let exists = |name: &&str| metadata.topics().iter().any(|topic| topic.name() == *name);
    let Some(name) = name.filter(exists) else {
        // Any broker may become a partition's leader, so each must be reachable.
        let mut creates_topics = false;
        for broker in metadata.brokers() {
            creates_topics |= auto_creates_topics(&admin, broker)?;
        }
        let caveat = match name {
            Some(name) if !creates_topics => return Err(kafka::no_such_topic(name)),
            Some(_) => "the topic does not exist yet, so they will be asked to create it",
            None => "events choose their topics, so none was tried",
        };
        return Ok(format!("the brokers answer; {caveat}"));
    };

    let topic = usable_topic(&metadata, name)?;
    if raw::may_write(client.client(), name, CHECK_TIMEOUT) == Some(false) {
        let advice = "allow it the operation Write";
        return Err(format!("this user may not write to the topic {name}; {advice}").into());
    }
    let count = topic.partitions().len();
    if let Some(partition) = options.partition.filter(|it| *it as usize >= count) {
        let advice = format!("give a `partition` below {count}");
        return Err(format!("the topic {name} has no partition {partition}; {advice}").into());
    }
    check_leaders(&admin, &metadata, topic)?;
    Ok(IT_WORKS.into())
}

fn check_leaders(
    admin: &Admin,
    metadata: &Metadata,
    topic: &MetadataTopic,
) -> Result<(), BoxError> {
    let leads = |broker: &&MetadataBroker| {
        topic.partitions().iter().any(|partition| partition.leader() == broker.id())
    };
    for broker in metadata.brokers().iter().filter(leads) {
        auto_creates_topics(admin, broker)?;
    }
    let name = topic.name();
    let wanted = setting(admin, ResourceSpecifier::Topic(name), "min.insync.replicas");
    let wanted: usize = wanted.ok().flatten().and_then(|text| text.parse().ok()).unwrap_or(1);
    for partition in topic.partitions() {
        // Kafka caps `min.insync.replicas` at the number of replicas.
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

/// Whether a broker creates topics on first use. Asking also checks the address that it advertises.
fn auto_creates_topics(admin: &Admin, broker: &MetadataBroker) -> Result<bool, BoxError> {
    let (id, host, port) = (broker.id(), broker.host(), broker.port());
    let creates = setting(admin, ResourceSpecifier::Broker(id), "auto.create.topics.enable");
    let creates = creates.map_err(|error| {
        format!(
            "broker {id} does not answer at {host}:{port} ({error}); check that it is up, and its `advertised.listeners`"
        )
    })?;
    Ok(creates.as_deref() == Some("true"))
}

/// A setting of a broker or a topic. `None` if the broker does not show it to this user.
fn setting(admin: &Admin, of: ResourceSpecifier<'_>, key: &str) -> KafkaResult<Option<String>> {
    let options = AdminOptions::new().request_timeout(Some(CHECK_TIMEOUT));
    let described = match block_on(admin.describe_configs([&of], &options)) {
        // Some services that speak Kafka's protocol lack this request.
        Err(KafkaError::AdminOp(Code::UnsupportedFeature)) => Vec::new(),
        described => described?,
    };
    Ok(described.iter().flatten().find_map(|settings| settings.get(key)?.value.clone()))
}
