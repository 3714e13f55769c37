//! Flume's channels, and the data folder that replaces their storage.

use std::path::{Path, PathBuf};

use super::agent::Agent;
use super::properties::Properties;
use super::substitute::literal;
use super::table::Item;
use super::types::Types;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ChannelType {
    Memory,
    File,
    Kafka,
}

const TYPES: Types<ChannelType> = Types {
    noun: "channel",
    built_in: &[
        ("memory", "channel.MemoryChannel", ChannelType::Memory),
        ("file", "channel.file.FileChannel", ChannelType::File),
        ("spillablememory", "channel.SpillableMemoryChannel", ChannelType::File),
        ("jdbc", "channel.jdbc.JdbcChannel", ChannelType::File),
        ("kafka", "channel.kafka.KafkaChannel", ChannelType::Kafka),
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

pub(super) struct FlumeChannel<'a> {
    pub name: String,
    pub props: Properties<'a>,
    pub kind: ChannelType,
    pub min_free_space: Option<Item>,
    /// Flume's own folders, with the one for events first.
    folders: Vec<String>,
}

pub(super) fn read<'a>(name: String, props: Properties<'a>) -> FlumeChannel<'a> {
    let kind = TYPES.of(&props).unwrap_or(ChannelType::Memory);
    let (mut folders, mut min_free_space) = (Vec::new(), None);
    props.unneeded(MEMORY_TUNING);
    if kind == ChannelType::File {
        props.unneeded(FILE_TUNING);
        min_free_space = props.number("minimumRequiredSpace");
        let lists = ["dataDirs", "checkpointDir", "backupCheckpointDir"].map(|key| props.get(key));
        for list in lists.iter().flatten() {
            let listed = list.split(|c| c == ',').into_iter();
            folders.extend(listed.map(|folder| list.with_text(folder).absolute()));
        }
        if let Some(key) = props.get("encryption.activeKey") {
            key.error("the log is not encrypted; keep it on an encrypted file system, and remove the `encryption` keys");
            props.ignore_under("encryption.");
        }
    }
    FlumeChannel { name, props, kind, min_free_space, folders }
}

/// The data folder must be the same at each start, and differ between the agents of a machine,
/// which are often all named `a1`. So it is derived from a file channel's folder, or else from the
/// agent's name and the path of its file.
pub(super) fn data_dir(agent: &Agent, channels: &[FlumeChannel<'_>]) -> String {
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
