//! The interceptors that set one header without looking at the body.

use std::sync::OnceLock;

use logweir_sinks::common::Host;
use uuid::Uuid;

use super::{Incoming, Interceptor};

pub(super) struct SetHeader {
    pub name: String,
    pub value: HeaderValue,
    pub preserves_existing: bool,
}

pub(super) enum HeaderValue {
    /// The present time, in milliseconds since 1970.
    Time,
    Text(String),
    /// Looked up at the first event, since reading a configuration must not use the network.
    Host(Host, OnceLock<String>),
    Uuid {
        prefix: String,
    },
}

impl Interceptor for SetHeader {
    fn intercept(&self, event: &mut Incoming<'_>) -> bool {
        if !(self.preserves_existing && event.headers.get(&self.name).is_some()) {
            let mut set = |value: &str| event.headers.set(&self.name, value);
            match &self.value {
                HeaderValue::Time => {
                    set(itoa::Buffer::new().format(event.unix_nanos.div_euclid(1_000_000)))
                }
                HeaderValue::Text(text) => set(text),
                HeaderValue::Host(host, known) => set(known.get_or_init(|| host.look_up())),
                HeaderValue::Uuid { prefix } => set(&format!("{prefix}{}", Uuid::new_v4())),
            }
        }
        true
    }
}
