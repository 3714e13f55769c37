//! The keys of a source of type `http`.

use std::sync::Arc;

use logweir_sinks::settings::{Section, values};

use super::{HttpHandler, HttpOptions, HttpSource};
use crate::source::{AnySource, SourceSettings};
use crate::{Result, listener};

#[derive(Debug)]
struct Http {
    listen: String,
    options: HttpOptions,
}

impl SourceSettings for Http {
    fn origin(&self) -> String {
        let scheme = if self.options.listener.tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{}", self.listen)
    }

    fn open(&self) -> Result<AnySource> {
        Ok(AnySource::new(HttpSource::bind(&self.listen, self.options.clone())?))
    }
}

pub(crate) fn read(table: &mut Section<'_>) -> Result<Arc<dyn SourceSettings>> {
    let mut http = Http { listen: "127.0.0.1:8080".into(), options: HttpOptions::default() };
    table.set("listen", &mut http.listen, values::address)?;
    table.set("max_request_size", &mut http.options.request_bytes_max, |text| {
        values::size_from::<usize>(text, 1)
    })?;
    table.set("max_wait", &mut http.options.wait_max, values::duration)?;
    table.set("handler", &mut http.options.handler, |text| {
        use HttpHandler::{Blob, Flume, Lines};
        values::choice(text, &[("lines", Lines), ("flume", Flume), ("blob", Blob)])
    })?;
    http.options.required_parameters = table.list("required_parameters")?;
    if table.has("required_parameters") && http.options.handler != HttpHandler::Blob {
        return Err(table.error("required_parameters", "it needs handler = \"blob\"").into());
    }
    http.options.token = listener::keys::token(table)?;
    listener::keys::read(table, &mut http.options.listener)?;
    table.finish()?;
    Ok(Arc::new(http))
}
