//! The real Iceberg sink, with other settings after each restart, beside another writer.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use logweir::sinks::format::Orc;
use logweir::sinks::iceberg::IcebergOptions;
use logweir::sinks::{FileSink, Sink};
use logweir::wal::{Consumer, Disk};

use crate::Findings;
use crate::iceberg::folder::{HINT, has_commit_after};
use crate::sim::catalog::SimCatalog;
use crate::sim::{CatalogKind, LOG_DIR, SimClock, SimDisk, Subject, pick};

const NAME: &str = "lake";
const TABLES: [&str; 4] = ["logs.web", "logs.web", "logs.web", "split.%{service}"];
const PARTITIONS: [&[&str]; 5] =
    [&[], &[], &["day(ts)"], &["bucket(2, id)"], &["hour(ts)", "service"]];

#[derive(Debug)]
pub(in crate::sim) struct Iceberg {
    kind: CatalogKind,
    drops_assertion: bool,
    is_healed: bool,
    options: Option<IcebergOptions>,
    process: Option<(SimDisk, Arc<SimClock>)>,
    /// `None` until the first start.
    catalog: Option<SimCatalog>,
}

impl Iceberg {
    pub(in crate::sim) fn new(kind: CatalogKind, drops_assertion: bool) -> Self {
        Self {
            kind,
            drops_assertion,
            is_healed: false,
            options: None,
            process: None,
            catalog: None,
        }
    }
}

impl Subject for Iceberg {
    fn name(&self) -> &str {
        NAME
    }

    fn attach(&mut self, process: &SimDisk, clock: &Arc<SimClock>) {
        self.process = Some((process.clone(), clock.clone()));
    }

    fn sink(&mut self, _: Arc<dyn Disk>, seed: u64) -> Box<dyn Sink> {
        let (kind, random) = (self.kind, &mut Rng::with_seed(seed));
        let (process, clock) = self.process.as_ref().expect("a process has started");
        let new = || SimCatalog::new(kind, process, clock.clone(), random.u64(..));
        let catalog = self.catalog.get_or_insert_with(new);
        if !self.is_healed && random.u8(..3) == 0 {
            catalog.plan_mishap();
        }
        if !self.is_healed && random.u8(..3) == 0 {
            catalog.configure_tables();
        }
        self.options.take_if(|_| random.u8(..6) == 0);
        let mut options = self.options.get_or_insert_with(|| random_options(kind, random)).clone();
        if kind == CatalogKind::Rest {
            options.rest.transport = Some(catalog.transport(process, self.drops_assertion));
        }
        Box::new(options.try_into().and_then(FileSink::new).expect("valid sink options"))
    }

    fn before_step(&mut self) {
        self.catalog.iter().for_each(SimCatalog::interleave);
    }

    fn findings(&mut self, disk: &dyn Disk) -> io::Result<Findings> {
        let findings = self.catalog.as_ref().map(SimCatalog::findings).transpose()?;
        let mut findings = findings.unwrap_or_default();
        // A crash while a table gains columns may leave its hint behind, or a hidden version. Only
        // the next write to that table mends it, and the sink may have been given other tables since,
        // or have had no more events for that one.
        let namespace = self.options.as_ref().and_then(|it| it.table.split('.').next());
        let in_use = Path::new(CatalogKind::Folder.location()).join(namespace.unwrap_or_default());
        findings.temporaries.retain(|path| {
            let is_hidden_version = path.to_string_lossy().contains("/metadata/.v");
            !(is_hidden_version || path.ends_with(HINT))
                || (path.starts_with(&in_use) && has_commit_after(disk, path))
        });
        findings.read(disk, &Path::new(LOG_DIR).join("dead-letters").join(NAME))?;
        Ok(findings)
    }

    fn has_timers(&self) -> bool {
        self.options.as_ref().is_some_and(|it| it.commit_interval.is_some())
    }

    fn meddle(&mut self, _: &SimDisk, log: &Consumer, seed: u64) -> io::Result<()> {
        match &self.catalog {
            Some(catalog) if seed.is_multiple_of(40) => catalog.drop_table(log),
            Some(catalog) if seed % 40 == 1 => catalog.remove_orphans(),
            Some(catalog) => catalog.plan_mishap(),
            None => {}
        }
        Ok(())
    }

    fn heal(&mut self) {
        self.is_healed = true;
        self.catalog.iter().for_each(SimCatalog::heal);
    }

    fn counts(&self) -> BTreeMap<&'static str, u64> {
        self.catalog.as_ref().map(SimCatalog::counts).unwrap_or_default()
    }
}

fn random_options(kind: CatalogKind, random: &mut Rng) -> IcebergOptions {
    let mut options = IcebergOptions::new(kind.location(), pick(random, TABLES));
    options.partition = Some(pick(random, PARTITIONS).iter().map(|it| it.to_string()).collect());
    options.commit_interval =
        pick(random, [None, Some(1), Some(1), Some(30)]).map(Duration::from_secs);
    options.keep_snapshots = pick(random, [1, 1, 2, 3, 8]);
    let files = &mut options.files;
    if random.bool() {
        files.format = Arc::new(Orc::default());
    }
    files.watch_interval = None;
    files.time.field = Some("ts".into());
    files.roll.size_bytes = pick(random, [Some(1500), Some(256 << 20)]);
    files.roll.count = pick(random, [None, None, Some(7)]);
    files.memory_bytes = pick(random, [64 << 10, 256 << 20]);
    files.open_files_max = pick(random, [1, 2, 256]);
    options
}
