//! Flume's TLS keys. Java's key stores cannot be read, so the same keys take PEM files here.

use super::properties::Keys;
use super::property::Setting;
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

pub(super) fn is_pem(store: &Setting<'_>) -> bool {
    let name = store.peek().unwrap_or(store.text.clone()).to_lowercase();
    name.ends_with(".pem") || name.ends_with(".crt")
}

pub(super) fn key_store(store: &Setting<'_>) -> Option<Item> {
    is_pem(store).then(|| store.path()).or_else(|| store.refuse(
        "a Java key store cannot be read; run `keytool -importkeystore -srckeystore FILE -destkeystore keys.p12` and `openssl pkcs12 -in keys.p12 -nodes -out keys.pem`, and name keys.pem here",
    ))
}

pub(super) fn trust_store(store: &Setting<'_>) -> Option<Item> {
    is_pem(store).then(|| store.path()).or_else(|| store.refuse(
        "a Java trust store cannot be read; run `keytool -list -rfc -keystore FILE > ca.pem`, and name ca.pem here",
    ))
}

/// The store that `key` names, or else the JVM's own.
pub(super) fn store<'a>(keys: &'a Keys<'_>, key: &str, property: &str) -> Option<Setting<'a>> {
    let of_jvm = || {
        let text = super::substitute::literal(keys.agent.launch.property(property)?);
        Some(Setting { agent: keys.agent, place: &keys.place, text })
    };
    keys.get(key).or_else(of_jvm)
}

fn is_on(keys: &Keys<'_>) -> bool {
    let is_on = keys.first_of(&["ssl", "enableSSL"]).is_some_and(|switch| switch.flag());
    keys.unneeded(STORE_KEYS);
    if !is_on {
        keys.unneeded(&["keystore", "truststore", "trust-all-certs"]);
    }
    for choice in PROTOCOL_KEYS.iter().filter_map(|key| keys.get(key)) {
        choice.warn("this is left out: only TLS 1.2 and 1.3 are spoken, with modern ciphers");
    }
    is_on
}

pub(super) fn add_server(keys: &Keys<'_>, table: &mut Table) {
    if !is_on(keys) {
        return;
    }
    let store = store(keys, "keystore", "javax.net.ssl.keyStore");
    let file = store.or_else(|| keys.missing("keystore", "keys.pem")).and_then(|it| key_store(&it));
    table.set_some("tls.cert_file", file.clone());
    table.set_some("tls.key_file", file);
    for setting in keys.names_after("SslContextFactory.") {
        if let Some(setting) = keys.get(&format!("SslContextFactory.{setting}")) {
            setting.error("Jetty's TLS settings cannot be applied; remove it, convert the file, and see the key `tls` of listeners");
        }
    }
}

pub(super) fn add_client(keys: &Keys<'_>, table: &mut Table) {
    if !is_on(keys) {
        return;
    }
    table.set("tls", true);
    if let Some(switch) = keys.get("trust-all-certs").filter(Setting::flag) {
        switch.error("the server is always verified; remove this, and give `truststore` a PEM file with its certificate");
    }
    let store = store(keys, "truststore", "javax.net.ssl.trustStore");
    table.set_some("ca_file", store.and_then(|store| trust_store(&store)));
}
