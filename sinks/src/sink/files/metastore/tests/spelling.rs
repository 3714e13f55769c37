use std::path::Path;

use logweir_orc::{Field, Type};

use super::super::columns::{declarable, merge};
use super::super::objects::Column;
use super::super::partitions::PartitionFolder;
use super::super::table::is_same_place;
use crate::settings::Document;
use crate::sink::files::keys;
use crate::{FileSink, FileSinkOptions, Result};

fn fields(text: &str) -> Vec<Field> {
    let Ok(Type::Struct(fields)) = format!("struct<{text}>").parse() else { panic!("{text}") };
    fields
}

/// The merged columns in the form of `theirs`, and the warnings.
fn merged(theirs: &str, ours: &str) -> (String, String) {
    let pairs = theirs.split("; ").filter_map(|column| column.split_once(' '));
    let (theirs, mut warnings) = (Vec::from_iter(pairs.map(|it| Column::new(it.0, it.1))), vec![]);
    let columns = merge(&theirs, &declarable(&fields(ours), &mut warnings), &mut warnings);
    let columns = columns.iter().map(|it| format!("{} {}", it.name(), it.ty()));
    (Vec::from_iter(columns).join("; "), warnings.join("\n"))
}

#[test]
fn columns_and_members_are_only_appended() {
    for (theirs, ours, expected, warning) in [
        ("", "a:int,B:decimal(9,2)", "a int; B decimal(9,2)", ""),
        ("a int; b STRUCT<x:int>", "A:int,b:struct<X:int>", "a int; b STRUCT<x:int>", ""),
        ("a int; b date", "a:int", "a int; b date", ""),
        ("a int; note date", "a:int,b:int", "a int; note date; b int", "by name"),
        ("a int", "a:string,b:int", "a int; b int", "stays int, although the files have string"),
        ("a uniontype<int>", "a:int", "a uniontype<int>", "stays uniontype"),
        (
            "a map<string,array<struct<n m:decimal(9,2),theirs:int>>>",
            "a:map<string,array<struct<`n m`:decimal(9,2),ours:date>>>",
            "a map<string,array<struct<n m:decimal(9,2),theirs:int,ours:date>>>",
            "",
        ),
        ("", "a:timestamp with local time zone", "a timestamp", ""),
        ("", "`a,b`:int,c:int", "column__2cd913df int; c int", "cannot spell the name \"a,b\""),
        ("", "c:struct<`a,b`:int>", "c struct<column__2cd913df:int>", "cannot spell"),
    ] {
        let (columns, warnings) = merged(theirs, ours);
        assert_eq!(columns, expected);
        assert!(warnings.contains(warning), "{ours}: {warnings}");
        assert_eq!(warnings.is_empty(), warning.is_empty(), "{ours}: {warnings}");
        assert_eq!(merged(&columns, ours).0, columns);
    }
}

#[test]
fn a_location_is_recognized_as_the_server_spells_it() {
    for (ours, theirs, is_same) in [
        ("file:///a/./b/../c", "file:/a/c/", true),
        ("s3a://lake/a", "s3://lake/a", true),
        ("hdfs://Prod/a", "hdfs://prod:8020/a", true),
        ("hdfs:///a", "hdfs://prod/a", true),
        ("hdfs://prod/a", "hdfs://test/a", false),
        ("hdfs://prod:9000/a", "hdfs://prod/a", false),
        ("file:///a", "hdfs://prod/a", false),
        ("file:///a", "file:/A", false),
        ("file:///a", "", false),
    ] {
        assert_eq!(is_same_place(ours, theirs), is_same, "{ours} {theirs}");
    }
}

fn options(keys: &str) -> Result<FileSinkOptions> {
    let settings = keys::read(&mut Document::parse(keys, Path::new("/agent.toml"))?.top())?;
    Ok(settings.downcast_ref::<FileSinkOptions>().unwrap().clone())
}

const METASTORE: &str = "metastore = { uris = 'thrift://a, thrift://[::1]:1', table = 'Logs.web' }";

#[test]
fn a_folder_gives_the_values_and_the_name_of_its_partition() {
    let options = options(&format!("path = '/t/At=%H:%M/k=%{{k}}'\n{METASTORE}")).unwrap();
    let table = FileSink::new(options).unwrap().settings.metastore.clone().unwrap();
    let partition = PartitionFolder::of("/t/At=10:30/k=a%2Fb%25 é", &table).unwrap();
    assert_eq!(partition.values, ["10:30", "a/b% é"]);
    assert_eq!(partition.name, "at=10%3A30/k=a%2Fb%25 é");
    let empty = PartitionFolder::of("/t/At=1/k=", &table).unwrap();
    assert_eq!(empty.name, "at=1/k=__HIVE_DEFAULT_PARTITION__");
    for other in ["/t/At=1", "/t2/At=1/k=2", "/t/k=1/At=2", "/t/At=1/k=2/x=3"] {
        assert_eq!(PartitionFolder::of(other, &table), None, "{other}");
    }
}

#[test]
fn the_default_codec_is_one_that_hive_3_reads() {
    for (keys, codec) in [
        ("", "Zlib"),
        ("compression = 'zstd'", "Zstd"),
        #[cfg(feature = "parquet")]
        ("format = 'Parquet'", "Snappy"),
    ] {
        let format = options(&format!("path = '/t'\n{keys}\n{METASTORE}")).unwrap().format;
        assert!(format!("{format:?}").contains(codec), "{format:?}");
    }
}

#[test]
fn settings_that_no_metastore_could_serve_are_refused() {
    let with = |keys| format!("path = '/t'\n[metastore]\n{keys}");
    let table = |keys| with(format!("uris = 'thrift://a'\ntable = 'a.b'\n{keys}"));
    for (keys, problem) in [
        (format!("path = '/t/%Y/%m'\n{METASTORE}"), "to be `key=value`"),
        (format!("path = '/t/dt=%Y/web'\n{METASTORE}"), "to be `key=value`"),
        (format!("path = '/t/%{{service}}/dt=%Y'\n{METASTORE}"), "names one table"),
        (format!("path = '/t/a=%Y/A=%m'\n{METASTORE}"), "keys that differ"),
        (format!("path = '/t'\nformat = 'text'\n{METASTORE}"), "use orc or parquet"),
        (with("table = 'a.b'".into()), "metastore.uris"),
        (with("uris = 'hms:9083'\ntable = 'a.b'".into()), "thrift://hms:9083"),
        (with("uris = 'thrift://hms:port'\ntable = 'a.b'".into()), "metastore.uris"),
        (with("uris = 'thrift://a'".into()), "metastore.table: it is missing"),
        (with("uris = 'thrift://a'\ntable = 'web'".into()), "a database and a table"),
        (with("uris = 'thrift://a'\ntable = 'a.%{b}'".into()), "a database and a table"),
        (table("kerberos_principal = 'p'"), "kerberos_keytab: it is missing"),
        (table("kerberos_principal = 'p'\nkerberos_keytab = 'k'"), "service_principal"),
        (table("service_principal = 'p'\nuser = 'u'"), "the login is the user"),
    ] {
        let error = options(&keys).and_then(FileSink::new).err().expect(&keys).to_string();
        assert!(error.contains(problem), "{keys}: {error}");
    }
}
