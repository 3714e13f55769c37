//! The keys of one component.

use super::Place;
use super::agent::Agent;
use super::property::Setting;
use super::substitute::substitute;
use super::table::{Item, Table};

const NAMES_MAX: usize = 1000;

/// It learns which keys exist from being asked for them.
#[derive(Clone)]
pub(super) struct Keys<'a> {
    pub agent: &'a Agent,
    prefix: String,
    /// Where a remark goes that has no line of its own.
    pub place: Place,
}

impl<'a> Keys<'a> {
    pub(super) fn of(agent: &'a Agent) -> Self {
        let top = Self { agent, prefix: String::new(), place: agent.start.clone() };
        top.within(&agent.name)
    }

    pub(super) fn within(&self, name: &str) -> Self {
        let prefix = format!("{}{name}.", self.prefix);
        let typed = self.agent.entries_under(&format!("{prefix}type")).next();
        let first = || self.agent.entries_under(&prefix).map(|entry| &entry.place).min();
        let place = typed.map(|entry| &entry.place).or_else(first).unwrap_or(&self.place).clone();
        Self { agent: self.agent, prefix, place }
    }

    pub(super) fn get(&self, key: &str) -> Option<Setting<'a>> {
        let entry = self.agent.entry(&format!("{}{key}", self.prefix))?;
        let text = substitute(self.agent, &entry.place, self.agent.plain_value(entry), false);
        Some(Setting { agent: self.agent, place: &entry.place, text })
    }

    /// For commands, patterns, passwords and other text in which `#` and `${` may be meant.
    pub(super) fn verbatim(&self, key: &str) -> Option<Setting<'a>> {
        let entry = self.agent.entry(&format!("{}{key}", self.prefix))?;
        if entry.without_comment() != entry.value {
            self.agent.warn(&entry.place, "the `#` and what follows it are part of the value, as in Flume; give a comment a line of its own");
        }
        let text = substitute(self.agent, &entry.place, &entry.value, true);
        Some(Setting { agent: self.agent, place: &entry.place, text })
    }

    /// The first of several spellings that is there. The others are then not needed.
    pub(super) fn first_of(&self, keys: &[&str]) -> Option<Setting<'a>> {
        let (index, found) =
            keys.iter().enumerate().find_map(|(index, key)| Some((index, self.get(key)?)))?;
        self.unneeded(&keys[index + 1..]);
        Some(found)
    }

    pub(super) fn require(&self, key: &str, example: &str) -> Option<Setting<'a>> {
        self.get(key).or_else(|| self.missing(key, example))
    }

    pub(super) fn missing<T>(&self, key: &str, example: &str) -> Option<T> {
        let place = Place { key: format!("{}{key}", self.prefix), ..self.place.clone() };
        self.agent.error(&place, format!("it is missing; give it a value such as `{example}`"));
        None
    }

    /// What follows `prefix` in each key that starts with it.
    pub(super) fn names_after(&self, prefix: &str) -> Vec<&'a str> {
        let prefix = format!("{}{prefix}", self.prefix);
        self.agent.entries_under(&prefix).map(|entry| &entry.place.key[prefix.len()..]).collect()
    }

    /// The components that `key` lists, without any that has no keys, which Flume drops too.
    pub(super) fn components(&self, key: &str) -> Vec<(String, Self)> {
        let Some(list) = self.get(key) else { return Vec::new() };
        let mut names = list.names();
        if names.len() > NAMES_MAX {
            list.error(format!("it lists more than {NAMES_MAX} names; split the agent"));
            names.clear();
        }
        let component = |name: String| {
            let keys = self.within(&format!("{key}.{name}"));
            if keys.names_after("").is_empty() {
                list.warn(format!("`{name}` has no keys, so it is left out, as in Flume"));
                return None;
            }
            Some((name, keys))
        };
        names.into_iter().filter_map(component).collect()
    }

    /// Notes keys that only tune Flume. One that ends in a dot stands for all that start so.
    pub(super) fn unneeded(&self, keys: &[&str]) {
        for key in keys {
            let ends = if key.ends_with('.') { self.names_after(key) } else { vec![""] };
            for key in ends.iter().map(|end| format!("{}{key}{end}", self.prefix)) {
                if self.agent.entry(&key).is_some() {
                    self.agent.note_unneeded(&key);
                }
            }
        }
    }

    /// Keeps the keys of something that was refused from getting warnings too.
    pub(super) fn pass_over(&self, prefix: &str) {
        for end in self.names_after(prefix) {
            self.agent.entry(&format!("{}{prefix}{end}", self.prefix));
        }
    }

    pub(super) fn table(&self, kind: &str) -> Table {
        let mut table = Table::new(&self.place);
        table.set("type", kind);
        table
    }

    /// Names the keys that were not needed, in a comment.
    pub(super) fn annotate(&self, table: &mut Table) {
        table.unneeded.extend(self.agent.unneeded_under(&self.prefix));
    }

    pub(super) fn text(&self, key: &str) -> Option<Item> {
        self.get(key).map(Item::from)
    }

    pub(super) fn flag(&self, key: &str) -> Option<bool> {
        self.get(key).map(|setting| setting.flag())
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

    pub(super) fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Option<T> {
        self.get(key)?.choice(choices)
    }

    /// A character set, unless it is UTF-8.
    pub(super) fn charset(&self, key: &str) -> Option<Item> {
        let is_utf_8 = |name: &str| name.replace('-', "").eq_ignore_ascii_case("utf8");
        self.get(key).filter(|setting| !is_utf_8(&setting.text)).map(Item::from)
    }

    /// The name of a header that the key `switch` turns on.
    pub(super) fn header_if(&self, switch: &str, key: &str, default: &str) -> Option<Item> {
        let name = self.text(key).unwrap_or(default.into());
        self.flag(switch)?.then_some(name)
    }
}
