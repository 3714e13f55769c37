//! Parquet as other writers, some of them long retired, have written it.

use std::sync::Arc;

use logweir_sinks::format::{Format, Parquet};
use parquet::basic::Compression;
use parquet::data_type::{ByteArray, ByteArrayType, DataType, FixedLenByteArrayType, Int32Type};
use parquet::file::metadata::{
    FileMetaData, ParquetMetaData, ParquetMetaDataReader, ParquetMetaDataWriter,
};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::print;

/// A file with one leaf, from its values and its levels of definition and repetition.
fn file<T: DataType>(column: &str, values: &[T::T], levels: [&[i16]; 2]) -> Vec<u8> {
    let schema = Arc::new(parse_message_type(&format!("message m {{ {column} }}")).unwrap());
    // This is the LZ4 in Hadoop's frames.
    let properties = WriterProperties::builder().set_compression(Compression::LZ4).build();
    let mut file = SerializedFileWriter::new(Vec::new(), schema, properties.into()).unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut leaf = group.next_column().unwrap().unwrap();
    leaf.typed::<T>().write_batch(values, Some(levels[0]), Some(levels[1])).unwrap();
    leaf.close().unwrap();
    group.close().unwrap();
    file.into_inner().unwrap()
}

#[track_caller]
fn assert_reads(file: &[u8], ty: &str, values: &[&str]) {
    let expected: String = values.iter().map(|value| format!("{{\"a\":{value}}}\n")).collect();
    assert_eq!(String::from_utf8(print(file).unwrap()).unwrap(), expected);
    assert_eq!(Parquet::default().read_fields(file).unwrap()[0].ty.to_string(), ty);
}

#[test]
fn lists_from_before_the_standard_are_lists() {
    for column in ["required group a (LIST) { repeated int32 array; }", "repeated int32 a;"] {
        let file = file::<Int32Type>(column, &[1, 2, 3], [&[1, 1, 0, 1], &[0, 1, 0, 0]]);
        assert_reads(&file, "array<int>", &["[1,2]", "[]", "[3]"]);
    }
    let file = file::<Int32Type>("repeated group a { required int32 b; }", &[7], [&[1], &[0]]);
    assert_reads(&file, "array<struct<b:int>>", &[r#"[{"b":7}]"#]);
}

#[test]
fn bytes_are_printed_as_what_they_mean() {
    let interval = [14u32, 3, 4005].map(u32::to_le_bytes).concat();
    let uuid = Vec::from_iter(0xa0..0xb0);
    for (annotation, bytes, ty, value) in [
        ("(FLOAT16)", &[0x00, 0xbe][..], "float", "-1.5"),
        ("(FLOAT16)", &[0x00, 0x7e], "float", r#""NaN""#),
        ("(UUID)", &uuid, "binary", r#""a0a1a2a3-a4a5-a6a7-a8a9-aaabacadaeaf""#),
        ("(INTERVAL)", &interval, "binary", r#""P14M3DT4.005S""#),
        ("", &[0; 12], "binary", r#""AAAAAAAAAAAAAAAA""#),
    ] {
        let column = format!("optional fixed_len_byte_array({}) a {annotation};", bytes.len());
        let values = [ByteArray::from(bytes).into()];
        assert_reads(&file::<FixedLenByteArrayType>(&column, &values, [&[1], &[0]]), ty, &[value]);
    }
    let file = file::<ByteArrayType>("optional binary a (ENUM);", &["RED".into()], [&[1], &[0]]);
    assert_reads(&file, "string", &[r#""RED""#]);
}

#[test]
fn the_rows_are_counted_by_their_groups() {
    let file = file::<Int32Type>("optional int32 a (TIME_MILLIS);", &[61_500], [&[1], &[0]]);
    let bytes = bytes::Bytes::from(file.clone());
    let footer = ParquetMetaDataReader::new().parse_and_finish(&bytes).unwrap();
    let schema = footer.file_metadata().schema_descr_ptr();
    let with_rows = |rows| {
        let group = footer.row_group(0).clone().into_builder().set_num_rows(rows).build().unwrap();
        let summary = FileMetaData::new(1, 0, None, None, schema.clone(), None);
        let (footer, mut file) = (ParquetMetaData::new(summary, vec![group]), file.clone());
        ParquetMetaDataWriter::new(&mut file, &footer).finish().unwrap();
        file
    };
    assert_reads(&with_rows(1), "int", &[r#""00:01:01.5""#]);
    let error = print(&with_rows(2)).unwrap_err().to_string();
    assert!(error.ends_with("it has 1 rows, and its footer says 2"), "{error}");
}
