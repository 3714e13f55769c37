//! Where a local path from a setting or a flag starts.

use std::path::{Component, Path, PathBuf};
use std::sync::Once;

/// The folder from which `path` starts, and the rest of it. That is the home folder for `~` and
/// `~/...`, and otherwise `base_dir`.
pub fn split_home<'a>(base_dir: &Path, path: &'a Path) -> (PathBuf, &'a Path) {
    let in_home = path.strip_prefix("~").ok().and_then(|rest| Some((std::env::home_dir()?, rest)));
    let Some((home, rest)) = in_home else { return (base_dir.into(), path) };
    // The first release read `~` as a folder's name. If that folder exists, it may hold events.
    let old = base_dir.join(PathBuf::from_iter(path.iter().take(2)));
    if old.exists() {
        static WARNED: Once = Once::new();
        WARNED.call_once(|| {
            tracing::warn!(
                "{} exists, so it is used, and not the home folder; while nothing runs, move it to {}",
                Path::new(".").join(&old).display(),
                home.display()
            );
        });
        return (base_dir.into(), path);
    }
    (home, rest)
}

/// The file or folder that `path` names, if relative paths start at `base_dir`.
pub fn local_path(base_dir: &Path, path: impl AsRef<Path>) -> PathBuf {
    let (start, rest) = split_home(base_dir, path.as_ref());
    start.join(rest)
}

/// The absolute path without links or `..`, as far as it exists and as it will be once it is created.
pub fn without_links(path: &Path) -> PathBuf {
    let mut real = PathBuf::new();
    for part in std::path::absolute(Path::new(".").join(path)).unwrap_or_default().components() {
        if part == Component::ParentDir {
            real.pop();
        } else {
            real.push(part);
            real = real.canonicalize().unwrap_or(real);
        }
    }
    real
}
