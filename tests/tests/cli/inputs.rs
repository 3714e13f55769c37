//! `load` of files as people have them: compressed, in other encodings, with holes, or no text at all.

use std::io::{Read, Write};

use crate::site::{Site, events, gzip};

pub fn bzip2(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packed = Vec::new();
    let mut encoder = bzip2::read::BzEncoder::new(bytes.as_ref(), bzip2::Compression::fast());
    encoder.read_to_end(&mut packed).unwrap();
    packed
}

pub fn tar(text: &str) -> Vec<u8> {
    let (mut builder, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
    header.set_size(text.len() as u64);
    builder.append_data(&mut header, "app.log", text.as_bytes()).unwrap();
    builder.into_inner().unwrap()
}

pub fn utf_16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

/// `before`, 66 MiB of `filler`, and `after`.
fn write_huge(site: &Site, name: &str, before: &str, filler: &str, after: &str) {
    let mut file = std::fs::File::create(site.path(name)).unwrap();
    let mebibyte = zstd::encode_all(filler.repeat((1 << 20) / filler.len()).as_bytes(), 1).unwrap();
    let [before, after] = [before, after].map(|it| zstd::encode_all(it.as_bytes(), 1).unwrap());
    file.write_all(&[before, mebibyte.repeat(66), after].concat()).unwrap();
}

#[test]
fn compressed_and_adjacent_objects_are_the_same_events() {
    let (site, lines) = (Site::new(), events(0..3));
    for (index, input) in [
        [bzip2(events(0..1)), bzip2(""), bzip2(events(1..3))].concat(),
        gzip(gzip(&lines)),
        bzip2(utf_16(&format!("\u{feff}{lines}"), u16::to_be_bytes)),
        lines.replace('\n', "").into(),
    ]
    .iter()
    .enumerate()
    {
        site.write("in", input);
        site.run(&format!("load in --to file{index}")).says(0, "3 events");
        site.pipe(input, &format!("load - --to pipe{index}")).says(0, "3 events");
        for folder in ["file", "pipe"] {
            assert_eq!(site.ids(&format!("{folder}{index}")), [0, 1, 2]);
        }
    }
}

#[test]
fn what_is_no_text_is_refused_by_name_before_anything_is_loaded() {
    let site = Site::new();
    site.write("good", events(0..3));
    let written = |format: &str| {
        site.run(&format!("load good --to {format} --format {format}")).says(0, "3 events");
        std::fs::read(&site.files(format, &format!(".{format}"))[0]).unwrap()
    };
    for (input, kind) in [
        (written("orc"), "it is an ORC file; `logweir cat FILE`"),
        (written("parquet"), "it is a Parquet file"),
        (written("avro"), "it is an Avro file"),
        (tar(&events(0..3)), "it is a tar archive; unpack it"),
        (b"\xfd7zXZ\0\0\x04\xe6\xd6\xb4F\n".into(), "it is compressed with xz; `xz -dc FILE`"),
        (b"PK\x03\x04\n\0\0\0\0\0".into(), "it is a zip archive"),
        (b"\xff\xfe\0\0a\0\0\0\n\0\0\0".into(), "it is in UTF-32"),
    ] {
        for input in [gzip(&input), input] {
            site.write("other", &input);
            site.run("load good other --to out --decode text").says(1, "other: ").says(1, kind);
            assert!(!site.path("out").exists());
            site.pipe(&input, "load - --to piped --decode text").says(1, kind).says(1, "0 events");
        }
    }
}

#[test]
fn text_may_start_like_a_signature() {
    let site = Site::new();
    for start in ["ORCID,name", "PAR1\tx", "BZh9 said", "ORC\x01\x1b[0m"] {
        site.write("in", format!("{start}\n{start}\n"));
        site.run("load in --to out --decode text").says(0, "Loaded 2 events");
    }
}

#[test]
fn an_encoding_is_converted_unless_a_byte_order_mark_names_another() {
    let site = Site::new();
    for (index, (encoding, input)) in [
        ("windows-1252", b"n;price\nZo\xeb;\x80\n".to_vec()),
        ("utf-16le", gzip(utf_16("n;price\r\nZoë;€\r\n", u16::to_le_bytes))),
        ("gbk", "\u{feff}n;price\nZoë;€\n".into()),
        ("gbk", utf_16("\u{feff}n;price\nZoë;€\n", u16::to_be_bytes)),
    ]
    .iter()
    .enumerate()
    {
        site.write("in", input);
        site.run(&format!("load in --to {index} --decode delimited --encoding {encoding}"))
            .says(0, "Loaded 1 event");
        assert_eq!(site.lines(&index.to_string()), [r#"{"n":"Zoë","price":"€"}"#]);
    }
    site.run("load in --to out --encoding klingon").says(1, "--encoding: there is no such");
}

#[test]
fn holes_of_nuls_are_passed_over_and_named_once() {
    let site = Site::new();
    write_huge(&site, "truncated", "", "\0", &events(0..2));
    let hole = "\0".repeat(5000);
    site.write("crashed", format!("{{\"id\":2}}\n\n\0\0{{\"id\":3}}{hole}{{\"id\":4}}\n\0"));
    let ran = site.run("load truncated crashed --to out").says(0, "Loaded 5 events");
    assert_eq!(site.ids("out"), [0, 1, 2, 3, 4]);
    for place in ["truncated:1: NUL bytes", "crashed:3: NUL bytes", "crashed:4: NUL bytes"] {
        assert_eq!(ran.err.matches(place).count(), 1, "{}", ran.err);
    }
}

#[test]
fn an_event_over_the_limit_is_named_and_the_rest_lands_once() {
    let long = format!("{}\\\"}}],", "x".repeat(1019));
    let spread = format!("{{\"id\":9,\"x\":\"{}\"}},\n", "x".repeat(1007));
    for (before, filler, after) in [
        ("{\"id\":0}\n", "x", "\n{\"id\":1}\n"),
        ("{\"id\":0}\n{\"torn\":\"", "x", "\n{\"id\":1}\n"),
        ("[{\"id\":0},\n{\"x\":\"", &long, "\"},{\"id\":1}]"),
        ("{\"id\":0}\n{\"all\":[\n", &spread, "{}]}\n{\"id\":1}"),
    ] {
        let site = Site::new();
        write_huge(&site, "in", before, filler, after);
        site.run("load in --to out")
            .says(1, "in:2: an event of more than 64 MiB is left out")
            .says(1, "it is loaded but for 1 event");
        if filler == "x" {
            site.run("load in --to out");
        }
        assert_eq!(site.ids("out"), [0, 1]);
    }
}
