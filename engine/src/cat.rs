//! Prints published files as a query engine would see them.

use std::io::{self, Write};
use std::path::Path;

use logweir_sinks::format::Contents;
use logweir_sinks::store::{Store, is_visible};
use walkdir::{DirEntry, WalkDir};

use crate::error::Context;
use crate::{Error, Result};

/// The files at or under `path` that readers do not skip, in order of name.
pub fn visible_files(path: &Path) -> impl Iterator<Item = walkdir::Result<DirEntry>> + use<> {
    let is_visible =
        |entry: &DirEntry| entry.depth() == 0 || is_visible(&entry.file_name().to_string_lossy());
    let entries = WalkDir::new(path)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_visible);
    entries.filter(|entry| !entry.as_ref().is_ok_and(|entry| entry.file_type().is_dir()))
}

/// Writes a file, or every visible file under a folder: text decompressed, and the other formats
/// as JSON lines. With `partitions`, each `key=value` folder below `path` adds a field to those.
pub fn cat(path: &Path, partitions: bool, out: &mut dyn Write) -> Result<()> {
    for entry in visible_files(path) {
        let entry = entry.map_err(|error| {
            error.into_io_error().unwrap_or_else(|| io::Error::other("a link leads in a circle"))
        });
        let entry = entry.or_io("read", path)?;
        let contents = Contents::open(entry.path()).or_io("open", entry.path())?;
        cat_file(contents, entry.path(), partitions.then_some(path), out)?;
    }
    out.flush().map_err(Error::Output)
}

/// Like [`cat`], for a URL. Each file passes through the folder for temporary files.
pub fn cat_remote(
    store: &dyn Store,
    url: &str,
    partitions: bool,
    out: &mut dyn Write,
) -> Result<()> {
    let url = url.strip_suffix('/').filter(|rest| !rest.ends_with('/')).unwrap_or(url);
    let files = store.visible_files(url).or_io("read", url)?;
    if files.is_empty() && store.list(url).or_io("read", url)?.is_none() {
        return Err(io::Error::from(io::ErrorKind::NotFound)).or_io("read", url);
    }
    for file in files {
        let mut copy = tempfile::tempfile().or_io("create a file in", std::env::temp_dir())?;
        store.download(&file, &mut copy).or_io("read", &file)?;
        let contents = Contents::of_file(copy, file.as_ref()).or_io("read", &file)?;
        cat_file(contents, file.as_ref(), partitions.then_some(url.as_ref()), out)?;
    }
    out.flush().map_err(Error::Output)
}

/// The partition folders below `table` add their fields.
fn cat_file(
    contents: Contents,
    path: &Path,
    table: Option<&Path>,
    out: &mut dyn Write,
) -> Result<()> {
    let folders = table.and_then(|table| path.parent()?.strip_prefix(table).ok());
    let members =
        &folders.filter(|_| contents.is_json()).map(partition_members).unwrap_or_default();
    let mut out = Watched { out, has_failed: false };
    match contents.print(&mut WithMembers { out: &mut out, members, line: Vec::new() }) {
        Err(error) if out.has_failed => Err(Error::Output(error)),
        result => result.or_io("read", path),
    }
}

/// Tells a failure of the output, such as a closed pipe, from one of the file.
struct Watched<'a> {
    out: &'a mut dyn Write,
    has_failed: bool,
}

impl Write for Watched<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write_all(bytes).inspect_err(|_| self.has_failed = true).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// `"key":"value"` for each partition folder, joined by commas.
fn partition_members(folders: &Path) -> String {
    let member = |name: &str| {
        let (key, value) =
            name.split_once('=').filter(|(_, value)| *value != "__HIVE_DEFAULT_PARTITION__")?;
        let [key, value] = [key, value].map(|text| {
            serde_json::Value::from(percent_encoding::percent_decode_str(text).decode_utf8_lossy())
        });
        Some(format!("{key}:{value}"))
    };
    folders.iter().filter_map(|name| member(name.to_str()?)).collect::<Vec<_>>().join(",")
}

/// Adds members to each of the JSON objects that pass through, one on each line.
struct WithMembers<'a> {
    out: &'a mut dyn Write,
    members: &'a str,
    line: Vec<u8>,
}

impl Write for WithMembers<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.members.is_empty() {
            return self.out.write(bytes);
        }
        let count = memchr::memchr(b'\n', bytes).map_or(bytes.len(), |end| end + 1);
        self.line.extend_from_slice(&bytes[..count]);
        if let Some(open) = self.line.strip_suffix(b"}\n") {
            self.out.write_all(open)?;
            writeln!(self.out, "{}{}}}", if open == b"{" { "" } else { "," }, self.members)?;
            self.line.clear();
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
