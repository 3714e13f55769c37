//! Events of many shapes. Each input has about as many bytes as the others.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use fastrand::Rng;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::value::RawValue;

use crate::input::{lines, read_input, write_input};

const STANDARD_EVENT_BYTES: usize = 304;
const HUGE_EVENT_BYTES: usize = 100_000;
const COLUMNS: usize = 300;
const NESTING_DEPTH: usize = 20;
const PARTITIONS: u32 = 5000;
const VALUE_KEYS: [&str; 8] = ["id", "ts", "ip", "method", "path", "status", "bytes", "agent"];

#[derive(Clone, Copy, PartialEq)]
pub enum Shape<'a> {
    Standard,
    /// The standard events, each with its keys in an order of its own.
    Shuffled,
    /// The standard events, with a random key `k`.
    Partitioned,
    /// The standard events, each after the header of RFC 3164.
    Syslog,
    /// Eight values of each standard event, with this between them.
    Values(&'static str),
    /// What the `sequence` source makes.
    Numbers,
    Tiny,
    /// One long text in each, like a stack trace.
    Huge,
    ManyColumns,
    /// Objects and arrays within each other.
    Nested,
    File(&'a Path),
}

/// Lines, in memory and as the only file in a folder.
pub struct Input {
    pub bytes: Vec<u8>,
    pub events: u64,
    pub path: PathBuf,
}

impl Input {
    /// Makes an input of about as many bytes as `size` standard events have.
    pub fn new(shape: Shape, size: u64, dir: &Path) -> Result<Self> {
        let material = match shape {
            Shape::File(path) => read_input(path)?,
            _ => logweir_bench::standard_events(size, 1),
        };
        let (material, mut rng) = (lines(&material), Rng::with_seed(1));
        ensure!(!material.is_empty(), "the input holds no events");
        let (mut bytes, mut events) = (Vec::new(), 0);
        for line in material.iter().cycle() {
            shape.write(events, line.trim_ascii_end(), &mut rng, &mut bytes)?;
            bytes.push(b'\n');
            events += 1;
            // No standard event comes twice, so that its id can be checked.
            let is_whole = shape == Shape::Standard && events == size;
            if is_whole || bytes.len() >= size as usize * STANDARD_EVENT_BYTES {
                break;
            }
        }
        let path = dir.join("events.json");
        write_input(&path, &bytes)?;
        Ok(Self { bytes, events, path })
    }
}

impl Shape<'_> {
    /// Appends an event, which is made from `line` or from nothing.
    fn write(self, id: u64, line: &[u8], rng: &mut Rng, out: &mut Vec<u8>) -> Result<()> {
        let members = || serde_json::from_slice::<BTreeMap<&str, &RawValue>>(line);
        match self {
            Self::Standard | Self::File(_) => out.extend(line),
            Self::Shuffled => {
                let mut members: Vec<_> =
                    members()?.iter().map(|(key, value)| format!("\"{key}\":{value}")).collect();
                rng.shuffle(&mut members);
                write!(out, "{{{}}}", members.join(","))?;
            }
            Self::Partitioned => {
                write!(out, r#"{{"k":{},"#, rng.u32(..PARTITIONS))?;
                out.extend(&line[1..]);
            }
            Self::Syslog => {
                write!(out, "<134>Jan  2 03:04:{:02} web-{:02} app: ", id % 60, rng.u8(..64))?;
                out.extend(line);
            }
            Self::Values(between) => {
                let members = members()?;
                out.extend(VALUE_KEYS.map(|key| members[key].get()).join(between).bytes());
            }
            Self::Numbers => write!(out, "{id}")?,
            Self::Tiny => {
                let (sensor, value) = (rng.u16(..1000), rng.f32() * 100.0);
                write!(out, r#"{{"id":{id},"sensor":"rack-{sensor:03}","value":{value:.2}}}"#)?;
            }
            Self::Huge => {
                let end = out.len() + HUGE_EVENT_BYTES;
                write!(out, r#"{{"id":{id},"trace":""#)?;
                while out.len() < end {
                    let (class, method, line) = (rng.u16(..500), rng.u8(..20), rng.u16(..2000));
                    write!(out, r"\tat com.example.Part{class}.step{method}(Part.java:{line})\n")?;
                }
                out.extend(br#""}"#);
            }
            Self::ManyColumns => {
                write!(out, r#"{{"id":{id}"#)?;
                for column in 1..COLUMNS {
                    write!(out, r#","field_{column}":"#)?;
                    write_scalar(column, rng, out)?;
                }
                out.push(b'}');
            }
            Self::Nested => write_nested(NESTING_DEPTH, rng, out)?,
        }
        Ok(())
    }
}

/// The column decides the type.
fn write_scalar(column: usize, rng: &mut Rng, out: &mut Vec<u8>) -> std::io::Result<()> {
    match column % 5 {
        0 => write!(out, "{}", rng.u32(..100_000)),
        1 => write!(out, "{:.3}", rng.f64() * 1000.0),
        2 => write!(out, r#""kind-{}""#, rng.u8(..20)),
        3 => write!(out, r#""{:08x}""#, rng.u32(..)),
        _ => write!(out, "{}", ["true", "false", "null"][rng.usize(..3)]),
    }
}

fn write_nested(depth: usize, rng: &mut Rng, out: &mut Vec<u8>) -> std::io::Result<()> {
    out.extend(br#"{"value":"#);
    write_scalar(depth, rng, out)?;
    if depth > 1 {
        let (open, close) = if depth.is_multiple_of(4) { ("[", "]") } else { ("", "") };
        write!(out, r#","inner":{open}"#)?;
        write_nested(depth - 1, rng, out)?;
        out.extend(close.bytes());
    }
    out.write_all(b"}")
}

/// How an input or a request is compressed.
#[derive(Clone, Copy, PartialEq)]
pub enum Packing {
    None,
    Gzip,
    Zstd,
}

impl Packing {
    pub fn pack(self, bytes: &[u8]) -> Result<Cow<'_, [u8]>> {
        Ok(match self {
            Self::None => bytes.into(),
            Self::Gzip => {
                let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
                encoder.write_all(bytes)?;
                encoder.finish()?.into()
            }
            Self::Zstd => zstd::encode_all(bytes, 0)?.into(),
        })
    }

    pub fn content_encoding(self) -> Option<&'static str> {
        match self {
            Self::None => None,
            Self::Gzip => Some("gzip"),
            Self::Zstd => Some("zstd"),
        }
    }
}
