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

#[doc(hidden)]
pub mod common;
mod contract;
pub mod dead_letters;
mod delivery;
mod event;
pub mod format;
#[doc(hidden)]
pub mod net;
mod publish;
mod routing;
pub mod settings;
mod sink;
pub mod store;
mod table;

pub use common::error::{BoxError, Error, ErrorKind, Result};
pub use common::host::Host;
pub use common::local_path::{local_path, split_home, without_links};
pub use common::secret::Secret;
pub use common::time::TimeReader;
#[doc(hidden)]
pub use contract::IT_WORKS;
pub use contract::settings::{ReadSink, SinkSettings};
pub use contract::silence::Silence;
pub use contract::tally::{PublishedFile, RollReason, Tally, TallyHandle};
pub use contract::{Due, Outlook, Sink};
pub use delivery::{
    Delivery, DeliveryTally, DeliveryTallyHandle, Goal, ONLY_FOR_HEADER, Step, TimedError, Trouble,
};
pub use event::decode::{Decode, DecodeOptions, Delimited, Dialect, Remark, study_rows};
pub use event::event_time::TimeOptions;
pub use event::fields::FieldReader;
pub use format::Format;
pub use net::aws::{AwsAccessKey, AwsOptions};
pub use net::tls::{TlsIdentity, TlsOptions};
pub use publish::{FileId, FileNames};
#[doc(hidden)]
pub use routing::keys::read_route;
pub use routing::{Filter, KnownSource, Route, Router, Routes, Rule};
pub use sink::files::{
    DryRun, FileSink, FileSinkOptions, Preview, Roll, TableFolders, TableSchema,
};
pub use sink::*;
pub use store::Store;
pub use store::hadoop_site::HadoopSite;
#[doc(hidden)]
pub use table::restore::{Restorer, RowRestorer, partitions};
pub use table::{OnMismatch, TableOptions};
