//! Rewrites Java's regular expressions so that they match the same text here.

use std::fmt::Write;

/// For bodies, which may end in a CR. Java's `.` does not match a CR, and its `$` matches before one.
pub(super) fn for_bodies(java: &str) -> Result<String, String> {
    rewrite(java, true)
}

/// For text without line ends.
pub(super) fn for_names(java: &str) -> Result<String, String> {
    rewrite(java, false)
}

pub(super) fn split(text: &str, java: &str) -> Result<Vec<String>, String> {
    let split = |pattern: &str| -> fancy_regex::Result<_> {
        fancy_regex::Regex::new(pattern)?.split(text).map(|part| Ok(part?.into())).collect()
    };
    split(&for_names(java)?).map_err(|error| format!("it is no regular expression: {error}"))
}

/// In Java's replacements a backslash quotes the next character.
pub(super) fn replacement(java: &str) -> Result<String, String> {
    let (mut ours, mut characters) = (String::new(), java.chars());
    while let Some(character) = characters.next() {
        if character != '\\' {
            ours.push(character);
            continue;
        }
        match characters.next().ok_or("it ends in a backslash; write four for one")? {
            '$' => ours.push_str("$$"),
            quoted => ours.push(quoted),
        }
    }
    Ok(ours)
}

const END: &str = r"(?=\r?\n?\z)";

/// The members of a class that Java writes as `\d` or `\p{Digit}`. Unlike ours, they are ASCII.
fn class(name: &str) -> Option<String> {
    let posix = "alnum alpha ascii blank cntrl digit graph lower print punct space upper xdigit";
    Some(match name {
        "d" => "0-9".into(),
        "w" => "[:word:]".into(),
        "s" => "[:space:]".into(),
        "h" => r"\t\p{Zs}".into(),
        "v" => r"\n-\r\x85\x{2028}\x{2029}".into(),
        _ => format!("[:{}:]", posix.split(' ').find(|it| it.eq_ignore_ascii_case(name))?),
    })
}

fn push_literal(character: char, ours: &mut String) {
    if r"\.+*?()|[]{}^$#&-~ ".contains(character) {
        ours.push('\\');
    }
    ours.push(character);
}

fn rewrite(java: &str, has_line_ends: bool) -> Result<String, String> {
    let has_flag = |flag: char| {
        let flags = |group: &'_ str| {
            group.chars().take_while(char::is_ascii_alphabetic).any(|other| other == flag)
        };
        java.split("(?").skip(1).any(flags)
    };
    let (dot_is_all, is_multiline) = (has_flag('s'), has_flag('m'));
    if has_flag('U') || has_flag('d') {
        return Err("the flags `U` and `d` are not supported; remove them".into());
    }
    let (mut ours, mut rest, mut depth) = (String::new(), java, 0_usize);
    while let Some(character) = rest.chars().next() {
        rest = &rest[character.len_utf8()..];
        match character {
            '\\' => rest = escape(rest, depth > 0, &mut ours)?,
            '[' => {
                depth += 1;
                ours.push('[');
                // A `]` at the start of a class is a literal.
                if let Some(first) = ["]", "^]"].into_iter().find(|it| rest.starts_with(it)) {
                    ours += &first.replace(']', r"\]");
                    rest = &rest[first.len()..];
                }
            }
            ']' if depth > 0 => {
                depth -= 1;
                ours.push(']');
            }
            // In our syntax `~~` and `--` are set operations, and `[:` starts a named class.
            '~' if depth > 0 => ours.push_str(r"\~"),
            '-' if depth > 0 && ours.ends_with(['-', ']']) && !ours.ends_with(r"\]") => {
                ours.push_str(r"\-");
            }
            ':' if depth > 1 && ours.ends_with('[') => ours.push_str(r"\x3A"),
            '.' if depth == 0 && has_line_ends && !dot_is_all => ours.push_str(r"[^\r\n]"),
            '$' if depth == 0 && has_line_ends => {
                ours.push_str(if is_multiline { r"(?=[\r\n]|\z)" } else { END });
            }
            _ => ours.push(character),
        }
    }
    Ok(ours)
}

/// Rewrites the escape whose backslash came before `rest`, and returns what follows it.
fn escape<'a>(rest: &'a str, in_class: bool, ours: &mut String) -> Result<&'a str, String> {
    let letter = rest.chars().next().ok_or("it ends in a backslash; write four for one")?;
    let mut rest = &rest[letter.len_utf8()..];
    let mut name = letter.to_ascii_lowercase().to_string();
    if name == "p"
        && let Some((property, after)) = rest.strip_prefix('{').and_then(|it| it.split_once('}'))
    {
        (name, rest) = (property.into(), after);
        if name.len() == 1 || class(&name).is_none() {
            let _ = write!(ours, r"\{letter}{{{}}}", name.trim_start_matches("Is"));
            return Ok(rest);
        }
    }
    match (letter, class(&name)) {
        (_, Some(members)) => {
            let negation = if letter.is_ascii_uppercase() { "^" } else { "" };
            let _ = write!(ours, "[{negation}{members}]");
        }
        ('Q', _) => {
            let (quoted, after) = rest.split_once(r"\E").unwrap_or((rest, ""));
            for character in quoted.chars() {
                push_literal(character, ours);
            }
            rest = after;
        }
        ('0', _) => {
            let most = if rest.starts_with(['0', '1', '2', '3']) { 3 } else { 2 };
            let digits = rest.bytes().take(most).take_while(|it| (b'0'..b'8').contains(it)).count();
            let code = u8::from_str_radix(&rest[..digits], 8).map_err(|_| "`\\0` needs digits")?;
            let _ = write!(ours, r"\x{code:02X}");
            rest = &rest[digits..];
        }
        ('c', _) => {
            let key = rest.bytes().next().filter(u8::is_ascii).ok_or("`\\c` needs a letter")?;
            let _ = write!(ours, r"\x{:02X}", key ^ 0x40);
            rest = &rest[1..];
        }
        ('e', _) => ours.push_str(r"\x1B"),
        ('Z', _) if !in_class => ours.push_str(END),
        ('R', _) if !in_class => ours.push_str(r"(?:\r\n|[\n-\r\x85\x{2028}\x{2029}])"),
        _ if letter.is_ascii_alphanumeric() => ours.extend(['\\', letter]),
        _ => push_literal(letter, ours),
    }
    Ok(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expression_finds_what_it_finds_in_java() {
        for (java, text, found) in [
            (r"\d+", "٣ 42", Some("42")),
            (r"[\w-.]+", "é a-b.c", Some("a-b.c")),
            (r"[^\s\]]+", "] ab]", Some("ab")),
            (r"\Qa.b(\E+", "axb( a.b((", Some("a.b((")),
            (r"\p{Alpha}\P{Digit}\p{IsLatin}\p{L}", "éa-éж", Some("a-éж")),
            (r"\<b\>\h", "<b> ", Some("<b> ")),
            (r"=.*$", "a=b\r", Some("=b")),
            (r"(?s)=.*", "a=b\r\nc", Some("=b\r\nc")),
            (r"b$", "b\rc", None),
            (r"[]~~]+\01\cA\e", "]~\x01\x01\x1b", Some("]~\x01\x01\x1b")),
            (r"(?<=a)(?<x>b)\k<x>c*+", "abbcc", Some("bbcc")),
            (r"[a-z&&[^b]]+", "bac", Some("ac")),
        ] {
            let ours = fancy_regex::Regex::new(&for_bodies(java).unwrap()).expect(java);
            assert_eq!(ours.find(text).unwrap().map(|it| it.as_str()), found, "{java}");
        }
    }
}
