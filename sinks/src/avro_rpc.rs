//! Flume's Avro RPC: its bytes, for either end, and the sink that speaks it.
//!
//! A [`FrameReader`] finds the [`Frame`]s of a connection. Each holds a [`Request`] with
//! [`FlumeEvent`]s, or a [`Reply`].

#[cfg(feature = "avro-sink")]
mod connection;
mod datum;
mod frames;
mod message;
#[cfg(feature = "avro-sink")]
mod sink;
#[cfg(feature = "avro-sink")]
mod tls;

pub(crate) use self::datum::passed_on;
pub use self::datum::{FlumeEvent, Malformed};
pub use self::frames::{Frame, FrameReader, FrameWriter, Progress};
pub use self::message::{Reply, Request};
#[cfg(feature = "avro-sink")]
pub use self::sink::{AvroSink, AvroSinkOptions};
