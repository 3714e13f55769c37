//! The Flume properties of one component.

use super::agent::Agent;
use super::property::Property;
use super::substitute::substitute;
use super::table::{Item, Table};
use super::{Location, java_regex, java_time};

const NAMES_MAX: usize = 1000;

/// The properties whose keys share a prefix. Looking a key up marks it as known, so that
/// [`Agent::finish`] can warn of all the others.
#[derive(Clone)]
pub(super) struct Properties<'a> {
    pub agent: &'a Agent,
    prefix: String,
    /// The line at which to report a problem that has no line of its own, such as a missing key.
    pub location: Location,
}

impl<'a> Properties<'a> {
    pub(super) fn of(agent: &'a Agent) -> Self {
        let top = Self { agent, prefix: String::new(), location: agent.start.clone() };
        top.within(&agent.name)
    }

    pub(super) fn within(&self, name: &str) -> Self {
        let prefix = format!("{}{name}.", self.prefix);
        let typed = self.agent.entries_under(&format!("{prefix}type")).next();
        let first = || self.agent.entries_under(&prefix).map(|entry| &entry.location).min();
        let location =
            typed.map(|entry| &entry.location).or_else(first).unwrap_or(&self.location).clone();
        Self { agent: self.agent, prefix, location }
    }

    pub(super) fn get(&self, key: &str) -> Option<Property<'a>> {
        let entry = self.agent.entry(&format!("{}{key}", self.prefix))?;
        let text = substitute(self.agent, &entry.location, self.agent.plain_value(entry), false);
        Some(Property { agent: self.agent, location: &entry.location, text })
    }

    /// Reads a command, pattern or password, in which `#` and `${` may be meant literally.
    pub(super) fn verbatim(&self, key: &str) -> Option<Property<'a>> {
        let entry = self.agent.entry(&format!("{}{key}", self.prefix))?;
        if entry.without_comment() != entry.value {
            self.agent.warn(&entry.location, "the `#` and what follows it are part of the value, as in Flume; give a comment a line of its own");
        }
        let text = substitute(self.agent, &entry.location, &entry.value, true);
        Some(Property { agent: self.agent, location: &entry.location, text })
    }

    /// The first of several alternative keys that is set. The later ones are noted as not needed.
    pub(super) fn first_of(&self, keys: &[&str]) -> Option<Property<'a>> {
        let (index, found) =
            keys.iter().enumerate().find_map(|(index, key)| Some((index, self.get(key)?)))?;
        self.unneeded(&keys[index + 1..]);
        Some(found)
    }

    pub(super) fn require(&self, key: &str, example: &str) -> Option<Property<'a>> {
        self.get(key).or_else(|| self.missing(key, example))
    }

    pub(super) fn missing<T>(&self, key: &str, example: &str) -> Option<T> {
        let location = Location { key: format!("{}{key}", self.prefix), ..self.location.clone() };
        self.agent.error(&location, format!("it is missing; give it a value such as `{example}`"));
        None
    }

    pub(super) fn was_asked(&self, key: &str) -> bool {
        self.agent.findings.borrow().asked.contains(&format!("{}{key}", self.prefix))
    }

    /// What follows `prefix` in each key that starts with it.
    pub(super) fn names_after(&self, prefix: &str) -> Vec<&'a str> {
        let prefix = format!("{}{prefix}", self.prefix);
        self.agent.entries_under(&prefix).map(|entry| &entry.location.key[prefix.len()..]).collect()
    }

    /// The components that `key` lists. One that has no properties is left out, as in Flume.
    pub(super) fn components(&self, key: &str) -> Vec<(String, Self)> {
        let Some(list) = self.get(key) else { return Vec::new() };
        let mut names = list.names();
        if names.len() > NAMES_MAX {
            list.error(format!("it lists more than {NAMES_MAX} names; split the agent"));
            names.clear();
        }
        let component = |name: String| {
            let props = self.within(&format!("{key}.{name}"));
            if props.names_after("").is_empty() {
                list.warn(format!("`{name}` has no keys, so it is left out, as in Flume"));
                return None;
            }
            Some((name, props))
        };
        names.into_iter().filter_map(component).collect()
    }

    /// Notes properties that only tune Flume. A key that ends in a dot is a prefix.
    pub(super) fn unneeded(&self, keys: &[&str]) {
        for key in keys {
            let ends = if key.ends_with('.') { self.names_after(key) } else { vec![""] };
            for key in ends.iter().map(|end| format!("{}{key}{end}", self.prefix)) {
                if self.agent.entry(&key).is_some() {
                    self.agent.findings.borrow_mut().unneeded.insert(key);
                }
            }
        }
    }

    /// Marks the keys under `prefix` as known, so that a refused component gets no warnings too.
    pub(super) fn ignore_under(&self, prefix: &str) {
        for end in self.names_after(prefix) {
            self.agent.entry(&format!("{}{prefix}{end}", self.prefix));
        }
    }

    pub(super) fn table(&self, kind: &str) -> Table {
        let mut table = Table::new(&self.location);
        table.set("type", kind);
        table
    }

    /// Lists the properties that were not needed in a comment of `table`.
    pub(super) fn annotate(&self, table: &mut Table) {
        let findings = self.agent.findings.borrow();
        let keys = findings.unneeded.range(self.prefix.clone()..);
        table.unneeded.extend(keys.map_while(|key| Some(key.strip_prefix(&self.prefix)?.into())));
    }

    pub(super) fn text(&self, key: &str) -> Option<Item> {
        self.get(key).map(Item::from)
    }

    pub(super) fn flag(&self, key: &str) -> Option<bool> {
        self.get(key).map(|property| property.flag())
    }

    pub(super) fn number(&self, key: &str) -> Option<Item> {
        self.get(key)?.number()
    }

    pub(super) fn seconds(&self, key: &str) -> Option<Item> {
        self.get(key)?.time("s")
    }

    pub(super) fn millis(&self, key: &str) -> Option<Item> {
        self.get(key)?.time("ms")
    }

    pub(super) fn deadline(&self, key: &str) -> Option<Item> {
        self.get(key)?.deadline()
    }

    /// A Java date pattern, as a strptime pattern.
    pub(super) fn time_format(&self, key: &str) -> Option<Item> {
        self.get(key)?.rewritten(java_time::strptime)
    }

    /// A Java regular expression for text without line ends, in our syntax.
    pub(super) fn name_pattern(&self, key: &str) -> Option<Item> {
        self.verbatim(key)?.rewritten(java_regex::for_names)
    }

    pub(super) fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Option<T> {
        self.get(key)?.choice(choices)
    }

    /// A character set, unless it is UTF-8.
    pub(super) fn charset(&self, key: &str) -> Option<Item> {
        let is_utf_8 = |name: &str| name.replace('-', "").eq_ignore_ascii_case("utf8");
        self.get(key).filter(|property| !is_utf_8(&property.text)).map(Item::from)
    }

    /// If the property `switch` is true, the header name that `key` gives, or else `default`.
    pub(super) fn header_if(&self, switch: &str, key: &str, default: &str) -> Option<Item> {
        let name = self.text(key).unwrap_or(default.into());
        self.flag(switch)?.then_some(name)
    }
}
