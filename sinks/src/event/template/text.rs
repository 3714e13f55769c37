//! Templates for names that are no paths, such as an index or an id. Values go in unescaped.

use foldhash::HashMap;
use jiff::tz::TimeZone;
use logweir_wal::Event;

use super::calendar::Calendar;
use super::{Part, parse};
use crate::event::json::Value;
use crate::{Error, Result};

const CACHED_TIMES_MAX: usize = 4096;

#[derive(Debug)]
pub(crate) struct TextTemplate {
    key: &'static str,
    parts: Vec<Part>,
    calendar: Option<Calendar>,
}

/// One template's latest text, and the times that it has formatted.
#[derive(Default)]
pub(crate) struct Rendering {
    text: String,
    time_key: Vec<u8>,
    times: HashMap<Vec<u8>, String>,
}

fn escapes(parts: &[Part]) -> Vec<char> {
    let escape = |part: &Part| if let Part::Time(escape) = part { Some(*escape) } else { None };
    parts.iter().filter_map(escape).collect()
}

impl TextTemplate {
    /// `key` is the setting that holds `text`.
    pub(crate) fn new(key: &'static str, text: &str, zone: &TimeZone) -> Result<Self> {
        let parts = parse::parts(text).map_err(|problem| Error::setting(key, problem))?;
        Ok(Self { key, calendar: Calendar::new(&escapes(&parts), zone.clone(), None)?, parts })
    }

    pub(crate) fn literal(&self) -> Option<&str> {
        match &self.parts[..] {
            [] => Some(""),
            [Part::Literal(text)] => Some(text),
            _ => None,
        }
    }

    pub(crate) fn uses_time(&self) -> bool {
        self.calendar.is_some()
    }

    /// The first moment after this one at which its time escapes give other text.
    #[cfg(feature = "elasticsearch")]
    pub(crate) fn next_change(&self, unix_nanos: i64) -> i64 {
        let change = |calendar: &Calendar| calendar.next_change(&escapes(&self.parts), unix_nanos);
        self.calendar.as_ref().map_or(i64::MAX, change)
    }

    pub(crate) fn uses_values(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Value(_)))
    }

    #[cfg(feature = "kafka")]
    pub(crate) fn uses_fields(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Value(value) if value.in_fields))
    }

    /// The text at one time and with `x` for each value, to check the rest of it by.
    pub(crate) fn sample(&self) -> String {
        self.fill(0, false)
    }

    /// Likewise, but at this time and with this machine's real name.
    #[cfg(feature = "elasticsearch")]
    pub(crate) fn sample_at(&self, unix_nanos: i64) -> String {
        self.fill(unix_nanos, true)
    }

    /// The text with `*` for each escape.
    #[cfg(feature = "elasticsearch")]
    pub(crate) fn wildcard(&self) -> String {
        self.parts
            .iter()
            .map(|part| if let Part::Literal(text) = part { text } else { "*" })
            .collect()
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
                    let missing = || {
                        format!(
                            "the `{}` needs `{}`, which is missing or empty",
                            self.key, reference.name
                        )
                    };
                    text.push_str(&String::from_utf8_lossy(value.ok_or_else(missing)?));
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
