//! The programs that logweir is compared with, one module for each.

pub mod duckdb;
pub mod flume;
#[cfg(feature = "peers")]
pub mod okaywal;
pub mod pyarrow;
pub mod python;
#[cfg(feature = "peers")]
pub mod raft_engine;
