//! The settings that cut a file into events.
//!
//! A corrected `decode`, `delimiter`, `fields` or `encoding` can split a file into other events
//! than those on record. So an input is also looked up under the framings of earlier loads.

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

use super::digest;
use super::history::json;
use super::input::Input;
use crate::input::split::Syntax;

/// It is stored as JSON, and identified by the hash of that JSON.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Framing {
    pub cut: Cut,
    pub encoding: Option<String>,
    /// How many lines above the header are skipped, such as a title.
    pub lines_above: usize,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Cut {
    Json,
    Lines,
    Delimited { delimiter: u8, header: Vec<String> },
}

impl Framing {
    pub(super) fn of(input: &Input) -> Self {
        let cut = match input.syntax {
            Syntax::Json => Cut::Json,
            Syntax::Delimited(delimiter) => {
                Cut::Delimited { delimiter, header: input.header.clone() }
            }
            _ => Cut::Lines,
        };
        let encoding = input.encoding.map(|encoding| encoding.name().into());
        Self { cut, encoding, lines_above: input.lines_above }
    }

    /// Whether a file with this framing may have been loaded with the `other` before. The same
    /// settings skip the same lines of a file, except that release 0.1.0 never skipped any.
    pub(super) fn may_replace(&self, other: &Self) -> bool {
        let is_alike = (&self.cut, &self.encoding) == (&other.cut, &other.encoding);
        !is_alike || (self.lines_above > 0 && other.lines_above == 0)
    }

    pub(super) fn id(&self) -> u64 {
        digest::hash(&json(self))
    }

    /// The same input with this framing.
    pub(super) fn applied_to(&self, input: &Input) -> Input {
        let (syntax, header) = match &self.cut {
            Cut::Json => (Syntax::Json, Vec::new()),
            Cut::Lines => (Syntax::Text, Vec::new()),
            Cut::Delimited { delimiter, header } => (Syntax::Delimited(*delimiter), header.clone()),
        };
        let encoding = self.encoding.as_ref().and_then(|name| Encoding::for_label(name.as_bytes()));
        Input { syntax, header, encoding, lines_above: self.lines_above, ..input.clone() }
    }
}
