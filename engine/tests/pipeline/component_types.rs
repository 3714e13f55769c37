//! An embedder's own types of source and sink, in a configuration file.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use logweir::sinks::settings::{Section, values};
use logweir::sinks::{self, BoxError, Sink, SinkSettings};
use logweir::source::{SourceSettings, opener};
use logweir::wal::{Batch, Consumer};
use logweir::{ComponentTypes, Config, Error};

use crate::Counter;

const CONFIG: &str = r#"[sources.numbers]
type = "counter"
below = 3

[sinks.out]
type = "append"
file = "first"
"#;

fn read_counter(table: &mut Section<'_>) -> logweir::Result<Arc<dyn SourceSettings>> {
    let below = table.value("below", values::count::<u8>)?.unwrap_or(10);
    if below == 0 {
        return Err(Error::setting("below", "it would count nothing"));
    }
    Ok(opener("a counter", move || Ok(Counter { below })))
}

/// Appends each body to a file.
#[derive(Debug, Clone)]
struct Append(PathBuf);

fn read_append(table: &mut Section<'_>) -> sinks::Result<Arc<dyn SinkSettings>> {
    let file = table.value("file", values::path(table.base_dir()))?;
    table.finish()?;
    Ok(Arc::new(Append(table.require("file", file, "\"out\"")?)))
}

impl SinkSettings for Append {
    fn destination(&self) -> String {
        self.0.display().to_string()
    }

    fn build(&self) -> sinks::Result<Box<dyn Sink>> {
        if self.0.extension().is_some() {
            return Err(sinks::Error::setting("file", "it must have no extension"));
        }
        Ok(Box::new(self.clone()))
    }
}

impl Sink for Append {
    fn write(&mut self, batch: &Batch, log: &mut Consumer) -> Result<(), BoxError> {
        let mut file = fs::File::options().create(true).append(true).open(&self.0)?;
        for event in batch.iter() {
            file.write_all(event.body())?;
        }
        Ok(log.acknowledge(&batch.positions())?)
    }
}

fn read(dir: &Path, text: &str) -> logweir::Result<Config> {
    let types = ComponentTypes::default()
        .with_source("counter", read_counter)
        .with_sink("append", read_append);
    fs::write(dir.join("agent.toml"), text).unwrap();
    Config::read_with(dir.join("agent.toml"), &types)
}

#[tokio::test]
async fn own_types_run_and_reload() {
    let dir = tempfile::tempdir().unwrap();
    let config = read(dir.path(), CONFIG).unwrap();
    let mut pipeline = config.builder().unwrap().start().await.unwrap();
    pipeline.sources_ended().await.unwrap();

    // The changed source goes on from its progress.
    let changed = CONFIG.replace("below = 3", "below = 5");
    pipeline.reload(&read(dir.path(), &changed).unwrap()).await.unwrap();
    pipeline.sources_ended().await.unwrap();
    let changed = changed.replace("first", "second");
    pipeline.reload(&read(dir.path(), &changed).unwrap()).await.unwrap();
    let status = pipeline.monitor().status();
    assert_eq!((&*status.sources[0].origin, status.sources[0].accepted), ("a counter", 5));
    assert!(status.sinks[0].destination.ends_with("second"), "{status:?}");
    pipeline.stop().await.unwrap();

    // Which of the two sinks gets an event depends on how far the first had come.
    let files = ["first", "second"].map(|name| fs::read(dir.path().join(name)).unwrap_or_default());
    assert_eq!(files.concat(), [0, 1, 2, 3, 4]);
}

#[test]
fn mistakes_in_own_types_are_reported_at_their_lines() {
    let dir = tempfile::tempdir().unwrap();
    for (good, bad, expected_line, expected) in [
        ("below", "belwo", 3, "sources.numbers.belwo: there is no such key; did you mean `below`?"),
        ("3", "\"many\"", 3, "sources.numbers.below: "),
        ("3", "0", 3, "sources.numbers.below: it would count nothing"),
        ("file", "fille", 7, "sinks.out.fille: there is no such key; did you mean `file`?"),
        ("first", "first.txt", 7, "sinks.out.file: it must have no extension"),
        ("append", "apend", 6, "sinks.out.type: there is no such choice; did you mean `append`?"),
    ] {
        let error = read(dir.path(), &CONFIG.replace(good, bad)).unwrap_err();
        let Error::Config { line, problem, .. } = &error else { panic!("{error}") };
        assert!(*line == expected_line && problem.starts_with(expected), "{error}");
    }
}
