//! Looks up the alias or Java class in a `type` property, and suggests a built-in for an unknown one.

use super::properties::Properties;
use super::property::Property;
use super::table::Table;

pub(super) type Translate = fn(&Properties<'_>) -> Table;

/// The types that a property such as `type` or `serializer` can name.
pub(super) struct Types<T: 'static> {
    pub noun: &'static str,
    /// An alias, the class under `org.apache.flume.`, and what they stand for.
    pub built_in: &'static [(&'static str, &'static str, T)],
    /// A word, and the advice for an unknown name that contains it. The last word, "", fits any name.
    pub nearest: &'static [(&'static str, &'static str)],
}

impl<T: Copy> Types<T> {
    pub(super) fn named_by(&self, property: &Property<'_>) -> Option<T> {
        let name = property.resolved()?;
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
        let cause = if name.contains('.') && class.is_none() {
            "is a custom Java class, which logweir cannot run".into()
        } else {
            format!("is no {} that logweir has", self.noun)
        };
        property.refuse(format!("`{name}` {cause}; the nearest built-in is {nearest}"))
    }

    /// Reads the key `type` of a component.
    pub(super) fn of(&self, props: &Properties<'_>) -> Option<T> {
        let property = props.require("type", self.built_in[0].0)?;
        let found = self.named_by(&property);
        if found.is_none() {
            props.ignore_under("");
        }
        found
    }

    /// Reads an optional property such as `serializer`. The first built-in type is the default.
    pub(super) fn at(&self, props: &Properties<'_>, key: &str) -> T {
        let named = props.get(key).map(|property| self.named_by(&property));
        if let Some(None) = named {
            props.ignore_under(&format!("{}.", key.trim_end_matches(".type")));
        }
        named.flatten().unwrap_or(self.built_in[0].2)
    }
}
