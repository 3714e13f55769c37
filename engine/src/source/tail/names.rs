//! The names that rotation gives to files.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The paths of which `path` is a numbered or dated form: `app.log` for `app.log.1` and for
/// `app.log-2027-01-02`.
pub(super) fn rotated_from(path: &Path) -> impl Iterator<Item = PathBuf> {
    let name = path.file_name().unwrap_or_default().as_bytes();
    let is_stamp = |byte: &&u8| byte.is_ascii_digit() || b".-_:T".contains(byte);
    let stamp_start = name.len() - name.iter().rev().take_while(is_stamp).count();
    let starts_stamp = |at: &usize| {
        b".-_".contains(&name[*at]) && name.get(at + 1).is_some_and(u8::is_ascii_digit)
    };
    (stamp_start.max(1)..name.len())
        .filter(starts_stamp)
        .map(|at| path.with_file_name(OsStr::from_bytes(&name[..at])))
}

/// Like [`rotated_from`], but also gives `app.log` for `app.1.log`, which may be a log of its own.
pub(super) fn perhaps_rotated_from(path: &Path) -> Vec<PathBuf> {
    let mut origins: Vec<_> = rotated_from(path).collect();
    if let Some(ending) = path.extension() {
        origins.extend(rotated_from(&path.with_extension("")).map(|mut origin| {
            origin.as_mut_os_string().extend([OsStr::new("."), ending]);
            origin
        }));
    }
    origins
}

/// Whether `path` is in the folder of `original`, and its name starts with the stem of that file's name.
pub(super) fn is_named_after(path: &Path, original: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    name.starts_with(original.file_stem().unwrap_or_default().as_bytes())
        && path.parent() == original.parent()
}

/// Whether `path` has the name of `original`, or what may be a rotated form of it.
pub(super) fn is_form_of(path: &Path, original: &Path) -> bool {
    path == original || perhaps_rotated_from(path).iter().any(|origin| origin == original)
}

/// An index of files by the names that they may have been rotated from. It finds the files related
/// to a name without comparing that name with all others.
pub(super) struct NameIndex<T>(HashMap<PathBuf, Vec<(T, PathBuf)>>);

impl<T: Copy + Eq + std::hash::Hash> NameIndex<T> {
    pub(super) fn new(members: impl Iterator<Item = (T, PathBuf)>) -> Self {
        let mut index = HashMap::<_, Vec<_>>::new();
        for (member, path) in members {
            for name in Self::names(&path) {
                index.entry(name).or_default().push((member, path.clone()));
            }
        }
        Self(index)
    }

    fn names(path: &Path) -> impl Iterator<Item = PathBuf> + use<T> {
        perhaps_rotated_from(path).into_iter().chain([path.into()])
    }

    /// The files that may be forms of the same name as `path`, each with its own path.
    pub(super) fn related_to(&self, path: &Path) -> HashMap<T, &Path> {
        let related = Self::names(path).filter_map(|name| self.0.get(&name)).flatten();
        related.map(|(member, path)| (*member, &**path)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_number_or_a_date_makes_a_rotated_name() {
        let is_rotated = |name: &str| rotated_from(name.as_ref()).any(|from| from == *"d/app.log");
        let rotated = ["d/app.log.1", "d/app.log-20270102", "d/app.log.2027-01-02T03"];
        assert_eq!(rotated.map(is_rotated), [true; 3]);
        let others = ["d/app.log", "d/app.log2", "d/app.log.bak", "d/app.1.log"];
        assert_eq!(others.map(is_rotated), [false; 4]);
        assert_eq!(perhaps_rotated_from("d/app.1.log".as_ref()), [Path::new("d/app.log")]);
    }
}
