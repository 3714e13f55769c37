//! HTTP to an Iceberg table in a folder catalog, beside plain files of the same format.

use std::path::Path;

use anyhow::Result;

use super::http::{CONFIG, post_and_stop};
use crate::bench::{Bench, Side, check_count, count_rows};
use crate::client;
use crate::input::lines;
use crate::report::{Row, Target};
use crate::run::{CPU, HEAP, Run};

const FILES: &str = "type = \"files\"\npath = \"out/dt=%Y-%m-%d/hour=%H\"";
const TABLE: &str =
    "type = \"iceberg\"\ncatalog = \"out\"\ntable = \"logs.web\"\npartition = \"hour(ts)\"";

/// Measures the path with the standard workload, in both formats.
pub fn rows(bench: &Bench) -> Result<Vec<Row>> {
    let events = bench.events(5_000_000);
    let requests = client::batches(&lines(&logweir_bench::standard_events(events, 1)));
    let measure = |config: &str, data_folder: &str, dir: &Path| -> Result<Run> {
        let run = post_and_stop(bench, config, &requests, events, dir)?;
        check_count(events, count_rows(&bench.logweir, &dir.join(data_folder))?)?;
        Ok(run)
    };
    let mut rows = Vec::new();
    for format in ["Parquet", "ORC"] {
        let path = format!("HTTP to Iceberg, {format}");
        let files = format!("{CONFIG}format = \"{}\"\n", format.to_lowercase());
        let table = files.replace(FILES, TABLE);
        let sides = vec![
            Side::new("logweir", |dir| measure(&table, "out/logs/web/data", dir)),
            Side::new("Plain files", |dir| measure(&files, "out", dir)),
        ];
        let series = bench.take_turns(&path, 3, sides)?;
        rows.push(CPU.row_beside(&path, &series[0], &series[1..]).target(Target::Ratio(1.1)));
        rows.push(HEAP.row(&path, &series[0]).target(Target::Value(256.0)));
    }
    Ok(rows)
}
