//! Translates Flume's `%` escapes into our templates. In Flume, `%{name}` is always a header.

use super::property::Property;

const TIME_ESCAPES: &str = "YymndejaAbBzHkIlpMSstcD";

#[derive(Default)]
pub(super) struct Template {
    pub text: String,
    pub uses_time: bool,
}

pub(super) fn translate(property: &Property<'_>) -> Template {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let (mut template, mut rest) = (Template::default(), property.text.as_str());
    while let Some((before, after)) = rest.split_once('%') {
        template.text += before;
        let name = after.strip_prefix('{').map(|name| {
            name.split_at(name.find(|c| !is_word(c) && c != '.' && c != '-').unwrap_or(name.len()))
        });
        rest = match (after.chars().next(), name) {
            (_, Some((name, after))) if !name.is_empty() && after.starts_with('}') => {
                template.text += &format!("%{{header:{name}}}");
                &after[1..]
            }
            (Some(escape), _) if TIME_ESCAPES.contains(escape) || matches!(escape, '%' | '[') => {
                template.uses_time |= escape.is_ascii_alphabetic();
                template.text.extend(['%', escape]);
                &after[1..]
            }
            (Some(escape), _) if is_word(escape) => {
                property.warn(format!("`%{escape}` is no escape, and gives nothing, as in Flume"));
                &after[1..]
            }
            _ => {
                template.text += "%%";
                after
            }
        };
    }
    template.text += rest;
    template
}
