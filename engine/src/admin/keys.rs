//! The keys of `[admin]`.

use std::sync::Arc;

use logweir_sinks::settings::{Section, values};

use super::{AdminOptions, AdminServer, MetricsFormat, Serving};
use crate::source::{AnySource, SourceSettings};
use crate::{Result, listener};

#[derive(Debug)]
struct Admin {
    listen: String,
    options: AdminOptions,
}

impl SourceSettings for Admin {
    fn origin(&self) -> String {
        let scheme = if self.options.listener.tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{}", self.listen)
    }

    fn open(&self) -> Result<AnySource> {
        Ok(AnySource::new(Serving(AdminServer::bind(&self.listen, self.options.clone())?)))
    }
}

pub(crate) fn read(table: &mut Section<'_>) -> Result<Arc<dyn SourceSettings>> {
    let mut admin = Admin { listen: "127.0.0.1:9640".into(), options: AdminOptions::default() };
    table.set("listen", &mut admin.listen, values::address)?;
    table.set("metrics", &mut admin.options.metrics, |text| {
        use MetricsFormat::{Flume, Prometheus};
        values::choice(text, &[("prometheus", Prometheus), ("flume", Flume)])
    })?;
    admin.options.token = listener::keys::token(table)?;
    listener::keys::read(table, &mut admin.options.listener)?;
    table.finish()?;
    Ok(Arc::new(admin))
}
