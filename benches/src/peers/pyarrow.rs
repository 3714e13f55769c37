//! pyarrow, as a peer that converts JSON to ORC and as an independent reader of logweir's output.

use std::path::Path;

use anyhow::Result;
use serde_json::from_value;

use super::python::Converter;
use crate::bench::Side;
use crate::run::Run;

/// The ways of converting that may take the least CPU. Which one does depends on the machine.
pub const LOW_CPU_MODES: [&str; 3] = ["one thread", "two threads", "streaming"];
/// The ways of converting that may take the least time.
pub const FAST_MODES: [&str; 2] = ["two threads", "streaming on two threads"];

/// A Python interpreter that has pyarrow.
pub struct Pyarrow<'a>(Converter<'a>);

impl<'a> Pyarrow<'a> {
    /// Fails unless `python` can import pyarrow.
    pub fn find(python: &'a Path) -> Result<Self> {
        Converter::find(python, "pyarrow", include_str!("../../pyarrow_peer.py")).map(Self)
    }

    /// How many ORC files lie under `output`, and how many rows they have.
    pub fn count(&self, output: &Path) -> Result<(u64, u64)> {
        Ok(from_value(self.0.call(&["count".as_ref(), output.as_ref()])?)?)
    }

    /// Checks that the ORC files under `output` hold each id once, and returns their size.
    /// `ids` is a file of native 64-bit integers.
    pub fn check(&self, ids: &Path, output: &Path) -> Result<u64> {
        Ok(from_value(self.0.call(&["check".as_ref(), ids.as_ref(), output.as_ref()])?)?)
    }
}

/// See [`Converter::sides`].
pub fn sides<'a>(
    pyarrow: Option<&'a Pyarrow>,
    modes: &[&'a str],
    input: &'a Path,
    events: u64,
) -> Vec<Side<'a, Run>> {
    match pyarrow {
        Some(Pyarrow(converter)) => converter.sides(modes, input, events),
        None => vec![Side::missing("pyarrow is not installed")],
    }
}
