//! Feeds a `kafka` source through a new topic and group on the configured brokers.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures_lite::future::block_on;
use logweir::sinks::kafka::{Connection, ValueFormat};
use logweir::sinks::net::kafka::{client_config, fetch_metadata, metadata_client};
use logweir::sinks::settings::Document;
use logweir::source::kafka::KafkaOptions;
use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::types::RDKafkaType;
use toml::Table;

use super::{Feed, FeedContext, Feeder, Signals};
use crate::Checker;
use crate::real::Agent;
use crate::real::fields::Fields;
use crate::real::sender::EVENTS_PER_REQUEST_MAX;

const PARTITIONS: u64 = 3;
const PAUSE_MILLIS_MAX: u64 = 10;
const TIMEOUT: Duration = Duration::from_secs(30);
/// The keys that every type of source has.
const SHARED_KEYS: [&str; 3] = ["type", "channel", "interceptors"];

#[derive(Debug)]
struct Kafka {
    connection: Connection,
    base_dir: PathBuf,
}

pub(super) fn adopt(table: &mut Table, _: u32, base_dir: &Path) -> Result<Arc<dyn Feed>> {
    let mut own = table.clone();
    own.retain(|key, _| !SHARED_KEYS.contains(&key));
    let (keys, file) = (own.to_string(), base_dir.join("the Kafka source"));
    let options = KafkaOptions::from_keys(&mut Document::parse(&keys, &file)?.top())?;
    ensure!(options.format == ValueFormat::Body, "the harness sends bare bodies; remove `format`");
    Ok(Arc::new(Kafka { connection: options.connection, base_dir: base_dir.into() }))
}

impl Feed for Kafka {
    fn start<'a>(
        &self,
        table: &mut Table,
        run: FeedContext<'_, 'a>,
    ) -> Result<Vec<Box<dyn Feeder + 'a>>> {
        let topic = format!("logweir-crashtest-{}", run.name);
        self.redirect(table, &topic);
        metadata_client(&self.connection)
            .and_then(|client| fetch_metadata(&self.connection, &client))
            .map_err(|error| anyhow!(error))?;

        let defaults = [("enable.idempotence", "true"), ("message.timeout.ms", "60000")];
        let config =
            client_config(&self.connection, RDKafkaType::RD_KAFKA_PRODUCER, &defaults, &[])?;
        let admin: AdminClient<_> = config.create()?;
        let producer = config.create_with_context(LastFailure::default())?;
        let new = NewTopic::new(&topic, PARTITIONS as i32, TopicReplication::Fixed(-1));
        for created in block_on(admin.create_topics([&new], &admin_options()))? {
            created.map_err(|(_, code)| anyhow!("cannot create the topic {topic}: {code}"))?;
        }
        let FeedContext { checker, fields, random, .. } = run;
        Ok(vec![Box::new(Publisher { topic, admin, producer, checker, fields, random })])
    }

    fn is_pulled(&self) -> bool {
        true
    }

    fn load_time(&self) -> Duration {
        Duration::from_millis(600)
    }
}

impl Kafka {
    fn redirect(&self, table: &mut Table, name: &str) {
        table.remove("topic_pattern");
        for (key, value) in [("topics", name), ("group", name), ("start", "earliest")] {
            table.insert(key.into(), value.into());
        }
        for key in ["ca_file", "cert_file", "key_file"] {
            if let Some(path) = crate::real::setup::value(table, key) {
                table.insert(key.into(), self.base_dir.join(path).display().to_string().into());
            }
        }
        // A static member gets its partitions back without waiting for the killed process's session
        // timeout.
        let properties = table.entry("properties").or_insert(Table::new().into());
        if let Some(properties) = properties.as_table_mut() {
            properties.insert("group.instance.id".into(), name.into());
        }
    }
}

fn admin_options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(TIMEOUT)).operation_timeout(Some(TIMEOUT))
}

#[derive(Default)]
struct LastFailure(Mutex<Option<KafkaError>>);

impl ClientContext for LastFailure {}

impl ProducerContext for LastFailure {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            *self.0.lock() = Some(error.clone());
        }
    }
}

/// Deletes its topic when dropped, and with it the group's offsets.
struct Publisher<'a> {
    topic: String,
    admin: AdminClient<DefaultClientContext>,
    producer: BaseProducer<LastFailure>,
    checker: &'a Mutex<Checker>,
    fields: &'a Fields,
    random: fastrand::Rng,
}

impl Publisher<'_> {
    fn send(&mut self, count: u64) -> Result<Range<u64>> {
        let ids = self.checker.lock().next_ids(count);
        for (line, id) in self.fields.lines(ids.clone()).lines().zip(ids.clone()) {
            let record = BaseRecord::<(), _>::to(&self.topic).partition((id % PARTITIONS) as i32);
            self.producer.send(record.payload(line)).map_err(|(error, _)| error)?;
        }
        while self.producer.in_flight_count() > 0 {
            self.producer.poll(Duration::from_millis(1));
        }
        let stored = self.producer.context().0.lock().take().map_or(Ok(()), Err);
        stored.with_context(|| format!("cannot produce to {}", self.topic))?;
        self.checker.lock().acknowledged(ids.clone());
        Ok(ids)
    }
}

impl Feeder for Publisher<'_> {
    fn connect(&mut self, agent: &mut Agent) -> Result<()> {
        agent.wait_for_words(&format!("takes {PARTITIONS} partitions"))
    }

    fn keep_sending(&mut self, signals: &Signals) -> Result<()> {
        while !signals.is_over.load(Ordering::SeqCst) {
            let count = self.random.u64(1..=EVENTS_PER_REQUEST_MAX);
            self.send(count)?;
            signals.was_acknowledged.store(true, Ordering::SeqCst);
            thread::sleep(Duration::from_millis(self.random.u64(..PAUSE_MILLIS_MAX)));
        }
        Ok(())
    }

    fn finish(&mut self, _: Duration) -> Result<Range<u64>> {
        self.send(2)
    }
}

impl Drop for Publisher<'_> {
    fn drop(&mut self) {
        _ = block_on(self.admin.delete_topics(&[&self.topic], &admin_options()));
    }
}
