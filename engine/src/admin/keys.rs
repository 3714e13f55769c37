//! The keys of `[admin]`.

use std::path::Path;
use std::sync::Arc;

use super::section::Section;
use super::sources::SourceSettings;
use super::{Named, NamedSource, SourceKeys, listener, values};
use crate::admin::Serving;
use crate::source::AnySource;
use crate::{AdminOptions, AdminServer, MetricsFormat, Result};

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

/// It commits nothing, so any channel will do.
pub(super) fn read(mut table: Section<'_>, channel: &str, base_dir: &Path) -> Result<NamedSource> {
    let mut admin = Admin { listen: "127.0.0.1:9640".into(), options: AdminOptions::default() };
    table.set("listen", &mut admin.listen, values::address)?;
    table.set("metrics", &mut admin.options.metrics, |text| {
        use MetricsFormat::{Flume, Prometheus};
        values::choice(text, &[("prometheus", Prometheus), ("flume", Flume)])
    })?;
    admin.options.token = listener::token(&mut table)?;
    listener::read(&mut table, base_dir, &mut admin.options.listener)?;
    table.finish()?;
    Ok(Named {
        name: "[admin]".into(),
        channel: channel.into(),
        kind: "admin",
        settings: Arc::new(admin),
        shared: SourceKeys::default(),
        fingerprint: table.fingerprint(),
    })
}
