//! One agent's keys, which of them were asked for, and what there is to say about them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::path::Path;

use super::parse::{self, Entries, Entry};
use super::table::Document;
use super::{Launch, Place, Refusal, Remark};

const KINDS: [&str; 5] = ["sources", "channels", "sinks", "sinkgroups", "configfilters"];
/// Finding a near miss looks at every key.
const NEAR_MISSES_MAX: usize = 50;

#[derive(Default)]
pub(super) struct Report {
    pub errors: BTreeSet<Remark>,
    pub warnings: BTreeSet<Remark>,
    pub unneeded: BTreeSet<String>,
}

pub(super) struct Agent {
    pub name: String,
    pub launch: Launch,
    /// The start of the first file.
    pub start: Place,
    entries: Entries,
    asked: RefCell<BTreeSet<String>>,
    report: RefCell<Report>,
    obstacles: Cell<usize>,
}

impl Agent {
    pub(super) fn read(files: &[(&Path, &[u8])], launch: &Launch) -> Result<Self, Refusal> {
        let mut entries = Entries::new();
        let read = |(file, bytes): &(&Path, &[u8])| parse::read(file, bytes, &mut entries);
        let mut errors: Vec<_> = files.iter().flat_map(read).collect();
        let file = files.first().map_or(Path::new(""), |(file, _)| file).into();
        let start = Place { file, line: 1, key: String::new() };
        match choose(&entries, launch.name.as_deref()) {
            Ok(name) if errors.is_empty() => {
                let (asked, report, obstacles) = Default::default();
                let launch = launch.clone();
                return Ok(Self { name, launch, start, entries, asked, report, obstacles });
            }
            Err(message) if errors.is_empty() => errors.push(Remark { place: start, message }),
            _ => {}
        }
        Err(Refusal { errors, warnings: Vec::new() })
    }

    /// Looks a key up, which also makes it one that exists. An empty value counts as none.
    pub(super) fn entry(&self, key: &str) -> Option<&Entry> {
        self.asked.borrow_mut().insert(key.into());
        self.entries.get(key).filter(|entry| !entry.value.is_empty())
    }

    /// Flume takes a trailing comment for part of the value, which no one means it to.
    pub(super) fn plain_value<'a>(&self, entry: &'a Entry) -> &'a str {
        if entry.without_comment() != entry.value {
            self.warn(&entry.place, "the comment after the value is ignored, though Flume takes it for part of the value; give it a line of its own");
        }
        let is_quoted = |quote| entry.value.starts_with(quote) && entry.value.ends_with(quote);
        if is_quoted('"') || is_quoted('\'') {
            self.warn(&entry.place, "the quotes are part of the value, as in Flume; remove them");
        }
        entry.without_comment()
    }

    pub(super) fn entries_under<'a>(&'a self, prefix: &str) -> impl Iterator<Item = &'a Entry> {
        let from_prefix = self.entries.range(prefix.to_owned()..);
        from_prefix.take_while(move |(key, _)| key.starts_with(prefix)).map(|(_, entry)| entry)
    }

    pub(super) fn error(&self, place: &Place, message: impl Into<String>) {
        self.obstacles.update(|count| count + 1);
        let remark = Remark { place: place.clone(), message: message.into() };
        self.report.borrow_mut().errors.insert(remark);
    }

    pub(super) fn warn(&self, place: &Place, message: impl Into<String>) {
        let remark = Remark { place: place.clone(), message: message.into() };
        self.report.borrow_mut().warnings.insert(remark);
    }

    /// The TOML may be meant for another environment, so this is no error yet.
    pub(super) fn note_unset(&self, place: &Place, variable: &str) {
        self.obstacles.update(|count| count + 1);
        let message = format!(
            "the environment variable {variable} is not set, so what uses it was not checked; set it before starting"
        );
        self.warn(place, message);
    }

    pub(super) fn note_unneeded(&self, key: &str) {
        self.report.borrow_mut().unneeded.insert(key.into());
    }

    pub(super) fn unneeded_under(&self, prefix: &str) -> Vec<String> {
        let report = self.report.borrow();
        let keys = report.unneeded.range(prefix.to_owned()..);
        keys.map_while(|key| key.strip_prefix(prefix)).map(String::from).collect()
    }

    /// Rises with each error or unset variable. Checking the TOML would only repeat those.
    pub(super) fn obstacles(&self) -> usize {
        self.obstacles.get()
    }

    pub(super) fn has_errors(&self) -> bool {
        !self.report.borrow().errors.is_empty()
    }

    pub(super) fn check(&self, document: &Document) {
        if let Err(Remark { place, message }) = document.parse() {
            self.error(&place, message);
        }
    }

    /// Adds a warning for each key that nothing asked for.
    pub(super) fn finish(self) -> Report {
        let (asked, agents) = (self.asked.take(), agent_names(&self.entries));
        let (mut unlisted, mut searches) = (BTreeSet::new(), 0..NEAR_MISSES_MAX);
        let mut entries: Vec<_> = self.entries.values().collect();
        entries.sort_by_key(|entry| &entry.place);
        for Entry { place, overrides, value } in entries {
            let parts: Vec<_> = place.key.splitn(4, '.').collect();
            match parts[..] {
                _ if asked.contains(&place.key) => {
                    if let Some(line) = overrides {
                        self.warn(place, format!("this replaces the value on line {line}"));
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
                        self.warn(place, message);
                    }
                }
                // It may be the rest of a value, and so a secret.
                _ if parts.len() < 3 && (parts[0] != self.name || value.is_empty()) => self.warn(
                    &Place { key: String::new(), ..place.clone() },
                    "this line is no key of an agent, so it is ignored; a comment starts with `#`, and a value goes on after a `\\`",
                ),
                _ => {
                    let near = searches.next().and_then(|_| near_miss(&place.key, &asked));
                    let hint = near.map(|key| format!("; did you mean `{key}`?"));
                    let hint = hint.unwrap_or_default();
                    self.warn(place, format!("Flume ignores this key, and so does logweir{hint}"));
                }
            }
        }
        self.report.into_inner()
    }
}

fn agent_names(entries: &Entries) -> BTreeSet<&str> {
    let halves = entries.keys().filter_map(|key| key.split_once('.'));
    halves.filter(|(_, rest)| KINDS[..3].contains(rest)).map(|(name, _)| name).collect()
}

fn choose(entries: &Entries, wanted: Option<&str>) -> Result<String, String> {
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

/// Allows for typing errors, letter case, and a part such as `hdfs.` too many or too few.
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
