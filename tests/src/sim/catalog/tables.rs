//! A catalog's tables as the harness reaches them: directly, and without faults.

use std::io;
use std::path::Path;

use logweir::wal::Disk;
use logweir::wal::disk::Access;
use serde_json::Value;

use super::ROOT;
use super::server::Server;
use crate::Findings;
use crate::iceberg::folder::{HINT, files_under, latest_versions, read_version, version_path};
use crate::iceberg::{Damage, Table, TableReader, location};
use crate::sim::SimDisk;

#[derive(Debug)]
pub(super) struct Tables {
    pub disk: SimDisk,
    /// `None` for a folder catalog.
    pub server: Option<Server>,
    pub reader: TableReader,
}

/// A table's metadata, and where the catalog keeps it.
pub(super) struct Loaded {
    /// The table's path on the server, or its metadata folder.
    pub key: String,
    version: u64,
    pub metadata: Value,
}

impl Tables {
    pub(super) fn load_all(&self) -> Result<Vec<Loaded>, Damage> {
        if let Some(server) = &self.server {
            let loaded = |(key, metadata)| Loaded { key, version: 0, metadata };
            return Ok(server.tables.clone().into_iter().map(loaded).collect());
        }
        let files = files_under(&self.disk, ROOT.as_ref()).map_err(at(ROOT))?;
        let load = |(folder, version): (&Path, u64)| {
            let metadata = read_version(&self.disk, folder, version)?;
            Ok(Loaded { key: folder.to_string_lossy().into(), version, metadata })
        };
        latest_versions(&files).into_iter().map(load).collect()
    }

    pub(super) fn read(&mut self, metadata: &Value) -> Result<Table, Damage> {
        self.reader.read(&self.disk, metadata)
    }

    pub(super) fn add_findings(&mut self, findings: &mut Findings) -> io::Result<()> {
        let (disk, root) = (&self.disk, ROOT.as_ref());
        let Some(server) = &self.server else {
            return self.reader.add_folder_catalog(findings, disk, root);
        };
        self.reader.add_tables(findings, disk, server.tables.values(), files_under(disk, root)?);
        Ok(())
    }

    /// Writes some files durably, and then replaces the metadata. On a full disk it changes nothing.
    pub(super) fn commit(
        &mut self,
        base: &Loaded,
        metadata: &Value,
        mut files: Vec<(String, Vec<u8>)>,
    ) -> io::Result<()> {
        let (version, hint) = (base.version + 1, format!("{}/{HINT}", base.key));
        let new_hint = format!("{hint}.new");
        if self.server.is_none() {
            let path = version_path(base.key.as_ref(), version).to_string_lossy().into();
            files.push((path, serde_json::to_vec(metadata)?));
            files.push((new_hint.clone(), version.to_string().into()));
        }
        if let Err(error) = files.iter().try_for_each(|(path, it)| self.write(path.as_ref(), it)) {
            files.iter().for_each(|(path, _)| drop(self.disk.take_away(path.as_ref())));
            return Err(error);
        }
        match &mut self.server {
            Some(server) => drop(server.tables.insert(base.key.clone(), metadata.clone())),
            None => {
                self.disk.replace(new_hint.as_ref(), hint.as_ref())?;
                self.disk.sync_dir(base.key.as_ref())?;
            }
        }
        Ok(())
    }

    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.disk.create_dirs(path.parent().unwrap_or(path), Access::Umask)?;
        let file = self.disk.create(path)?;
        file.write_at(0, bytes)?;
        file.sync()?;
        path.ancestors().skip(1).try_for_each(|folder| self.disk.sync_dir(folder))
    }

    /// A server purges the files that the table lists. A folder is emptied.
    pub(super) fn drop_table(&mut self, loaded: &Loaded, table: &Table) -> io::Result<()> {
        let files = match &mut self.server {
            Some(server) => {
                server.tables.remove(&loaded.key);
                table.files.iter().map(Into::into).collect()
            }
            None => {
                // Or a power cut could bring back a version that the sink has removed.
                self.disk.sync_dir(loaded.key.as_ref())?;
                files_under(&self.disk, location(&loaded.metadata).as_ref())?
            }
        };
        files.iter().try_for_each(|path| self.disk.take_away(path))
    }
}

pub(super) fn at(path: &str) -> impl Fn(io::Error) -> Damage {
    move |error| (path.into(), error.to_string())
}
