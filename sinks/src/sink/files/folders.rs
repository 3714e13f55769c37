//! Where a file sink writes, for comparing it with other sinks and with sources.

use super::{FileSink, FileSinkOptions};
use crate::common::without_links;
use crate::store::split_url;

/// Where a file sink writes: a fixed folder, and the template below it.
pub struct TableFolders {
    /// The part of the path before its first escape, with symbolic links resolved.
    pub root: String,
    /// The rest of the path, as a template.
    pub pattern: String,
}

impl TableFolders {
    /// The folders of a sink, or `None` if its options are invalid.
    pub fn of(options: &FileSinkOptions) -> Option<Self> {
        let sink = FileSink::new(options.clone()).ok()?;
        let mut root = sink.root();
        if split_url(&root).is_none() {
            root = without_links(root.as_ref()).to_string_lossy().into();
        }
        Some(Self { root, pattern: sink.pattern() })
    }

    /// The path without the partitions at its end. A fixed partition such as `host=a` stays,
    /// so that sinks which differ only in that count as different destinations.
    pub fn table(&self) -> String {
        let mut folders = Vec::from_iter(self.pattern.split_terminator('/'));
        while folders.pop_if(|folder| folder.contains('=') && folder.contains('%')).is_some() {}
        format!("{}/{}", self.root, folders.join("/"))
    }
}
