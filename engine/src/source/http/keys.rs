//! The keys of a source of type `http`.

use std::sync::Arc;

use logweir_sinks::settings::{Section, values};

use super::{HttpHandler, HttpOptions, HttpSource};
use crate::source::{SourceSettings, opener};
use crate::{Result, listener};

pub(crate) fn read(table: &mut Section<'_>) -> Result<Arc<dyn SourceSettings>> {
    let listen = table.value("listen", values::address)?.unwrap_or("127.0.0.1:8080".into());
    let mut options = HttpOptions::default();
    table.set("max_request_size", &mut options.request_bytes_max, |text| {
        values::size_from::<usize>(text, 1)
    })?;
    table.set("max_wait", &mut options.wait_max, values::duration)?;
    table.set("handler", &mut options.handler, |text| {
        use HttpHandler::{Blob, Flume, Lines};
        values::choice(text, &[("lines", Lines), ("flume", Flume), ("blob", Blob)])
    })?;
    options.required_parameters = table.list("required_parameters")?;
    if table.has("required_parameters") && options.handler != HttpHandler::Blob {
        return Err(table.error("required_parameters", "it needs handler = \"blob\"").into());
    }
    options.token = listener::keys::token(table)?;
    listener::keys::read(table, &mut options.listener)?;
    let scheme = if options.listener.tls.is_some() { "https" } else { "http" };
    Ok(opener(format!("{scheme}://{listen}"), move || HttpSource::bind(&listen, options.clone())))
}
