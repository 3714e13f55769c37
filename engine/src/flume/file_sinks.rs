//! The `hdfs` and `file_roll` sinks.

use super::hadoop::Hadoop;
use super::properties::Properties;
use super::property::{Property, is_comma_or_space};
use super::table::{Item, Table};
use super::types::Types;
use super::{java_time, template};

#[derive(Clone, Copy, PartialEq)]
enum FileType {
    Sequence,
    Stream,
    Compressed,
    Orc,
}

#[derive(Clone, Copy, PartialEq)]
enum Serializer {
    Text,
    HeaderAndText,
    Avro,
}

const SERIALIZERS: Types<Serializer> = Types {
    noun: "serializer",
    built_in: &[
        ("text", "serialization.BodyTextEventSerializer", Serializer::Text),
        (
            "header_and_text",
            "serialization.HeaderAndBodyTextEventSerializer",
            Serializer::HeaderAndText,
        ),
        ("avro_event", "serialization.FlumeEventAvroEventSerializer", Serializer::Avro),
    ],
    nearest: &[
        ("avro", "`avro_event`, which wraps each event's headers and body"),
        ("", "`text`, or for columns `hdfs.fileType = ORC`"),
    ],
};

const WRITE_FORMATS: Types<&str> = Types {
    noun: "write format",
    built_in: &[
        ("writable", "sink.hdfs.HDFSWritableSerializer", "writable"),
        ("text", "sink.hdfs.HDFSTextSerializer", "text"),
    ],
    nearest: &[("", "`Writable`")],
};

const PATH_MANAGERS: Types<&str> = Types {
    noun: "path manager",
    built_in: &[
        ("default", "formatter.output.DefaultPathManager", "flume-roll"),
        ("rolltime", "formatter.output.RollTimePathManager", "flume-roll-time"),
    ],
    nearest: &[("", "`rolltime`")],
};

/// Hadoop's name for a codec, then ours and its extension.
const CODECS: &[(&str, (&str, &str))] = &[
    ("gzip", ("gzip", ".gz")),
    ("bzip2", ("bzip2", ".bz2")),
    ("default", ("deflate", ".deflate")),
    ("deflate", ("deflate", ".deflate")),
    ("snappy", ("snappy", ".snappy")),
    ("lz4", ("lz4", ".lz4")),
    ("zstandard", ("zstd", ".zst")),
    ("lzo", ("lzo", ".lzo_deflate")),
    ("lzop", ("lzop", ".lzo")),
];

const NEVER_CLOSED: &str =
    "no timer closes a file, and readers see its events only once it is closed; give an interval";

pub(super) fn hdfs(sink: &Properties<'_>) -> Table {
    let (mut table, props) = (sink.table("files"), &sink.within("hdfs"));
    let mut store = Table::new(&sink.location);
    let mut uses_time = false;
    let mut template = |property: Property<'_>| {
        let template = template::translate(&property);
        uses_time |= template.uses_time;
        property.item(template.text)
    };
    if let Some(path) = props.require("path", "hdfs://namenode/events/%Y-%m-%d") {
        let hadoop = Hadoop::find(&props.agent.launch);
        let mut path = hadoop.locate(props, path);
        hadoop.add_store(props, &mut path, &mut store);
        table.set("path", template(path));
    }
    table.set_or("file_prefix", props.get("filePrefix").map(template), "FlumeData");
    table.set("file_names", "flume");
    table.set("missing_value", "");

    let file_types = [
        ("sequencefile", FileType::Sequence),
        ("datastream", FileType::Stream),
        ("compressedstream", FileType::Compressed),
        ("orc", FileType::Orc),
    ];
    let file_type = props.choice("fileType", &file_types).unwrap_or(FileType::Sequence);
    let extension = add_format(sink, file_type, &mut table);
    table.set_or("file_suffix", props.text("fileSuffix"), extension);
    add_in_use_names(props, &mut table);

    // An environment variable in the path may hold a time escape too.
    uses_time |= table.get("path").is_some_and(Item::has_reference);
    if uses_time || file_type == FileType::Orc {
        add_time(props, &mut table);
    } else {
        props.unneeded(&["timeZone", "useLocalTimeStamp", "round", "roundValue", "roundUnit"]);
    }
    add_roll(props, file_type, &mut table);
    table.set_some("max_open_files", props.number("maxOpenFiles"));
    table.append(store);
    props.unneeded(&[
        "batchSize",
        "closeTries",
        "retryInterval",
        "rollTimerPoolSize",
        "useRawLocalFileSystem",
    ]);
    table
}

/// Returns the extension that Flume adds if there is no suffix.
fn add_format(sink: &Properties<'_>, file_type: FileType, table: &mut Table) -> &'static str {
    let props = sink.within("hdfs");
    if file_type != FileType::Sequence {
        props.unneeded(&["writeFormat"]);
    }
    if let Some(serializer) = sink.get("serializer")
        && matches!(file_type, FileType::Sequence | FileType::Orc)
    {
        serializer.warn(
            "a serializer is ignored unless `hdfs.fileType` is DataStream or CompressedStream",
        );
        sink.ignore_under("serializer.");
    }
    let codec = props.get("codeC");
    match file_type {
        FileType::Orc => {
            add_orc(&props, table);
            return ".orc";
        }
        FileType::Sequence => {
            table.set("format", "sequencefile");
            table.set("value_class", WRITE_FORMATS.at(&props, "writeFormat"));
        }
        FileType::Stream => {
            add_serializer(sink, table);
            if let Some(codec) = codec {
                codec.error("a DataStream has no codec; remove this, or set `hdfs.fileType = CompressedStream`");
            }
            return "";
        }
        FileType::Compressed => match (add_serializer(sink, table), &codec) {
            (_, None) => return props.missing("codeC", "gzip").unwrap_or_default(),
            (Serializer::Avro, Some(codec)) => codec.error("Avro's readers cannot open a file that is compressed as a whole; use a DataStream with `serializer.compressionCodec`"),
            _ => {}
        },
    }
    let Some(codec) = codec else { return "" };
    let class = codec.resolved().unwrap_or_default().to_lowercase();
    let name = class.rsplit('.').next().unwrap_or_default().trim_end_matches("codec");
    let (name, extension) = codec.with_text(name).choice(CODECS).unwrap_or_default();
    table.set("compression", codec.item(name));
    extension
}

fn add_serializer(props: &Properties<'_>, table: &mut Table) -> Serializer {
    let serializer = SERIALIZERS.at(props, "serializer");
    if serializer == Serializer::Avro {
        table.set("format", "avro");
        table.set_some("compression", props.text("serializer.compressionCodec"));
        props.unneeded(&["serializer.syncIntervalBytes"]);
    } else {
        table.set("format", "text");
        table.set_some("prepend_headers", (serializer != Serializer::Text).then_some(true));
        table.set_some("append_newline", props.flag("serializer.appendNewline"));
    }
    serializer
}

fn add_orc(props: &Properties<'_>, table: &mut Table) {
    table.set("format", "orc");
    // Flume's users tend to have Hive 3 or older, which cannot read zstd.
    table.set_or("compression", props.text("codeC"), "zlib");
    for key in ["schema", "decode", "record", "delimiter"] {
        table.set_some(key, props.text(&format!("orc.{key}")));
    }
    table.set_some("pattern", props.verbatim("orc.pattern"));
    table.set_some("fields", props.get("orc.fields").map(|names| names.list(is_comma_or_space)));
    table.set_some("on_mismatch", props.text("orc.onMismatch"));
    table.set_some("time_field", props.text("orc.timeField"));
    table.set_some("time_format", props.time_format("orc.timeFormat"));
}

/// Flume's default names leave unfinished files visible to readers, so they apply only if the user
/// has set the in-use prefix or suffix.
fn add_in_use_names(props: &Properties<'_>, table: &mut Table) {
    let (prefix, suffix) = (props.text("inUsePrefix"), props.text("inUseSuffix"));
    if let Some(switch) = props.get("emptyInUseSuffix").filter(Property::flag) {
        if prefix.is_none() {
            switch.warn("an unfinished file needs a name of its own, so it starts with a dot");
        }
        table.set_some("in_use_prefix", prefix);
        table.set("in_use_suffix", "");
    } else {
        table.set_some("in_use_prefix", prefix.or(suffix.as_ref().map(|_| "".into())));
        table.set_some("in_use_suffix", suffix);
    }
}

fn add_time(props: &Properties<'_>, table: &mut Table) {
    table.set("time_zone", java_time::zone(props.agent, props.get("timeZone")));
    table.set_some("use_received_time", props.flag("useLocalTimeStamp").filter(|is_on| *is_on));
    let (value, unit) = (props.get("roundValue"), props.get("roundUnit"));
    if props.flag("round") != Some(true) {
        if let Some(unused) = value.or(unit) {
            unused.warn("it has no effect without `hdfs.round = true`");
        }
        return;
    }
    let letter = |unit: Property<'_>| match unit.resolved()?.to_lowercase().as_str() {
        "second" => Some("s"),
        "minute" => Some("m"),
        "hour" => Some("h"),
        _ => {
            unit.warn("times are not rounded, as in Flume; write `second`, `minute` or `hour`");
            None
        }
    };
    if let Some(letter) = unit.map_or(Some("s"), letter) {
        table.set_or("round", value.and_then(|value| value.time(letter)), format!("1{letter}"));
    }
}

fn add_roll(props: &Properties<'_>, file_type: FileType, table: &mut Table) {
    let limit = |key| props.get(key)?.limit();
    let limits = [
        ("roll.interval", props.seconds("rollInterval"), Item::from("30s")),
        ("roll.body_size", limit("rollSize"), 1024.into()),
        ("roll.count", limit("rollCount"), 10.into()),
        ("roll.idle", props.seconds("idleTimeout"), "off".into()),
        ("roll.size", None, "off".into()),
    ];
    for (key, given, default) in limits {
        // Flume's defaults would make ORC files of ten rows.
        let value = given.or((file_type != FileType::Orc).then_some(default));
        let is_off_anyway = !matches!(key, "roll.interval" | "roll.size");
        table.set_some(key, value.filter(|value| !(is_off_anyway && value.is("off"))));
    }
    if let Some(interval) = props.get("rollInterval").filter(Property::is_off)
        && table.get("roll.idle").is_none()
    {
        interval.warn(format!("{NEVER_CLOSED} or `hdfs.idleTimeout`"));
    }
}

pub(super) fn file_roll(sink: &Properties<'_>) -> Table {
    let (mut table, props) = (sink.table("files"), &sink.within("sink"));
    let plain = |property: &Property<'_>, text: &str| property.item(text.replace('%', "%%"));
    let directory = props.require("directory", "/var/log/flume");
    table.set_some("path", directory.map(|it| plain(&it, &it.absolute())));
    table.set_or("file_prefix", props.get("pathManager.prefix").map(|it| plain(&it, &it.text)), "");
    table.set("file_names", PATH_MANAGERS.at(props, "pathManager"));
    add_serializer(props, &mut table);
    let extension = props.get("pathManager.extension");
    table.set_or("file_suffix", extension.map(|it| it.item(format!(".{}", it.text))), "");
    table.set_or("roll.interval", props.seconds("rollInterval"), "30s");
    table.set("roll.size", "off");
    if let Some(interval) = props.get("rollInterval").filter(Property::is_off) {
        interval.warn(NEVER_CLOSED);
    }
    props.unneeded(&["batchSize"]);
    table
}
