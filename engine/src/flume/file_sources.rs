//! The TAILDIR and spooling directory sources.

use super::java_regex;
use super::properties::Properties;
use super::property::Property;
use super::substitute::literal;
use super::table::Table;
use super::types::Types;

const DESERIALIZERS: Types<()> = Types {
    noun: "deserializer",
    built_in: &[("line", "serialization.LineDeserializer", ())],
    nearest: &[("", "`LINE`")],
};

pub(super) fn taildir(props: &Properties<'_>) -> Table {
    let mut table = props.table("tail");
    let default = props.agent.launch.flume_home().join("taildir_position.json");
    let positions = props.get("positionFile").map(|file| file.path());
    table.set_or("flume_position_file", positions, literal(&default.to_string_lossy()));
    table.set_some("start_at", props.flag("skipToEnd").filter(|skips| *skips).map(|_| "end"));
    table.set_some("file_header", props.header_if("fileHeader", "fileHeaderKey", "file"));
    let has_offsets = props.flag("byteOffsetHeader") == Some(true);
    table.set_some("offset_header", has_offsets.then_some("byteoffset"));
    table.set_or("unfinished_line_timeout", props.millis("idleTimeout"), "120s");
    table.set("keep_blank_lines", true);

    let names = props.require("filegroups", "f1").map(|list| list.names()).unwrap_or_default();
    for name in names {
        let key = format!("filegroups.{name}");
        let Some(files) = props.require(&key, "/var/log/app/.*log") else { continue };
        let mut group = file_group(&files);
        let headers = props.within(&format!("headers.{name}"));
        for header in headers.names_after("") {
            group.set_in("headers", header, headers.verbatim(header));
        }
        table.push("groups", group);
    }
    props.unneeded(&[
        "batchSize",
        "maxBatchCount",
        "writePosInterval",
        "cachePatternMatching",
        "backoffSleepIncrement",
        "maxBackoffSleep",
    ]);
    table
}

/// Splits a file group's path into a folder and a regular expression for the names in it.
fn file_group(files: &Property<'_>) -> Table {
    let mut group = Table::new(files.location);
    let mut path = files.absolute();
    // The last slash may be in the value of a variable.
    if path.rsplit('/').next().is_some_and(|name| name.starts_with("${")) {
        path = literal(&files.with_text(path).resolved().unwrap_or_default());
    }
    let (dir, pattern) = path.rsplit_once('/').unwrap_or_default();
    if pattern.starts_with('*') {
        files.error("the file's name is a regular expression and no glob; write `.*` for `*`");
    }
    if dir.contains('*') {
        files.warn(
            "the folder is taken as it is written, as in Flume; only the file's name is a pattern",
        );
    }
    group.set("dir", if dir.is_empty() { "/" } else { dir });
    group.set_some("pattern", files.with_text(pattern).rewritten(java_regex::for_names));
    group
}

pub(super) fn spooldir(props: &Properties<'_>) -> Table {
    let mut table = props.table("spooldir");
    table.set_some("dir", props.require("spoolDir", "/var/spool/events").map(|dir| dir.path()));
    table.set_some("recursive", props.flag("recursiveDirectorySearch"));
    for (key, ours) in [("includePattern", "include"), ("ignorePattern", "ignore")] {
        table.set_some(ours, props.name_pattern(key));
    }
    let orders = ["oldest", "youngest", "random"].map(|order| (order, order));
    table.set_some("order", props.choice("consumeOrder", &orders));

    let deletes = props.choice("deletePolicy", &[("never", false), ("immediate", true)]);
    let tracks = |policy: &Property<'_>| {
        policy.choice(&[("rename", false), ("tracker_dir", true)]) == Some(true)
    };
    let tracker = props.get("trackingPolicy").filter(tracks);
    if deletes == Some(true) {
        table.set("when_done", "delete");
    } else if let Some(policy) = tracker {
        policy.warn("Flume's record of finished files is not taken over; move those away before the first start, or they are read again");
        table.set("when_done", "keep");
    }
    table.set_some("suffix", props.text("fileSuffix"));
    table.set_some("poll_interval", props.millis("pollDelay").filter(|delay| !delay.is("off")));
    table.set_some("file_header", props.header_if("fileHeader", "fileHeaderKey", "file"));
    let basename = props.header_if("basenameHeader", "basenameHeaderKey", "basename");
    table.set_some("basename_header", basename);

    // Flume's `fail` halts at a bad byte. Here the line is passed on unchanged instead.
    let policies = [("fail", "keep"), ("replace", "replace"), ("ignore", "ignore")];
    let policy = props.choice("decodeErrorPolicy", &policies).unwrap_or("keep");
    let charset = props.charset("inputCharset");
    if charset.is_some() || policy != "keep" {
        table.set_or("charset", charset, "utf-8");
        table.set("on_bad_bytes", policy);
    }
    DESERIALIZERS.at(props, "deserializer");
    let output = "deserializer.outputCharset";
    if let Some(charset) = props.charset(output).and(props.get(output)) {
        charset.error("events can only be converted to UTF-8; to keep a file's own bytes, remove this and `inputCharset`");
    }
    let limit = props.first_of(&["deserializer.maxLineLength", "bufferMaxLineLength"]);
    table.set_or("max_line_chars", limit.and_then(|limit| limit.number()), 2048);
    table.set("keep_cr", true);
    table.set("keep_blank_lines", true);
    props.unneeded(&["batchSize", "maxBackoff", "trackerDir", "bufferMaxLines"]);
    table
}
