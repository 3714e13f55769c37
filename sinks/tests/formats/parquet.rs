//! Parquet, against ORC: the same columns must print as the same lines.

use logweir_orc::{DEPTH_MAX, Timestamp, Type, Values};
use logweir_sinks::BoxError;
use logweir_sinks::format::{Column, Field, Format, Orc, Parquet, ParquetCodec, Rows, TimeUnit};
use parquet::basic::Compression;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use proptest::prelude::*;
use proptest::sample::select;

use crate::columns::{any_fields, cut_times};
use crate::{Dice, encode, print, seeded};

const CODECS: [ParquetCodec; 5] = {
    use ParquetCodec::*;
    [None, Gzip, Snappy, Lz4, Zstd]
};

fn fields(members: &str) -> Vec<Field> {
    match format!("struct<{members}>").parse().unwrap() {
        Type::Struct(fields) => fields,
        _ => unreachable!(),
    }
}

fn text(file: &[u8]) -> String {
    String::from_utf8(print(file).unwrap()).unwrap()
}

fn parquet(codec: ParquetCodec, timestamps: TimeUnit) -> Parquet {
    let mut format = Parquet::default();
    format.codec = codec;
    format.timestamps = timestamps;
    format
}

fn int96() -> Parquet {
    parquet(ParquetCodec::Zstd, TimeUnit::Nanos)
}

fn footer(file: Vec<u8>) -> ParquetMetaData {
    ParquetMetaDataReader::new().parse_and_finish(&bytes::Bytes::from(file)).unwrap()
}

fn assert_like_orc(format: &Parquet, fields: &[Field], rows: u32, block_rows: usize, seed: u64) {
    let mut dice = Dice(seed);
    let mut columns = dice.columns(fields, rows as usize);
    if format.timestamps == TimeUnit::Micros {
        columns.iter_mut().for_each(cut_times);
    }
    let selected: Vec<_> = (0..rows).filter(|_| !dice.next().is_multiple_of(5)).collect();
    let rows = Rows { columns: &columns, events: &[], selected: &selected };
    let file = encode(format, fields, rows, block_rows).unwrap();
    assert_eq!(text(&file), text(&encode(&Orc::default(), fields, rows, usize::MAX).unwrap()));
    assert_eq!(format.read_fields(&file).unwrap(), fields);
    assert!(file == encode(format, fields, rows, block_rows).unwrap(), "the bytes must repeat");
}

fn file_of_one(format: &Parquet, ty: &str, values: Values) -> Result<Vec<u8>, BoxError> {
    let columns = [Column { present: vec![true], values }];
    let rows = Rows { columns: &columns, events: &[], selected: &[0] };
    encode(format, &fields(&format!("a:{ty}")), rows, 1)
}

/// The line for a file of one value.
fn alone(ty: &str, values: Values) -> Result<String, BoxError> {
    Ok(text(&file_of_one(&Parquet::default(), ty, values)?))
}

fn instant(seconds: i64, nanos: u32) -> Values {
    Values::Timestamp(vec![Timestamp { seconds, nanos }])
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn any_columns_come_back(
        fields in any_fields(),
        codec in select(&CODECS[..]),
        timestamps in select(&[TimeUnit::Micros, TimeUnit::Nanos][..]),
        (rows, block_rows, seed) in (0..60u32, 10..80usize, any::<u64>()),
    ) {
        let format = parquet(codec, timestamps);
        assert_like_orc(&format, &fields, rows, block_rows, seed);
    }
}

#[test]
fn lists_span_batches_and_pages() {
    let fields = fields("a:array<array<binary>>,b:map<bigint,double>,c:timestamp");
    for seed in 0..3 {
        assert_like_orc(&Parquet::default(), &fields, 40_000, usize::MAX, seed << 32);
    }
}

#[test]
fn lists_nest_as_deep_as_types_may() {
    let depth = DEPTH_MAX - 1;
    let wrap = |values, _| Values::List {
        ends: vec![1],
        items: Box::new(Column { present: vec![true], values }),
    };
    let ty = format!("{}int{}", "array<".repeat(depth), ">".repeat(depth));
    let line = alone(&ty, (0..depth).fold(Values::Integer(vec![7]), wrap)).unwrap();
    assert_eq!(line, format!("{{\"a\":{}7{}}}\n", "[".repeat(depth), "]".repeat(depth)));
}

#[test]
fn a_value_is_refused_rather_than_changed() {
    let bytes = |data: &[u8]| Values::Bytes { ends: vec![data.len() as u32], data: data.into() };
    for (ty, values) in [
        ("tinyint", Values::Integer(vec![128])),
        ("date", Values::Integer(vec![1 << 31])),
        ("float", Values::Float(vec![1e39])),
        ("decimal(2,1)", Values::Decimal(vec![-100])),
        ("timestamp", instant(-300_000_000_000, 0)),
        ("timestamp", instant(i64::MAX, 999_999_000)),
        ("timestamp", instant(1_709_622_489, 123_456_001)),
        ("varchar(2)", bytes(b"abc")),
        ("string", bytes(b"\xff")),
        ("bigint", bytes(b"1")),
    ] {
        let refusal = alone(ty, values).unwrap_err().to_string();
        assert!(refusal.starts_with("the column `a` holds"), "{ty}: {refusal}");
    }
}

#[test]
fn the_columns_are_read_from_the_end_of_a_file_alone() {
    let fields = fields("a:varchar(5),b:array<timestamp with local time zone>,c:bigint");
    let (columns, selected) = (Dice(3).columns(&fields, 9000), Vec::from_iter(0..9000));
    let rows = Rows { columns: &columns, events: &[], selected: &selected };
    let file = encode(&int96(), &fields, rows, usize::MAX).unwrap();
    assert_eq!(Parquet::default().read_fields(&file[file.len() - 2000..]).unwrap(), fields);
    assert!(Parquet::default().read_fields(&file[file.len() - 20..]).is_err());
}

#[test]
fn int96_prints_every_nanosecond_of_every_year() {
    for (seconds, nanos, expected) in [
        (-62_135_596_800, 1, "0001-01-01T00:00:00.000000001Z"),
        (-1, 999_999_999, "1969-12-31T23:59:59.999999999Z"),
        (253_402_300_799, 999_999_999, "9999-12-31T23:59:59.999999999Z"),
    ] {
        let file = file_of_one(&int96(), "timestamp", instant(seconds, nanos)).unwrap();
        assert_eq!(text(&file), format!("{{\"a\":\"{expected}\"}}\n"));
    }
}

#[test]
fn the_unit_of_a_table_outranks_the_formats_and_is_read_back() {
    for format in [Parquet::default(), int96()] {
        let written = |members, unit| {
            let (encoder, mut file) = (format.encoder_in(&fields(members), unit), Vec::new());
            encoder.unwrap().finish(&mut file).unwrap();
            format.read_time_unit(&file)
        };
        for unit in [TimeUnit::Micros, TimeUnit::Nanos] {
            assert_eq!(written("a:bigint,b:array<struct<c:timestamp>>", unit), Some(unit));
            assert_eq!(written("a:bigint,b:date", unit), None);
        }
    }
}

/// Bounds leave NaN out, so engines that trusted them skipped its row.
#[test]
fn only_a_chunk_that_holds_nan_has_no_bounds() {
    let floats =
        |values: [f64; 4]| Column { present: vec![true; 4], values: Values::Float(values.into()) };
    let items = floats([1.0, 2.0, 3.0, f64::NAN]).into();
    let lists = Values::List { ends: vec![1, 2, 3, 4], items };
    let columns =
        [floats([1.5, f64::NAN, 2.0, 3.0]), Column { present: vec![true; 4], values: lists }];
    let rows = Rows { columns: &columns, events: &[], selected: &[0, 1, 2, 3] };
    let file = encode(&Parquet::default(), &fields("a:double,b:array<float>"), rows, 2).unwrap();
    let footer = footer(file);
    let chunks = footer.row_groups().iter().flat_map(|group| group.columns());
    let bounds =
        chunks.map(|chunk| [chunk.statistics().is_some(), chunk.column_index_offset().is_some()]);
    assert_eq!(Vec::from_iter(bounds), [[false; 2], [true; 2], [true; 2], [false; 2]]);
}

#[test]
fn lz4_gives_a_codec_that_every_engine_reads() {
    let format = parquet(ParquetCodec::Lz4, TimeUnit::Micros);
    let file = file_of_one(&format, "int", Values::Integer(vec![1])).unwrap();
    assert_eq!(footer(file).row_group(0).column(0).compression(), Compression::SNAPPY);
}

#[test]
fn memory_follows_the_row_group() {
    let mut format = Parquet::default();
    format.row_group_bytes = 1 << 20;
    let columns = [Column { present: vec![true; 100], values: Values::Integer(vec![7; 100]) }];
    let rows = Rows { columns: &columns, events: &[], selected: &Vec::from_iter(0..100) };
    let mut encoder = format.encoder(&fields("a:bigint")).unwrap();
    assert!(encoder.memory_bytes() < 1000);
    while !encoder.is_block_full() {
        encoder.append(&[rows]).unwrap();
    }
    assert!((1 << 20..2 << 20).contains(&encoder.memory_bytes()));
    let mut file = Vec::new();
    encoder.flush_block(&mut file).unwrap();
    assert!(encoder.memory_bytes() < 10_000);
    assert_eq!(encoder.file_bytes(), file.len() as u64);
}

#[test]
fn damage_anywhere_never_panics() {
    let fields = fields("a:map<string,array<decimal(9,2)>>,b:timestamp,c:boolean");
    let (columns, selected) = (Dice(3).columns(&fields, 12), Vec::from_iter(0..12));
    let rows = Rows { columns: &columns, events: &[], selected: &selected };
    for codec in CODECS {
        let file = encode(&parquet(codec, TimeUnit::Nanos), &fields, rows, 20).unwrap();
        for (at, flip) in (0..file.len()).flat_map(|at| [(at, 0x01), (at, 0x3c), (at, 0xff)]) {
            let mut damaged = file.clone();
            damaged[at] ^= flip;
            let _ = print(&damaged);
            let _ = Parquet::default().read_fields(&damaged);
        }
        assert!((4..file.len()).all(|length| print(&file[..length]).is_err()));
    }
}
