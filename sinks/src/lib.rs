//! Sinks that land the events of a [`logweir_wal`] channel.
//!
//! A [`Sink`] may take events long before it acknowledges them, so it can build large files while the
//! log keeps them safe. [`Delivery`] drives a sink. [`FileSink`] publishes each event in exactly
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
//!
//! | To | See |
//! |---|---|
//! | Write a sink | [`Sink`], and [`dead_letters`] for events that it cannot deliver |
//! | Let a configuration file build that sink | [`SinkSettings`] and [`settings`] |
//! | Give the file sink another format or store | [`format`](mod@format) and [`store`] |
//! | Filter events, or share them among sinks | [`Router`] |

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
pub use common::secret::Secret;
pub(crate) use contract::IT_WORKS;
pub use contract::settings::{ReadSink, SinkSettings};
pub use contract::silence::Silence;
pub use contract::tally::{PublishedFile, RollReason, TableTally, Tally, TallyHandle};
pub use contract::{Due, Outlook, Sink};
pub use delivery::{Delivery, DeliveryTally, DeliveryTallyHandle, Goal, Step, TimedError, Trouble};
pub use event::decode::{Decode, DecodeOptions, Dialect};
pub use event::event_time::TimeOptions;
pub use format::Format;
pub use net::aws::{AwsAccessKey, AwsOptions};
pub use net::tls::{TlsIdentity, TlsOptions};
pub use publish::{FileId, FileNames};
pub use routing::{Filter, KnownSource, Route, Router, Routes, Rule};
pub use sink::files::{
    DryRun, FileSink, FileSinkOptions, MetastoreOptions, Preview, Roll, TableFolders, TableSchema,
};
pub use sink::*;
pub use store::Store;
pub use table::{OnMismatch, TableOptions};

/// What only the `logweir` crate needs, besides `common` and `net`. Any release may change it.
#[doc(hidden)]
pub mod internal {
    pub use crate::contract::IT_WORKS;
    pub use crate::event::decode::{Delimited, Remark, delimiter_named, study_rows};
    pub use crate::event::fields::FieldReader;
    pub use crate::format::keys::FormatKeys;
    pub use crate::routing::ONLY_FOR_HEADER;
    pub use crate::routing::keys::read_route;
    pub use crate::store::hadoop_site::HadoopSite;
    pub use crate::table::hive;
    pub use crate::table::restore::{Restorer, RowRestorer, partitions};
}
