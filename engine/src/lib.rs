//! A durable channel and sink engine: events in, fsynced files out, nothing lost in between.
//!
//! A [`Pipeline`] joins sources to sinks through a write-ahead log, on the caller's tokio runtime.
//! It installs no signal handler and no tracing subscriber.
//!
//! ```
//! use logweir::sinks::{BoxError, FileSink, FileSinkOptions, Sink};
//! use logweir::wal::{Batch, Consumer, Transaction};
//! use logweir::{HttpOptions, HttpSource, Pipeline};
//!
//! struct Printer;
//!
//! impl Sink for Printer {
//!     fn write(&mut self, batch: &Batch, log: &mut Consumer) -> Result<(), BoxError> {
//!         for event in batch.iter() {
//!             println!("{}", event.body().escape_ascii());
//!         }
//!         Ok(log.acknowledge(&batch.positions())?)
//!     }
//! }
//!
//! # #[tokio::main] async fn main() -> Result<(), BoxError> {
//! # let dir = tempfile::tempdir()?;
//! # let dir = dir.path();
//! let pipeline = Pipeline::builder(dir.join("data"))
//!     .source("web", HttpSource::bind("127.0.0.1:0", HttpOptions::default())?)
//!     .sink("lake", FileSink::new(FileSinkOptions::new("out/dt=%Y-%m-%d").relative_to(dir))?)
//!     .sink("console", Printer)
//!     .start()
//!     .await?;
//!
//! let mut put = Transaction::new();
//! put.push(br#"{"user": "ada", "action": "login"}"#);
//! pipeline.channel().commit_async(&mut put).await?; // Fsynced from here on.
//!
//! pipeline.stop().await?; // Publishes what is open.
//! let mut rows = Vec::new();
//! logweir::cat(&dir.join("out"), false, &mut rows)?;
//! assert!(String::from_utf8(rows)?.contains(r#""user":"ada""#));
//! # Ok(()) }
//! ```

#![cfg_attr(feature = "fuzzing", allow(missing_docs))]

pub mod admin;
mod cat;
pub mod config;
mod error;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod flume;
mod input;
pub mod interceptor;
mod listener;
pub mod load;
mod pipeline;
pub mod source;
pub mod status;

pub use admin::{AdminOptions, AdminServer};
pub use cat::cat;
pub use config::{ComponentTypes, Config};
pub use error::{Error, Result};
pub use interceptor::{HeaderList, Incoming, Interceptor};
pub use load::Load;
pub use logweir_orc as orc;
pub use logweir_sinks as sinks;
pub use logweir_sinks::{ErrorKind, Route};
pub use logweir_wal as wal;
pub use pipeline::{Builder, Pipeline, dead_letters};
pub use source::http::{HttpOptions, HttpSource};
pub use source::{CancellationToken, Intercepted, Source, SourceContext};
pub use status::{Monitor, Status};

/// What the `logweir` command needs besides the public API. It may change in any release.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli {
    pub use crate::cat::command::{cat_events, cat_remote, cat_table};
    pub use crate::cat::visible_files;
    pub use crate::status::words::{counted, printable, quote_arguments};
}

/// Private parsers, for the targets in `fuzz/`. They may change in any release.
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing {
    pub use crate::input::split::{EventSplitter, Syntax};
    pub use crate::source::http::flume_json::{JsonCharset, read as read_flume_json};
    pub use crate::source::shared::files::charset::Charset;
    pub use crate::source::shared::files::split::{FileSplitter, InputEnd};
    pub use crate::source::shared::lines::framer::{Framer, Piece};
    pub use crate::source::syslog::message::{Fields, fields as syslog_fields};
    pub use crate::source::syslog::time::read as read_syslog_time;
    pub use crate::source::tail::position_file::{FlumePosition, parse as read_flume_positions};
}
