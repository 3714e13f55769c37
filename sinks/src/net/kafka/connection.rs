//! How to reach a cluster, as librdkafka's properties.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::client::{Client, DefaultClientContext};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::metadata::{Metadata, MetadataTopic};
use rdkafka::types::{RDKafkaConfRes, RDKafkaType};
use rdkafka::{ClientConfig, ClientContext};

use crate::{BoxError, Error, Result, Secret, TlsOptions};

pub(crate) const TRY_TIMEOUT: Duration = Duration::from_secs(10);
/// The property that says how often a client runs `kinit`. With 0 it never does.
#[doc(hidden)]
pub const KINIT_INTERVAL: &str = "sasl.kerberos.min.time.before.relogin";
/// Second names of properties that we set. With both names set, chance would pick the value.
const ALIASES: [(&str, &str); 9] = [
    ("metadata.broker.list", "bootstrap.servers"),
    ("sasl.mechanisms", "sasl.mechanism"),
    ("compression.codec", "compression.type"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("request.required.acks", "acks"),
    ("message.send.max.retries", "retries"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("auto.commit.enable", "enable.auto.commit"),
    ("max.in.flight.requests.per.connection", "max.in.flight"),
];

/// Where a cluster is, and how to log in to it.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Connection {
    /// Each is `host:port`. One that answers is enough to find the others.
    pub brokers: Vec<String>,
    /// Default: no encryption.
    pub tls: Option<TlsOptions>,
    /// Default: no login.
    pub sasl: Option<Sasl>,
    /// Further properties of librdkafka. Those that the guarantees rest on are refused.
    pub properties: BTreeMap<String, Secret>,
}

/// A way to log in.
#[derive(Debug, Clone)]
pub enum Sasl {
    /// With a user's name and password.
    Password(Mechanism, String, Secret),
    /// With Kerberos, as the `sasl.kerberos.*` properties say. It needs the feature `kafka-gssapi`.
    Gssapi,
}

/// How a password is proved.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is the SASL mechanism of that name")]
pub enum Mechanism {
    Plain,
    ScramSha256,
    ScramSha512,
}

impl Connection {
    /// A connection without encryption or login.
    pub fn new(brokers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { brokers: brokers.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// The checked properties of a client. The user's override `defaults`, and may not name one of
    /// `fixed`. It touches neither files nor the network.
    #[doc(hidden)]
    pub fn client_config(
        &self,
        kind: RDKafkaType,
        defaults: &[(&str, &str)],
        fixed: &[(&str, &str)],
    ) -> Result<ClientConfig> {
        let mut config = self.own_config()?;
        config.extend(defaults.iter().chain(fixed).map(|&(key, value)| (key.into(), value.into())));
        for (typed, value) in &self.properties {
            let key = usual_name(typed);
            let refuse = |problem| Error::setting(&format!("properties.{typed}"), problem);
            let is_ours = ["bootstrap.servers", "transactional.id", "plugin.library.paths"];
            if is_ours.contains(&key) || fixed.iter().any(|(fixed, _)| *fixed == key) {
                return Err(refuse(
                    "logweir's guarantees rest on it, or it has a key of its own; remove it",
                ));
            }
            check_property(key, value.expose()).map_err(refuse)?;
            config.set(key, value.expose());
        }
        check_combination(&config, kind).map_err(|error| Error::setting("properties", error))?;
        Ok(config)
    }

    fn own_config(&self) -> Result<ClientConfig> {
        let is_address = |broker: &String| {
            let (host, port) = broker.trim().rsplit_once(':').unwrap_or_default();
            !host.is_empty() && !host.contains(['@', ' ']) && port.parse::<u16>().is_ok()
        };
        if self.brokers.is_empty() || !self.brokers.iter().all(is_address) {
            let problem = "give a list of `host:port`, as in [\"kafka1:9092\", \"kafka2:9092\"]";
            return Err(Error::setting("brokers", problem));
        }
        let mut config = ClientConfig::new();
        config.set_log_level(RDKafkaLogLevel::Debug);
        config.set("bootstrap.servers", self.brokers.join(",")).set("client.id", "logweir");
        let login = if self.sasl.is_some() { "sasl_" } else { "" };
        let transport = if self.tls.is_some() { "ssl" } else { "plaintext" };
        config.set("security.protocol", [login, transport].concat());
        config.set("socket.keepalive.enable", "true");

        let mut set_path = |key, path: &Path| _ = config.set(key, path.to_string_lossy());
        if let Some(tls) = &self.tls {
            tls.ca_file.iter().for_each(|path| set_path("ssl.ca.location", path));
            if let Some(identity) = &tls.identity {
                set_path("ssl.certificate.location", &identity.cert_file);
                set_path("ssl.key.location", &identity.key_file);
            }
        }
        match &self.sasl {
            Some(Sasl::Password(mechanism, user, password)) => {
                let mechanism = match mechanism {
                    Mechanism::Plain => "PLAIN",
                    Mechanism::ScramSha256 => "SCRAM-SHA-256",
                    Mechanism::ScramSha512 => "SCRAM-SHA-512",
                };
                config.set("sasl.mechanism", mechanism).set("sasl.username", user);
                config.set("sasl.password", password.expose());
            }
            Some(Sasl::Gssapi) if cfg!(feature = "kafka-gssapi") => {
                config.set("sasl.mechanism", "GSSAPI");
                self.choose_kinit(&mut config)?;
            }
            Some(Sasl::Gssapi) => {
                let problem =
                    "this build has no Kerberos for Kafka; build with `--features kafka-gssapi`";
                return Err(Error::setting("sasl", problem));
            }
            None => {}
        }
        Ok(config)
    }

    /// librdkafka's own command cannot do without a keytab, and complains on the first run.
    fn choose_kinit(&self, config: &mut ClientConfig) -> Result<()> {
        let has = |name: &str| self.properties.contains_key(&format!("sasl.kerberos.{name}"));
        match (has("kinit.cmd"), has("keytab"), has("principal")) {
            (true, ..) => {}
            (false, true, true) => {
                let command =
                    r#"kinit -k -t "%{sasl.kerberos.keytab}" "%{sasl.kerberos.principal}""#;
                config.set("sasl.kerberos.kinit.cmd", command);
            }
            (false, true, false) => {
                let problem = "a keytab needs the property `sasl.kerberos.principal` too";
                return Err(Error::setting("properties", problem));
            }
            // Someone else keeps a ticket in the cache.
            (false, false, _) => _ = config.set(KINIT_INTERVAL, "0"),
        }
        Ok(())
    }

    /// Asks whether the brokers answer, take the credentials and have these topics.
    pub fn try_topics(&self, topics: &[String]) -> Result<(), BoxError> {
        let metadata = self.survey(&self.onlooker()?)?;
        topics.iter().try_for_each(|name| usable_topic(&metadata, name).map(drop))
    }

    /// A client that is in no group and creates no topic.
    pub(crate) fn onlooker(&self) -> Result<BaseConsumer<Complaints>, BoxError> {
        let mut config = self.client_config(RDKafkaType::RD_KAFKA_CONSUMER, &[], &[])?;
        config.set("allow.auto.create.topics", "false");
        Ok(config.create_with_context(Complaints::default())?)
    }

    /// The brokers, and the topics that the user may see. The error says why none answers.
    #[doc(hidden)]
    pub fn survey(&self, client: &BaseConsumer<Complaints>) -> Result<Metadata, BoxError> {
        let metadata = client.fetch_metadata(None, TRY_TIMEOUT);
        metadata.map_err(|_| self.no_answer(Complaints::gather(client)).into())
    }

    /// Says that the brokers are silent, and why if the client knows.
    #[doc(hidden)]
    pub fn no_answer(&self, complaints: &Complaints) -> String {
        let cause = complaints.latest().map(|cause| format!(" ({cause})")).unwrap_or_default();
        let advice = if cause.contains("No worthy mechs") {
            "; install Cyrus SASL's GSSAPI module, which Debian calls libsasl2-modules-gssapi-mit"
        } else {
            ""
        };
        format!("Kafka at {} does not answer{cause}{advice}", self.brokers.join(", "))
    }
}

/// The topic of this name, if it exists and all of its partitions have a leader.
#[doc(hidden)]
pub fn usable_topic<'a>(metadata: &'a Metadata, name: &str) -> Result<&'a MetadataTopic, BoxError> {
    let topic = metadata.topics().iter().find(|topic| topic.name() == name);
    let topic = topic
        .ok_or_else(|| format!("the topic {name} does not exist, or this user may not see it"))?;
    match topic.partitions().iter().find(|partition| partition.leader() < 0) {
        Some(partition) => Err(format!(
            "Kafka has no leader for {name}/{}, so bring back a broker with a replica",
            partition.id()
        )
        .into()),
        None => Ok(topic),
    }
}

/// librdkafka also knows each property of topics with `topic.` before it.
fn usual_name(typed: &str) -> &str {
    let is_global = |rest: &&str| rest.starts_with("metadata.") || *rest == "blacklist";
    let key = typed.strip_prefix("topic.").filter(|rest| !is_global(rest)).unwrap_or(typed);
    ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, usual)| usual)
}

/// librdkafka's own messages repeat the value, which may be a secret.
fn check_property(key: &str, value: &str) -> Result<(), &'static str> {
    match ClientConfig::new().set(key, value).create_native_config() {
        Ok(_) => Ok(()),
        Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..)) => Err(
            "librdkafka has no such property; see its CONFIGURATION.md, since some of the Java client's names differ",
        ),
        Err(_) => Err("this build of librdkafka does not take the value; see its CONFIGURATION.md"),
    }
}

/// Only a new client compares its properties. This one has no broker to reach and no file to read.
fn check_combination(config: &ClientConfig, kind: RDKafkaType) -> Result<(), KafkaError> {
    let mut offline = config.clone();
    let outward = ["bootstrap.", "security.", "ssl.", "sasl.", "group.id"];
    for key in config.config_map().into_keys() {
        if outward.iter().any(|prefix| key.starts_with(prefix)) {
            offline.remove(key);
        }
    }
    Client::new(&offline, offline.create_native_config()?, kind, DefaultClientContext).map(drop)
}

/// Keeps a client's latest error, so that a lasting failure is one line and not one for each try.
#[doc(hidden)]
#[derive(Debug, Default)]
pub struct Complaints(Mutex<Option<String>>);

impl Complaints {
    pub fn latest(&self) -> Option<String> {
        self.0.lock().clone()
    }

    /// The complaints of a client that nothing else polls. They arrive only as events.
    pub fn gather(client: &BaseConsumer<Self>) -> &Self {
        (0..100).for_each(|_| _ = client.poll(Duration::ZERO));
        client.context()
    }

    pub fn forget(&self) {
        *self.0.lock() = None;
    }

    /// Whether a log line says that a connection failed. Once a cluster has been reached, the
    /// client may raise no error for that.
    pub fn is_failure(facility: &str) -> bool {
        facility == "FAIL"
    }

    /// Leaves out what differs from try to try.
    fn note(&self, reason: &str) {
        let reason = reason
            .strip_prefix("[thrd:")
            .and_then(|it| it.split_once("]: "))
            .map_or(reason, |(_, rest)| rest);
        *self.0.lock() = reason.split(" (after ").next().map(Into::into);
    }
}

impl ClientContext for Complaints {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka: {facility} {message}");
        if Self::is_failure(facility) {
            self.note(message);
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        // That one follows the errors that say why.
        if self.latest().is_none() || error.rdkafka_error_code() != Some(Code::AllBrokersDown) {
            self.note(reason);
        }
    }
}

impl ConsumerContext for Complaints {}
