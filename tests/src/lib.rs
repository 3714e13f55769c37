//! The crash-recovery harness of logweir.
//!
//! Numbered events ([`workload`]) go in, crashes happen, and one [`Checker`] compares what was
//! acknowledged with what a reader finds ([`Findings`]).

mod checker;
mod findings;
mod iceberg;
mod operator;
pub mod real;
pub mod sim;
pub mod workload;

pub use checker::{Checker, Verdict};
pub use findings::Findings;
