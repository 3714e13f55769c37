//! Flume's channels, and the folder that takes their place.

use std::path::{Path, PathBuf};

use super::agent::Agent;
use super::properties::Keys;
use super::substitute::literal;
use super::table::Item;
use super::types::Types;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Memory,
    File,
    Kafka,
}

const TYPES: Types<Kind> = Types {
    noun: "channel",
    built_in: &[
        ("memory", "channel.MemoryChannel", Kind::Memory),
        ("file", "channel.file.FileChannel", Kind::File),
        ("spillablememory", "channel.SpillableMemoryChannel", Kind::File),
        ("jdbc", "channel.jdbc.JdbcChannel", Kind::File),
        ("kafka", "channel.kafka.KafkaChannel", Kind::Kafka),
    ],
    nearest: &[("", "`file`")],
};

const MEMORY_TUNING: &[&str] = &[
    "capacity",
    "transactionCapacity",
    "keep-alive",
    "byteCapacity",
    "byteCapacityBufferPercentage",
];

const FILE_TUNING: &[&str] = &[
    "checkpointInterval",
    "checkpointOnClose",
    "useDualCheckpoints",
    "compressBackupCheckpoint",
    "maxFileSize",
    "use-fast-replay",
    "use-log-replay-v1",
    "fsyncPerTransaction",
    "fsyncInterval",
    "memoryCapacity",
    "overflowCapacity",
    "overflowTimeout",
    "overflowDeactivationThreshold",
    "avgEventSize",
    "db.",
    "driver.",
    "create.",
    "connection.",
    "transaction.",
    "maximum.",
    "sysprop.",
];

pub(super) struct Channel<'a> {
    pub name: String,
    pub keys: Keys<'a>,
    pub kind: Kind,
    pub min_free_space: Option<Item>,
    /// Flume's own folders, with the one for events first.
    folders: Vec<String>,
}

pub(super) fn read<'a>(name: String, keys: Keys<'a>) -> Channel<'a> {
    let kind = TYPES.of(&keys).unwrap_or(Kind::Memory);
    let (mut folders, mut min_free_space) = (Vec::new(), None);
    keys.unneeded(MEMORY_TUNING);
    if kind == Kind::File {
        keys.unneeded(FILE_TUNING);
        min_free_space = keys.number("minimumRequiredSpace");
        let lists = ["dataDirs", "checkpointDir", "backupCheckpointDir"].map(|key| keys.get(key));
        for list in lists.iter().flatten() {
            let listed = list.split(|c| c == ',').into_iter();
            folders.extend(listed.map(|folder| list.with_text(folder).absolute()));
        }
        if let Some(key) = keys.get("encryption.activeKey") {
            key.error("the log is not encrypted; keep it on an encrypted file system, and remove the `encryption` keys");
            keys.pass_over("encryption.");
        }
    }
    Channel { name, keys, kind, min_free_space, folders }
}

/// It must be the same at each start, and differ between the agents of a machine, which are often
/// all named `a1`. No two of those share a file channel's folder, or both a name and a file.
pub(super) fn data_dir(agent: &Agent, channels: &[Channel<'_>]) -> String {
    let launch = &agent.launch;
    let spell = |path: PathBuf| literal(&path.to_string_lossy());
    if let Some(chosen) = &launch.data_dir {
        return spell(launch.working_dir.join(chosen));
    }
    let folders = channels.iter().flat_map(|channel| &channel.folders).map(Path::new);
    if let Some(first) = folders.clone().next() {
        let around = folders.filter(|other| first.starts_with(other));
        let outermost = around.min_by_key(|it| it.components().count()).unwrap_or(first);
        return format!("{}-logweir", PathBuf::from_iter(outermost).display());
    }
    let file = PathBuf::from_iter(&launch.working_dir.join(&agent.start.file));
    let hash = xxhash_rust::xxh3::xxh3_64(file.as_os_str().as_encoded_bytes()) as u32;
    let name = agent.name.replace('/', "_");
    spell(launch.flume_home().join(format!("logweir/{name}-{hash:08x}")))
}
