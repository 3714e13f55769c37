//! The TAILDIR and spooling directory sources.

use super::java_regex;
use super::properties::Keys;
use super::property::Setting;
use super::substitute::literal;
use super::table::Table;
use super::types::Types;

const DESERIALIZERS: Types<()> = Types {
    noun: "deserializer",
    built_in: &[("line", "serialization.LineDeserializer", ())],
    nearest: &[("", "`LINE`")],
};

pub(super) fn taildir(keys: &Keys<'_>) -> Table {
    let mut table = keys.table("tail");
    let default = keys.agent.launch.flume_home().join("taildir_position.json");
    let positions = keys.get("positionFile").map(|file| file.path());
    table.set_or("flume_position_file", positions, literal(&default.to_string_lossy()));
    table.set_some("start_at", keys.flag("skipToEnd").filter(|skips| *skips).map(|_| "end"));
    table.set_some("file_header", keys.header_if("fileHeader", "fileHeaderKey", "file"));
    let has_offsets = keys.flag("byteOffsetHeader") == Some(true);
    table.set_some("offset_header", has_offsets.then_some("byteoffset"));
    table.set_or("unfinished_line_timeout", keys.millis("idleTimeout"), "120s");
    table.set("keep_blank_lines", true);

    let names = keys.require("filegroups", "f1").map(|list| list.names()).unwrap_or_default();
    for name in names {
        let key = format!("filegroups.{name}");
        let Some(files) = keys.require(&key, "/var/log/app/.*log") else { continue };
        let mut group = file_group(&files);
        let headers = keys.within(&format!("headers.{name}"));
        for header in headers.names_after("") {
            group.set_in("headers", header, headers.verbatim(header));
        }
        table.push("groups", group);
    }
    keys.unneeded(&[
        "batchSize",
        "maxBatchCount",
        "writePosInterval",
        "cachePatternMatching",
        "backoffSleepIncrement",
        "maxBackoffSleep",
    ]);
    table
}

/// A folder, and an expression for the names in it.
fn file_group(files: &Setting<'_>) -> Table {
    let mut group = Table::new(files.place);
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

pub(super) fn spooldir(keys: &Keys<'_>) -> Table {
    let mut table = keys.table("spooldir");
    table.set_some("dir", keys.require("spoolDir", "/var/spool/events").map(|dir| dir.path()));
    table.set_some("recursive", keys.flag("recursiveDirectorySearch"));
    for (key, ours) in [("includePattern", "include"), ("ignorePattern", "ignore")] {
        table.set_some(ours, keys.verbatim(key).and_then(|it| it.rewritten(java_regex::for_names)));
    }
    let orders = ["oldest", "youngest", "random"].map(|order| (order, order));
    table.set_some("order", keys.choice("consumeOrder", &orders));

    let deletes = keys.choice("deletePolicy", &[("never", false), ("immediate", true)]);
    let tracks = |policy: &Setting<'_>| {
        policy.choice(&[("rename", false), ("tracker_dir", true)]) == Some(true)
    };
    match keys.get("trackingPolicy").filter(tracks) {
        _ if deletes == Some(true) => table.set("when_done", "delete"),
        Some(policy) => {
            policy.warn("Flume's record of finished files is not taken over; move those away before the first start, or they are read again");
            table.set("when_done", "keep");
        }
        None => {}
    }
    table.set_some("suffix", keys.text("fileSuffix"));
    table.set_some("poll_interval", keys.millis("pollDelay").filter(|delay| !delay.is("off")));
    table.set_some("file_header", keys.header_if("fileHeader", "fileHeaderKey", "file"));
    let basename = keys.header_if("basenameHeader", "basenameHeaderKey", "basename");
    table.set_some("basename_header", basename);

    // Where Flume halts at a bad byte, the line is passed on as it is.
    let policies = [("fail", "keep"), ("replace", "replace"), ("ignore", "ignore")];
    let policy = keys.choice("decodeErrorPolicy", &policies).unwrap_or("keep");
    let charset = keys.charset("inputCharset");
    if charset.is_some() || policy != "keep" {
        table.set_or("charset", charset, "utf-8");
        table.set("on_bad_bytes", policy);
    }
    DESERIALIZERS.at(keys, "deserializer");
    let output = "deserializer.outputCharset";
    if let Some(charset) = keys.charset(output).and(keys.get(output)) {
        charset.error("events can only be converted to UTF-8; to keep a file's own bytes, remove this and `inputCharset`");
    }
    let limit = keys.first_of(&["deserializer.maxLineLength", "bufferMaxLineLength"]);
    table.set_or("max_line_chars", limit.and_then(|limit| limit.number()), 2048);
    table.set("keep_cr", true);
    table.set("keep_blank_lines", true);
    keys.unneeded(&["batchSize", "maxBackoff", "trackerDir", "bufferMaxLines"]);
    table
}
