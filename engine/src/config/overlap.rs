//! Refuses parts that are each valid, but that together would store an event again and again.

use std::collections::BTreeSet;
use std::path::Path;

use logweir_sinks::store::split_url;
use logweir_sinks::{TableFolders, dead_letters};

use super::{ConfiguredSink, ConfiguredSource};
use crate::source::OwnFiles;

/// Finds two file sinks that would put the same events into one table. The error names a key.
pub(super) fn check_tables(sinks: &[ConfiguredSink]) -> Result<(), (String, String)> {
    let file_sinks = sinks
        .iter()
        .filter_map(|sink| Some((sink, TableFolders::of(sink.file_options()?)?.table())));
    let file_sinks: Vec<_> = file_sinks.collect();
    for (index, (sink, table)) in file_sinks.iter().enumerate() {
        for (other, other_table) in &file_sinks[..index] {
            let (route, other_route) = (&sink.route, &other.route);
            let filters = route.filter.as_ref().zip(other_route.filter.as_ref());
            if sink.channel == other.channel
                && (route.group.is_none() || route.group != other_route.group)
                && table == other_table
                && filters.is_none_or(|(filter, other)| filter.overlaps(other))
            {
                let key = if sink.has_catalog() { "table" } else { "path" };
                let problem = format!(
                    "the sink `{}` would put the same events into this table, so their rows would be there twice; give the two different {key}s, filters that exclude each other, or the same `group`",
                    other.name
                );
                return Err((format!("sinks.{}.{key}", sink.name), problem));
            }
        }
    }
    Ok(())
}

/// Finds a source that would read the agent's logs, or files that hold the source's own events.
pub(super) fn check_loops(
    sources: &[ConfiguredSource],
    sinks: &[ConfiguredSink],
    data_dir: &Path,
) -> Result<(), (String, String)> {
    let outputs: Vec<_> = sinks.iter().map(|sink| (sink, outputs_of(sink, data_dir))).collect();
    let reads_any = |source: &ConfiguredSource, files: &[OwnFiles]| {
        files.iter().any(|files| source.settings.would_read(files))
    };
    for source in sources {
        let refusal = |what: String| {
            let remedy = "narrow what it reads, or write elsewhere";
            Err((format!("sources.{}", source.name), format!("it would read {what}; {remedy}")))
        };
        for log_dir in sinks.iter().map(|sink| data_dir.join(&sink.channel)) {
            let segments = OwnFiles::new(&log_dir, "000000000000-0000000000000000.log");
            if source.settings.would_read(&segments) {
                return refusal(format!("the agent's own log in {}", log_dir.display()));
            }
        }
        // Follow the source's events through sinks and other sources, since a loop may span channels.
        let (mut pending, mut reached) = (vec![source], BTreeSet::new());
        while let Some(feeder) = pending.pop() {
            for (sink, files) in outputs.iter().filter(|(sink, _)| gets_events_of(sink, feeder)) {
                if reads_any(source, files) {
                    return refusal(format!(
                        "what the sink `{}` writes, so its events would go round without end",
                        sink.name
                    ));
                }
                let readers = sources.iter().filter(|reader| reads_any(reader, files));
                pending.extend(readers.filter(|reader| reached.insert(&reader.name)));
            }
        }
    }
    Ok(())
}

fn gets_events_of(sink: &ConfiguredSink, source: &ConfiguredSource) -> bool {
    let filter = sink.route.filter.as_ref();
    sink.channel == source.channel && filter.is_none_or(|it| it.admits_source(&source.name))
}

/// The local files that a sink writes: its dead letters, and any files of its table.
fn outputs_of(sink: &ConfiguredSink, data_dir: &Path) -> Vec<OwnFiles> {
    let letters = dead_letters::folder(&data_dir.join(&sink.channel), &sink.name);
    let mut outputs = vec![OwnFiles::new(&letters, "dead-000000000000-0000000000000000.jsonl")];
    if let Some(options) = sink.file_options()
        && let Some(TableFolders { root, pattern }) = TableFolders::of(options)
        && split_url(&root).is_none()
    {
        if options.catalog().is_some() {
            outputs.extend(table_files(root.as_ref(), &pattern, options.format.extension()));
            return outputs;
        }
        let prefix = options.file_prefix.rsplit('/').next().unwrap_or_default();
        let suffix = options.file_suffix.as_deref().unwrap_or(options.format.extension());
        // The middle of a file's name, in logweir's style and in Flume's.
        for middle in ["-000000000000-0000000000000000", ".0000000000000"] {
            outputs
                .push(OwnFiles::new(root.as_ref(), &format!("{pattern}/{prefix}{middle}{suffix}")));
        }
    }
    outputs
}

/// The files of the tables in a folder catalog. Each commit adds metadata, which would make new events.
fn table_files(catalog: &Path, name: &str, extension: &str) -> [OwnFiles; 3] {
    // A dot in an escape such as `%{host.name}` separates no folders.
    let mut is_inside = false;
    let separates = |symbol| {
        is_inside = symbol == '{' || (is_inside && symbol != '}');
        symbol == '.' && !is_inside
    };
    let folder = Vec::from_iter(name.split(separates)).join("/");
    let file = format!("part-000000000000-0000000000000000{extension}");
    [
        format!("data/{file}"),
        format!("data/%{{partition}}/{file}"),
        "metadata/v1.metadata.json".into(),
    ]
    .map(|path| OwnFiles::new(catalog, &format!("{folder}/{path}")))
}
