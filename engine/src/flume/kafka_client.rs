//! Translates the properties of Kafka's Java client into librdkafka's, and into our own keys.

use super::properties::Properties;
use super::property::Property;
use super::table::Table;
use super::tls;

/// Properties that mean the same to librdkafka.
const SAME: &[&str] = &[
    "allow.auto.create.topics",
    "batch.size",
    "check.crcs",
    "client.id",
    "client.rack",
    "connections.max.idle.ms",
    "fetch.max.bytes",
    "fetch.min.bytes",
    "group.instance.id",
    "heartbeat.interval.ms",
    "isolation.level",
    "linger.ms",
    "max.partition.fetch.bytes",
    "max.poll.interval.ms",
    "metadata.max.age.ms",
    "reconnect.backoff.max.ms",
    "reconnect.backoff.ms",
    "retry.backoff.ms",
    "sasl.kerberos.service.name",
    "session.timeout.ms",
];

/// Properties that our delivery guarantees fix, that Flume sets itself, or that only tune Java.
const UNNEEDED: &[&str] = &[
    "acks",
    "auto.commit.interval.ms",
    "bootstrap.servers",
    "delivery.timeout.ms",
    "enable.auto.commit",
    "enable.idempotence",
    "key.deserializer",
    "key.serializer",
    "max.block.ms",
    "max.in.flight.requests.per.connection",
    "max.poll.records",
    "receive.buffer.bytes",
    "request.timeout.ms",
    "retries",
    "send.buffer.bytes",
    "ssl.keystore.password",
    "ssl.keystore.type",
    "ssl.truststore.password",
    "ssl.truststore.type",
    "value.deserializer",
    "value.serializer",
];

/// Properties that name Java classes which change what is written or who may connect.
const CLASSES: &[&str] = &[
    "interceptor.classes",
    "partitioner.class",
    "sasl.client.callback.handler.class",
    "sasl.login.callback.handler.class",
    "sasl.login.class",
];

/// Properties that become keys of the source or the sink, and are read there.
const READ_ELSEWHERE: &[&str] =
    &["auto.offset.reset", "buffer.memory", "compression.type", "group.id", "max.request.size"];

pub(super) fn add(props: &Properties<'_>, table: &mut Table) {
    add_security(props, table);
    props.unneeded(UNNEEDED);
    for name in SAME {
        table.set_in("properties", name, props.text(name));
    }
    table.set_in("properties", "fetch.wait.max.ms", props.text("fetch.max.wait.ms"));
    for class in CLASSES.iter().filter_map(|name| props.get(name)) {
        class.error("it names a Java class, which logweir cannot run; remove it");
    }
    let is_known = |name: &&str| READ_ELSEWHERE.contains(name) || props.was_asked(name);
    let others = props.names_after("").into_iter().filter(|name| !is_known(name));
    for other in others.filter_map(|name| props.verbatim(name)) {
        other.warn("logweir's Kafka client has no such property, so it is left out; if librdkafka has its like, convert the file and add that to `properties`");
    }
}

fn add_security(props: &Properties<'_>, table: &mut Table) {
    let protocols = [
        ("plaintext", (false, false)),
        ("ssl", (true, false)),
        ("sasl_plaintext", (false, true)),
        ("sasl_ssl", (true, true)),
    ];
    let (has_tls, has_sasl) = props.choice("security.protocol", &protocols).unwrap_or_default();
    if has_tls {
        add_tls(props, table);
    } else {
        props.unneeded(&["ssl.truststore.location", "ssl.keystore.location", "ssl.key.password"]);
    }
    if has_sasl {
        add_sasl(props, table);
    } else {
        props.unneeded(&["sasl.mechanism", "sasl.jaas.config"]);
    }
}

fn add_tls(props: &Properties<'_>, table: &mut Table) {
    table.set("tls", true);
    let is_pem = |key| props.get(key).is_some_and(|kind| kind.text.eq_ignore_ascii_case("pem"));
    if let Some(store) = tls::store(props, "ssl.truststore.location", "javax.net.ssl.trustStore") {
        let declared = is_pem("ssl.truststore.type").then(|| store.path());
        table.set_some("ca_file", declared.or_else(|| tls::trust_store(&store)));
    }
    if let Some(store) = tls::store(props, "ssl.keystore.location", "javax.net.ssl.keyStore") {
        let declared = is_pem("ssl.keystore.type").then(|| store.path());
        let file = declared.or_else(|| tls::key_store(&store));
        table.set_some("cert_file", file.clone());
        table.set_some("key_file", file);
    }
    table.set_in("properties", "ssl.key.password", props.verbatim("ssl.key.password"));
}

fn add_sasl(props: &Properties<'_>, table: &mut Table) {
    let mechanisms = ["plain", "scram-sha-256", "scram-sha-512", "gssapi"].map(|it| (it, it));
    let mechanism = props.choice("sasl.mechanism", &mechanisms).unwrap_or("gssapi");
    table.set_or("sasl", props.get("sasl.mechanism").map(|it| it.item(mechanism)), mechanism);
    let example = "the KafkaClient entry of the JAAS file, which is not read: org.apache.kafka.common.security.plain.PlainLoginModule required username=\"...\" password=\"...\";";
    let key = "sasl.jaas.config";
    let Some(mut login) = props.verbatim(key).or_else(|| props.missing(key, example)) else {
        return;
    };
    if !login.text.contains('=') {
        login.text = super::substitute::literal(&login.resolved().unwrap_or_default());
    }
    if mechanism == "gssapi" {
        let keytab = option(&login, "keyTab").map(|file| file.path());
        table.set_in("properties", "sasl.kerberos.keytab", keytab);
        table.set_in("properties", "sasl.kerberos.principal", option(&login, "principal"));
        if props.get("sasl.kerberos.service.name").is_none() {
            table.set_in("properties", "sasl.kerberos.service.name", option(&login, "serviceName"));
        }
        return;
    }
    match option(&login, "username").zip(option(&login, "password")) {
        Some((user, password)) => {
            table.set("user", user);
            table.set("password", password);
        }
        None => login.error("it needs a username=\"...\" and a password=\"...\""),
    }
}

/// The value of one `name=value` of a JAAS entry, in which a value may be quoted.
fn option<'a>(login: &Property<'a>, name: &str) -> Option<Property<'a>> {
    let mut rest = login.text.as_str();
    loop {
        let (before, after) = rest.split_once('=')?;
        let after = after.trim_start();
        let quote = after.chars().next().filter(|first| matches!(first, '"' | '\''));
        let (mut value, mut characters) =
            (String::new(), after[usize::from(quote.is_some())..].chars());
        while let Some(character) = characters.next() {
            match character {
                '\\' if quote.is_some() => value.extend(characters.next()),
                _ if quote == Some(character) => break,
                _ if quote.is_none() && (character.is_whitespace() || character == ';') => break,
                _ => value.push(character),
            }
        }
        if before.split_whitespace().last() == Some(name) {
            return Some(login.with_text(value));
        }
        rest = characters.as_str();
    }
}
