use logweir_wal::Event;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::event::json::Parser;

/// 2024-03-05 07:08:09.123 UTC.
const MOMENT: i64 = 1_709_622_489_123_000_000;

fn template(path: &str, zone: &str, round: Option<u64>) -> Result<Template> {
    let (zone, round) = (TimeZone::get(zone).unwrap(), round.map(Duration::from_secs));
    Template::new(path, "part", Path::new("/base"), zone, round)
}

fn place_of(template: &Template, json: &str, unix_nanos: i64) -> FilePlacement {
    let (mut parser, body) = (Parser::default(), json.as_bytes());
    template.place(&Event::detached(body, 0), parser.parse(body).ok(), unix_nanos)
}

fn folder(path: &str, zone: &str, round: Option<u64>, json: &str, unix_nanos: i64) -> String {
    let stem = place_of(&template(path, zone, round).unwrap(), json, unix_nanos).stem;
    stem.strip_prefix("/base/").unwrap().strip_suffix("/part").unwrap().into()
}

#[test]
fn time_escapes_give_what_flume_gives() {
    let path = "%Y %y %m %n %d %e %j %H %k %I %l %M %S %p %a %A %b %B %z %s %t %% %D|%c";
    let expected = "2024 24 03 3 05 5 065 07 7 07 7 08 09 AM Tue Tuesday Mar March +0000 1709622489 1709622489123 % 03/05/24|Tue Mar 5 07:08:09 2024";
    assert_eq!(folder(path, "UTC", None, "{}", MOMENT), expected);
}

#[test]
fn rounding_floors_one_calendar_field_in_the_zone() {
    let at = |zone, round| folder("%H:%M:%S %z %t", zone, Some(round), "{}", MOMENT);
    assert_eq!(at("UTC", 7 * 60), "07:07:00 +0000 1709622489123");
    assert_eq!(at("Asia/Kolkata", 7 * 60), "12:35:00 +0530 1709622489123");
    assert_eq!(at("Asia/Kolkata", 5 * 3600), "10:00:00 +0530 1709622489123");
    assert!(template("%H", "UTC", Some(90)).is_err());
}

#[test]
fn a_day_of_25_hours_is_one_partition() {
    let midnight = 1_730_606_400 * 1_000_000_000;
    let day = |hours: i64| {
        folder("%Y-%m-%d", "America/New_York", None, "{}", midnight + hours * 3_600_000_000_000)
    };
    let days = [-1, 0, 24, 25].map(day);
    assert_eq!(days, ["2024-11-02", "2024-11-03", "2024-11-03", "2024-11-04"]);
}

#[test]
fn a_period_ends_when_its_folders_name_changes() {
    let end = |path, round, unix_nanos| {
        let mut template = template(path, "America/New_York", round).unwrap();
        template.track_periods().unwrap();
        let period = place_of(&template, "{}", unix_nanos).period.unwrap();
        let end = jiff::Timestamp::from_nanosecond(period.end_unix_nanos.into()).unwrap();
        (period.folder, end.to_string())
    };
    assert_eq!(
        end("%Y-%m/k=%{k}", None, MOMENT),
        ("/base/2024-03".into(), "2024-04-01T04:00:00Z".into())
    );
    assert_eq!(end("%Y", None, MOMENT).1, "2025-01-01T05:00:00Z");
    assert_eq!(end("%d/%H%M", Some(7 * 60), MOMENT).1, "2024-03-05T07:14:00Z");
    assert_eq!(end("%d", None, 1_730_606_400_000_000_000).1, "2024-11-04T05:00:00Z");
}

#[test]
fn values_are_escaped_as_hive_escapes_them() {
    let at = |json| folder("%{v}/k=%{v}", "UTC", None, json, 0);
    assert_eq!(at(r#"{"v": "a/b:c=d é"}"#), "a%2Fb%3Ac%3Dd é/k=a%2Fb%3Ac%3Dd é");
    assert_eq!(at(r#"{"v": ".."}"#), "%2E./k=..");
    assert_eq!(at(r#"{"v": 1.50}"#), "1.50/k=1.50");
    assert_eq!([at(r#"{"V": 1}"#), at(r#"{"V": 1, "v": 2}"#)], ["1/k=1", "2/k=2"]);
    assert_eq!(at("{}"), "%5F_HIVE_DEFAULT_PARTITION__/k=__HIVE_DEFAULT_PARTITION__");
}

#[test]
fn a_table_ends_at_the_first_partition_or_time_segment() {
    let table = |path| place_of(&template(path, "UTC", None).unwrap(), r#"{"t": "dns"}"#, 0).table;
    assert_eq!(table("out/%{t}/dt=%Y/%{t}"), "/base/out/dns");
    assert_eq!(table("/out/./%Y/%{t}/"), "/out");
    assert_eq!(table("out/%{t}"), "/base/out/dns");
}

#[test]
fn mistakes_in_a_template_are_named() {
    let problem = |path| template(path, "UTC", None).unwrap_err().to_string();
    assert!(problem("out/%Q").contains("`%Q` is not an escape"));
    assert!(problem("out/%{a").contains("not closed"));
    assert!(problem("out/%{a}/../b").contains("`..`"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_value_leaves_its_folder_or_hides_it(value in prop_oneof!["[./_%a\\x00]{0,4}", ".{0,300}"]) {
        let folder = folder("%{v}/.%{v}", "UTC", None, &serde_json::json!({ "v": value }).to_string(), 0);
        let names: Vec<_> = folder.split('/').collect();
        prop_assert_eq!(names.len(), 2);
        prop_assert!(!names[0].starts_with(['.', '_']) && names[1] != "..");
        prop_assert!(names.iter().all(|name| name.len() <= 255 && !name.contains('\0')));
    }

    #[test]
    fn equal_keys_mean_equal_places(nanos: i64, gap in 0..7_200_000_000_000_i64, path in "(%[YdHMsz]){1,2}", round in prop::option::of(1..=60_u64)) {
        let template = template(&path, "Australia/Lord_Howe", round.map(|minutes| minutes * 60)).unwrap();
        let key = |nanos| {
            let mut key = Vec::new();
            template.write_key(&Event::detached(b"", 0), None, nanos, &mut key);
            key
        };
        let later = nanos.saturating_add(gap);
        if key(nanos) == key(later) {
            prop_assert_eq!(place_of(&template, "{}", nanos), place_of(&template, "{}", later));
        }
    }
}

/// Such a value is hashed in pieces, and must get the folder that it would get in one piece.
#[test]
fn a_very_long_value_is_named_by_the_hash_of_its_whole_name() {
    let value = "é/€x".repeat(3000);
    let mut whole = format!("k={}-end", value.replace('/', "%2F"));
    escape::Overflow::default().shorten(&mut whole, FOLDER_NAME_BYTES_MAX);
    assert_eq!(folder("k=%{k}-end", "UTC", None, &format!(r#"{{"k":"{value}"}}"#), 0), whole);
}
