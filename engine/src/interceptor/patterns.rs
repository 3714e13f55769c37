//! The interceptors that work by regular expression. Patterns may use lookaround and backreferences,
//! as in Java. A body that is not UTF-8 is matched with U+FFFD for each bad sequence.

use std::borrow::Cow;
use std::sync::Once;

use fancy_regex::Regex;
use logweir_sinks::common::time::TimeReader;
use tracing::warn;

use super::json::set_time;
use super::{Incoming, Interceptor};

pub(super) struct Pattern {
    regex: Regex,
    warning: Once,
}

impl Pattern {
    pub(super) fn new(text: &str) -> Result<Self, String> {
        let regex =
            Regex::new(text).map_err(|error| format!("it is no regular expression: {error}"))?;
        Ok(Self { regex, warning: Once::new() })
    }

    pub(super) fn group_count(&self) -> usize {
        self.regex.captures_len() - 1
    }

    pub(super) fn group_names(&self) -> Vec<String> {
        self.regex.capture_names().skip(1).map(|name| name.unwrap_or_default().into()).collect()
    }

    /// `None` if the search hit its limit of backtracking. The event is then kept as it is.
    fn search_with<T>(&self, search: impl FnOnce(&Regex) -> fancy_regex::Result<T>) -> Option<T> {
        let found = search(&self.regex);
        if let Err(error) = &found {
            let problem = "gives up on some events, which pass unchanged";
            self.warning.call_once(|| warn!("the pattern `{}` {problem}: {error}", self.regex));
        }
        found.ok()
    }
}

pub(super) struct RegexFilter {
    pub pattern: Pattern,
    pub excludes: bool,
}

impl Interceptor for RegexFilter {
    fn intercept(&self, event: &mut Incoming<'_>) -> bool {
        let body = String::from_utf8_lossy(&event.body);
        self.pattern.search_with(|regex| regex.is_match(&*body)) != Some(self.excludes)
    }
}

pub(super) struct Extractor {
    pub pattern: Pattern,
    /// For each group: its header's name, or an empty name to skip it, and its reader if it is a time.
    pub headers: Vec<(String, Option<TimeReader>)>,
}

impl Interceptor for Extractor {
    fn intercept(&self, event: &mut Incoming<'_>) -> bool {
        let body = String::from_utf8_lossy(&event.body);
        let Some(Some(groups)) = self.pattern.search_with(|regex| regex.captures(&*body)) else {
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

pub(super) struct SearchReplace {
    pattern: Pattern,
    replacement: String,
}

impl SearchReplace {
    /// `$1` is a group whatever follows it, `$name` a named one, and `$$` a dollar sign.
    pub(super) fn new(pattern: Pattern, replacement: &str) -> Result<Self, String> {
        let numbers = Pattern::new(r"\$\$|\$(\d+)")?.regex;
        let brace = |found: &fancy_regex::Captures<'_, str>| match found.get(1) {
            Some(number) => format!("${{{}}}", number.as_str()),
            None => "$$".into(),
        };
        // fancy-regex refuses every group number if the pattern also has a named group, so the valid
        // numbers are replaced by 0 for its check.
        let zero_if_valid = |found: &fancy_regex::Captures<'_, str>| match found.get(1) {
            Some(it) if it.as_str().parse().is_ok_and(|n: usize| n <= pattern.group_count()) => {
                "${0}".into()
            }
            _ => brace(found),
        };
        let to_check = numbers.replace_all(replacement, zero_if_valid);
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
        let replaced =
            self.pattern.search_with(|regex| regex.try_replacen(&body, 0, &self.replacement));
        if let Some(Cow::Owned(body)) = replaced {
            event.body = body.into_bytes().into();
        }
        true
    }
}

pub(super) struct RemoveHeaders {
    pub names: Vec<String>,
    /// The pattern must match a whole name.
    pub pattern: Option<Pattern>,
}

impl Interceptor for RemoveHeaders {
    fn intercept(&self, event: &mut Incoming<'_>) -> bool {
        event.headers.retain(|name| {
            let matches = |pattern: &Pattern| pattern.search_with(|regex| regex.is_match(name));
            !self.names.iter().any(|other| other == name)
                && self.pattern.as_ref().and_then(matches) != Some(true)
        });
        true
    }
}
