//! Encodes the same columns with our ORC writer and with the C++ one.
//!
//! Both start from columns in memory and end with a file in memory, so parsing and disks stay out.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use logweir_orc::{Column, Compression, Field, Rows, Timestamp, Type, Values, Writer};
use nix::sys::resource::UsageWho;
use serde_json::value::RawValue;
use serde_json::{from_str, from_value};

use crate::input::read_input;
use crate::metered::cpu_time;
use crate::peers::python;
use crate::report::Spread;

const SCRIPT: &str = include_str!("../../orc_peer.py");
const BATCH_ROWS: usize = 8000;

/// The flags of `orc`.
#[derive(clap::Args)]
pub struct Options {
    /// JSON lines to encode, gzipped if the name ends in `.gz` [default: the standard workload].
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// How many standard events to encode.
    #[arg(long, default_value_t = 1_000_000, conflicts_with = "input")]
    events: u64,
    /// The codec of both writers.
    #[arg(long, default_value = "zstd")]
    codec: Codec,
    /// Rows in each of our row groups. 0 shows what the row indexes cost.
    #[arg(long, default_value_t = 10_000)]
    row_index_stride: u32,
    /// How often each writer runs.
    #[arg(long, default_value = "5")]
    runs: NonZeroUsize,
    /// A Python interpreter that has pyarrow.
    #[arg(long, value_name = "PATH", default_value = "python3")]
    python: PathBuf,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Codec {
    Zstd,
    Zlib,
    Snappy,
    Lz4,
    None,
}

/// Runs both writers and prints the comparison.
pub fn run(options: &Options) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (input, output) = (scratch.path().join("input.json"), scratch.path().join("ours.orc"));
    let lines = match &options.input {
        Some(path) => read_input(path)?,
        None => logweir_bench::standard_events(options.events, 1),
    };
    fs::write(&input, &lines)?;
    let peer = |command: &str, rest: &[&OsStr]| {
        python::call(&options.python, SCRIPT, &[&[command.as_ref(), input.as_ref()], rest].concat())
    };

    let (version, schema): (String, String) = from_value(peer("describe", &[])?)?;
    let root: Type = schema.parse().with_context(|| format!("cannot write {schema}"))?;
    let mut table = Column::new(&root);
    for event in serde_json::Deserializer::from_slice(&lines).into_iter() {
        push(&root, &mut table, event?)?;
    }
    drop(lines);
    let rows: Vec<u32> = (0..table.len().try_into()?).collect();
    let (Type::Struct(fields), Values::Struct(columns)) = (&root, &table.values) else {
        bail!("the events are not objects");
    };

    let (mut file, mut ours) = (Vec::new(), Vec::new());
    for _ in 0..options.runs.get() {
        let started = cpu_time(UsageWho::RUSAGE_SELF)?;
        file = encode(fields, columns, &rows, options)?;
        ours.push((cpu_time(UsageWho::RUSAGE_SELF)? - started).as_secs_f64());
    }
    fs::write(&output, &file)?;
    peer("check", &[output.as_ref()])?;

    let (codec, runs) = (format!("{:?}", options.codec).to_lowercase(), options.runs.to_string());
    let (their_bytes, theirs): (u64, Vec<f64>) =
        from_value(peer("encode", &[codec.as_ref(), runs.as_ref()])?)?;

    let [ours, theirs] = [ours, theirs].map(|runs| Spread::of(&runs, |&seconds| seconds));
    let (rows, columns) = (rows.len(), columns.len());
    println!("{rows} rows, {columns} columns, {codec}, pyarrow {version}, median of {runs} runs");
    println!("{:<36}{:>10}", "logweir, bytes", file.len());
    println!("{:<36}{their_bytes:>10}", "C++ writer, bytes");
    ours.print("logweir, CPU seconds", 3);
    theirs.print("C++ writer, CPU seconds", 3);
    println!("{:<36}{:>10.3}", "size ratio", file.len() as f64 / their_bytes as f64);
    println!("{:<36}{:>10.3}", "CPU ratio", ours.median / theirs.median);
    Ok(())
}

fn encode(
    fields: &[Field],
    columns: &[Column],
    rows: &[u32],
    options: &Options,
) -> Result<Vec<u8>> {
    let compression = match options.codec {
        Codec::Zstd => Compression::Zstd,
        Codec::Zlib => Compression::Zlib,
        Codec::Snappy => Compression::Snappy,
        Codec::Lz4 => Compression::Lz4,
        Codec::None => Compression::None,
    };
    let mut writer = Writer::new(
        fields,
        &logweir_orc::Options {
            compression,
            row_index_stride: options.row_index_stride,
            ..Default::default()
        },
    )?;
    let mut file = Vec::new();
    for selected in rows.chunks(BATCH_ROWS) {
        writer.append(&[Rows { columns, selected }])?;
        if writer.is_stripe_full() {
            writer.flush_stripe(&mut file)?;
        }
    }
    writer.finish(&mut file)?;
    Ok(file)
}

/// Adds one row to a column of the type that pyarrow inferred.
fn push(ty: &Type, column: &mut Column, value: &RawValue) -> Result<()> {
    let (row, json) = (column.len(), value.get());
    if json == "null" {
        column.pad(row + 1);
        return Ok(());
    }
    match (ty, &mut column.values) {
        (_, Values::Boolean(slots)) => slots.push(json.parse()?),
        (_, Values::Integer(slots)) => slots.push(json.parse()?),
        // serde_json's own parser can be off in the last bit.
        (_, Values::Float(slots)) => slots.push(json.parse()?),
        (_, Values::Bytes { ends, data }) => {
            data.extend(from_str::<String>(json)?.bytes());
            ends.push(data.len().try_into()?);
        }
        (_, Values::Timestamp(slots)) => {
            let nanos = from_str::<String>(json)?.parse::<jiff::Timestamp>()?.as_nanosecond();
            slots.push(Timestamp {
                seconds: nanos.div_euclid(1_000_000_000) as i64,
                nanos: nanos.rem_euclid(1_000_000_000) as u32,
            });
        }
        (Type::List(ty), Values::List { ends, items }) => {
            for item in from_str::<Vec<&RawValue>>(json)? {
                push(ty, items, item)?;
            }
            ends.push(items.len().try_into()?);
        }
        (Type::Struct(fields), Values::Struct(children)) => {
            let members: HashMap<String, &RawValue> = from_str(json)?;
            for (field, child) in fields.iter().zip(children) {
                child.pad(row);
                push(&field.ty, child, members.get(&field.name).unwrap_or(&RawValue::NULL))?;
            }
        }
        _ => bail!("the benchmark has no columns of type {ty}"),
    }
    column.present.push(true);
    Ok(())
}
