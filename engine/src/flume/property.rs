//! One property of a Flume file, and the ways to read its value.

use std::collections::BTreeSet;

use super::Location;
use super::agent::Agent;
use super::substitute::literal;
use super::table::Item;
use logweir_sinks::settings::values::{expand_environment, suggest};

#[derive(Clone)]
pub(super) struct Property<'a> {
    pub agent: &'a Agent,
    pub location: &'a Location,
    /// The value as logweir's TOML spells it: `${NAME}` is still a reference to the environment.
    pub text: String,
}

impl From<Property<'_>> for Item {
    fn from(property: Property<'_>) -> Self {
        property.item(property.text.as_str())
    }
}

impl Property<'_> {
    pub(super) fn error(&self, message: impl Into<String>) {
        self.agent.error(self.location, message);
    }

    pub(super) fn refuse<T>(&self, message: impl Into<String>) -> Option<T> {
        self.error(message);
        None
    }

    pub(super) fn warn(&self, message: impl Into<String>) {
        self.agent.warn(self.location, message);
    }

    /// A TOML value whose errors are reported at this property's line.
    pub(super) fn item(&self, value: impl Into<Item>) -> Item {
        value.into().at(self.location)
    }

    /// The value with environment variables expanded, or `None` if one of them is not set.
    pub(super) fn peek(&self) -> Option<String> {
        expand(&self.text).ok()
    }

    /// Like `peek`, but an unset variable is an error, since the translation depends on the value.
    pub(super) fn resolved(&self) -> Option<String> {
        self.peek().or_else(|| {
            self.refuse("the translation depends on this value; set its environment variable")
        })
    }

    /// Converts the value from a Java syntax, such as that of regular expressions, to ours.
    pub(super) fn rewritten(&self, rewrite: fn(&str) -> Result<String, String>) -> Option<Item> {
        match rewrite(&self.resolved()?) {
            Ok(text) => Some(self.item(literal(&text))),
            Err(problem) => self.refuse(problem),
        }
    }

    pub(super) fn flag(&self) -> bool {
        let word = self.resolved().unwrap_or("false".into()).to_lowercase();
        if word != "true" && word != "false" {
            self.warn("Flume takes anything but `true` for false, and so does logweir");
        }
        word == "true"
    }

    pub(super) fn integer(&self) -> Option<i64> {
        self.resolved()?.parse().ok().or_else(|| self.refuse("give a whole number, without a unit"))
    }

    fn is_reference(&self) -> bool {
        self.peek().as_ref() != Some(&self.text.replace("$${", "${"))
    }

    pub(super) fn number(&self) -> Option<Item> {
        if self.is_reference() {
            return Some(self.clone().into());
        }
        Some(self.item(self.integer()?))
    }

    /// A limit, which Flume turns off with 0 or less.
    pub(super) fn limit(&self) -> Option<Item> {
        if self.is_off() { Some(self.item("off")) } else { self.number() }
    }

    pub(super) fn is_off(&self) -> bool {
        self.text.parse().is_ok_and(|number: i64| number <= 0)
    }

    pub(super) fn time(&self, unit: &str) -> Option<Item> {
        if self.is_reference() {
            return Some(self.item(format!("{}{unit}", self.text)));
        }
        Some(self.item(match self.integer()? {
            ..=0 => "off".into(),
            millis if unit == "ms" && millis % 1000 == 0 => format!("{}s", millis / 1000),
            count => format!("{count}{unit}"),
        }))
    }

    /// A timeout in milliseconds. In Flume 0 means none, but here every call has one.
    pub(super) fn deadline(&self) -> Option<Item> {
        if self.is_off() {
            self.warn("every call has a deadline here, so the default applies");
            return None;
        }
        self.time("ms")
    }

    /// The names in `choices` must be in lower case. The value may be in any case.
    pub(super) fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Option<T> {
        let word = self.resolved()?.to_lowercase();
        let found = choices.iter().find(|(name, _)| *name == word).map(|(_, value)| *value);
        found.or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            self.refuse(format!("there is no such choice; {}", suggest(&word, &names)))
        })
    }

    /// The distinct names in a list of components.
    pub(super) fn names(&self) -> Vec<String> {
        let list = self.resolved().unwrap_or_default();
        if list.contains(',') {
            self.error("Flume takes a comma for part of a name; separate names by spaces alone");
        }
        let mut seen = BTreeSet::new();
        let names = list.split(is_comma_or_space).filter(|name| !name.is_empty());
        names.filter(|name| seen.insert(*name)).map(String::from).collect()
    }

    /// The items of a list. A `${NAME}` stays a reference, unless it expands to several items.
    pub(super) fn split(&self, is_separator: fn(char) -> bool) -> Vec<String> {
        let items = |text: &str| -> Vec<String> {
            let items = text.split(is_separator).map(str::trim);
            items.filter(|item| !item.is_empty()).map(String::from).collect()
        };
        let kept = items(&self.text);
        let expanded: Result<Vec<_>, _> = kept.iter().map(|item| expand(item)).collect();
        match self.peek().map(|whole| items(&whole)) {
            Some(all) if expanded.as_ref() != Ok(&all) => {
                all.iter().map(|item| literal(item)).collect()
            }
            _ => kept,
        }
    }

    pub(super) fn list(&self, is_separator: fn(char) -> bool) -> Item {
        self.item(self.split(is_separator))
    }

    /// The text of a local path, made absolute.
    pub(super) fn absolute(&self) -> String {
        let is_unknown = || self.text.starts_with("${");
        match self.peek() {
            Some(path) if path.starts_with('/') => self.text.clone(),
            None if is_unknown() || self.text.starts_with('/') => self.text.clone(),
            _ => {
                let base = self.agent.launch.working_dir.to_string_lossy();
                let relative = self.text.strip_prefix("./").unwrap_or(&self.text);
                format!("{}/{relative}", literal(base.trim_end_matches('/')))
            }
        }
    }

    pub(super) fn path(&self) -> Item {
        self.item(self.absolute())
    }

    /// A property with this one's line and another value, such as one item of its list.
    pub(super) fn with_text(&self, text: impl Into<String>) -> Self {
        Self { text: text.into(), ..*self }
    }
}

pub(super) fn is_comma_or_space(character: char) -> bool {
    character == ',' || character.is_whitespace()
}

fn expand(text: &str) -> Result<String, String> {
    expand_environment(text, |name| std::env::var(name).ok())
}
