//! Flume's TLS properties. Java's key stores cannot be read, so these take PEM files instead.

use super::properties::Properties;
use super::property::Property;
use super::table::{Item, Table};

const STORE_KEYS: &[&str] = &[
    "keystore-password",
    "keystorePassword",
    "keystore-type",
    "truststore-password",
    "truststore-type",
];
const PROTOCOL_KEYS: [&str; 5] = [
    "exclude-protocols",
    "excludeProtocols",
    "include-protocols",
    "exclude-cipher-suites",
    "include-cipher-suites",
];

/// The store's path if its name is that of a PEM file, or else the error `advice`.
fn pem_path(store: &Property<'_>, advice: &str) -> Option<Item> {
    let name = store.peek().unwrap_or(store.text.clone()).to_lowercase();
    let is_pem = name.ends_with(".pem") || name.ends_with(".crt");
    if is_pem { Some(store.path()) } else { store.refuse(advice) }
}

pub(super) fn key_store(store: &Property<'_>) -> Option<Item> {
    let advice = "a Java key store cannot be read; run `keytool -importkeystore -srckeystore FILE -destkeystore keys.p12` and `openssl pkcs12 -in keys.p12 -nodes -out keys.pem`, and name keys.pem here";
    pem_path(store, advice)
}

pub(super) fn trust_store(store: &Property<'_>) -> Option<Item> {
    let advice = "a Java trust store cannot be read; run `keytool -list -rfc -keystore FILE > ca.pem`, and name ca.pem here";
    pem_path(store, advice)
}

/// The store that `key` names, or else the JVM's own.
pub(super) fn store<'a>(
    props: &'a Properties<'_>,
    key: &str,
    property: &str,
) -> Option<Property<'a>> {
    let of_jvm = || {
        let text = super::substitute::literal(props.agent.launch.property(property)?);
        Some(Property { agent: props.agent, location: &props.location, text })
    };
    props.get(key).or_else(of_jvm)
}

fn is_on(props: &Properties<'_>) -> bool {
    let is_on = props.first_of(&["ssl", "enableSSL"]).is_some_and(|switch| switch.flag());
    props.unneeded(STORE_KEYS);
    if !is_on {
        props.unneeded(&["keystore", "truststore", "trust-all-certs"]);
    }
    for choice in PROTOCOL_KEYS.iter().filter_map(|key| props.get(key)) {
        choice.warn("this is left out: only TLS 1.2 and 1.3 are spoken, with modern ciphers");
    }
    is_on
}

pub(super) fn add_server(props: &Properties<'_>, table: &mut Table) {
    if !is_on(props) {
        return;
    }
    let store = store(props, "keystore", "javax.net.ssl.keyStore");
    let file =
        store.or_else(|| props.missing("keystore", "keys.pem")).and_then(|it| key_store(&it));
    table.set_some("tls.cert_file", file.clone());
    table.set_some("tls.key_file", file);
    for name in props.names_after("SslContextFactory.") {
        if let Some(property) = props.get(&format!("SslContextFactory.{name}")) {
            property.error("Jetty's TLS settings cannot be applied; remove it, convert the file, and see the key `tls` of listeners");
        }
    }
}

pub(super) fn add_client(props: &Properties<'_>, table: &mut Table) {
    if !is_on(props) {
        return;
    }
    table.set("tls", true);
    if let Some(switch) = props.get("trust-all-certs").filter(Property::flag) {
        switch.error("the server is always verified; remove this, and give `truststore` a PEM file with its certificate");
    }
    let store = store(props, "truststore", "javax.net.ssl.trustStore");
    table.set_some("ca_file", store.and_then(|store| trust_store(&store)));
}
