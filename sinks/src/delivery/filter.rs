//! Says which of a channel's events a sink wants.

use logweir_wal::Event;
use regex::bytes::Regex;

use crate::json::{Parser, Value};
use crate::template::Reference;
use crate::{Error, Result};

/// An event passes if it meets every condition of any one rule.
#[derive(Debug, Clone, PartialEq)]
pub struct Filter(Vec<Rule>);

/// Conditions that must all hold. A name is a JSON field or a header, as in a template.
#[derive(Debug, Clone, Default, PartialEq)]
#[must_use]
pub struct Rule {
    sources: Vec<String>,
    conditions: Vec<(Reference, Test)>,
}

#[derive(Debug, Clone)]
enum Test {
    OneOf(Vec<String>),
    NoneOf(Vec<String>),
    Matches(Regex),
}

impl PartialEq for Test {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::OneOf(a), Self::OneOf(b)) | (Self::NoneOf(a), Self::NoneOf(b)) => a == b,
            (Self::Matches(a), Self::Matches(b)) => a.as_str() == b.as_str(),
            _ => false,
        }
    }
}

impl Rule {
    /// The event came from one of these sources. One whose source is not on record passes too,
    /// such as one that was stored before any sink filtered by source.
    pub fn from_sources(self, sources: Vec<String>) -> Self {
        Self { sources, ..self }
    }

    /// The value is one of these. A missing one counts as empty.
    pub fn equals(self, name: &str, values: Vec<String>) -> Self {
        self.with(name, Test::OneOf(values))
    }

    /// The value is none of these. A missing one counts as empty.
    pub fn differs(self, name: &str, values: Vec<String>) -> Self {
        self.with(name, Test::NoneOf(values))
    }

    /// A regular expression is found in the value.
    pub fn matches(self, name: &str, pattern: &str) -> Result<Self> {
        let pattern = Regex::new(pattern).map_err(|error| Error::setting(name, error))?;
        Ok(self.with(name, Test::Matches(pattern)))
    }

    fn with(mut self, name: &str, test: Test) -> Self {
        self.conditions.push((Reference::new(name), test));
        self
    }

    fn passes(&self, event: &Event<'_>, fields: Option<Value<'_>>) -> bool {
        let is_listed = |source| self.sources.iter().any(|listed| listed == source);
        let holds = |(name, test): &(Reference, Test)| {
            let value = name.look_up(event, fields).unwrap_or_default();
            let is_among = |values: &[String]| values.iter().any(|other| other.as_bytes() == value);
            match test {
                Test::OneOf(values) => is_among(values),
                Test::NoneOf(values) => !is_among(values),
                Test::Matches(pattern) => pattern.is_match(value),
            }
        };
        (self.sources.is_empty() || event.source().is_none_or(is_listed))
            && self.conditions.iter().all(holds)
    }
}

impl Filter {
    /// A filter of these rules.
    pub fn any_of(rules: impl IntoIterator<Item = Rule>) -> Self {
        Self(rules.into_iter().collect())
    }

    /// The sources that its rules name.
    pub fn sources(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|rule| &rule.sources).map(String::as_str)
    }

    pub(super) fn passes(&self, event: &Event<'_>, parser: &mut Parser) -> bool {
        let mut names = self.0.iter().flat_map(|rule| &rule.conditions).map(|(name, _)| name);
        let fields = names.any(|name| name.in_fields).then(|| parser.parse(event.body()).ok());
        self.0.iter().any(|rule| rule.passes(event, fields.flatten()))
    }
}
