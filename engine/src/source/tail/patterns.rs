//! Which paths a source follows, and in which group.

use std::fmt;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use walkdir::{DirEntry, WalkDir};

use super::{NamedFiles, TailGroup, TailOptions};
use crate::error::Context;
use crate::source::shared::files::{NameRegex, OwnFiles, has_compressed_name};
use crate::{Error, Result};

const AS_IN_A_SHELL: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

#[derive(Debug, Clone)]
pub(super) struct Patterns {
    /// Each selector, with the index of its group.
    selectors: Vec<(Selector, usize)>,
    excluded_paths: Vec<Selector>,
    excluded_names: Vec<Pattern>,
    /// The headers of each group.
    headers: Vec<Vec<(String, String)>>,
}

/// One glob, or one folder with a regular expression.
#[derive(Debug, Clone)]
struct Selector {
    /// The leading part of the path that has no wildcards. It may be the file itself.
    root: PathBuf,
    matcher: Matcher,
    text: String,
}

/// Matches the part of a path below a selector's root.
#[derive(Debug, Clone)]
enum Matcher {
    /// `levels` has a pattern for each level above the first `**`, so that a walk can skip folders.
    Glob {
        whole: Pattern,
        levels: Vec<Pattern>,
        depth_max: usize,
    },
    Name(NameRegex),
}

impl Selector {
    fn glob(key: &str, text: &str, base_dir: &Path) -> Result<Self> {
        let compile = |text: &str| {
            Pattern::new(text)
                .map_err(|error| Error::setting(key, format!("it is no glob: {}", error.msg)))
        };
        let (start, path) = logweir_sinks::common::split_home(base_dir, text.as_ref());
        let parts: Vec<_> = path.iter().map(|part| part.to_string_lossy()).collect();
        let literal = parts.iter().take_while(|part| !part.contains(['*', '?', '['])).count();
        let (literal, wild) = parts.split_at(literal);
        if text.is_empty() || text.ends_with('/') {
            return Err(Error::setting(key, "it must name files, as in \"logs/*.log\""));
        }
        let levels = wild.iter().take_while(|part| *part != "**").map(|part| compile(part));
        let levels = levels.collect::<Result<Vec<_>>>()?;
        let depth_max = if levels.len() < wild.len() { usize::MAX } else { levels.len() };
        let matcher = Matcher::Glob { whole: compile(&wild.join("/"))?, levels, depth_max };
        let root = literal.iter().fold(start, |root, part| root.join(&**part));
        Ok(Self { root: absolute(&root)?, matcher, text: text.into() })
    }

    fn matches(&self, path: &Path) -> bool {
        path.strip_prefix(&self.root).is_ok_and(|rest| match &self.matcher {
            Matcher::Glob { whole, .. } => {
                whole.matches_with(&rest.to_string_lossy(), AS_IN_A_SHELL)
            }
            Matcher::Name(name) => rest.iter().count() == 1 && name.matches(rest.as_os_str()),
        })
    }

    fn walk(&self) -> impl Iterator<Item = walkdir::Result<DirEntry>> {
        let (levels, depth_max) = match &self.matcher {
            Matcher::Glob { levels, depth_max, .. } => (levels.as_slice(), *depth_max),
            Matcher::Name(_) => (&[][..], 1),
        };
        let may_lead_to_match = |entry: &DirEntry| {
            let level = entry.depth().checked_sub(1).and_then(|index| levels.get(index));
            let name = entry.file_name().to_string_lossy();
            level.is_none_or(|level| level.matches_with(&name, AS_IN_A_SHELL))
        };
        let walk = WalkDir::new(&self.root).follow_links(true).max_depth(depth_max);
        walk.into_iter().filter_entry(may_lead_to_match)
    }
}

impl Patterns {
    pub(super) fn new(options: &TailOptions) -> Result<Self> {
        let base_dir = &options.base_dir;
        let plain = TailGroup { paths: options.paths.clone(), ..TailGroup::default() };
        let groups =
            options.groups.iter().map(|group| ("groups", group)).chain([("paths", &plain)]);
        let (mut selectors, mut headers) = (Vec::new(), Vec::new());
        for (index, (key, group)) in groups.enumerate() {
            for text in &group.paths {
                selectors.push((Selector::glob(key, text, base_dir)?, index));
            }
            if let Some(NamedFiles { dir, pattern }) = &group.named {
                let matcher = Matcher::Name(NameRegex::new(key, pattern)?);
                let text = dir.join(pattern).display().to_string();
                let root = absolute(&logweir_sinks::common::local_path(base_dir, dir))?;
                selectors.push((Selector { root, matcher, text }, index));
            }
            headers.push(group.headers.clone());
        }
        if selectors.is_empty() {
            let problem = "it is missing; add a line such as paths = [\"logs/*.log\"]";
            return Err(Error::setting("paths", problem));
        }
        let (mut excluded_paths, mut excluded_names) = (Vec::new(), Vec::new());
        for text in &options.exclude {
            let selector = Selector::glob("exclude", text, base_dir)?;
            if text.contains('/') {
                excluded_paths.push(selector);
            } else {
                excluded_names.extend(Pattern::new(text));
            }
        }
        Ok(Self { selectors, excluded_paths, excluded_names, headers })
    }

    pub(super) fn headers(&self, group: Option<usize>) -> &[(String, String)] {
        group.map_or(&[], |group| &self.headers[group])
    }

    pub(super) fn excludes(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        has_compressed_name(path)
            || self.excluded_names.iter().any(|pattern| pattern.matches(&name))
            || self.excluded_paths.iter().any(|selector| selector.matches(path))
    }

    pub(super) fn group_of(&self, path: &Path) -> Option<usize> {
        let first = self.selectors.iter().find(|(selector, _)| selector.matches(path));
        first.map(|(_, group)| *group).filter(|_| !self.excludes(path))
    }

    pub(super) fn match_any(&self, files: &OwnFiles) -> bool {
        let mut examples =
            self.selectors.iter().filter_map(|(it, _)| files.example_under(&it.root));
        examples.any(|path| self.group_of(&path).is_some())
    }

    /// The files that match, each with its group. A file that matches several groups appears in each.
    pub(super) fn walk(&self) -> impl Iterator<Item = walkdir::Result<(DirEntry, usize)>> {
        self.selectors.iter().flat_map(move |(selector, group)| {
            let is_wanted = move |entry: &DirEntry| {
                let path = entry.path();
                !entry.file_type().is_dir() && selector.matches(path) && !self.excludes(path)
            };
            let entries =
                selector.walk().filter(move |entry| entry.as_ref().map_or(true, is_wanted));
            entries.map(|entry| Ok((entry?, *group)))
        })
    }
}

impl fmt::Display for Patterns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let texts: Vec<_> = self.selectors.iter().map(|(selector, _)| &*selector.text).collect();
        f.write_str(&texts.join(", "))
    }
}

fn absolute(path: &Path) -> Result<PathBuf> {
    // An empty path is the working folder.
    let whole = std::path::absolute(Path::new(".").join(path)).or_io("find", path)?;
    Ok(whole.components().collect())
}
