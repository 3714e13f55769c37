//! The settings that cut a file into events.
//!
//! A corrected `--decode`, `--delimiter`, `--fields` or `--encoding` can give other events than
//! those on record. So an input is also read as earlier loads have read theirs.

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

use super::digest;
use super::history::json;
use super::input::Input;
use crate::input::split::Syntax;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Reading {
    pub cut: Cut,
    pub encoding: Option<String>,
    /// Such as a title. They are no events.
    pub lines_above: usize,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Cut {
    Json,
    Lines,
    Delimited { delimiter: u8, header: Vec<String> },
}

impl Reading {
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

    /// Whether a file that is read in this way now may have been read in the `other` before. Under
    /// the same settings a file's title has not changed, though release 0.1.0 never passed over one.
    pub(super) fn may_replace(&self, other: &Self) -> bool {
        let is_alike = (&self.cut, &self.encoding) == (&other.cut, &other.encoding);
        !is_alike || (self.lines_above > 0 && other.lines_above == 0)
    }

    pub(super) fn id(&self) -> u64 {
        digest::hash(&json(self))
    }

    /// The same file, read in this way.
    pub(super) fn applied_to(&self, input: &Input) -> Input {
        let (syntax, header) = match &self.cut {
            Cut::Json => (Syntax::Json, Vec::new()),
            Cut::Lines => (Syntax::Text, Vec::new()),
            Cut::Delimited { delimiter, header } => (Syntax::Delimited(*delimiter), header.clone()),
        };
        let encoding = self.encoding.as_ref().and_then(|name| Encoding::for_label(name.as_bytes()));
        let mut input = input.clone();
        (input.syntax, input.header, input.encoding) = (syntax, header, encoding);
        input.lines_above = self.lines_above;
        input
    }
}
