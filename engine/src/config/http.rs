//! The keys of a source of type `http`.

use std::path::Path;
use std::sync::Arc;

use super::section::Section;
use super::sources::SourceSettings;
use super::values;
use crate::source::AnySource;
use crate::{HttpOptions, HttpSource, Result};

#[derive(Debug)]
struct Http {
    listen: String,
    options: HttpOptions,
}

impl SourceSettings for Http {
    fn origin(&self) -> String {
        format!("http://{}", self.listen)
    }

    fn open(&self) -> Result<AnySource> {
        Ok(AnySource::new(HttpSource::bind(&self.listen, self.options.clone())?))
    }
}

pub(super) fn read(table: &mut Section<'_>, _: &Path) -> Result<Arc<dyn SourceSettings>> {
    let mut http = Http { listen: "127.0.0.1:8080".into(), options: HttpOptions::default() };
    table.set("listen", &mut http.listen, values::address)?;
    table.set("max_request_size", &mut http.options.request_bytes_max, |text| {
        values::size_from::<usize>(text, 1)
    })?;
    table.set("max_wait", &mut http.options.wait_max, values::duration)?;
    table.finish()?;
    Ok(Arc::new(http))
}
