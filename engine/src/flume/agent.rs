//! One agent's properties, which of them were looked up, and the errors and warnings about them.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::Path;

use super::parse::{self, RawProperties, RawProperty};
use super::table::Document;
use super::{Diagnostic, Launch, Location, TranslateError};

const KINDS: [&str; 5] = ["sources", "channels", "sinks", "sinkgroups", "configfilters"];
/// How many unknown keys get a suggestion. Each search compares with every known key.
const NEAR_MISSES_MAX: usize = 50;

#[derive(Default)]
pub(super) struct Findings {
    pub errors: BTreeSet<Diagnostic>,
    pub warnings: BTreeSet<Diagnostic>,
    pub unneeded: BTreeSet<String>,
    /// The keys that were looked up, whether or not they are set.
    pub asked: BTreeSet<String>,
    problem_count: usize,
}

pub(super) struct Agent {
    pub name: String,
    pub launch: Launch,
    /// The start of the first file.
    pub start: Location,
    entries: RawProperties,
    pub findings: RefCell<Findings>,
}

impl Agent {
    pub(super) fn read(files: &[(&Path, &[u8])], launch: &Launch) -> Result<Self, TranslateError> {
        let mut entries = RawProperties::new();
        let read = |(file, bytes): &(&Path, &[u8])| parse::read(file, bytes, &mut entries);
        let errors: Vec<_> = files.iter().flat_map(read).collect();
        let fail = |errors| TranslateError { errors, warnings: Vec::new() };
        if !errors.is_empty() {
            return Err(fail(errors));
        }
        let file = files.first().map_or(Path::new(""), |(file, _)| file).into();
        let start = Location { file, line: 1, key: String::new() };
        let name = choose(&entries, launch.name.as_deref())
            .map_err(|message| fail(vec![Diagnostic { location: start.clone(), message }]))?;
        Ok(Self { name, launch: launch.clone(), start, entries, findings: RefCell::default() })
    }

    /// Looks a key up, and marks it as known. An empty value counts as unset.
    pub(super) fn entry(&self, key: &str) -> Option<&RawProperty> {
        self.findings.borrow_mut().asked.insert(key.into());
        self.entries.get(key).filter(|entry| !entry.value.is_empty())
    }

    /// The value without a trailing comment. Flume keeps the comment, which is never intended.
    pub(super) fn plain_value<'a>(&self, entry: &'a RawProperty) -> &'a str {
        if entry.without_comment() != entry.value {
            self.warn(&entry.location, "the comment after the value is ignored, though Flume takes it for part of the value; give it a line of its own");
        }
        let is_quoted = |quote| entry.value.starts_with(quote) && entry.value.ends_with(quote);
        if is_quoted('"') || is_quoted('\'') {
            let message = "the quotes are part of the value, as in Flume; remove them";
            self.warn(&entry.location, message);
        }
        entry.without_comment()
    }

    pub(super) fn entries_under(&self, prefix: &str) -> impl Iterator<Item = &RawProperty> {
        let from_prefix = self.entries.range(prefix.to_owned()..);
        from_prefix.take_while(move |(key, _)| key.starts_with(prefix)).map(|(_, entry)| entry)
    }

    pub(super) fn error(&self, location: &Location, message: impl Into<String>) {
        self.findings.borrow_mut().problem_count += 1;
        let diagnostic = Diagnostic { location: location.clone(), message: message.into() };
        self.findings.borrow_mut().errors.insert(diagnostic);
    }

    pub(super) fn warn(&self, location: &Location, message: impl Into<String>) {
        let diagnostic = Diagnostic { location: location.clone(), message: message.into() };
        self.findings.borrow_mut().warnings.insert(diagnostic);
    }

    /// An unset variable is only a warning, since the TOML may be meant for another environment.
    pub(super) fn note_unset(&self, location: &Location, variable: &str) {
        self.findings.borrow_mut().problem_count += 1;
        let message = format!(
            "the environment variable {variable} is not set, so what uses it was not checked; set it before starting"
        );
        self.warn(location, message);
    }

    /// Counts errors and unset variables. Checking TOML that has one would only report it again.
    pub(super) fn problem_count(&self) -> usize {
        self.findings.borrow().problem_count
    }

    pub(super) fn has_errors(&self) -> bool {
        !self.findings.borrow().errors.is_empty()
    }

    pub(super) fn check(&self, document: &Document) {
        if let Err(Diagnostic { location, message }) = document.parse() {
            self.error(&location, message);
        }
    }

    /// Adds a warning for each key that nothing asked for.
    pub(super) fn finish(self) -> Findings {
        let asked = std::mem::take(&mut self.findings.borrow_mut().asked);
        let agents = agent_names(&self.entries);
        let (mut unlisted, mut searches) = (BTreeSet::new(), 0..NEAR_MISSES_MAX);
        let mut entries: Vec<_> = self.entries.values().collect();
        entries.sort_by_key(|entry| &entry.location);
        for RawProperty { location, overrides, value } in entries {
            let parts: Vec<_> = location.key.splitn(4, '.').collect();
            match parts[..] {
                _ if asked.contains(&location.key) => {
                    if let Some(line) = overrides {
                        self.warn(location, format!("this replaces the value on line {line}"));
                    }
                }
                [agent, _, ..] if agent != self.name && agents.contains(agent) => {}
                [agent, kind, name, _]
                    if agent == self.name
                        && KINDS.contains(&kind)
                        && !asked.contains(&format!("{agent}.{kind}.{name}.type"))
                        && !asked.contains(&format!("{agent}.{kind}.{name}.sinks")) =>
                {
                    if unlisted.insert((kind, name)) {
                        let message = format!(
                            "`{name}` is not listed in {agent}.{kind}, so Flume ignores its keys, and so does logweir"
                        );
                        self.warn(location, message);
                    }
                }
                // The line is not quoted, since it may be the rest of a value that is a secret.
                _ if parts.len() < 3 && (parts[0] != self.name || value.is_empty()) => self.warn(
                    &Location { key: String::new(), ..location.clone() },
                    "this line is no key of an agent, so it is ignored; a comment starts with `#`, and a value goes on after a `\\`",
                ),
                _ => {
                    let near = searches.next().and_then(|_| near_miss(&location.key, &asked));
                    let hint = near.map(|key| format!("; did you mean `{key}`?"));
                    let hint = hint.unwrap_or_default();
                    self.warn(location, format!("Flume ignores this key, and so does logweir{hint}"));
                }
            }
        }
        self.findings.into_inner()
    }
}

fn agent_names(entries: &RawProperties) -> BTreeSet<&str> {
    let halves = entries.keys().filter_map(|key| key.split_once('.'));
    halves.filter(|(_, rest)| KINDS[..3].contains(rest)).map(|(name, _)| name).collect()
}

fn choose(entries: &RawProperties, wanted: Option<&str>) -> Result<String, String> {
    let names = Vec::from_iter(agent_names(entries));
    match (wanted, &names[..]) {
        (_, []) => {
            Err("there is no Flume agent here, which would have a line such as `a1.channels = c1`"
                .into())
        }
        (None, [only]) => Ok((*only).into()),
        (None, _) => Err(format!("choose an agent with --name: {}", names.join(", "))),
        (Some(name), _) if names.contains(&name) => Ok(name.into()),
        (Some(name), _) => {
            Err(format!("there is no agent `{name}`; give --name one of: {}", names.join(", ")))
        }
    }
}

/// The known key that was probably meant, allowing for typos, letter case, and an extra or
/// missing part such as `hdfs.`.
fn near_miss<'a>(typed: &str, known: &'a BTreeSet<String>) -> Option<&'a String> {
    let lower = |key: &str| key.chars().take(200).collect::<String>().to_lowercase();
    let typed = lower(typed);
    let (start, word) = typed.rsplit_once('.')?;
    let distance = |key: &'a String| {
        let other = lower(key);
        let (other_start, other_word) = other.rsplit_once('.')?;
        let (in_whole, in_word) =
            (strsim::osa_distance(&typed, &other), strsim::osa_distance(word, other_word));
        let extends = |long: &str, short: &str| {
            long.strip_prefix(short).is_some_and(|more| more.starts_with('.'))
        };
        let is_close_by =
            in_whole <= 3 || extends(start, other_start) || extends(other_start, start);
        (is_close_by && in_word <= (word.len() / 4).min(3)).then_some(((in_word, in_whole), key))
    };
    known.iter().filter_map(distance).min().map(|(_, key)| key)
}
