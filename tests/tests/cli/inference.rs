//! `types` and `--type`, and what a user is told when values are rescued.

use crate::site::{SINK, SOURCE, Site, eventually, post};

#[test]
fn a_load_names_the_field_the_count_and_a_command_that_copies_the_table_with_a_better_type() {
    let layouts = [
        "out",
        "out/dt=%Y/site=eu",
        "out/dt=%Y-%m-%d/s=%{shop} --time-field ts --time-zone Asia/Tokyo --format parquet",
    ];
    for layout in layouts {
        let site = Site::new();
        let load = |prices: &[&str]| {
            let event = |price| format!(r#"{{"ts":1709679600,"shop":7,"price":{price}}}"#) + "\n";
            let events = String::from_iter(prices.iter().map(event));
            site.pipe(events.as_bytes(), &format!("load - --to {layout} --type shop=int"))
        };
        load(&["10"]).says(0, "");
        let ran = load(&["10.5", "0.5"]).says(0, "_rescued: price (2).");
        let command = ran.out.lines().find_map(|line| line.split_once(": logweir ")).unwrap().1;
        let command = command.replace('\'', "");
        let (cat, load) = command.split_once(" | logweir ").unwrap();
        site.pipe(site.run(cat).says(0, "").out.as_bytes(), load).says(0, "Loaded 3 events");

        site.run("schema NEW").says(0, "shop:int,price:double,_rescued:string>");
        assert!(site.lines("NEW").iter().all(|row| !row.contains("_rescued")));
        let places = ["out", "NEW"].map(|table| {
            let file = site
                .files(table, if layout.contains("parquet") { ".parquet" } else { ".orc" })
                .remove(0);
            file.parent().unwrap().strip_prefix(site.path(table)).unwrap().to_owned()
        });
        assert_eq!(places[0], places[1]);
    }
}

#[test]
fn an_agent_that_rescues_a_fraction_needs_attention_and_gives_the_remedy() {
    let site = Site::with_config(&format!("{SOURCE}{SINK}roll.count = 1\n"));
    let (mut agent, source) = site.start();
    assert_eq!(post(source, &[], r#"{"price":10}"#), 200);
    eventually(|| site.files("out", ".orc").len() == 1);
    assert_eq!(post(source, &[], r#"{"price":10.5}"#), 200);
    agent.wait_for_words("--to NEW --type price=double").unwrap();
    let said = site.run("status agent.toml").says(0, "Needs attention.");
    said.says(0, "rescued 1 value that fitted no column, in the field `price`");
    agent.stop().unwrap();
}

#[test]
fn a_load_names_the_cap_on_columns_and_its_flag_raises_it() {
    let site = Site::new();
    let ran = site.pipe(br#"{"a":1,"b":2}"#, "load - --to out --max-columns 1");
    ran.says(0, "has reached `max_columns` (1), so raise that, or `--max-columns`");
    site.pipe(br#"{"a":1,"b":3}"#, "load - --to out --max-columns 2").says(0, "");
    assert!(site.lines("out").contains(&r#"{"a":1,"b":3}"#.into()));
}

#[test]
fn types_come_from_flags_or_from_keys_with_or_without_quotes() {
    let types = r#"types = { zip = "string", "o.a" = "int", o.b = "date" }"#;
    let site = Site::with_config(&format!("{SOURCE}{SINK}{types}\n"));
    let expected = "struct<zip:string,n:bigint,o:struct<a:int,b:date>,_rescued:string>\n";
    site.write("in", r#"{"zip":1067,"n":1}"#);
    site.run("schema in --type zip=string --type o.a=int --type o.b=date").says(0, expected);
    site.run("load in --to out --type zip").says(2, "as in price=double");
    site.run("load in --to out --type zip=text").says(1, "--type: `zip`: ");

    let (mut agent, source) = site.start();
    assert_eq!(post(source, &[], r#"{"zip":1067,"n":1}"#), 200);
    agent.stop().unwrap();
    site.run("schema out").says(0, expected);
    site.run("load in --to out --type n=double").says(1, "the table's column `n` is bigint");
}
