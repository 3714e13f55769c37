//! Templates for names other than paths, such as an index or an id. Values are not escaped.

use foldhash::HashMap;
use jiff::tz::TimeZone;
use logweir_wal::Event;

use super::calendar::Calendar;
use super::{Part, literal, parse, time_escapes};
use crate::event::json::Value;
use crate::{Error, Result};

const CACHED_TIMES_MAX: usize = 4096;

#[derive(Debug)]
pub(crate) struct TextTemplate {
    key: &'static str,
    parts: Vec<Part>,
    calendar: Option<Calendar>,
}

/// The buffer that one template is rendered into, with a cache of formatted times.
#[derive(Default)]
pub(crate) struct Rendering {
    text: String,
    time_key: Vec<u8>,
    times: HashMap<Vec<u8>, String>,
}

impl TextTemplate {
    /// `key` is the setting that holds `text`.
    pub(crate) fn new(key: &'static str, text: &str, zone: &TimeZone) -> Result<Self> {
        let parts = parse::parts(text).map_err(|problem| Error::setting(key, problem))?;
        let calendar = Calendar::new(&time_escapes(&parts), zone.clone(), None)?;
        Ok(Self { key, parts, calendar })
    }

    pub(crate) fn literal(&self) -> Option<&str> {
        literal(&self.parts)
    }

    pub(crate) fn uses_time(&self) -> bool {
        self.calendar.is_some()
    }

    /// The first moment after this one at which its time escapes give other text.
    #[cfg(feature = "elasticsearch")]
    pub(crate) fn next_change(&self, unix_nanos: i64) -> i64 {
        let Some(calendar) = &self.calendar else { return i64::MAX };
        calendar.next_change(&time_escapes(&self.parts), unix_nanos)
    }

    pub(crate) fn uses_values(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Value(_)))
    }

    #[cfg(feature = "kafka")]
    pub(crate) fn uses_fields(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Value(value) if value.in_fields))
    }

    /// An example of the text, for validation: at a fixed time, with `x` for each value and host.
    pub(crate) fn sample(&self) -> String {
        self.fill(0, false)
    }

    /// An example of the text at this time, with this machine's real name and `x` for each value.
    #[cfg(feature = "elasticsearch")]
    pub(crate) fn sample_at(&self, unix_nanos: i64) -> String {
        self.fill(unix_nanos, true)
    }

    /// The text with `*` for each escape.
    #[cfg(feature = "elasticsearch")]
    pub(crate) fn wildcard(&self) -> String {
        self.parts.iter().map(|it| if let Part::Literal(text) = it { text } else { "*" }).collect()
    }

    fn fill(&self, unix_nanos: i64, names_host: bool) -> String {
        let mut text = String::new();
        for part in &self.parts {
            match (part, &self.calendar) {
                (Part::Literal(literal), _) => text.push_str(literal),
                (Part::Time(escape), Some(calendar)) => {
                    calendar.write(*escape, unix_nanos, &mut text)
                }
                (Part::Host(host), _) if names_host => text.push_str(&host.look_up()),
                _ => text.push('x'),
            }
        }
        text
    }

    /// The error says why the event is a dead letter.
    #[inline]
    pub(crate) fn render<'a>(
        &self,
        event: &Event<'_>,
        fields: Option<Value<'_>>,
        unix_nanos: i64,
        Rendering { text, time_key, times }: &'a mut Rendering,
    ) -> Result<&'a mut String, String> {
        text.clear();
        for part in &self.parts {
            match (part, &self.calendar) {
                (Part::Literal(literal), _) => text.push_str(literal),
                (Part::Host(host), _) => text.push_str(&host.look_up()),
                (Part::Value(reference), _) => {
                    let value = reference.look_up(event, fields).filter(|value| !value.is_empty());
                    let Some(value) = value else {
                        let (key, name) = (self.key, &reference.name);
                        return Err(format!(
                            "the `{key}` needs `{name}`, which is missing or empty"
                        ));
                    };
                    text.push_str(&String::from_utf8_lossy(value));
                }
                (Part::Time(escape), Some(calendar)) => {
                    time_key.clear();
                    time_key.push(*escape as u8);
                    calendar.write_key(unix_nanos, time_key);
                    if let Some(known) = times.get(time_key) {
                        text.push_str(known);
                        continue;
                    }
                    if times.len() == CACHED_TIMES_MAX {
                        times.clear();
                    }
                    let start = text.len();
                    calendar.write(*escape, unix_nanos, text);
                    times.insert(time_key.clone(), text[start..].into());
                }
                (Part::Time(_), None) => {}
            }
        }
        Ok(text)
    }
}
