//! Bodies through a file sink into ORC and back: every event is one row or one dead letter.
//!
//! The input is a line of settings, then one body a line. An empty line drains and restarts the
//! sink, which settles its schema. The settings are six digits (see [`options`]), then optionally
//! a declared schema.

#![no_main]

use std::sync::Arc;

use logweir::orc::{Compression, bytes_to_json_lines};
use logweir::sinks::dead_letters::Letter;
use logweir::sinks::format::Orc;
use logweir::sinks::{Decode, Delivery, FileSink, FileSinkOptions, Goal, OnMismatch, Step};
use logweir::wal::{Channel, Transaction};
use logweir_fuzz::{SimDisk, files_under, log_options};
use serde_json::{Map, Value};

const PLAIN_PATH: &str = "/out";

libfuzzer_sys::fuzz_target!(init: use_one_thread(), |input: &[u8]| {
    if let Ok(letters) = Letter::parse_all(input) {
        assert_eq!(Letter::parse_all(&write_all(&letters)).unwrap(), letters);
    }
    let lines: Vec<&[u8]> = input.split(|byte| *byte == b'\n').collect();
    if let Some(options) = options(lines[0]) {
        check(&options, &lines[1..]);
    }
});

fn use_one_thread() {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
}

fn options(line: &[u8]) -> Option<FileSinkOptions> {
    fn pick<T: Copy, const N: usize>(digit: u8, choices: [T; N]) -> T {
        choices[usize::from(digit.wrapping_sub(b'0')) % N]
    }
    let (&[path, time, mismatch, codec, limits, decode], schema) = line.split_first_chunk()?;
    let paths = [PLAIN_PATH, "/out/p=%{p}", "/out/%{a.b}/dt=%Y-%m-%d/hour=%H", "/out/%{h}/%c%z%t"];
    let mut options = FileSinkOptions::new(pick(path, paths));
    let times = [
        (None, None, "UTC"),
        (Some("t"), None, "UTC"),
        (Some("t"), None, "-09:30"),
        (Some("t"), Some("%d/%b/%Y:%H:%M:%S %z"), "UTC"),
        (Some("t"), Some("%s"), "+14:00"),
    ];
    let (field, format, zone) = pick(time, times);
    options.time.field = field.map(Into::into);
    options.time.format = format.map(Into::into);
    options.time.zone = zone.into();
    options.tables.on_mismatch =
        pick(mismatch, [OnMismatch::Rescue, OnMismatch::DeadLetter, OnMismatch::Ignore]);
    let codecs = [Compression::None, Compression::Snappy, Compression::Zstd];
    let mut orc = Orc::default();
    orc.0.compression = pick(codec, codecs);
    (options.tables.columns_max, options.roll.count, orc.0.stripe_bytes, options.memory_bytes) =
        pick(
            limits,
            [
                (1000, None, 1 << 20, 1 << 28),
                (3, Some(2), 1 << 20, 1 << 28),
                (50, None, 1, 1 << 14),
            ],
        );
    options.format = Arc::new(orc);
    use Decode::{Delimited, Json, Regex, Text};
    options.decoding.decode = pick(decode, [Json, Json, Json, Text, Regex, Delimited]);
    match options.decoding.decode {
        Regex => options.decoding.pattern = Some(r"^(?<t>\S*) (?<p>\S+)?(?: (?<n>.*))?".into()),
        Delimited => options.decoding.fields = ["t", "p", "n"].map(Into::into).into(),
        _ => {}
    }
    options.tables.schema =
        Some(str::from_utf8(schema).ok()?.to_owned()).filter(|text| !text.is_empty());
    FileSink::new(options.clone()).is_ok().then_some(options)
}

fn check(options: &FileSinkOptions, lines: &[&[u8]]) {
    let disk = SimDisk::new(0);
    let channel = Channel::open("/log", log_options(&disk, 8 << 10)).unwrap();
    for bodies in lines.split(|line| line.is_empty()).filter(|bodies| !bodies.is_empty()) {
        let mut put = Transaction::new();
        for body in bodies {
            let header = String::from_utf8_lossy(&body[..body.len().min(6)]);
            put.push_with_headers(body, [("h", &*header)]);
        }
        channel.try_commit(&mut put).unwrap();
        drain(&channel, options);
    }

    let mut bodies: Vec<_> =
        lines.iter().filter(|line| !line.is_empty()).copied().map(Some).collect();
    for file in files_under(&disk, "/log/dead-letters").into_values() {
        let letters = Letter::parse_all(&file).unwrap();
        assert_eq!(write_all(&letters), file);
        for letter in letters {
            assert_eq!(bodies[letter.position as usize].take(), Some(&*letter.body));
        }
    }
    let mut rows = Vec::new();
    for (path, file) in files_under(&disk, "/out") {
        assert!(path.extension().is_some_and(|extension| extension == "orc"), "{path:?}");
        let is_skipped = |name: &std::ffi::OsStr| {
            let name = name.to_str().unwrap();
            name.starts_with(['.', '_']) && name != "__HIVE_DEFAULT_PARTITION__"
        };
        assert!(!path.iter().any(|name| name.len() > 255 || is_skipped(name)), "{path:?}");
        bytes_to_json_lines(file, &mut rows).unwrap();
    }
    let rows: Vec<_> = str::from_utf8(&rows).unwrap().lines().collect();
    assert_eq!(rows.len(), bodies.iter().flatten().count());

    // In one folder, the files' names keep the rows in the order of the events.
    let keeps_values =
        options.tables.on_mismatch != OnMismatch::Ignore && options.decoding.decode == Decode::Json;
    if keeps_values && options.path == PLAIN_PATH && options.tables.schema.is_none() {
        bodies.iter().flatten().zip(rows).for_each(|(body, row)| check_values(body, row));
    }
}

fn drain(channel: &Channel, options: &FileSinkOptions) {
    let sink = FileSink::new(options.clone()).unwrap();
    let mut delivery = Delivery::new(channel.consumer("lake").unwrap(), Box::new(sink));
    loop {
        let step = delivery.step(Goal::Drain).unwrap();
        assert!(delivery.trouble().is_none(), "{:?}", delivery.trouble());
        if step == Step::Done {
            return assert_eq!(delivery.consumer().backlog(), 0);
        }
    }
}

/// Each simple value that another parser finds at the top of a body is in a column, or rescued.
fn check_values(body: &[u8], row: &str) {
    let Ok(fields) = serde_json::from_slice::<Map<String, Value>>(body) else { return };
    let row: Map<String, Value> = serde_json::from_str(row).unwrap();
    let rescued = row.get("_rescued").map(|text| serde_json::from_str(text.as_str().unwrap()));
    // Ours takes `NaN` and more besides, which may hide behind a repeated key.
    let Ok(rescued): Result<Map<_, _>, _> = rescued.unwrap_or(Ok(Map::new())) else { return };
    for (key, value) in fields.iter().filter(|(key, _)| !rescued.contains_key(*key)) {
        let is_kept = |cell: &Value| match value {
            // A time is spelled anew.
            Value::String(text) if text.starts_with(|c: char| c.is_ascii_digit()) => true,
            Value::Number(number) if number.is_i64() && cell.is_f64() => {
                cell.as_f64() == number.as_f64()
            }
            _ => cell == value || cell.as_str() == Some(&value.to_string()),
        };
        let is_simple = value.is_string() || value.is_boolean() || value.is_i64();
        assert!(!is_simple || row.values().any(is_kept), "{key}: {value} is not in {row:?}");
    }
}

fn write_all(letters: &[Letter<'_>]) -> Vec<u8> {
    let mut file = Vec::new();
    letters.iter().for_each(|letter| letter.write(&mut file).unwrap());
    file
}
