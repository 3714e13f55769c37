//! `types` and `--type`, and what a user is told when values are rescued.

use crate::site::{SINK, SOURCE, Site, eventually, post};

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
