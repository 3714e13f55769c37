//! The interceptors that work by regular expression. These may look around and refer back, as
//! Java's can. A body that is not UTF-8 is matched with U+FFFD for each bad sequence.

use std::borrow::Cow;
use std::sync::Once;

use fancy_regex::Regex;
use logweir_sinks::TimeReader;

use super::json::set_time;
use super::{Incoming, Interceptor};

pub(crate) struct Pattern {
    regex: Regex,
    warning: Once,
}

impl Pattern {
    pub(crate) fn new(text: &str) -> Result<Self, String> {
        let regex =
            Regex::new(text).map_err(|error| format!("it is no regular expression: {error}"))?;
        Ok(Self { regex, warning: Once::new() })
    }

    pub(crate) fn group_count(&self) -> usize {
        self.regex.captures_len() - 1
    }

    pub(crate) fn group_names(&self) -> Vec<String> {
        self.regex.capture_names().skip(1).map(|name| name.unwrap_or_default().into()).collect()
    }

    /// `None` if the search gave up, after which the event is kept as it is.
    fn try_to<T>(&self, search: impl FnOnce(&Regex) -> fancy_regex::Result<T>) -> Option<T> {
        let warn = |error: &_| {
            self.warning.call_once(|| {
                tracing::warn!(
                    "the pattern `{}` gives up on some events, which pass unchanged: {error}",
                    self.regex
                )
            })
        };
        search(&self.regex).inspect_err(warn).ok()
    }
}

pub(crate) struct RegexFilter {
    pub pattern: Pattern,
    pub excludes: bool,
}

impl Interceptor for RegexFilter {
    fn intercept(&self, event: &mut Incoming<'_>) -> bool {
        let body = String::from_utf8_lossy(&event.body);
        self.pattern.try_to(|regex| regex.is_match(&*body)) != Some(self.excludes)
    }
}

pub(crate) struct Extractor {
    pub pattern: Pattern,
    /// For each group in turn: its header, or nothing, and how to read it if it is a time.
    pub headers: Vec<(String, Option<TimeReader>)>,
}

impl Interceptor for Extractor {
    fn intercept(&self, event: &mut Incoming<'_>) -> bool {
        let body = String::from_utf8_lossy(&event.body);
        let Some(Some(groups)) = self.pattern.try_to(|regex| regex.captures(&*body)) else {
            return true;
        };
        for (group, (name, time)) in groups.iter().skip(1).zip(&self.headers) {
            match (group.filter(|_| !name.is_empty()), time) {
                (Some(group), Some(reader)) => {
                    set_time(&mut event.headers, name, group.as_str(), reader, event.unix_nanos)
                }
                (Some(group), None) => event.headers.set(name, group.as_str()),
                (None, _) => {}
            }
        }
        true
    }
}

pub(crate) struct SearchReplace {
    pattern: Pattern,
    replacement: String,
}

impl SearchReplace {
    /// `$1` is a group whatever follows it, `$name` a named one, and `$$` a dollar sign.
    pub(crate) fn new(pattern: Pattern, replacement: &str) -> Result<Self, String> {
        let numbers = Pattern::new(r"\$\$|\$(\d+)")?.regex;
        let brace = |found: &fancy_regex::Captures<'_, str>| match found.get(1) {
            Some(number) => format!("${{{}}}", number.as_str()),
            None => "$$".into(),
        };
        // The library's check refuses any number if the pattern also names a group.
        let sound_number = |found: &fancy_regex::Captures<'_, str>| match found.get(1) {
            Some(it) if it.as_str().parse().is_ok_and(|n: usize| n <= pattern.group_count()) => {
                "${0}".into()
            }
            _ => brace(found),
        };
        let to_check = numbers.replace_all(replacement, sound_number);
        let checked = fancy_regex::Expander::default().check(&to_check, &pattern.regex);
        let replacement = numbers.replace_all(replacement, brace).into_owned();
        checked
            .map_err(|_| "it names a group that the pattern lacks; write `$$` for a dollar sign")?;
        Ok(Self { pattern, replacement })
    }
}

impl Interceptor for SearchReplace {
    fn intercept(&self, event: &mut Incoming<'_>) -> bool {
        let body = String::from_utf8_lossy(&event.body);
        let replaced = self.pattern.try_to(|regex| regex.try_replacen(&body, 0, &self.replacement));
        if let Some(Cow::Owned(body)) = replaced {
            event.body = body.into_bytes().into();
        }
        true
    }
}

pub(crate) struct RemoveHeaders {
    pub names: Vec<String>,
    /// It must match a whole name.
    pub pattern: Option<Pattern>,
}

impl Interceptor for RemoveHeaders {
    fn intercept(&self, event: &mut Incoming<'_>) -> bool {
        event.headers.retain(|name| {
            let matches = |pattern: &Pattern| pattern.try_to(|regex| regex.is_match(name));
            !self.names.iter().any(|other| other == name)
                && self.pattern.as_ref().and_then(matches) != Some(true)
        });
        true
    }
}
