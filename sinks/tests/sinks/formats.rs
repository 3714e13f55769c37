//! Text files, text in ORC, and formats that users bring.

use std::fs;
use std::io::{Read, Write};
use std::sync::Arc;

use logweir_sinks::format::{Codec, Encoder, Field, Lines, Rows};
use logweir_sinks::{BoxError, Decode, Format};
use serde_json::json;

use crate::rig::Rig;

#[test]
fn text_keeps_any_body_as_it_is_under_each_compression() {
    let long = vec![b'x'; 1 << 20];
    let bodies: [&[u8]; 5] = [b"plain", b"", b"\xff\x00", &long, br#"{"a": 1}"#];
    let compressions = [(Codec::None, ".txt"), (Codec::Gzip, ".txt.gz"), (Codec::Zstd, ".txt.zst")];
    for (compression, suffix) in compressions {
        let mut rig = Rig::new("out");
        let mut format = Lines::default();
        format.codec = compression;
        rig.options.format = Arc::new(format);
        rig.put(bodies);
        rig.drain();
        let [path] = &rig.files("out")[..] else { panic!("there should be one file") };
        let (mut file, mut text) = (fs::File::open(path).unwrap(), Vec::new());
        match compression {
            Codec::None => file.read_to_end(&mut text),
            Codec::Gzip => flate2::read::MultiGzDecoder::new(file).read_to_end(&mut text),
            _ => zstd::Decoder::new(file).unwrap().read_to_end(&mut text),
        }
        .unwrap();
        assert!(path.to_str().unwrap().ends_with(suffix));
        assert!(text == [bodies.join(&b'\n'), vec![b'\n']].concat(), "{suffix}");
    }
}

#[test]
fn text_files_are_routed_by_fields_or_else_by_headers() {
    let mut rig = Rig::new("out/%{k}");
    rig.options.format = Arc::new(Lines::default());
    rig.put_with_headers(r#"{"k":"field"}"#, &[("k", "header")]);
    rig.put_with_headers("no JSON", &[("k", "header")]);
    rig.drain();
    assert_eq!(rig.folders(), ["field", "header"]);
}

#[test]
fn decoding_as_text_gives_time_body_and_headers() {
    let mut rig = Rig::new("out");
    (rig.options.decoding.decode, rig.options.tables.on_mismatch) =
        (Decode::Text, logweir_sinks::OnMismatch::DeadLetter);
    rig.put_with_headers("GET /é", &[("host", "a")]);
    rig.put([&b"caf\xe9"[..], b"{}"]);
    rig.drain();
    let time = "2024-03-05T07:08:09Z";
    assert_eq!(
        rig.rows(),
        [
            json!({ "time": time, "body": "GET /é", "headers": { "host": "a" } }),
            json!({ "time": time, "body": "{}", "headers": {} })
        ]
    );
    assert!(
        rig.dead_letters()[0]["reason"].as_str().unwrap().contains("not valid Unicode at byte 4")
    );
}

/// Joins bodies, and fails in the way that a body asks for.
#[derive(Debug, Default)]
struct Touchy {
    cannot_start: bool,
    text: Vec<u8>,
}

impl Format for Touchy {
    fn extension(&self) -> &str {
        ".touchy"
    }

    fn is_columnar(&self) -> bool {
        false
    }

    fn encoder(&self, _: &[Field]) -> Result<Box<dyn Encoder>, BoxError> {
        if self.cannot_start { Err("no codec".into()) } else { Ok(Box::new(Self::default())) }
    }
}

impl Encoder for Touchy {
    fn append(&mut self, parts: &[Rows<'_>]) -> Result<(), BoxError> {
        for event in parts.iter().flat_map(Rows::selected_events) {
            match event.body() {
                b"error" => return Err("asked for error".into()),
                b"panic" => panic!("asked for panic"),
                body => self.text.extend(body),
            }
        }
        Ok(())
    }

    fn is_block_full(&self) -> bool {
        false
    }

    fn memory_bytes(&self) -> usize {
        self.text.len()
    }

    fn file_bytes(&self) -> u64 {
        self.text.len() as u64
    }

    fn flush_block(&mut self, out: &mut dyn Write) -> Result<(), BoxError> {
        if self.text.contains(&b'!') {
            return Err("asked for !".into());
        }
        Ok(out.write_all(&std::mem::take(&mut self.text))?)
    }

    fn finish(mut self: Box<Self>, out: &mut dyn Write) -> Result<(), BoxError> {
        self.flush_block(out)
    }
}

#[test]
fn only_the_event_on_which_an_encoder_fails_becomes_a_dead_letter() {
    for bad in ["error", "panic", "!"] {
        let mut rig = Rig::new("out");
        rig.options.format = Arc::new(Touchy::default());
        rig.land(&["a", "b", bad, "c"]);
        rig.land(&[bad]);
        let texts: Vec<_> = rig.files("out").iter().flat_map(fs::read_to_string).collect();
        let letters = rig.dead_letters();
        assert_eq!((texts, letters.len()), (vec!["abc".to_owned()], 2));
        assert_eq!(letters[0]["body"], bad);
        assert!(letters[0]["reason"].as_str().unwrap().ends_with(&format!("asked for {bad}")));
    }
}

#[test]
fn a_format_that_cannot_start_blames_no_event() {
    let mut rig = Rig::new("out");
    rig.options.format = Arc::new(Touchy { cannot_start: true, ..Touchy::default() });
    rig.put(["a", "b"]);
    assert!(!rig.try_drain());
    assert!(rig.trouble().contains("no codec"));
    assert_eq!((rig.backlog(), rig.dead_letters()), (2, vec![]));
}
