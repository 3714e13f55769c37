//! Printing files, whole and damaged.

use std::io::Write;

use logweir_orc::{
    Compression, Error, bytes_to_json_lines, inspect, read_fields, write_json_lines,
};
use orc_rust::proto;
use prost::Message;

use crate::model::Value::{Integer, List, Struct};
use crate::model::{CODECS, instant, read, text, write};

fn sample(codec: Compression) -> Vec<u8> {
    let row = |row| Struct(vec![List(vec![Integer(row * row); 2]), text("GET"), instant(row, 5)]);
    write(
        "struct<a:array<int>,b:string,c:timestamp>",
        codec,
        &[&(0..50).map(row).collect::<Vec<_>>()],
    )
}

#[test]
fn a_file_on_disk_prints_as_it_does_from_memory() {
    let bytes = sample(Compression::Zstd);
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(&bytes).unwrap();
    let mut out = Vec::new();
    assert_eq!(write_json_lines(file, &mut out).unwrap(), 50);
    assert_eq!(String::from_utf8(out).unwrap(), read(&bytes).join("\n") + "\n");
}

#[test]
fn a_failing_output_is_an_io_error() {
    let result = bytes_to_json_lines(sample(Compression::Zstd), &mut &mut [0u8; 8][..]);
    assert!(matches!(result, Err(Error::Io(_))));
}

#[test]
fn a_file_cut_short_is_unreadable() {
    let file = sample(Compression::Zstd);
    for length in 0..file.len() {
        assert!(matches!(inspect(&file[..length]), Err(Error::Unreadable(_))));
        assert!(bytes_to_json_lines(file[..length].to_vec(), &mut Vec::new()).is_err());
    }
}

#[test]
fn a_damaged_byte_anywhere_never_panics() {
    for file in CODECS.map(sample) {
        for (at, flip) in (0..file.len()).flat_map(|at| [(at, 0x01), (at, 0x3c), (at, 0xff)]) {
            let mut damaged = file.clone();
            damaged[at] ^= flip;
            let _ = inspect(&damaged);
            let result = bytes_to_json_lines(damaged, &mut std::io::sink());
            assert!(matches!(result, Ok(_) | Err(Error::Unreadable(_))));
        }
    }
}

/// An uncompressed file with its footer and postscript as another writer might have made them.
fn edited(mut file: Vec<u8>, edit: impl Fn(&mut proto::Footer, &mut proto::PostScript)) -> Vec<u8> {
    let length = file.pop().unwrap().into();
    let mut take = |length: u64| file.split_off(file.len() - length as usize);
    let mut postscript = proto::PostScript::decode(&*take(length)).unwrap();
    let mut footer = proto::Footer::decode(&*take(postscript.footer_length())).unwrap();
    take(postscript.metadata_length.replace(0).unwrap());
    edit(&mut footer, &mut postscript);
    postscript.footer_length = Some(footer.encoded_len() as u64);
    let length = vec![postscript.encoded_len() as u8];
    [file, footer.encode_to_vec(), postscript.encode_to_vec(), length].concat()
}

#[test]
fn a_file_from_before_stripe_statistics_is_read() {
    let file = sample(Compression::None);
    let old = edited(file.clone(), |_, postscript| postscript.metadata_length = None);
    assert_eq!(read(&old), read(&file));
}

#[test]
fn a_valid_file_that_cannot_be_read_is_refused_by_its_cause() {
    let file = write("decimal(5,2)", Compression::None, &[]);
    let bare = edited(file.clone(), |footer, _| drop(footer.types.remove(0)));
    let unbounded = edited(file, |footer, _| footer.types[1].precision = None);
    for (file, cause) in [(bare, "bare values of type decimal(5,2)"), (unbounded, "Hive 0.11")] {
        assert!(read_fields(&file).unwrap_err().to_string().contains(cause));
        assert!(
            bytes_to_json_lines(file, &mut Vec::new()).unwrap_err().to_string().contains(cause)
        );
    }
}

#[test]
fn a_type_that_contains_itself_is_unreadable() {
    let kind = Some(proto::r#type::Kind::Struct.into());
    let root = proto::Type {
        kind,
        subtypes: vec![0],
        field_names: vec!["a".into()],
        ..Default::default()
    };
    let footer = proto::Footer { types: vec![root], ..Default::default() }.encode_to_vec();
    let footer_length = Some(footer.len() as u64);
    let postscript =
        proto::PostScript { footer_length, metadata_length: Some(0), ..Default::default() }
            .encode_to_vec();
    let file = [b"ORC", &footer[..], &postscript, &[postscript.len() as u8]].concat();
    assert!(matches!(bytes_to_json_lines(file, &mut Vec::new()), Err(Error::Unreadable(_))));
}
