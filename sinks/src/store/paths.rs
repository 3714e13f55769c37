//! The parts of a path, and what each kind of store allows in one.

pub(super) const S3_KEY_BYTES_MAX: usize = 1024;

/// What a store allows in its paths. The file sink checks its settings against these rules.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PathRules {
    /// The most bytes that a path may have, with its scheme and host. Default: no limit.
    pub bytes_max: usize,
    /// Whether a name may contain `:`. Default: true.
    pub allows_colon: bool,
    /// Whether readers cannot see an unfinished file, whatever its name. The sink then ignores
    /// `in_use_prefix` and `in_use_suffix`, and names it `.NAME.tmp`. Default: false.
    pub hides_unfinished_files: bool,
}

impl Default for PathRules {
    fn default() -> Self {
        Self { bytes_max: usize::MAX, allows_colon: true, hides_unfinished_files: false }
    }
}

impl PathRules {
    /// The rules of the local disk, HDFS or S3, whichever `root` lies in, or else the defaults.
    pub(super) fn by_scheme(root: &str) -> Self {
        let any = Self::default();
        // Linux's PATH_MAX of 4096 counts the final NUL.
        let Some((address, _)) = split_url(root) else { return Self { bytes_max: 4095, ..any } };
        match address.split_once("://").unwrap_or_default().0 {
            "s3" | "s3a" => {
                let bytes_max = address.len() + "/".len() + S3_KEY_BYTES_MAX;
                Self { bytes_max, hides_unfinished_files: true, ..any }
            }
            "hdfs" => Self { bytes_max: address.len() + 8000, allows_colon: false, ..any },
            _ => any,
        }
    }
}

/// Whether Hive and Spark read a file or a folder of this name.
pub fn is_visible(name: &str) -> bool {
    !name.starts_with('.') && (!name.starts_with('_') || name.contains('='))
}

/// Splits `hdfs://host/folder` into `hdfs://host` and `/folder`. Returns `None` for a local path.
pub fn split_url(path: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = path.split_once("://").filter(|(scheme, _)| !scheme.contains('/'))?;
    Some(path.split_at(scheme.len() + "://".len() + rest.find('/').unwrap_or(rest.len())))
}

pub(crate) fn folder_of(path: &str) -> &str {
    path.rfind('/').map_or("", |slash| &path[..slash.max(1)])
}
