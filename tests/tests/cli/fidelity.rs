//! Values and folders come through a load, and through the copy that it recommends, unchanged.

use crate::site::Site;

fn load(site: &Site, name: &str, text: &str, flags: &str) -> String {
    site.write(name, text);
    let said = site.run(&format!("load {name} {flags}")).says(0, "");
    said.out + &said.err
}

#[test]
fn an_epoch_keeps_its_fraction_under_any_format() {
    for (format, ts) in
        [("%s.%f", "1709622489.123"), ("%s%.f", "1709622489.123"), ("%s%3f", "1709622489123")]
    {
        let site = Site::new();
        let flags = format!("--to out --time-field ts --time-format {format}");
        load(&site, "in", &format!(r#"{{"ts":"{ts}"}}"#), &flags);
        assert_eq!(site.lines("out"), [r#"{"ts":"2024-03-05T07:08:09.123Z"}"#], "{format}");
    }
}

#[test]
fn a_header_whose_first_column_has_no_name_is_no_title() {
    let site = Site::new();
    load(&site, "in", ",price\nx,N/A\ny,1.5\nz,2\n", "--to out --decode delimited");
    let rows = site.lines("out");
    assert!(rows.len() == 3 && rows[0].contains(r#""price":"N/A""#), "{rows:?}");
}

#[test]
fn what_may_be_a_thousand_is_not_taken_for_one() {
    let site = Site::new();
    load(&site, "first", "a;stock\nx;12\n", "--to out --decode delimited");
    load(&site, "second", "a;stock\ny;1.000\n", "--to out --decode delimited");
    assert_eq!(site.lines("out")[1], r#"{"a":"y","_rescued":"{\"stock\":\"1.000\"}"}"#);
}

#[test]
fn a_declared_column_is_never_taken_for_a_times_nanoseconds() {
    let site = Site::new();
    let events = [
        r#"{"t":"2024-03-05T07:08:09Z","t_nanos":5}"#,
        r#"{"t":"2024-03-05T07:08:09.123456789Z"}"#,
    ];
    let flags = "--to out --format parquet --schema struct<t:timestamp,t_nanos:int>";
    load(&site, "in", &events.join("\n"), flags);
    assert_eq!(Vec::from_iter(site.run("cat out --events").out.lines()), events);
}

#[test]
fn a_folder_from_a_time_outside_the_record_becomes_a_field() {
    let site = Site::new();
    let event = r#"{"ts":1709622489,"data":{"ts":"2020-01-01T00:00:00Z"}}"#;
    load(&site, "in", event, "--to out/dt=%Y-%m-%d --record data --time-field ts");
    site.run("cat out --events").says(0, r#""dt":"2024-03-05""#);
}

#[test]
fn the_recommended_copy_keeps_the_types_the_time_format_and_the_folders() {
    let site = Site::new();
    let schema = "struct<n:bigint,o:struct<price:decimal(10,2)>,day:date>";
    let flags = format!("--to out/dt=%Y --time-field day --time-format %F --schema {schema}");
    let said = load(&site, "in", r#"{"n":1.5,"day":"2024-03-05"}"#, &flags);
    let expected =
        "--time-format '%F' --type day=date --type n=double --type 'o.price=decimal(10,2)'";
    assert!(said.contains(expected), "{said}");

    let flags = "--to plain/%Y/%m --record data --time-field ts --schema struct<n:bigint>";
    let said = load(&site, "in", r#"{"ts":1709622489,"data":{"n":1.5}}"#, flags);
    assert!(said.contains("plain/FOLDER --events | logweir load - --to NEW/FOLDER"), "{said}");
}
