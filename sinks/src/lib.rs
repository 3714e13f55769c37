//! Sinks that land the events of a [`logweir_wal`] channel.
//!
//! A [`Sink`] takes events long before it acknowledges them, so it can build large files while the
//! log keeps everything safe. [`Delivery`] drives one. [`FileSink`] publishes each event in exactly
//! one file, in any [`Format`] and on any [`Store`].
//!
//! ```
//! use logweir_sinks::{Delivery, FileSink, FileSinkOptions, Goal};
//! use logweir_wal::{Channel, Options, Transaction};
//! # let dir = tempfile::tempdir()?;
//! # let dir = dir.path();
//! let channel = Channel::open(dir.join("log"), Options::default())?;
//! let sink = FileSink::new(FileSinkOptions::new("out/service=%{service}").relative_to(dir))?;
//! let mut delivery = Delivery::new(channel.consumer("lake")?, Box::new(sink));
//!
//! let mut put = Transaction::new();
//! put.push(br#"{"service": "api", "status": 200}"#);
//! channel.commit(&mut put)?;
//!
//! delivery.run(|_| Some(Goal::Drain))?;
//! assert_eq!(dir.join("out/service=api").read_dir()?.count(), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod avro_rpc;
mod aws;
mod backoff;
#[doc(hidden)]
pub mod carried;
pub mod dead_letters;
mod decode;
mod delivery;
#[cfg(feature = "elasticsearch")]
pub mod elasticsearch;
mod error;
mod event_time;
mod fields;
mod files;
pub mod format;
#[cfg(any(feature = "avro-sink", feature = "http"))]
mod forward;
mod hadoop_site;
#[cfg(feature = "http")]
pub mod http;
#[cfg(any(feature = "aws", feature = "http"))]
mod http_client;
mod json;
#[cfg(feature = "kafka")]
pub mod kafka;
mod local_path;
mod logger;
mod publish;
#[cfg(feature = "remote")]
mod remote;
mod room;
mod routing;
mod secret;
mod silence;
mod sink;
pub mod store;
mod table;
mod template;
#[doc(hidden)]
pub mod time;
mod tls;

pub use aws::AwsOptions;
pub use decode::{Decode, Delimited, Dialect, Remark, study_rows};
pub use delivery::{Counts, Delivery, Gauges, Goal, ONLY_FOR_HEADER, Step, Trouble};
pub use error::{BoxError, Error, Result};
pub use fields::FieldReader;
pub use files::{
    DryRun, FileSink, FileSinkOptions, Preview, PublishedFile, Roll, RollReason, TableSchema,
    Tally, TallyHandle,
};
pub use format::Format;
pub use hadoop_site::HadoopSite;
pub use local_path::{local_path, split_home};
pub use logger::{LoggerSink, NullSink};
pub use publish::{FileId, FileNames};
pub use routing::{Filter, KnownSource, Route, Router, Routes, Rule};
pub use secret::Secret;
pub use silence::Silence;
pub use sink::{Due, Outlook, Sink};
pub use store::Store;
pub use table::OnMismatch;
#[doc(hidden)]
pub use table::restore::{Restorer, RowRestorer, partitions};
pub use template::Host;
pub use time::TimeReader;
pub use tls::TlsOptions;
