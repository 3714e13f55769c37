//! The keys of `[admin]`.

use logweir_sinks::settings::{Section, values};

use super::{AdminOptions, MetricsFormat};
use crate::{Result, listener};

#[derive(Debug, Clone)]
pub(crate) struct ConfiguredAdmin {
    pub listen: String,
    pub options: AdminOptions,
    /// A hash of all its keys and values.
    pub fingerprint: u64,
}

impl ConfiguredAdmin {
    pub(crate) fn url(&self) -> String {
        format!("{}://{}", self.options.scheme(), self.listen)
    }
}

pub(crate) fn read(table: &mut Section<'_>) -> Result<ConfiguredAdmin> {
    let listen = table.value("listen", values::address)?.unwrap_or("127.0.0.1:9640".into());
    let mut options = AdminOptions::default();
    let formats = [("prometheus", MetricsFormat::Prometheus), ("flume", MetricsFormat::Flume)];
    table.set("metrics", &mut options.metrics, |text| values::choice(text, &formats))?;
    options.token = listener::keys::token(table)?;
    listener::keys::read(table, &mut options.listener)?;
    table.finish()?;
    Ok(ConfiguredAdmin { listen, options, fingerprint: table.fingerprint() })
}
