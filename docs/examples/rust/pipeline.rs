//! A pipeline with a source and a sink of your own, beside logweir's ORC sink.

use std::sync::Arc;

use logweir::sinks::{BoxError, FileSink, FileSinkOptions};
use logweir::wal::{LocalDisk, Transaction};
use logweir::{Pipeline, Source, SourceContext};
use logweir_examples::Journal;

/// Stands for anything that can be read again from a cursor, such as a table or a paged API.
struct Orders {
    count: u64,
}

impl Source for Orders {
    async fn run(self, context: SourceContext) -> Result<(), BoxError> {
        let key = format!("orders/{}", context.name());
        let first = match context.channel.progress(&key) {
            Some(cursor) => u64::from_le_bytes(cursor[..].try_into()?),
            None => 0,
        };
        let mut put = Transaction::new();
        for id in first..self.count {
            put.push(format!(r#"{{"id":{id},"item":"book"}}"#).as_bytes());
            // The cursor commits with the events, so no crash can lose or repeat one. Each commit
            // is an fsync, so a busy source puts many events into one.
            put.set_progress(&key, &(id + 1).to_le_bytes());
            match context.stop.run_until_cancelled(context.commit(&mut put)).await {
                Some(committed) => committed?,
                None => break,
            };
        }
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let scratch = tempfile::tempdir()?;
    let dir = scratch.path();

    // The second run finds two more orders, and goes on where the first one ended.
    for count in [3, 5] {
        let lake = FileSinkOptions::new("out/dt=%Y-%m-%d").relative_to(dir);
        let mut pipeline = Pipeline::builder(dir.join("data"))
            .source("shop", Orders { count })
            .sink("journal", Journal { disk: Arc::new(LocalDisk), dir: dir.into() })
            .sink("lake", FileSink::new(lake)?)
            .start()
            .await?;
        // A service would call `pipeline.run_until(shutdown_signal)` instead of these two.
        pipeline.sources_ended().await?;
        pipeline.stop().await?;
    }

    let journal = std::fs::read_to_string(dir.join("journal.txt"))?;
    print!("{journal}");
    assert_eq!(journal.lines().count(), 5);

    let mut rows = Vec::new();
    logweir::cat(&dir.join("out"), false, &mut rows)?;
    assert_eq!(str::from_utf8(&rows)?.lines().count(), 5);
    Ok(())
}

#[test]
fn each_order_reaches_both_sinks_once_across_a_restart() {
    main().unwrap();
}
