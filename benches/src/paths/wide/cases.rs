//! The list of cases. Each changes one thing: the source, the sink or the input.

use std::path::Path;

use super::inputs::{Packing, Shape};
use super::sinks::Sink;
use super::sources::Source;

const CODECS: [(&str, &[&str]); 5] = [
    ("orc", &["none", "zstd", "zlib", "snappy", "lz4"]),
    ("parquet", &["none", "zstd", "gzip", "snappy", "lz4"]),
    ("text", &["none", "zstd", "gzip", "deflate", "snappy", "lz4", "lzo", "lzop", "bzip2"]),
    ("avro", &["none", "zstd", "deflate", "snappy", "bzip2"]),
    ("sequencefile", &["none", "zstd", "gzip", "deflate", "snappy", "lz4", "lzo", "bzip2"]),
];
const DELIMITED: &str = "decode = 'delimited'
fields = ['id', 'ts', 'ip', 'method', 'path', 'status', 'bytes', 'agent']";
const REGEX: &str = r#"decode = 'regex'
pattern = '^(?<id>\d+) "(?<ts>[^"]*)" "(?<ip>[^"]*)" "(?<method>\w+)" "(?<path>[^"]*)" (?<status>\d+) (?<bytes>\d+) "(?<agent>.*)"$'"#;

pub struct Case<'a> {
    pub name: String,
    pub shape: Shape<'a>,
    /// The size of the input is divided by this, for a case that is slow by nature.
    pub divisor: u32,
    pub route: Route,
}

pub enum Route {
    Load { packing: Packing, to: &'static str },
    Agent { source: Source, sink: Sink },
}

impl<'a> Case<'a> {
    fn new(name: impl Into<String>, route: Route) -> Self {
        Self { name: name.into(), shape: Shape::Standard, divisor: 1, route }
    }

    fn source(name: &str, source: Source) -> Self {
        Self::new(format!("source {name}, to text"), Route::Agent { source, sink: Sink::OneFile })
    }

    fn sink(name: impl Into<String>, sink: Sink) -> Self {
        Self::new(name, Route::Agent { source: Source::Stdin, sink })
    }

    fn files(name: impl Into<String>, keys: impl Into<String>) -> Self {
        Self::sink(name, Sink::Files { path: "out", keys: keys.into() })
    }

    fn of(self, shape: Shape<'a>) -> Self {
        Self { shape, ..self }
    }

    fn smaller(self, divisor: u32) -> Self {
        Self { divisor, ..self }
    }
}

/// All cases, including those that read `file` if one is given.
pub fn all(file: Option<&Path>) -> Vec<Case<'_>> {
    sources().into_iter().chain(sinks()).chain(formats()).chain(inputs(file)).collect()
}

fn sources<'a>() -> Vec<Case<'a>> {
    vec![
        Case::source("stdin", Source::Stdin),
        Case::source("exec", Source::Exec),
        Case::source("tail", Source::Tail),
        Case::source("spooldir", Source::Spooldir),
        Case::source("http", Source::Http(Packing::None)),
        Case::source("http, gzip", Source::Http(Packing::Gzip)),
        Case::source("http, zstd", Source::Http(Packing::Zstd)),
        Case::source("http, Flume's JSON", Source::FlumeJson),
        Case::source("avro", Source::Avro),
        Case::source("tcp", Source::Tcp),
        Case::source("udp", Source::Udp),
        Case::source("syslog on TCP", Source::Syslog).of(Shape::Syslog),
        Case::source("sequence", Source::Sequence).of(Shape::Numbers).smaller(10),
    ]
}

fn sinks<'a>() -> Vec<Case<'a>> {
    vec![
        Case::sink("sink null", Sink::Null),
        Case::sink("sink logger", Sink::Logger),
        Case::sink("sink elasticsearch", Sink::Elasticsearch),
        Case::sink("sink avro", Sink::Avro { compression: "none" }),
        Case::sink("sink avro, deflate", Sink::Avro { compression: "deflate" }),
        Case::sink("sink http, lines", Sink::Http { format: "lines" }),
        Case::sink("sink http, a request an event", Sink::Http { format: "body" }).smaller(30),
        Case::files("ten events a file, orc", "roll.count = 10").smaller(20),
        Case::files("ten events a file, text", "roll.count = 10\nformat = 'text'").smaller(20),
    ]
}

fn formats<'a>() -> Vec<Case<'a>> {
    let mut cases = Vec::new();
    for (format, codecs) in CODECS {
        cases.extend(codecs.iter().map(|&codec| {
            let keys = format!("format = '{format}'\ncompression = '{codec}'");
            let case = Case::files(format!("format {format}, {codec}"), keys);
            if codec == "bzip2" { case.smaller(10) } else { case }
        }));
    }
    cases.extend([
        Case::files("decode text", "decode = 'text'"),
        Case::files("decode delimited", DELIMITED).of(Shape::Values(",")),
        Case::files("decode regex", REGEX).of(Shape::Values(" ")),
        Case::new("load, gzip", Route::Load { packing: Packing::Gzip, to: "out" }),
        Case::new("load, zstd", Route::Load { packing: Packing::Zstd, to: "out" }),
    ]);
    cases
}

fn inputs(file: Option<&Path>) -> Vec<Case<'_>> {
    let shapes = [
        ("standard", Shape::Standard),
        ("50-byte events", Shape::Tiny),
        ("100 KB events", Shape::Huge),
        ("300 columns", Shape::ManyColumns),
        ("deep nesting", Shape::Nested),
        ("shuffled keys", Shape::Shuffled),
        ("5,000 partitions", Shape::Partitioned),
    ];
    let mut cases = Vec::new();
    for (name, shape) in shapes.into_iter().chain(file.map(|path| ("file", Shape::File(path)))) {
        let path = if shape == Shape::Partitioned { "out/k=%{k}" } else { "out" };
        let (sink, packing) = (Sink::Files { path, keys: String::new() }, Packing::None);
        cases.extend([
            Case::sink(format!("input {name}, agent"), sink).of(shape),
            Case::new(format!("input {name}, load"), Route::Load { packing, to: path }).of(shape),
        ]);
    }
    cases
}
