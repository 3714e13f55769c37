//! Splits a template's text into segments and escapes.

use super::{Host, Part, Reference, Segment, calendar};

pub(super) fn segments(text: &str) -> Result<Vec<Segment>, String> {
    let (mut segments, mut current) = (Vec::new(), Segment::default());
    for part in parts(text)? {
        let Part::Literal(text) = part else {
            current.0.push(part);
            continue;
        };
        for (index, name) in text.split('/').enumerate() {
            if index > 0 {
                segments.push(std::mem::take(&mut current));
            }
            if !name.is_empty() {
                current.0.push(Part::Literal(name.into()));
            }
        }
    }
    segments.push(current);
    segments.retain(|segment| !matches!(segment.literal(), Some("" | ".")));
    Ok(segments)
}

pub(super) fn parts(text: &str) -> Result<Vec<Part>, String> {
    let mut parts = Vec::new();
    append(text, &mut parts).map(|()| parts)
}

fn append(mut rest: &str, parts: &mut Vec<Part>) -> Result<(), String> {
    while let Some(first) = rest.chars().next() {
        rest = &rest[first.len_utf8()..];
        match (first, rest.chars().next()) {
            ('%', Some('{')) => {
                let (name, after) =
                    rest[1..].split_once('}').ok_or("a `%{` is not closed; add the `}`")?;
                let reference = Reference::new(name.trim());
                if reference.name.is_empty() {
                    let problem = "a `%{}` names nothing; put a field's or a header's name inside";
                    return Err(problem.into());
                }
                push(parts, Part::Value(reference));
                rest = after;
            }
            ('%', Some('[')) => {
                let found = rest[1..]
                    .split_once(']')
                    .and_then(|(word, after)| Some((Host::in_escape(word)?, after)));
                let (host, after) = found
                    .ok_or("`%[` names this machine; write `%[localhost]`, `%[IP]` or `%[FQDN]`")?;
                push(parts, Part::Host(host));
                rest = after;
            }
            ('%', Some(escape)) if escape.is_ascii_alphanumeric() || escape == '%' => {
                rest = &rest[1..];
                match escape {
                    '%' => push(parts, Part::Literal("%".into())),
                    'D' => append("%m/%d/%y", parts)?,
                    _ if calendar::is_escape(escape) => push(parts, Part::Time(escape)),
                    _ => {
                        return Err(format!(
                            "`%{escape}` is not an escape; use `%Y`, `%m`, `%d`, `%H` or `%M` for times, `%{{name}}` for a field, and `%%` for a percent sign"
                        ));
                    }
                }
            }
            _ => push(parts, Part::Literal(first.into())),
        }
    }
    Ok(())
}

fn push(parts: &mut Vec<Part>, part: Part) {
    match (parts.last_mut(), part) {
        (Some(Part::Literal(text)), Part::Literal(more)) => text.push_str(&more),
        (_, part) => parts.push(part),
    }
}
