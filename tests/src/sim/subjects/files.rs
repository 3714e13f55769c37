//! The real file sink, with other settings after each restart and a job that collects its files.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use logweir::orc::{self, Compression};
use logweir::sinks::format::{Avro, Codec, Lines, Orc, Parquet, SequenceFile};
use logweir::sinks::{Decode, FileSink, FileSinkOptions, Format, Sink};
use logweir::wal::{Consumer, Disk};

use crate::Findings;
use crate::findings::InUse;
use crate::sim::{LOG_DIR, SimDisk, Subject, pick};

const TEMPLATES: [&str; 6] = [
    "flat",
    "flat",
    "hourly/dt=%Y-%m-%d/hour=%H",
    "by_service/dt=%Y-%m-%d/hour=%H/service=%{service}",
    "tables/%{service}/dt=%Y-%m-%d",
    "deep/a/b/service=%{service}",
];

/// logweir's file sink, writing under `/out/NAME`.
///
/// A downstream job takes some files away once they are acknowledged. If the sink ever wrote those
/// again, their events would count as duplicated.
#[derive(Debug)]
pub struct Files {
    name: String,
    options: Option<FileSinkOptions>,
    varies: bool,
    collected: Findings,
    /// A cache, by a file's bytes. Decoding every file after every crash would take most of the
    /// time.
    decoded: HashMap<Vec<u8>, Findings>,
}

impl Files {
    /// A sink whose template, format, rolls and limits change between runs.
    pub fn varying(name: &str) -> Self {
        Self {
            name: name.into(),
            options: None,
            varies: true,
            collected: Findings::default(),
            decoded: HashMap::new(),
        }
    }

    /// A sink that always has these options. A relative path starts at its folder.
    pub fn with_options(name: &str, options: FileSinkOptions) -> Self {
        Self { options: Some(options), varies: false, ..Self::varying(name) }
    }

    pub(super) fn next_options(&mut self, random: &mut Rng) -> FileSinkOptions {
        self.options.take_if(|_| self.varies && random.u8(..3) == 0);
        self.options.get_or_insert_with(|| random_options(random)).clone()
    }

    pub(super) fn sink_with(&self, options: FileSinkOptions) -> Box<dyn Sink> {
        Box::new(FileSink::new(options.relative_to(self.folder())).expect("valid sink options"))
    }

    /// Adds one file's events to `findings`.
    pub(super) fn decode(&mut self, findings: &mut Findings, bytes: Vec<u8>) -> Result<(), String> {
        add_file(&mut self.decoded, findings, bytes)
    }

    fn folder(&self) -> PathBuf {
        Path::new("/out").join(&self.name)
    }
}

impl Subject for Files {
    fn name(&self) -> &str {
        &self.name
    }

    fn sink(&mut self, _: Arc<dyn Disk>, seed: u64) -> Box<dyn Sink> {
        let options = self.next_options(&mut Rng::with_seed(seed));
        self.sink_with(options)
    }

    fn findings(&mut self, disk: &dyn Disk) -> io::Result<Findings> {
        let mut findings = self.collected.clone();
        for folder in [self.folder(), Path::new(LOG_DIR).join("dead-letters").join(&self.name)] {
            findings.read_with(disk, &folder, &InUse::default(), &mut |findings, bytes| {
                self.decode(findings, bytes)
            })?;
        }
        Ok(findings)
    }

    fn has_timers(&self) -> bool {
        self.options.as_ref().is_some_and(|it| it.roll.interval.or(it.roll.idle).is_some())
    }

    fn meddle(&mut self, disk: &SimDisk, log: &Consumer, seed: u64) -> io::Result<()> {
        let (random, intents) = (&mut Rng::with_seed(seed), log.intents());
        let mut paths = vec![self.folder()];
        while let Some(path) = paths.pop() {
            if let Ok(names) = disk.list(&path) {
                let visible = names.iter().filter(|name| !name.starts_with('.'));
                paths.extend(visible.map(|name| path.join(name)));
                continue;
            }
            // A file that has its final name and no intent is acknowledged.
            let is_acknowledged = intents.iter().all(|intent| Path::new(&intent.name) != path);
            if is_acknowledged
                && random.bool()
                && let Ok(bytes) = disk.read(&path)
                && add_file(&mut self.decoded, &mut self.collected, bytes).is_ok()
            {
                disk.take_away(&path)?;
            }
        }
        Ok(())
    }
}

fn add_file(
    decoded: &mut HashMap<Vec<u8>, Findings>,
    findings: &mut Findings,
    bytes: Vec<u8>,
) -> Result<(), String> {
    if !decoded.contains_key(&bytes) {
        let mut file = Findings::default();
        file.add_file(bytes.clone())?;
        decoded.insert(bytes.clone(), file);
    }
    let file = &decoded[&bytes];
    findings.delivered.extend(&file.delivered);
    findings.dead_letters.extend(&file.dead_letters);
    Ok(())
}

fn random_options(random: &mut Rng) -> FileSinkOptions {
    use Compression::{Lz4, Snappy, Zlib, Zstd};
    let mut options = FileSinkOptions::new(pick(random, TEMPLATES));
    options.watch_interval = None;
    let orc = orc::Options {
        compression: pick(random, [Compression::None, Compression::None, Lz4, Snappy, Zlib, Zstd]),
        stripe_bytes: pick(random, [256, 2048, 64 << 20]),
        ..Default::default()
    };
    let (mut lines, mut sequence_file) = (Lines::default(), SequenceFile::default());
    lines.codec = pick(random, [Codec::None, Codec::Gzip, Codec::Zstd]);
    sequence_file.codec = lines.codec;
    let mut parquet = Parquet::default();
    parquet.row_group_bytes = orc.stripe_bytes;
    options.success_marker =
        (options.path.contains("%Y") && random.bool()).then_some(Duration::from_secs(10));
    options.format = match random.u8(..12) {
        0 | 1 => Arc::new(lines) as Arc<dyn Format>,
        2 => Arc::new(sequence_file),
        3 => Arc::new(Avro::default()),
        4 => Arc::new(parquet),
        _ => Arc::new(Orc(orc)),
    };
    match random.u8(..6) {
        0 => options.decoding.decode = Decode::Text,
        1 if options.format.is_columnar() => {
            options.tables.schema = Some("struct<id:bigint,token:string,size:int>".into());
        }
        2 | 3 => options.time.field = Some("ts".into()),
        _ => {}
    }
    // A table keeps its format and its types, so other settings need another folder.
    let kind = match (options.decoding.decode, &options.tables.schema) {
        (Decode::Text, _) => "text",
        (_, Some(_)) => "declared",
        _ => "inferred",
    };
    options.path = format!("{kind}{}/{}", options.format.extension(), options.path);
    let seconds = |seconds: Option<u64>| seconds.map(Duration::from_secs);
    options.roll.interval = seconds(pick(random, [None, Some(1), Some(30), Some(300)]));
    options.roll.size_bytes = pick(random, [None, Some(1500), Some(256 << 20)]);
    options.roll.count = pick(random, [None, None, Some(7), Some(40)]);
    options.roll.idle = seconds(pick(random, [None, None, Some(5)]));
    options.memory_bytes = pick(random, [16 << 10, 64 << 10, 256 << 20]);
    options.open_files_max = pick(random, [1, 2, 256]);
    options
}
