//! Says which of a channel's events a sink wants.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use logweir_wal::Event;
use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

use crate::event::json::Value;
use crate::event::template::Reference;
use crate::{Error, Result};

/// Selects the events that a sink gets. An event passes if it meets every condition of any one
/// [`Rule`]. The log stores the filter's serialized form.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Filter(Vec<Rule>);

/// Conditions that must all hold. A name is a JSON field or a header, as in a template.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct Rule {
    sources: Vec<String>,
    conditions: Vec<(FieldName, Condition)>,
}

/// A reference, with the text that it was made from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
struct FieldName(String, Reference);

impl From<String> for FieldName {
    fn from(text: String) -> Self {
        let reference = Reference::new(&text);
        Self(text, reference)
    }
}

impl From<FieldName> for String {
    fn from(FieldName(text, _): FieldName) -> Self {
        text
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Condition {
    Equals(Vec<String>),
    Differs(Vec<String>),
    Matches(LazyRegex),
}

impl Condition {
    fn holds_for(&self, value: &[u8]) -> bool {
        let is_among = |values: &[String]| values.iter().any(|other| other.as_bytes() == value);
        match self {
            Self::Equals(values) => is_among(values),
            Self::Differs(values) => !is_among(values),
            Self::Matches(pattern) => pattern.is_match(value),
        }
    }
}

/// A pattern from the log is compiled at its first use, since every change of routes decodes the
/// rules of all waiting events.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(transparent)]
struct LazyRegex(String, #[serde(skip)] OnceLock<Option<Regex>>);

impl LazyRegex {
    /// A stored pattern that no longer compiles matches everything: delivering is safer than dropping.
    fn is_match(&self, value: &[u8]) -> bool {
        let regex = self.1.get_or_init(|| Regex::new(&self.0).ok());
        regex.as_ref().is_none_or(|regex| regex.is_match(value))
    }
}

impl PartialEq for LazyRegex {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Rule {
    /// Requires that the event came from one of `sources`. An event without a recorded source passes
    /// too, such as one that was committed to the channel directly.
    pub fn from_sources(self, sources: Vec<String>) -> Self {
        Self { sources, ..self }
    }

    /// Requires that the field or header `name` has one of `values`. A missing value counts as empty.
    pub fn equals(self, name: &str, values: Vec<String>) -> Self {
        self.with(name, Condition::Equals(values))
    }

    /// Requires that the field or header `name` has none of `values`. A missing value counts as empty.
    pub fn differs(self, name: &str, values: Vec<String>) -> Self {
        self.with(name, Condition::Differs(values))
    }

    /// Requires that the regular expression `pattern` is found in the field or header `name`.
    pub fn matches(self, name: &str, pattern: &str) -> Result<Self> {
        let regex = Regex::new(pattern).map_err(|error| Error::setting(name, error))?;
        Ok(self.with(name, Condition::Matches(LazyRegex(pattern.into(), Some(regex).into()))))
    }

    fn with(mut self, name: &str, condition: Condition) -> Self {
        self.conditions.push((name.to_owned().into(), condition));
        self
    }

    fn admits_source(&self, source: &str) -> bool {
        self.sources.is_empty() || self.sources.iter().any(|listed| listed == source)
    }

    fn admits_source_of(&self, event: &Event<'_>) -> bool {
        self.sources.is_empty() || event.source().is_none_or(|source| self.admits_source(source))
    }

    fn passes(&self, event: &Event<'_>, fields: Option<Value<'_>>) -> bool {
        let holds = |(FieldName(_, reference), condition): &(FieldName, Condition)| {
            condition.holds_for(reference.look_up(event, fields).unwrap_or_default())
        };
        self.admits_source_of(event) && self.conditions.iter().all(holds)
    }

    fn overlaps(&self, other: &Rule) -> bool {
        let shares_source =
            self.sources.is_empty() || self.sources.iter().any(|it| other.admits_source(it));
        let conditions = || self.conditions.iter().chain(&other.conditions);
        let can_hold = |(FieldName(_, reference), _): &(FieldName, Condition)| {
            let on_it = conditions().filter(|(FieldName(_, it), _)| it.name == reference.name);
            can_all_hold(&Vec::from_iter(on_it.map(|(_, condition)| condition)))
        };
        shares_source && conditions().all(can_hold)
    }
}

/// Whether some value is known to pass all of the tests.
fn can_all_hold(conditions: &[&Condition]) -> bool {
    for condition in conditions {
        if let Condition::Equals(values) = condition {
            return values
                .iter()
                .any(|value| conditions.iter().all(|it| it.holds_for(value.as_bytes())));
        }
    }
    let (exclusions, patterns): (Vec<&Condition>, Vec<&Condition>) =
        conditions.iter().partition(|condition| matches!(condition, Condition::Differs(_)));
    let Some(pattern) = patterns.first() else { return true };
    // Answer no for two different patterns, whose overlap is unknown, and for a pattern that matches
    // an excluded value, since it may match nothing else.
    let excludes_a_match = |condition: &&Condition| match condition {
        Condition::Differs(values) => values.iter().any(|it| pattern.holds_for(it.as_bytes())),
        _ => false,
    };
    patterns.iter().all(|other| other == pattern) && !exclusions.iter().any(excludes_a_match)
}

impl Filter {
    /// A filter that passes the events which meet any of `rules`.
    pub fn any_of(rules: impl IntoIterator<Item = Rule>) -> Self {
        Self(rules.into_iter().collect())
    }

    /// The sources that the filter's rules name.
    pub fn sources(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|rule| &rule.sources).map(String::as_str)
    }

    /// Whether any event from this source could pass.
    pub fn admits_source(&self, source: &str) -> bool {
        self.0.iter().any(|rule| rule.admits_source(source))
    }

    /// Whether there can be an event that passes both filters. For one field, a pattern is taken to
    /// exclude another pattern, and a `differs` that lists one of its matches.
    pub fn overlaps(&self, other: &Filter) -> bool {
        self.0.iter().any(|rule| other.0.iter().any(|other| rule.overlaps(other)))
    }

    /// Whether the body must be parsed for [`passes`](Self::passes).
    pub(crate) fn reads_fields(&self) -> bool {
        self.0.iter().flat_map(|rule| &rule.conditions).any(|(FieldName(_, it), _)| it.in_fields)
    }

    pub(crate) fn passes(&self, event: &Event<'_>, fields: Option<Value<'_>>) -> bool {
        self.0.iter().any(|rule| rule.passes(event, fields))
    }
}

/// Finds the names in a filter that no event has, which is what a typing error looks like.
#[derive(Default)]
pub(crate) struct AbsentFields {
    filter: Option<Filter>,
    /// Names that no event has had yet, each with its rule's index, and whether an event lacked it.
    unseen: Vec<(FieldName, usize, bool)>,
}

impl AbsentFields {
    /// Starts anew unless this is the filter that it watches already.
    pub(crate) fn follow(&mut self, filter: Option<&Filter>) {
        if self.filter.as_ref() == filter {
            return;
        }
        *self = Self { filter: filter.cloned(), unseen: Vec::new() };
        for (index, rule) in filter.iter().flat_map(|filter| &filter.0).enumerate() {
            for (name, condition) in &rule.conditions {
                // A condition that accepts the empty value expects the field to be missing.
                let is_optional =
                    matches!(condition, Condition::Equals(all) if all.iter().any(String::is_empty));
                if !is_optional {
                    self.unseen.push((name.clone(), index, false));
                }
            }
        }
    }

    #[inline]
    pub(crate) fn note(&mut self, event: &Event<'_>, fields: Option<Value<'_>>) {
        let Some(Filter(rules)) = self.filter.as_ref().filter(|_| !self.unseen.is_empty()) else {
            return;
        };
        self.unseen.retain_mut(|(FieldName(_, reference), rule, was_lacking)| {
            *was_lacking |= rules[*rule].admits_source_of(event);
            reference.look_up(event, fields).is_none()
        });
    }

    /// The names that no event has had. It is empty unless `filter` is the one being watched.
    pub(crate) fn absent_fields(&self, filter: Option<&Filter>) -> BTreeSet<String> {
        let absent = self.unseen.iter().filter(|(.., was_lacking)| *was_lacking);
        let absent = absent.filter(|_| self.filter.as_ref() == filter);
        absent.map(|(FieldName(_, reference), ..)| reference.name.clone()).collect()
    }
}
