//! Parsers of single values, for [`Section::value`](super::Section::value). An error says what to
//! write instead. It never repeats the value, which may be a secret.

use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use jiff::{Span, SpanRelativeTo};

use crate::common::local_path;

/// Any text that is not empty.
pub fn text(text: &str) -> Result<String, String> {
    if text.is_empty() {
        Err("it is empty; give a value, or leave the key out".into())
    } else {
        Ok(text.into())
    }
}

/// Returns a parser of local paths. A relative path starts at `base_dir`, and `~` is the home folder.
pub fn path(base_dir: &Path) -> impl Fn(&str) -> Result<PathBuf, String> + Copy {
    move |path| Ok(local_path(base_dir, text(path)?))
}

/// A whole number, 0 or more.
pub fn count<T: std::str::FromStr>(text: &str) -> Result<T, String> {
    text.trim().parse().map_err(|_| "give a whole number, 0 or more".into())
}

/// A whole number, 1 or more.
pub fn positive<T: std::str::FromStr + Default + PartialEq>(text: &str) -> Result<T, String> {
    match count(text) {
        Ok(count) if count != T::default() => Ok(count),
        _ => Err("give a whole number, 1 or more".into()),
    }
}

/// `true` or `false`.
pub fn boolean(text: &str) -> Result<bool, String> {
    choice(text, &[("true", true), ("false", false)])
}

/// A size in bytes, such as `256MiB`.
pub fn size(text: &str) -> Result<u64, String> {
    size_from(text, 0)
}

/// A size of at least `bytes_min` bytes.
pub fn size_from<T: TryFrom<u64>>(text: &str, bytes_min: u64) -> Result<T, String> {
    let ByteSize(bytes) =
        text.trim().parse().map_err(|_| "give a size such as \"256MiB\" or \"10GB\"")?;
    let too_small =
        || format!("give at least {}, with a unit, as in \"256MiB\"", ByteSize(bytes_min));
    T::try_from(bytes).ok().filter(|_| bytes >= bytes_min).ok_or_else(too_small)
}

/// A duration with its unit, such as `30s`, or `0`.
pub fn duration(text: &str) -> Result<Duration, String> {
    let read = || {
        let span: Span = text.trim().to_lowercase().parse().ok()?;
        span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
    };
    let problem =
        || "give a time with its unit, such as \"500ms\", \"30s\", \"5m\" or \"1h\"".into();
    if text == "0" { Ok(Duration::ZERO) } else { read().ok_or_else(problem) }
}

/// A duration with its unit, such as `30s`, and above zero.
pub fn timeout(text: &str) -> Result<Duration, String> {
    let time = duration(text)?;
    if time.is_zero() { Err("give more than 0, as in \"30s\"".into()) } else { Ok(time) }
}

/// A limit that `parse` reads, or `None` for `0`, `false` or `"off"`.
pub fn or_off<T: Default + PartialEq>(
    text: &str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>, String> {
    if text == "false" || text.eq_ignore_ascii_case("off") {
        return Ok(None);
    }
    Ok(Some(parse(text)?).filter(|limit| *limit != T::default()))
}

/// `HOST:PORT`, or a port alone, which means the loopback address.
pub fn address(text: &str) -> Result<String, String> {
    let (host, port) = text.trim().rsplit_once(':').unwrap_or(("", text.trim()));
    match port.parse::<u16>() {
        Ok(port) if !host.contains('/') => {
            Ok(format!("{}:{port}", if host.is_empty() { "127.0.0.1" } else { host }))
        }
        _ => {
            Err("give a port or an address, such as \"127.0.0.1:8080\" or \"0.0.0.0:8080\"".into())
        }
    }
}

/// One of `choices`, by name. Letter case is ignored, and `_` equals `-`.
pub fn choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let spelled = |text: &str| text.trim().to_lowercase().replace('_', "-");
    let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
    let found = choices.iter().find(|(name, _)| spelled(name) == spelled(text));
    found
        .map(|(_, value)| *value)
        .ok_or_else(|| format!("there is no such choice; {}", suggest(text, &names)))
}

/// The end of a message about a wrong name: the nearest candidate, or else all of them.
pub fn suggest(typed: &str, candidates: &[&str]) -> String {
    let typed = typed.to_lowercase();
    let likeness = |candidate: &str| {
        let candidate = &candidate.to_lowercase();
        let edits = strsim::normalized_damerau_levenshtein(&typed, candidate);
        if typed.len() > 2 && (candidate.contains(&typed) || typed.contains(candidate)) {
            edits.max(0.6)
        } else {
            edits
        }
    };
    let nearest = candidates
        .iter()
        .map(|candidate| (likeness(candidate), candidate))
        .max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((likeness, candidate)) if likeness >= 0.6 => format!("did you mean `{candidate}`?"),
        _ => format!("use one of: {}", candidates.join(", ")),
    }
}

/// Replaces each `${NAME}` and `${NAME:-DEFAULT}` using `look_up`. `$${` stands for `${` itself.
pub fn expand_environment(
    mut rest: &str,
    look_up: impl Fn(&str) -> Option<String>,
) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        expanded.push_str(before);
        if before.ends_with('$') {
            expanded.push('{');
            rest = after;
            continue;
        }
        let (name, after) = after.split_once('}').ok_or("a `${` is not closed; add the `}`")?;
        let (name, default) = name.split_once(":-").map_or((name, None), |(a, b)| (a, Some(b)));
        let value = look_up(name).or(default.map(String::from));
        expanded.push_str(&value.ok_or_else(|| format!("the environment variable {name} is not set; set it, or write `%{{{name}}}` for an event's field"))?);
        rest = after;
    }
    Ok(expanded + rest)
}
