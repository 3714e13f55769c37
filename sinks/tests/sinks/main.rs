//! The sinks as their users see them: events go into a real log, and files are read back.

mod dead_letters;
mod declared;
mod destination;
#[cfg(feature = "elasticsearch")]
mod elasticsearch;
mod flume_names;
mod formats;
#[cfg(all(feature = "avro-sink", feature = "http"))]
mod forwarding;
mod inferred;
mod large_events;
mod limits;
mod maps;
mod markers;
mod mixed;
mod naming;
#[cfg(feature = "parquet")]
mod nanos;
mod own_sink;
mod partitions;
mod publishing;
mod records;
mod rig;
mod rolling;
mod round_trip;
mod routing;
#[cfg(feature = "s3")]
mod s3;
mod shared_schema;
mod spellings;
mod types;
mod widening;
