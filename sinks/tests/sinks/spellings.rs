//! How text becomes values: numbers in doubt, stray bytes, and times that leave something open.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use logweir_sinks::{Decode, OnMismatch};
use serde_json::{Value, json};

use crate::rig::Rig;

fn delimited(delimiter: u8, path: &str) -> Rig {
    let mut rig = Rig::new(path);
    (rig.options.decoding.decode, rig.options.decoding.delimiter) = (Decode::Delimited, delimiter);
    rig.options.decoding.fields = vec!["a".into(), "b".into()];
    rig
}

fn column(rig: &Rig, name: &str) -> Value {
    rig.rows().iter().map(|row| row[name].clone()).collect()
}

fn rescued(row: &Value) -> Value {
    serde_json::from_str(row["_rescued"].as_str().unwrap()).unwrap()
}

fn original(holder: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(holder["_original_base64"].as_str().unwrap()).unwrap()
}

#[test]
fn text_that_only_looks_like_a_number_or_a_null_stays_as_written() {
    for (delimiter, lines, expected) in [
        (b',', &["x,77E2", "x,31e0450", "x,5"][..], json!(["77E2", "31e0450", "5"])),
        (b',', &["x,0.5", "x,1e-7", "x,2e6", "x,1.5E3"], json!([0.5, 1e-7, 2e6, 1500.0])),
        (b',', &["1,2.5", "2,\"3.10\""], json!(["2.5", "3.10"])),
        (b',', &["\"1\",\"2.5\"", "\"2\",\"3.10\""], json!([2.5, 3.1])),
        (b',', &["1,1.500", "2,2.250"], json!([1.5, 2.25])),
        (b';', &["7,25;12", "3;4.200"], json!(["12", "4.200"])),
        (b'\t', &["7,25\t4.200"], json!(["4.200"])),
        (b';', &["7.25;4.200", "x;0.125"], json!([4.2, 0.125])),
        (b',', &["1,-", "2,+", "3,\"\"", "4,"], json!(["-", "+", "", null])),
        (b',', &["1,-", "2,7", "3,\"\""], json!([null, 7, null])),
        (b',', &["1,-", "2,"], json!(["-", null])),
        (b',', &["1,-", "2,true"], json!([null, true])),
        (b',', &["1,-", "2,2024-03-05T07:08:09Z"], json!([null, "2024-03-05T07:08:09Z"])),
    ] {
        let mut rig = delimited(delimiter, "out");
        rig.land(lines);
        assert_eq!(column(&rig, "b"), expected, "{lines:?}");
        assert!(rig.tally().mismatches.is_empty(), "{lines:?}");
    }
}

#[test]
fn a_published_column_of_numbers_takes_every_spelling_but_thousands() {
    let mut rig = delimited(b';', "out");
    rig.land(&["1;0.5"]);
    rig.land(&["2;77E2", "3;\"3.10\"", "4;4.200", "5,5;4.200"]);
    assert_eq!(column(&rig, "b"), json!([0.5, 7700.0, 3.1, 4.2, null]));
    assert_eq!(rescued(&rig.rows()[4]), json!({"a": "5,5", "b": "4.200"}));

    for ty in ["int", "decimal(9,3)"] {
        let mut rig = delimited(b';', "out");
        rig.options.tables.schema = Some(format!("struct<a:string,b:{ty}>"));
        rig.land(&["5,5;4.000"]);
        assert_eq!(rescued(&rig.rows()[0]), json!({"b": "4.000"}), "{ty}");
    }
}

#[test]
fn a_dash_names_a_folder() {
    let mut rig = delimited(b',', "out/b=%{b}");
    rig.land(&["1,-"]);
    assert_eq!(rig.folders(), ["b=-"]);
}

fn with_decode(decode: Decode) -> Rig {
    let mut rig =
        if decode == Decode::Delimited { delimited(b',', "out") } else { Rig::new("out") };
    rig.options.decoding.decode = decode;
    rig.options.decoding.pattern = (decode == Decode::Regex).then(|| r"(?<a>\d+),(?<b>.*)".into());
    rig
}

const STRAYS: [(Decode, &[u8], &str); 5] = [
    (Decode::Json, b"{\"a\":1,\"b\":\"na\xefve\"}", "b"),
    (Decode::Json, br#"{"a":1,"b":"na\ud83dve"}"#, "b"),
    (Decode::Regex, b"1,na\xefve", "b"),
    (Decode::Delimited, b"1,\"na\xefve\"", "b"),
    (Decode::Text, b"na\xefve", "body"),
];

#[test]
fn a_stray_byte_is_replaced_and_the_original_is_kept() {
    for (decode, body, name) in STRAYS {
        let mut rig = with_decode(decode);
        rig.put([body]);
        rig.drain();
        let row = &rig.rows()[0];
        assert_eq!(row[name], "na\u{fffd}ve");
        let holder = if decode == Decode::Text { row["headers"].clone() } else { rescued(row) };
        assert_eq!(original(&holder), body);
        let counts = Vec::from_iter(rig.tally().mismatches);
        assert!(matches!(&counts[..], [(name, 1)] if name.contains("`encoding`")), "{counts:?}");
    }
}

#[test]
fn an_original_joins_what_else_is_rescued_and_leaves_its_neighbours_alone() {
    let mut rig = Rig::new("out");
    rig.options.tables.schema = Some("struct<a:int,b:string>".into());
    let stray = b"{\"a\":\"x\",\"b\":\"\x80\"}";
    rig.put([&br#"{"a":"y"}"#[..], stray, "{\"b\":\"\u{fffd}\"}".as_bytes(), b"{\"b\":\"\x80\""]);
    rig.drain();
    let rows = rig.rows();
    assert_eq!(rescued(&rows[0]), json!({"a": "y"}));
    assert_eq!(
        (&rescued(&rows[1])["a"], original(&rescued(&rows[1]))),
        (&json!("x"), stray.into())
    );
    assert_eq!((rows.len(), &rows[2]["_rescued"], rig.dead_letters().len()), (3, &Value::Null, 1));
}

#[test]
fn a_stray_byte_follows_the_policy_for_mismatches() {
    for (decode, body, name) in STRAYS {
        let [refusing, ignoring] = [OnMismatch::DeadLetter, OnMismatch::Ignore].map(|policy| {
            let mut rig = with_decode(decode);
            rig.options.tables.on_mismatch = policy;
            rig.put([body]);
            rig.drain();
            rig
        });
        assert!(refusing.dead_letters()[0]["reason"].as_str().unwrap().contains("`encoding`"));
        assert!(refusing.rows().is_empty());
        let row = &ignoring.rows()[0];
        assert!(row[name] == "na\u{fffd}ve" && !row.to_string().contains("_original"), "{row}");
        assert_eq!(ignoring.tally().mismatches.len(), 1);
    }
}

#[test]
fn a_year_follows_from_the_receipt_however_late_the_event_is_encoded() {
    let mut rig = Rig::new("out/dt=%Y-%m-%d");
    rig.options.time.field = Some("at".into());
    rig.options.time.format = Some("%b %e %H:%M:%S".into());
    rig.put([r#"{"at":"Dec 24 18:00:00"}"#, r#"{"at":"Feb 29 06:00:00"}"#, r#"{"at":"24.12."}"#]);
    rig.keep_up();
    rig.restart();
    rig.clock.step_wall(5 * 366 * 86_400);
    rig.drain();
    assert_eq!(rig.folders(), ["dt=2023-12-24", "dt=2024-02-29"]);
    assert_eq!(column(&rig, "at"), json!(["2023-12-24T18:00:00Z", "2024-02-29T06:00:00Z"]));
    let reason = rig.dead_letters()[0]["reason"].to_string();
    assert!(reason.contains("`%b %e %H:%M:%S`: `%b` does not match"), "{reason}");
}

#[test]
fn a_date_in_ten_digits_is_not_filed_under_a_future_year() {
    let mut rig = Rig::new("out/dt=%Y");
    rig.put_with_headers("{}", &[("timestamp", "2023122418")]);
    rig.drain();
    assert!(rig.dead_letters()[0]["reason"].as_str().unwrap().contains("`%Y%m%d%H`"));
}

#[test]
fn the_last_second_of_9999_fits_a_declared_timestamp() {
    let mut rig = Rig::new("out");
    rig.options.tables.schema = Some("struct<until:timestamp>".into());
    rig.land(&[r#"{"until":"9999-12-31 23:59:59"}"#]);
    assert_eq!(column(&rig, "until"), json!(["9999-12-31T23:59:59Z"]));
}
