//! Splits a template's text into segments and escapes.

use super::{Host, Part, Reference, Segment, calendar};

pub(super) fn segments(text: &str) -> Result<Vec<Segment>, String> {
    let mut segments = vec![Segment::default()];
    append(text, &mut segments)?;
    segments.retain(|segment| !matches!(segment.literal(), Some("" | ".")));
    Ok(segments)
}

fn append(mut rest: &str, segments: &mut Vec<Segment>) -> Result<(), String> {
    while let Some(first) = rest.chars().next() {
        rest = &rest[first.len_utf8()..];
        match (first, rest.chars().next()) {
            ('/', _) => segments.push(Segment::default()),
            ('%', Some('{')) => {
                let (name, after) =
                    rest[1..].split_once('}').ok_or("a `%{` is not closed; add the `}`")?;
                let reference = Reference::new(name.trim());
                if reference.name.is_empty() {
                    return Err(
                        "a `%{}` names nothing; put a field's or a header's name inside".into()
                    );
                }
                push(segments, Part::Value(reference));
                rest = after;
            }
            ('%', Some('[')) => {
                let found = rest[1..]
                    .split_once(']')
                    .and_then(|(word, after)| Some((Host::in_escape(word)?, after)));
                let (host, after) = found
                    .ok_or("`%[` names this machine; write `%[localhost]`, `%[IP]` or `%[FQDN]`")?;
                push(segments, Part::Host(host));
                rest = after;
            }
            ('%', Some(escape)) if escape.is_ascii_alphanumeric() || escape == '%' => {
                rest = &rest[1..];
                match escape {
                    '%' => push(segments, Part::Literal("%".into())),
                    'D' => append("%m/%d/%y", segments)?,
                    _ if calendar::is_escape(escape) => push(segments, Part::Time(escape)),
                    _ => {
                        return Err(format!(
                            "`%{escape}` is not an escape; use `%Y`, `%m`, `%d`, `%H` or `%M` for times, `%{{name}}` for a field, and `%%` for a percent sign"
                        ));
                    }
                }
            }
            _ => push(segments, Part::Literal(first.into())),
        }
    }
    Ok(())
}

fn push(segments: &mut [Segment], part: Part) {
    let Some(Segment(parts)) = segments.last_mut() else { return };
    match (parts.last_mut(), part) {
        (Some(Part::Literal(text)), Part::Literal(more)) => text.push_str(&more),
        (_, part) => parts.push(part),
    }
}
