//! What an administrator removes between the sink's steps: a whole table, or files that none lists.

use std::path::Path;

use logweir::wal::{Consumer, Disk};

use super::rival::MARK;
use super::tables::{Loaded, Tables, at};
use super::{Event, ROOT, SimCatalog, Site};
use crate::iceberg::folder::files_under;
use crate::iceberg::{Damage, Table, location};

impl SimCatalog {
    /// Drops a table, unless the sink has yet to learn that one of its commits to it has landed.
    pub(in crate::sim) fn drop_table(&self, log: &Consumer) {
        self.with_any_table(|site, loaded, table| {
            let Tables { disk, reader, .. } = &mut site.tables;
            if log.intents().iter().any(|intent| reader.has_seen(&intent.name)) {
                return Ok(());
            }
            reader.add_events(&mut site.past, disk, &loaded.metadata, &table)?;
            disk.trace(|| format!("another writer drops {}", loaded.key));
            site.tables.drop_table(&loaded, &table).map_err(at(&loaded.key))?;
            let left = files_under(&site.tables.disk, location(&loaded.metadata).as_ref());
            site.of_dropped_tables.extend(left.map_err(at(ROOT))?.iter().map(|it| final_path(it)));
            // A waiting file may be missing just now, and come back after a power cut.
            for intent in log.intents() {
                if Path::new(&intent.name).starts_with(location(&loaded.metadata)) {
                    site.of_dropped_tables.extend([final_path(Path::new(&intent.name))]);
                }
            }
            site.dropped.push(loaded.metadata);
            site.count("dropped tables");
            Ok(())
        });
    }

    /// Removes a table's unlisted data files and manifests, as a clean-up does after a long outage.
    /// No request is still on its way by then.
    pub(in crate::sim) fn remove_orphans(&self) {
        self.with_any_table(|site, loaded, table| {
            site.sent.clear();
            site.scheduled.retain(|(_, event)| !matches!(event, Event::Arrival(..)));
            let (disk, folder) = (site.tables.disk.clone(), location(&loaded.metadata));
            if site.tables.server.is_none() {
                // Or a power cut could bring back a version that lists them.
                disk.sync_dir(loaded.key.as_ref()).map_err(at(folder))?;
            }
            for path in files_under(&disk, folder.as_ref()).map_err(at(folder))? {
                let kind = path.extension().and_then(|it| it.to_str()).unwrap_or_default();
                let name = path.to_string_lossy();
                let is_of_table = ["avro", "orc", "parquet"].contains(&kind) || name.contains(MARK);
                if is_of_table && !table.files.contains(&*name) {
                    disk.trace(|| format!("another writer removes {name}"));
                    disk.take_away(&path).map_err(at(folder))?;
                    site.count("waiting files taken for orphans");
                }
            }
            Ok(())
        });
    }

    fn with_any_table(&self, act: impl FnOnce(&mut Site, Loaded, Table) -> Result<(), Damage>) {
        let site = &mut *self.0.lock();
        let acted = site.tables.load_all().and_then(|tables| {
            let Some(loaded) = site.random.choice(tables).filter(|_| site.has_rival) else {
                return Ok(());
            };
            let table = site.tables.read(&loaded.metadata)?;
            act(site, loaded, table)
        });
        site.past.bad_files.extend(acted.err());
    }
}

/// The path that a file has once it is published.
pub(super) fn final_path(path: &Path) -> String {
    path.to_string_lossy().replace("/.", "/").trim_end_matches(".tmp").into()
}
