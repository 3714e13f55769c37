//! Which folder an event lands in.

use serde_json::json;

use crate::rig::{Rig, seconds};

#[test]
fn late_and_current_events_interleave_without_extra_files() {
    let mut rig = Rig::new("out/dt=%Y-%m-%d");
    rig.options.time.field = Some("at".into());
    for _ in 0..5 {
        rig.put([r#"{"at":"2024-03-05T01:00:00Z"}"#, r#"{"at":"2019-01-01T23:59:59Z"}"#]);
        rig.keep_up();
    }
    rig.drain();
    assert_eq!(rig.folders(), ["dt=2019-01-01", "dt=2024-03-05"]);
    assert_eq!(rig.row_counts(), [5, 5]);
}

#[test]
fn every_spelling_of_a_time_field_follows_the_zone() {
    let mut rig = Rig::new("out/%Y-%m-%d/%H");
    (rig.options.time.field, rig.options.time.zone) = (Some("t.at".into()), "Asia/Tokyo".into());
    rig.options.time.format = Some("%d/%b/%Y:%H:%M:%S %z".into());
    let spellings = [
        json!("2024-03-05T16:08:09Z"),
        json!("2024-03-06 01:08:09"),
        json!("05/Mar/2024:17:08:09 +0100"),
        json!(1_709_654_889),
        json!("1709654889000"),
        json!(1_709_654_889_000_000_000_i64),
    ];
    rig.put(spellings.map(|at| json!({ "t": { "at": at } }).to_string()));
    rig.drain();
    assert_eq!((rig.folders(), rig.row_counts()), (vec!["2024-03-06/01".into()], vec![6]));
}

#[test]
fn an_unknown_zone_is_refused() {
    let mut rig = Rig::new("out");
    rig.options.time.zone = "Mars/Olympus".into();
    assert!(rig.refusal().starts_with("time_zone: `Mars/Olympus`"));
}

#[test]
fn a_day_of_25_hours_is_one_file() {
    let mut rig = Rig::new("out/dt=%Y-%m-%d");
    (rig.options.time.field, rig.options.time.zone) =
        (Some("at".into()), "America/New_York".into());
    rig.put((-1..26).map(|hour| json!({ "at": 1_730_606_400 + 3600 * hour }).to_string()));
    rig.drain();
    assert_eq!(rig.row_counts(), [1, 25, 1]);
}

#[test]
fn a_missing_or_absurd_time_makes_a_dead_letter() {
    let mut rig = Rig::new("out/dt=%Y");
    rig.options.time.field = Some("at".into());
    rig.land(&[
        "{}",
        r#"{"at":"soon"}"#,
        r#"{"at":"9999-01-01T00:00:00Z"}"#,
        r#"{"at":1709654889}"#,
    ]);
    let letters = rig.dead_letters();
    assert_eq!((letters.len(), rig.folders()), (3, vec!["dt=2024".into()]));
    assert!(letters[0]["reason"].as_str().unwrap().contains("`at` is missing"));
    assert!(letters[1]["reason"].as_str().unwrap().contains("soon"));
}

#[test]
fn events_land_by_their_header_or_time_received_however_long_they_wait() {
    let mut rig = Rig::new("out/dt=%Y-%m-%d");
    rig.put(["{}"]);
    for timestamp in ["1600000000000", "86400000", "yesterday"] {
        rig.put_with_headers("{}", &[("timestamp", timestamp)]);
    }
    rig.clock.advance(seconds(3 * 86_400));
    rig.drain();
    assert_eq!(rig.folders(), ["dt=1970-01-02", "dt=2020-09-13", "dt=2024-03-05"]);
    assert_eq!(rig.dead_letters()[0]["headers"], json!({ "timestamp": "yesterday" }));
}

#[test]
fn a_field_wins_over_a_header_unless_the_template_says_which() {
    let mut rig = Rig::new("out/%{k}/%{header:k}/f=%{field:k}");
    rig.put_with_headers(r#"{"k":"field"}"#, &[("k", "header")]);
    rig.put_with_headers("{}", &[("k", "header")]);
    rig.drain();
    assert_eq!(
        rig.folders(),
        ["field/header/f=field", "header/header/f=__HIVE_DEFAULT_PARTITION__"]
    );
}

#[test]
fn awkward_values_stay_one_visible_folder_below_the_root() {
    let mut rig = Rig::new("out/%{v}");
    let values = ["..", "../../x", "/etc", ".", "", "_x", "a\0b", &"é".repeat(400)];
    rig.put((0..).zip(values).map(|(id, v)| json!({ "id": id, "v": v }).to_string()));
    rig.drain();
    let is_plain = |name: &String| !name.contains('/') && !name.starts_with(['.', '_']);
    assert!(rig.folders().iter().all(is_plain), "{:?}", rig.folders());
    rig.assert_once(0..8);
}

#[test]
fn a_partition_value_that_its_folder_cannot_hold_is_rescued() {
    for value in ["", &"x".repeat(300), "__HIVE_DEFAULT_PARTITION__"] {
        let (mut rig, body) = (Rig::new("out/k=%{k}"), json!({ "k": value }).to_string());
        rig.land(&[&body]);
        assert_eq!(rig.rows(), [json!({ "_rescued": body })]);
    }
}

/// The folder holds only the first value, and the others were dropped.
#[test]
fn a_repeated_partition_field_is_rescued() {
    let mut rig = Rig::new("out/k=%{k}");
    rig.land(&[r#"{"k":"a","k":"b"}"#, r#"{"k":null,"k":"c"}"#]);
    assert_eq!(rig.rows_in("out/k=a"), [json!({ "_rescued": r#"{"k":"b"}"# })]);
    assert_eq!(rig.rows()[0], json!({ "_rescued": r#"{"k":"c"}"# }));
}

#[test]
fn a_name_that_no_event_has_is_reported_until_one_has_it() {
    let mut rig = Rig::new("out/s=%{servce}/r=%{rare}/k=%{k}");
    rig.options.file_prefix = "part-%{header:host}".into();
    let absent = |rig: &mut Rig| {
        rig.keep_up();
        Vec::from_iter(rig.tally().absent_fields)
    };
    assert!(absent(&mut rig).is_empty());
    rig.put([r#"{"service":"api","k":1}"#]);
    assert_eq!(absent(&mut rig), ["host", "rare", "servce"]);
    rig.put_with_headers(r#"{"service":"api","rare":1}"#, &[("host", "a")]);
    rig.put([r#"{"service":"api"}"#]);
    assert_eq!(absent(&mut rig), ["servce"]);
}
