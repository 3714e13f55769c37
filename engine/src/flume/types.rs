//! Finds what a `type` names, or else the nearest thing that is built in.

use super::properties::Keys;
use super::property::Setting;
use super::table::Table;

pub(super) type Translate = fn(&Keys<'_>) -> Table;

/// All that a key such as `type` or `serializer` can name.
pub(super) struct Types<T: 'static> {
    pub noun: &'static str,
    /// An alias, the class under `org.apache.flume.`, and what they stand for.
    pub built_in: &'static [(&'static str, &'static str, T)],
    /// What to use for a name that has this word in it. An empty word, at the end, fits any name.
    pub nearest: &'static [(&'static str, &'static str)],
}

impl<T: Copy> Types<T> {
    pub(super) fn named_by(&self, setting: &Setting<'_>) -> Option<T> {
        let name = setting.resolved()?;
        let lower = name.to_lowercase();
        let class = lower.strip_prefix("org.apache.flume.");
        let class = class.map(|class| class.trim_end_matches("$builder"));
        let found = self.built_in.iter().find(|(alias, other, _)| {
            *alias == lower || class.is_some_and(|class| class.eq_ignore_ascii_case(other))
        });
        if let Some((.., value)) = found {
            return Some(*value);
        }

        let simple = lower.rsplit('.').next().unwrap_or_default();
        let aliases = || self.built_in.iter().map(|(alias, ..)| *alias);
        let misspelled = aliases().find(|alias| strsim::osa_distance(alias, &lower) <= 2);
        let by_word = self.nearest.iter().find(|(word, _)| simple.contains(word));
        let by_alias = aliases().filter(|alias| simple.contains(alias)).max_by_key(|it| it.len());
        let nearest = match (by_word, by_alias.or(misspelled)) {
            (Some((word, advice)), alias) if !word.is_empty() || alias.is_none() => {
                (*advice).to_owned()
            }
            (_, alias) => format!("`{}`", alias.unwrap_or_default()),
        };
        let cause = match name.contains('.') && class.is_none() {
            true => "is a custom Java class, which logweir cannot run".into(),
            false => format!("is no {} that logweir has", self.noun),
        };
        setting.refuse(format!("`{name}` {cause}; the nearest built-in is {nearest}"))
    }

    /// Reads the key `type` of a component.
    pub(super) fn of(&self, keys: &Keys<'_>) -> Option<T> {
        let setting = keys.require("type", self.built_in[0].0)?;
        self.named_by(&setting).or_else(|| {
            keys.pass_over("");
            None
        })
    }

    /// Reads an optional key, whose own keys follow it after a dot. The first type is the default.
    pub(super) fn at(&self, keys: &Keys<'_>, key: &str) -> T {
        let named = keys.get(key).map(|setting| self.named_by(&setting));
        if let Some(None) = named {
            keys.pass_over(&format!("{}.", key.trim_end_matches(".type")));
        }
        named.flatten().unwrap_or(self.built_in[0].2)
    }
}
