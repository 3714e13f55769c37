//! Formats counts and untrusted text for messages.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

/// Replaces the characters with which an event's text could take over a terminal or a line: control
/// codes, and the marks that change the direction of writing.
pub fn printable(text: &str) -> String {
    let is_unsafe = |symbol: char| {
        symbol.is_control()
            || matches!(symbol, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.replace(is_unsafe, "\u{fffd}")
}

/// Joins arguments into text that a shell splits into the same arguments.
pub fn quote_arguments(arguments: &[impl AsRef<OsStr>]) -> String {
    Vec::from_iter(arguments.iter().map(|argument| shell_word(argument.as_ref()))).join(" ")
}

fn shell_word(word: &OsStr) -> String {
    let is_plain = |symbol: char| symbol.is_ascii_alphanumeric() || "/._-+:@".contains(symbol);
    match word.to_str() {
        Some(text) if !text.is_empty() && text.chars().all(is_plain) => text.into(),
        Some(text) if printable(text) == text => format!("'{}'", text.replace('\'', r"'\''")),
        // Unprintable bytes need the `$'..'` quoting of bash and zsh.
        _ => format!("$'{}'", word.as_bytes().escape_ascii()),
    }
}

/// A count with its noun, as in "1 event" and "1,190 events".
pub fn counted(count: u64, noun: &str) -> String {
    let mut digits = count.to_string();
    for group_start in (1..digits.len().saturating_sub(2)).rev().step_by(3) {
        digits.insert(group_start, ',');
    }
    format!("{digits} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A count with its noun and a verb, as in "1 event waits" and "2 events wait".
pub(super) fn waiting(count: u64, noun: &str) -> String {
    format!("{} {}", counted(count, noun), if count == 1 { "waits" } else { "wait" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_has_its_thousands_separated() {
        let counts = [0, 1, 999, 1000, 123_456, 1_234_567].map(|count| counted(count, "x"));
        assert_eq!(counts, ["0 xs", "1 x", "999 xs", "1,000 xs", "123,456 xs", "1,234,567 xs"]);
    }

    #[test]
    fn a_shell_reads_each_quoted_word_back() {
        let words: [&[u8]; 6] =
            [b"/etc/a.toml", b"", b"it's $(x) `y` *", "é\u{202e}".as_bytes(), b"a\n'\\b", b"\xff"];
        for word in words {
            let script = format!("printf %s {}", shell_word(OsStr::from_bytes(word)));
            assert_eq!(printable(&script), script);
            let shell = std::process::Command::new("bash").args(["-c", &script]).output();
            assert_eq!(shell.unwrap().stdout, word, "{script}");
        }
    }
}
