//! A durable, transactional channel on a segmented, memory-mapped write-ahead log.
//!
//! ```
//! use logweir_wal::{Channel, Options, Transaction};
//! # let dir = tempfile::tempdir()?;
//! let channel = Channel::open(dir.path(), Options::default())?;
//! let mut consumer = channel.consumer("mailer")?;
//!
//! let mut put = Transaction::new();
//! put.push(b"hello");
//! channel.commit(&mut put)?; // Returns once the event is fsynced.
//!
//! let batch = consumer.take(100)?;
//! assert_eq!(batch.iter().next().unwrap().body(), b"hello");
//! consumer.acknowledge(&batch.positions())?; // Until now, a restart would deliver it again.
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! - A [`Transaction`] commits all of its events and its source's progress, or nothing.
//!   Commits that wait at the same time share one fsync (group commit).
//! - A [`Consumer`] sees only durable events, without copying them. It may read ahead as far as it
//!   likes, and acknowledge any set of positions in any order. The rest is delivered again after a
//!   rollback or a restart.
//! - A segment is released once every consumer has acknowledged all of it. A full log makes
//!   commits wait (backpressure); nothing is dropped.
//! - A [`Routing`] records who gets the events from some position on, so that a change of rules
//!   never applies to events that were accepted before it.
//! - The `_async` calls work on any executor.
//! - Every disk effect goes through [`Disk`] and time through [`Clock`], so tests can replace both.
//!   The cargo feature `sim` adds the module `sim`, with disks that fail and lose power.

mod batch;
mod channel;
mod checkpoint;
mod clock;
mod commit;
mod consumer;
mod damage;
pub mod disk;
mod error;
mod event;
mod frame;
mod index;
mod inspect;
mod log;
mod options;
mod positions;
mod progress;
mod recovery;
mod routing;
mod segment;
mod shared;
#[cfg(feature = "sim")]
pub mod sim;
mod state;
mod status;
mod store;
mod transaction;
mod update;
mod wire;
mod writer;

pub use batch::Batch;
pub use channel::Channel;
pub use clock::{Clock, SystemClock};
pub use consumer::Consumer;
pub use disk::{Disk, LocalDisk};
pub use error::{Cause, Error, Result};
pub use event::{Event, Headers, SOURCE_HEADER};
pub use inspect::{Damage, Inspection};
pub use options::{OnDamage, Options};
pub use positions::{Position, Positions};
pub use routing::{Rerouting, Routing};
pub use status::{Acknowledged, CommitStatistics, ConsumerStatus, Status};
pub use transaction::Transaction;
pub use update::{Intent, Update};
