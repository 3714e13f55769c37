use std::fs;

use crate::site::{Site, events, gzip};

fn ids(range: std::ops::Range<u64>) -> Vec<u64> {
    range.collect()
}

#[test]
fn the_readmes_first_command_loads_the_sample_and_shows_it() {
    let site = Site::new();
    site.write("events.json", include_bytes!("../../../docs/examples/events.json"));
    site.run("load events.json --to out/dt=%Y-%m-%d/hour=%H --time-field ts")
        .says(0, "1,000 events into 4 files");
    assert_eq!(site.ids("out"), ids(0..1000));
    assert!(site.lines("out")[0].ends_with(r#","dt":"2027-01-02","hour":"00"}"#));
    assert!(site.files("out/.logweir", ".log").is_empty());
}

#[test]
fn every_way_of_saving_the_same_events_loads_the_same() {
    let lines = events(0..3);
    let utf16: Vec<u8> =
        format!("\u{feff}{lines}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let inputs = [
        format!("\u{feff}\r\n{}", lines.replace('\n', "\r\n\r\n")).into_bytes(),
        lines.trim_end().into(),
        b"[\n  {\n    \"id\": 0\n  },\n  {\"id\": 1}, {\"id\": 2}\n]".into(),
        [gzip(events(0..1)), gzip(events(1..3))].concat(),
        zstd::encode_all(lines.as_bytes(), 0).unwrap(),
        utf16,
    ];
    for input in inputs {
        let site = Site::new();
        site.write("input", &input);
        site.run("load input --to file").says(0, "3 events");
        site.pipe(&input, "load - --to pipe").says(0, "3 events");
        assert_eq!(
            [site.lines("file").join("\n"), site.lines("pipe").join("\n")],
            [lines.trim_end(); 2]
        );
    }
}

#[test]
fn a_broken_line_is_one_dead_letter_and_the_message_says_where_and_why() {
    let site = Site::new();
    site.write("in.json", format!("{}\n{{\"id\": oops}}\n{}", events(0..2), events(2..4)));
    let ran = site.run("load in.json --to out").says(1, "in.json:4: the body is not valid JSON");
    let [file] = &site.files("out", ".jsonl")[..] else { panic!() };
    assert!(
        ran.out.contains("4 events") && ran.err.contains(file.to_str().unwrap()),
        "{}",
        ran.err
    );
    assert!(fs::read_to_string(file).unwrap().ends_with("\"body\":\"{\\\"id\\\": oops}\"}\n"));
    assert_eq!(site.ids("out"), ids(0..4));
}

#[test]
fn a_finished_load_is_skipped_until_asked_for() {
    let site = Site::new();
    site.write("a", events(0..2));
    site.write("copy", events(0..2));
    site.write("b", events(2..4));
    site.run("load a copy --to out").says(0, "Skipped copy: it has the same content as a");
    site.run("load copy b --to ./out/")
        .says(0, "Skipped copy: already loaded, with 2 events. Use --again");
    assert_eq!(site.ids("out"), ids(0..4));

    site.run("load b --to out --again").says(0, "Loaded 2 events");
    assert_eq!(site.ids("out"), [0, 1, 2, 2, 3, 3]);

    site.run("load a --to elsewhere --data-dir progress").says(0, "Loaded 2 events");
    site.run("load a --to other --data-dir progress").says(0, "Loaded 2 events");
    site.run("load a --to other --data-dir progress").says(0, "Skipped a");
}

#[test]
fn standard_input_always_appends() {
    let site = Site::new();
    for _ in 0..2 {
        site.pipe(events(0..1).as_bytes(), "load - --to out").says(0, "1 event ");
    }
    assert_eq!(site.ids("out"), [0, 0]);
}

#[test]
fn one_schema_is_settled_for_the_whole_input() {
    let site = Site::new();
    site.write("a", events(0..400_000));
    site.write("b", "{\"id\":0.5,\"late\":true}");
    site.run("load a b --to out --roll-size 1KiB").says(0, "400,001 events");
    let files = site.files("out", ".orc");
    assert!(files.len() > 2);
    for file in files {
        let schema = logweir::orc::inspect(&fs::read(file).unwrap()).unwrap().schema;
        assert_eq!(schema, "struct<id:double,late:boolean,_rescued:string>");
    }
}

#[test]
fn a_file_that_is_cut_off_loads_as_far_as_it_goes_and_never_twice() {
    let site = Site::new();
    let whole = gzip(events(0..50_000));
    site.write("cut.gz", &whole[..whole.len() / 2]);
    site.write("cut.json", "[{\"id\":50000},\n{\"id\":50001}");
    for _ in 0..2 {
        site.run("load cut.gz cut.json --to out")
            .says(1, "damaged or cut off")
            .says(1, "the JSON array has no end");
        let found = site.ids("out");
        assert!(found.len() > 10_000);
        assert_eq!(found, [ids(0..found.len() as u64 - 2), ids(50_000..50_002)].concat());
    }
}

#[test]
fn a_destination_that_fails_ends_the_load_and_the_same_command_finishes_it() {
    let site = Site::new();
    site.write("in", "{\"id\":0,\"k\":\"a\"}\n{\"id\":1,\"k\":\"b\"}");
    fs::create_dir(site.path("out")).unwrap();
    site.write("out/k=a", "a file in the folder's place");
    site.run("load in --to out/k=%{k}").says(1, "out/k=a").says(1, "run the same command again");
    fs::remove_file(site.path("out/k=a")).unwrap();
    site.run("load in --to out/k=%{k}").says(0, "Resumed in");
    assert_eq!(site.ids("out"), [0, 1]);
}

#[test]
fn mistakes_are_named_before_anything_is_written() {
    let site = Site::new();
    site.write("in", events(0..1));
    site.run("load in absent --to out").says(1, "cannot read absent");
    site.run("load in --to out/%Q").says(1, "--to: `%Q` is not an escape");
    site.run("load in --to out --schema struct<id:bigitn>").says(1, "--schema: ");
    site.run("load in --to out --time-zone Paris")
        .says(1, "--time-zone: `Paris` is not a time zone");
    assert!(!site.path("out").exists());
}

#[test]
fn a_misspelled_time_field_puts_nothing_into_todays_partition() {
    let site = Site::new();
    site.write("in", "{\"id\":0,\"ts\":1709622489}");
    site.run("load in --to out/%Y --time-field tz").says(1, "in:1: the time field `tz` is missing");
    site.run("load in --to out/%Y --time-field ts").says(0, "with 0 dead letters");
    assert_eq!(site.ids("out/2024"), [0]);
}

#[test]
fn plain_text_loads_as_text_and_is_pointed_there_otherwise() {
    let site = Site::new();
    site.write("app.log", "[{main}] started\r\n{\n");
    site.run("load app.log --to text --format text --compression gzip --decode text")
        .says(0, "2 events");
    assert_eq!(site.lines("text"), ["[{main}] started", "{"]);
    site.write("app.log", "started\n");
    site.run("load app.log --to out").says(1, "add --decode text");
}
