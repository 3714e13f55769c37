//! Flume's Avro RPC.

mod datum;

pub use self::datum::{FlumeEvent, Malformed};
