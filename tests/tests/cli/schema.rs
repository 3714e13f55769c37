use std::fs;

use crate::site::{SINK, SOURCE, Site, eventually, post};

#[test]
fn a_new_log_adopts_the_columns_at_its_destination() {
    for format in ["orc", "parquet"] {
        let site = Site::new();
        let load = |line: &str| {
            site.pipe(line.as_bytes(), &format!("load - --to out/k=%{{p}} --format {format}"))
                .says(0, "");
            for ours in ["out/.logweir", "out/.logweir-schema"] {
                fs::remove_dir_all(site.path(ours)).unwrap();
            }
        };
        load(r#"{"p":"z","price":1.5,"userid":1,"peer":{"a":1}}"#);
        load(r#"{"p":"a","k":"mine","peer":{"b":2},"price":2,"userId":2}"#);
        load(r#"{"p":"m","k":"again","price":"free"}"#);

        let expected = "struct<p:string,price:double,userid:bigint,peer:struct<a:bigint,b:bigint>,_rescued:string,k_2:string>";

        assert_eq!(site.run("schema out").says(0, "").out.trim(), expected);
        assert_eq!(
            site.lines("out/k=a"),
            [r#"{"p":"a","price":2.0,"userid":2,"peer":{"b":2},"k_2":"mine"}"#]
        );
        assert_eq!(
            site.lines("out/k=m"),
            [r#"{"p":"m","_rescued":"{\"price\":\"free\"}","k_2":"again"}"#]
        );
    }
}

#[test]
fn another_table_or_a_broken_file_nearby_is_not_adopted() {
    let site = Site::new();
    site.pipe(b"{\"other\":1}", "load - --to out/other").says(0, "");
    fs::create_dir(site.path("out/dt=0")).unwrap();
    site.write("out/dt=0/broken.orc", "ORC");
    site.pipe(b"{\"id\":1}", "load - --to out/dt=1").says(0, "");
    assert_eq!(site.run("schema out/dt=1").out, "struct<id:bigint,_rescued:string>\n");
}

#[test]
fn schema_prints_what_is_declared_and_what_is_published() {
    let declared = "schemas.orders = \"struct<id:int>\"";
    let site =
        Site::with_config(&format!("{SOURCE}{}{declared}", SINK.replace("out", "out/%{t}/dt=%Y")));
    site.run("schema agent.toml").says(0, "struct<id:int,_rescued:string>");
    site.pipe(br#"{"t":"Web-Hits","select":{"a.b":[1.5]}}"#, "load - --to out/%{t}/dt=%Y")
        .says(0, "");
    assert_eq!(site.run("schema agent.toml").out.lines().count(), 2);

    let location = site.path("out/Web-Hits").canonicalize().unwrap();
    let definition = format!(
        "(\n  `t` string,\n  `select` map<string,string>,\n  `_rescued` string\n)\nPARTITIONED BY (`dt` string)\nSTORED AS ORC\nLOCATION 'file://{}';\nMSCK REPAIR TABLE `web_hits__",
        location.display()
    );
    let ddl = site.run("schema out --ddl").says(0, &definition).says(0, "VIEW `web_hits` AS").out;
    site.run("schema agent.toml --ddl").says(0, &ddl);
    site.run("schema --ddl out/Web-Hits --name db.hits").says(0, "VIEW `db`.`hits` AS");
    site.run("schema out/Web-Hits --ddl=trino --name db.Hits").says(0, r#""hive"."db"."hits" "#);
}

#[test]
fn tables_whose_folders_make_one_name_do_not_replace_each_other() {
    let site = Site::new();
    site.pipe(br#"{"t":"a-b"}"#, "load - --to out/%{t}").says(0, "");
    site.pipe(br#"{"t":"a.b"}"#, "load - --to out/%{t}").says(0, "");
    let ddl = site.run("schema out --ddl").out;
    let views = ddl.lines().filter_map(|line| line.strip_prefix("CREATE OR REPLACE VIEW `a_b"));
    let names: Vec<_> = views.map(|rest| rest.split('`').next()).collect();
    assert!(names.len() == 2 && names[0] != names[1], "{ddl}");
}

#[test]
fn the_queries_stay_out_of_standard_output() {
    let site = Site::new();
    site.pipe(br#"{"id":1}"#, "load - --to out/dt=%Y --format parquet").says(0, "");
    let ran = site.run("schema out");
    assert_eq!(ran.out, "struct<id:bigint,_rescued:string>\n");
    assert!(["Spark", "Trino", "DuckDB", "pyarrow"].iter().all(|name| ran.err.contains(name)));
}

#[test]
fn a_dry_run_shows_the_schema_and_the_partitions_and_writes_nothing() {
    let site = Site::new();
    site.write("in", "{\"k\":1,\"n\":1}\n{\"k\":2,\"n\":1.5}\n{\"k\":2}\noops");
    let ran = site
        .run("load in --to out/k=%{k} --dry-run")
        .says(1, "  n double\n")
        .says(1, "out/k=2: 2 events");
    ran.says(1, "Would load 3 events into 2 folders, with 1 dead letter");
    assert_eq!(site.run("schema in").out, "struct<k:bigint,n:double,_rescued:string>\n");
    assert_eq!(site.files("", "").len(), 1);
}

#[test]
fn a_load_marks_the_time_partitions_that_have_ended() {
    let site = Site::new();
    site.write(
        "in",
        "{\"ts\":\"2024-03-05\",\"k\":1}\n{\"ts\":\"2024-03-05\",\"k\":2}\n{\"ts\":\"2199-01-01\"}",
    );
    site.run("load in --to out/k=%{k} --success-marker")
        .says(1, "--success-marker: it marks time partitions");
    site.run("load in --to out/m=%Y-%m/k=%{k} --time-field ts --success-marker")
        .says(0, "3 events");
    assert_eq!(site.files("out", "_SUCCESS"), [site.path("out/m=2024-03/_SUCCESS")]);
}

#[test]
fn a_marker_that_is_due_survives_a_kill_and_a_late_event_still_lands() {
    let keys = "time_field = \"ts\"\nroll.count = 1\nsuccess_marker = \"2s\"";
    let site = Site::with_config(&format!("{SOURCE}{}{keys}", SINK.replace("out", "out/y=%Y")));
    let (mut agent, address) = site.start();
    assert_eq!(post(address, &[], r#"{"id":0,"ts":"2024-03-05"}"#), 200);
    eventually(|| !site.files("out", ".orc").is_empty());
    agent.kill().unwrap();

    let (mut agent, address) = site.start();
    eventually(|| site.path("out/y=2024/_SUCCESS").exists());
    assert_eq!(post(address, &[], r#"{"id":1,"ts":"2024-03-05"}"#), 200);
    agent.stop().unwrap();
    assert!(site.path("out/y=2024/_SUCCESS").exists());
    assert_eq!(site.ids("out"), [0, 1]);
}

#[test]
fn schema_reads_input_files_in_their_encoding() {
    let site = Site::new();
    site.write("in.json", b"{\"caf\xe9\":1}");
    site.run("schema in.json --encoding windows-1252").says(0, "`café`:bigint");
}
