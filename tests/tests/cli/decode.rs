use crate::site::{SINK, SOURCE, Site, post};

const ACCESS_LOG: &str = r#"10.0.0.1 - - [05/Mar/2024:08:08:09 +0100] "GET /a HTTP/1.1" 304 -
10.0.0.2 - ada [06/Mar/2024:08:08:09 +0100] "POST /b HTTP/1.1" 200 2326
not a request
"#;

#[test]
fn an_access_log_becomes_typed_columns() {
    let keys = r#"decode = "regex"
pattern = '^(?<ip>\S+) \S+ (?<user>\S+) \[(?<at>[^\]]+)\] "(?<method>\S+) (?<path>\S+)[^"]*" (?<status>\d+) (?<bytes>\S+)$'
time_field = "at"
time_format = "%d/%b/%Y:%H:%M:%S %z"
"#;
    let site = Site::with_config(&format!(
        "{SOURCE}{}{keys}",
        SINK.replace("out", "out/dt=%d/method=%{method}")
    ));
    let (mut agent, address) = site.start();
    assert_eq!(post(address, &[], ACCESS_LOG), 200);
    agent.stop().unwrap();
    assert_eq!(
        site.lines("out"),
        [
            r#"{"ip":"10.0.0.1","at":"2024-03-05T07:08:09Z","path":"/a","status":304,"dt":"05","method":"GET"}"#,
            r#"{"ip":"10.0.0.2","user":"ada","at":"2024-03-06T07:08:09Z","path":"/b","status":200,"bytes":2326,"dt":"06","method":"POST"}"#,
        ]
    );
    site.run("dead-letters list agent.toml")
        .says(0, "does not match the pattern")
        .says(0, "1 dead letter");
}

#[test]
fn delimited_text_is_named_by_its_header_and_mixed_columns_keep_their_spelling() {
    let site = Site::new();
    site.write("a.csv", "\u{feff}id,zip,price,ok,note\r\n1,10115,3,TRUE,\"two\r\nlines, \"\"quoted\"\"\"\r\n,,,,\r\n");
    site.write("b.csv", "ID, Zip,price,ok,note\n2,01067,2.50,false,\n3,short\n");
    site.run("load a.csv b.csv --to out --decode delimited")
        .says(1, "b.csv:3: the line has 2 values, and 5 fields");
    assert_eq!(
        site.lines("out"),
        [
            r#"{"id":1,"zip":"10115","price":3.0,"ok":true,"note":"two\r\nlines, \"quoted\""}"#,
            r#"{"id":2,"zip":"01067","price":2.5,"ok":false}"#,
        ]
    );
}

#[test]
fn a_first_line_that_cannot_be_the_header_is_refused_with_the_remedy() {
    let site = Site::new();
    site.write("semicolons", "a;b\n007;-\n");
    site.write("titled", "Report,,\na,b,c\n");
    site.write("untidy", "Report\na,b\nx,y\n");
    site.write("bare", "1,x\n");
    site.write("ab", "a,b\n");
    site.write("ba", "b,a\n");
    site.run("load titled --to out --decode delimited").says(1, "remove any title");
    site.run("load untidy --to out --decode delimited").says(1, "remove any title");
    site.run("load bare --to out --decode delimited").says(1, "name the values with --fields");
    site.run("load ab ba --to out --decode delimited").says(1, "ba: its header differs");
    site.run("load bare --to out --fields a,b").says(1, "--fields: it has a meaning only when");
    assert!(!site.path("out").exists());

    site.run("load semicolons --to out --decode delimited --null-value NULL --schema struct<a:int,b:string>").says(0, "");
    site.pipe(b"8\tx\n", "load - --to out --decode delimited --delimiter tab --fields a,b")
        .says(0, "");
    let mut lines = site.lines("out");
    lines.sort();
    assert_eq!(lines, [r#"{"a":7,"b":"-"}"#, r#"{"a":8,"b":"x"}"#]);
}

#[test]
fn a_record_is_unwrapped_while_templates_see_the_envelope() {
    let site = Site::new();
    let lines = [
        r#"{"table":"orders","ts":1709622489,"op":"insert","data":{"id":1,"op":"own","shop":"a"}}"#,
        r#"{"table":"users","ts":1709622489,"op":"update","data":{"name":"x","shop":"b"}}"#,
        r#"{"table":"users","ts":1709622489,"op":"delete","data":null}"#,
    ];
    site.write("in", lines.join("\n"));
    site.run(
        "load in --to out/%{table}/y=%Y/op=%{op}/shop=%{data.shop} --record data --time-field ts",
    )
    .says(1, "in:3: the field `data`");
    assert_eq!(
        site.lines("out/orders"),
        [r#"{"id":1,"op_2":"own","y":"2024","op":"insert","shop":"a"}"#]
    );
    assert_eq!(site.lines("out/users"), [r#"{"name":"x","y":"2024","op":"update","shop":"b"}"#]);
}

#[test]
fn decimals_and_bounded_strings_take_only_what_they_hold_exactly() {
    let site = Site::new();
    site.write(
        "in",
        "{\"d\":12345678901234567.89,\"v\":\"éé\"}\n{\"d\":\"0.10\"}\n{\"d\":0.001,\"v\":\"abc\"}",
    );
    site.run("load in --to out --schema struct<d:decimal(19,2),v:varchar(2)>")
        .says(0, "d (1), v (1)");
    let lines = site.lines("out");
    assert!(
        lines[0].contains("12345678901234567.89")
            && lines[0].contains("éé")
            && lines[1].contains("0.10"),
        "{lines:?}"
    );
    assert_eq!(lines[2], r#"{"_rescued":"{\"d\":0.001,\"v\":\"abc\"}"}"#);
}
