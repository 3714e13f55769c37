//! Sources and sinks that are ready to start, and how a configuration makes them.

use logweir_sinks::Sink;

use crate::source::AnySource;
use crate::status::SinkInfo;
use crate::{AdminServer, Builder, Config, Intercepted, Pipeline, Result};

pub(super) struct SourcePart {
    pub name: String,
    pub channel: String,
    /// Where its events come from, for people to read.
    pub origin: String,
    pub source: AnySource,
}

pub(super) struct SinkPart {
    pub info: SinkInfo,
    pub sink: Box<dyn Sink>,
}

impl Config {
    /// Binds the addresses of the sources and the admin server. Returns a builder, which you can
    /// start as it is or add your own parts to.
    pub fn builder(&self) -> Result<Builder> {
        let mut builder = self.builder_of_sinks()?;
        builder.configured_admin = self.bind_admin()?;
        builder.sources = self.open_sources()?;
        builder.config = Some(self.clone());
        Ok(builder)
    }

    /// The sources do not run, but stay in the roster, so that the logs keep their progress.
    pub(super) fn builder_of_sinks(&self) -> Result<Builder> {
        let mut builder = Pipeline::builder(&self.data_dir).stop_timeout(self.stop_timeout);
        builder.roster = self.roster();
        builder.sinks = self.build_sinks()?;
        Ok(builder)
    }

    pub(super) fn bind_admin(&self) -> Result<Option<AdminServer>> {
        let Some(admin) = &self.admin else { return Ok(None) };
        AdminServer::bind(&admin.listen, admin.options.clone()).map(Some)
    }

    pub(super) fn open_sources(&self) -> Result<Vec<SourcePart>> {
        let mut parts = Vec::new();
        for source in &self.sources {
            let opened = Intercepted::new(source.settings.open()?, source.interceptors.clone());
            parts.push(SourcePart {
                name: source.name.clone(),
                channel: source.channel.clone(),
                origin: source.settings.origin(),
                source: AnySource::new(opened),
            });
        }
        Ok(parts)
    }

    pub(super) fn build_sinks(&self) -> Result<Vec<SinkPart>> {
        let sinks = self.sinks.iter();
        sinks.map(|it| Ok(SinkPart { info: it.info(), sink: it.settings.build()? })).collect()
    }
}
