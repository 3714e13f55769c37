//! Turns a [`Connection`] into librdkafka's properties, and checks them.

use rdkafka::ClientConfig;
use rdkafka::client::{Client, DefaultClientContext};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use rdkafka::types::{RDKafkaConfRes, RDKafkaType};

use super::{Connection, Mechanism, Sasl};
use crate::{Error, Result};

/// The property that says how often a client runs `kinit`. With 0 it never does.
pub const KINIT_INTERVAL: &str = "sasl.kerberos.min.time.before.relogin";
/// Aliases of the properties that we set. If both names were set, either value could win.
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

/// The checked properties of a client. The user's properties override `defaults`, and may not name
/// one of `fixed`. It touches neither files nor the network.
pub fn client_config(
    connection: &Connection,
    kind: RDKafkaType,
    defaults: &[(&str, &str)],
    fixed: &[(&str, &str)],
) -> Result<ClientConfig> {
    let mut config = base_config(connection)?;
    config.extend(defaults.iter().chain(fixed).map(|&(key, value)| (key.into(), value.into())));
    for (typed, value) in &connection.properties {
        let key = canonical_name(typed);
        let refuse = |problem| Error::setting(&format!("properties.{typed}"), problem);
        let reserved = ["bootstrap.servers", "transactional.id", "plugin.library.paths"];
        if reserved.contains(&key) || fixed.iter().any(|(fixed, _)| *fixed == key) {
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

/// The properties that follow from the brokers, TLS and SASL.
fn base_config(connection: &Connection) -> Result<ClientConfig> {
    let is_address = |broker: &String| {
        let (host, port) = broker.trim().rsplit_once(':').unwrap_or_default();
        !host.is_empty() && !host.contains(['@', ' ']) && port.parse::<u16>().is_ok()
    };
    if connection.brokers.is_empty() || !connection.brokers.iter().all(is_address) {
        let problem = "give a list of `host:port`, as in [\"kafka1:9092\", \"kafka2:9092\"]";
        return Err(Error::setting("brokers", problem));
    }
    let mut config = ClientConfig::new();
    config.set_log_level(RDKafkaLogLevel::Debug);
    config.set("bootstrap.servers", connection.brokers.join(",")).set("client.id", "logweir");
    let login = if connection.sasl.is_some() { "sasl_" } else { "" };
    let transport = if connection.tls.is_some() { "ssl" } else { "plaintext" };
    config.set("security.protocol", [login, transport].concat());
    config.set("socket.keepalive.enable", "true");

    if let Some(tls) = &connection.tls {
        if let Some(path) = &tls.ca_file {
            config.set("ssl.ca.location", path.to_string_lossy());
        }
        if let Some(identity) = &tls.identity {
            config.set("ssl.certificate.location", identity.cert_file.to_string_lossy());
            config.set("ssl.key.location", identity.key_file.to_string_lossy());
        }
    }
    match &connection.sasl {
        Some(Sasl::Password { mechanism, user, password }) => {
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
            choose_kinit(connection, &mut config)?;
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

/// Replaces librdkafka's default `kinit` command, which needs a keytab and prints an error on its
/// first run.
fn choose_kinit(connection: &Connection, config: &mut ClientConfig) -> Result<()> {
    let has = |name: &str| connection.properties.contains_key(&format!("sasl.kerberos.{name}"));
    match (has("kinit.cmd"), has("keytab"), has("principal")) {
        (true, ..) => {}
        (false, true, true) => {
            let command = r#"kinit -k -t "%{sasl.kerberos.keytab}" "%{sasl.kerberos.principal}""#;
            config.set("sasl.kerberos.kinit.cmd", command);
        }
        (false, true, false) => {
            let problem = "a keytab needs the property `sasl.kerberos.principal` too";
            return Err(Error::setting("properties", problem));
        }
        // Another program keeps the ticket cache fresh.
        (false, false, _) => _ = config.set(KINIT_INTERVAL, "0"),
    }
    Ok(())
}

/// Resolves an alias, and drops the prefix `topic.` that librdkafka allows on any topic property.
fn canonical_name(typed: &str) -> &str {
    let is_global = |rest: &&str| rest.starts_with("metadata.") || *rest == "blacklist";
    let key = typed.strip_prefix("topic.").filter(|rest| !is_global(rest)).unwrap_or(typed);
    ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, name)| name)
}

/// Replaces librdkafka's error messages, since they repeat the value, which may be a secret.
fn check_property(key: &str, value: &str) -> Result<(), &'static str> {
    match ClientConfig::new().set(key, value).create_native_config() {
        Ok(_) => Ok(()),
        Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..)) => Err(
            "librdkafka has no such property; see its CONFIGURATION.md, since some of the Java client's names differ",
        ),
        Err(_) => Err("this build of librdkafka does not take the value; see its CONFIGURATION.md"),
    }
}

/// librdkafka finds conflicting properties only when it creates a client. So this creates one,
/// without the properties that would make it reach a broker or read a file.
fn check_combination(config: &ClientConfig, kind: RDKafkaType) -> Result<(), KafkaError> {
    let mut offline = config.clone();
    let needs_io = ["bootstrap.", "security.", "ssl.", "sasl.", "group.id"];
    for key in config.config_map().into_keys() {
        if needs_io.iter().any(|prefix| key.starts_with(prefix)) {
            offline.remove(key);
        }
    }
    Client::new(&offline, offline.create_native_config()?, kind, DefaultClientContext).map(drop)
}
