//! Prints published files as a query engine would see them, or as the events that they were.

use std::io::{self, Write};
use std::path::Path;

use logweir_sinks::format::Contents;
use logweir_sinks::internal::partitions;
use logweir_sinks::store::is_visible;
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
    for file in local_files(path) {
        let file = file?;
        let contents = Contents::open(file.path()).or_io("open", file.path())?;
        cat_file(contents, file.path(), partitions.then_some(path), out)?;
    }
    out.flush().map_err(Error::Output)
}

fn local_files(path: &Path) -> impl Iterator<Item = Result<DirEntry>> {
    let circle = || io::Error::other("a link leads in a circle");
    visible_files(path).map(move |entry| {
        entry.map_err(|error| error.into_io_error().unwrap_or_else(circle)).or_io("read", path)
    })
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
    let mut out = WatchedOutput { out, has_failed: false };
    let printed = match edit.filter(|_| contents.is_json()) {
        Some(edit) => contents.print(&mut LineEditor { out: &mut out, edit, line: Vec::new() }),
        None => contents.print(&mut out),
    };
    match printed {
        Err(error) if out.has_failed => Err(Error::Output(error)),
        result => result.or_io("read", path),
    }
}

/// Notes whether the output has failed, as a closed pipe does, so that the file is not blamed.
struct WatchedOutput<'a> {
    out: &'a mut dyn Write,
    has_failed: bool,
}

impl Write for WatchedOutput<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write_all(bytes).inspect_err(|_| self.has_failed = true).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// A writer that passes each line through an [`Edit`].
struct LineEditor<'a> {
    out: &'a mut dyn Write,
    edit: Edit<'a>,
    line: Vec<u8>,
}

impl Write for LineEditor<'_> {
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

/// What only the command needs: files in any store, and rows as the events that they were.
#[cfg(feature = "cli")]
pub(crate) mod command {
    use std::sync::Arc;

    use logweir_sinks::internal::Restorer;
    use logweir_sinks::store::{LocalStore, Store, split_url};
    use logweir_sinks::{FileSink, FileSinkOptions};
    use logweir_wal::LocalDisk;

    use super::*;

    /// Like [`cat`], but writes each row as the event that it was, which `load` can take again.
    pub fn cat_events(path: &Path, partitions: bool, out: &mut dyn Write) -> Result<()> {
        let path = path.canonicalize().or_io("read", path)?;
        let files = local_files(&path).map(|file| Ok(file?.path().to_string_lossy().into_owned()));
        let files = files.collect::<Result<Vec<_>>>()?;
        restore(&LocalStore(Arc::new(LocalDisk)), &path.to_string_lossy(), &files, partitions, out)
    }

    /// Like [`cat`] or [`cat_events`], for a URL. Each file is downloaded to a temporary file.
    pub fn cat_remote(
        store: &dyn Store,
        url: &str,
        as_events: bool,
        partitions: bool,
        out: &mut dyn Write,
    ) -> Result<()> {
        let url = url.strip_suffix('/').filter(|rest| !rest.ends_with('/')).unwrap_or(url);
        let files = store.visible_files(url).or_io("read", url)?;
        if files.is_empty() && store.list(url).or_io("read", url)?.is_none() {
            return Err(io::ErrorKind::NotFound).or_io("read", url);
        }
        if as_events {
            return restore(store, url, &files, partitions, out);
        }
        for file in files {
            cat_file(open(store, &file)?, file.as_ref(), partitions.then_some(url.as_ref()), out)?;
        }
        out.flush().map_err(Error::Output)
    }

    /// Like [`cat`] or [`cat_events`], for the files that one table in a catalog has now.
    pub fn cat_table(options: FileSinkOptions, as_events: bool, out: &mut dyn Write) -> Result<()> {
        let sink = FileSink::new(options)?;
        let files = sink.data_files()?;
        // Read after the files are listed, so that it knows all of their columns.
        let restorer = as_events.then(|| sink.restorer()).transpose()?;
        for (file, store) in files {
            match &restorer {
                Some(restorer) => restore_file(&*store, restorer, &file, false, out)?,
                None => print(open(&*store, &file)?, file.as_ref(), None, out)?,
            }
        }
        out.flush().map_err(Error::Output)
    }

    fn open(store: &dyn Store, file: &str) -> Result<Contents> {
        if split_url(file).is_none() {
            return Contents::open(file.as_ref()).or_io("open", file);
        }
        let mut copy = tempfile::tempfile().or_io("create a file in", std::env::temp_dir())?;
        store.download(file, &mut copy).or_io("read", file)?;
        Contents::of_file(copy, file.as_ref()).or_io("read", file)
    }

    fn restore(
        store: &dyn Store,
        path: &str,
        files: &[String],
        partitions: bool,
        out: &mut dyn Write,
    ) -> Result<()> {
        let restorer = Restorer::new(store, path, files)?;
        for file in files {
            restore_file(store, &restorer, file, partitions, out)?;
        }
        out.flush().map_err(Error::Output)
    }

    fn restore_file(
        store: &dyn Store,
        restorer: &Restorer,
        file: &str,
        partitions: bool,
        out: &mut dyn Write,
    ) -> Result<()> {
        let contents = open(store, file)?;
        let mut rows = restorer.rows(file, &contents.fields().or_io("read", file)?, partitions);
        print(contents, file.as_ref(), Some(&mut |row, out| rows.write(row, out)), out)
    }
}
