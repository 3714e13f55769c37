//! The options that say where a cluster is, and how to log in to it.

use std::collections::BTreeMap;

use crate::{Secret, TlsOptions};

/// Where a Kafka cluster is, and how to log in to it.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Connection {
    /// The bootstrap brokers, each as `host:port`. One that answers is enough to find the others.
    pub brokers: Vec<String>,
    /// The files for TLS. Default: no encryption.
    pub tls: Option<TlsOptions>,
    /// How to log in. Default: no login.
    pub sasl: Option<Sasl>,
    /// Further properties of librdkafka. Those that logweir's guarantees depend on are refused.
    pub properties: BTreeMap<String, Secret>,
}

/// A way to log in to Kafka.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Sasl {
    /// With a user's name and password.
    Password {
        /// How the password is proved.
        mechanism: Mechanism,
        /// The user's name.
        user: String,
        /// The user's password.
        password: Secret,
    },
    /// With Kerberos, as the `sasl.kerberos.*` properties say. It needs the feature `kafka-gssapi`.
    Gssapi,
}

/// The SASL mechanism by which a password is proved.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is the SASL mechanism of that name")]
pub enum Mechanism {
    Plain,
    ScramSha256,
    ScramSha512,
}

impl Connection {
    /// A connection to these bootstrap brokers, without encryption or login.
    pub fn new(brokers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { brokers: brokers.into_iter().map(Into::into).collect(), ..Self::default() }
    }
}
