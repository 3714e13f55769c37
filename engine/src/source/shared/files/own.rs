//! Files that the agent writes itself, so that a source can be asked whether it would read them.

use std::path::{Path, PathBuf};

use jiff::fmt::strtime;
use logweir_sinks::common::without_links;

/// The paths of some files that the agent writes, such as a sink's output or the log's segments.
#[derive(Debug)]
pub struct OwnFiles {
    /// The components of the paths. A component with a `%` varies from the `%` on.
    names: Vec<String>,
    /// How many leading components are literal, even if they contain a `%`.
    fixed_count: usize,
}

impl OwnFiles {
    pub(crate) fn new(root: &Path, template: &str) -> Self {
        let mut names =
            Vec::from_iter(without_links(root).iter().map(|it| it.to_string_lossy().into()));
        let fixed_count = names.len();
        names.extend(template.split('/').filter(|name| !name.is_empty()).map(Into::into));
        Self { names, fixed_count }
    }

    /// The path of one such file at or below `folder`, if there can be any.
    pub(crate) fn example_under(&self, folder: &Path) -> Option<PathBuf> {
        let (mut example, real_folder) = (folder.to_owned(), without_links(folder));
        let mut wanted = real_folder.iter().map(|name| name.to_string_lossy());
        for (index, name) in self.names.iter().enumerate() {
            let start = name.split_once('%').filter(|_| index >= self.fixed_count).map(|it| it.0);
            match wanted.next() {
                Some(wanted) if start.map_or(wanted == *name, |it| wanted.starts_with(it)) => {}
                Some(_) => return None,
                None if start.is_some() => example.push(with_example_values(name)),
                None => example.push(name),
            }
        }
        wanted.next().is_none().then_some(example)
    }
}

/// Fills in a template. Time escapes get the current time, since a source's pattern may name the
/// year. Other escapes become `00`.
fn with_example_values(template: &str) -> String {
    let now = jiff::Timestamp::now();
    let mut parts = template.split('%');
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let rest = match part.chars().next() {
            Some('{') => part.split_once('}').map(|(_, rest)| rest),
            Some('[') => part.split_once(']').map(|(_, rest)| rest),
            first => part.get(first.map_or(0, char::len_utf8)..),
        };
        let time = part.get(..1).and_then(|escape| strtime::format(format!("%{escape}"), now).ok());
        let value = time.filter(|time| time.chars().all(char::is_alphanumeric));
        text.extend([value.as_deref().unwrap_or("00"), rest.unwrap_or_default()]);
    }
    text
}
