//! Prints published files as a query engine would see them, or as the events that they were.

use std::io::{self, Write};
use std::path::Path;

use logweir_sinks::format::Contents;
use logweir_sinks::internal::partitions;
use logweir_sinks::store::is_visible;
use walkdir::{DirEntry, WalkDir};
#[cfg(feature = "cli")]
use {
    logweir_sinks::internal::Restorer,
    logweir_sinks::store::{LocalStore, Store, split_url},
    logweir_wal::LocalDisk,
    std::sync::Arc,
};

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
    for file in local_files(path) {
        let file = file?;
        let contents = Contents::open(file.path()).or_io("open", file.path())?;
        cat_file(contents, file.path(), partitions.then_some(path), out)?;
    }
    out.flush().map_err(Error::Output)
}

/// Like [`cat`], for a URL. Each file passes through the folder for temporary files.
#[cfg(feature = "cli")]
pub fn cat_remote(
    store: &dyn Store,
    url: &str,
    partitions: bool,
    out: &mut dyn Write,
) -> Result<()> {
    let (url, files) = remote_files(store, url)?;
    for file in files {
        cat_file(open(store, &file)?, file.as_ref(), partitions.then_some(url.as_ref()), out)?;
    }
    out.flush().map_err(Error::Output)
}

/// Like [`cat`], but writes each row as the event that it was, which `load` can take again.
#[cfg(feature = "cli")]
pub fn cat_events(path: &Path, partitions: bool, out: &mut dyn Write) -> Result<()> {
    let path = path.canonicalize().or_io("read", path)?;
    let files = local_files(&path).map(|file| Ok(file?.path().to_string_lossy().into_owned()));
    let (store, files) = (LocalStore(Arc::new(LocalDisk)), files.collect::<Result<Vec<_>>>()?);
    restore(&store, &path.to_string_lossy(), &files, partitions, out)
}

/// Like [`cat_events`], for a URL.
#[cfg(feature = "cli")]
pub fn cat_remote_events(
    store: &dyn Store,
    url: &str,
    partitions: bool,
    out: &mut dyn Write,
) -> Result<()> {
    let (url, files) = remote_files(store, url)?;
    restore(store, url, &files, partitions, out)
}

fn local_files(path: &Path) -> impl Iterator<Item = Result<DirEntry>> {
    let circle = || io::Error::other("a link leads in a circle");
    visible_files(path).map(move |entry| {
        entry.map_err(|error| error.into_io_error().unwrap_or_else(circle)).or_io("read", path)
    })
}

/// The URL without a last slash, and the files at or under it.
#[cfg(feature = "cli")]
fn remote_files<'a>(store: &dyn Store, url: &'a str) -> Result<(&'a str, Vec<String>)> {
    let url = url.strip_suffix('/').filter(|rest| !rest.ends_with('/')).unwrap_or(url);
    let files = store.visible_files(url).or_io("read", url)?;
    if files.is_empty() && store.list(url).or_io("read", url)?.is_none() {
        return Err(io::Error::from(io::ErrorKind::NotFound)).or_io("read", url);
    }
    Ok((url, files))
}

#[cfg(feature = "cli")]
fn open(store: &dyn Store, file: &str) -> Result<Contents> {
    if split_url(file).is_none() {
        return Contents::open(file.as_ref()).or_io("open", file);
    }
    let mut copy = tempfile::tempfile().or_io("create a file in", std::env::temp_dir())?;
    store.download(file, &mut copy).or_io("read", file)?;
    Contents::of_file(copy, file.as_ref()).or_io("read", file)
}

#[cfg(feature = "cli")]
fn restore(
    store: &dyn Store,
    path: &str,
    files: &[String],
    partitions: bool,
    out: &mut dyn Write,
) -> Result<()> {
    let restorer = Restorer::new(store, path, files)?;
    for file in files {
        let contents = open(store, file)?;
        let mut rows = restorer.rows(file, &contents.fields().or_io("read", file)?, partitions);
        print(contents, file.as_ref(), Some(&mut |row, out| rows.write(row, out)), out)?;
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
    let folders = folders.map(Path::to_string_lossy).unwrap_or_default();
    let member =
        |(key, value)| [key, value].map(|text| serde_json::Value::String(text).to_string());
    let members = Vec::from_iter(partitions(&folders).map(|pair| member(pair).join(":"))).join(",");
    let mut add_members = |row: &[u8], out: &mut dyn Write| {
        let open = row.strip_suffix(b"}").unwrap_or(row);
        out.write_all(open)?;
        writeln!(out, "{}{members}}}", if open == b"{" { "" } else { "," })
    };
    print(contents, path, (!members.is_empty()).then_some(&mut add_members), out)
}

/// Takes a row without its line feed, and writes a line.
type Edit<'a> = &'a mut dyn FnMut(&[u8], &mut dyn Write) -> io::Result<()>;

fn print(
    contents: Contents,
    path: &Path,
    edit: Option<Edit<'_>>,
    out: &mut dyn Write,
) -> Result<()> {
    let mut out = Watched { out, has_failed: false };
    let printed = match edit.filter(|_| contents.is_json()) {
        Some(edit) => contents.print(&mut Edited { out: &mut out, edit, line: Vec::new() }),
        None => contents.print(&mut out),
    };
    match printed {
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

/// Passes each line through an edit.
struct Edited<'a> {
    out: &'a mut dyn Write,
    edit: Edit<'a>,
    line: Vec<u8>,
}

impl Write for Edited<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = memchr::memchr(b'\n', bytes).map_or(bytes.len(), |end| end + 1);
        self.line.extend_from_slice(&bytes[..count]);
        if let Some(row) = self.line.strip_suffix(b"\n") {
            (self.edit)(row, self.out)?;
            self.line.clear();
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
