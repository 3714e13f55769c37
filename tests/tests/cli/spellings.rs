//! Files and settings as people write them.

use std::fs;
use std::process::Command;

use logweir_crashtest::real::{Agent, logweir_binary};

use crate::site::{Ran, SINK, SOURCE, Site, eventually, post};

fn load_csv(text: &str, flags: &str) -> (Ran, Vec<String>) {
    let site = Site::new();
    site.write("in.csv", text);
    let ran = site.run(format!("load in.csv --to out --decode delimited {flags}").trim_end());
    (ran, if site.path("out").exists() { site.lines("out") } else { Vec::new() })
}

#[test]
fn the_table_is_found_under_whatever_stands_above_it() {
    let table = "town;people\nUlm;126\nJena;111\n";
    for above in [
        "sep=;\n",
        "\u{feff}\"sep=;\"\r\n",
        "Census\n\n",
        "Census;\n;\n",
        "Census, by town\nDraft\nAll figures in thousands\n",
        "# made 2024-03-05\n# by a, b and c\n",
        "#made;today\n",
        "sep=;\n# made today\nCensus\n",
    ] {
        for delimiter in [";", ",", "\t"] {
            let text = [above, table].concat().replace(';', delimiter);
            let given = if delimiter == "," { "," } else { &delimiter.replace('\t', "tab") };
            for flags in [String::new(), format!("--fields town,people --delimiter {given}")] {
                let (ran, rows) = load_csv(&text, &flags);
                ran.says(
                    0,
                    if above.to_lowercase().contains("census") { "not loaded" } else { "" },
                );
                let expected =
                    [r#"{"town":"Ulm","people":126}"#, r#"{"town":"Jena","people":111}"#];
                assert_eq!(rows, expected, "{text:?} {flags}");
            }
        }
    }
}

#[test]
fn a_header_or_a_row_is_never_taken_for_a_title() {
    for (text, flags, first_row) in [
        ("#,name\n1,Ada\n2,Bo\n", "", r##"{"#":1,"name":"Ada"}"##),
        ("#hex,name\n#fff,white\n#000,black\n", "", r##"{"#hex":"#fff","name":"white"}"##),
        (",n\na,1\nb,2\n", "", r#"{"column_1":"a","n":1}"#),
        ("x,y\nNA,NA\n1,2\n3,4\n", "", r#"{"x":"NA","y":"NA"}"#),
        ("net, EUR;n\n2,5;1\n3;1\n4,5;1\n", "", r#"{"net, EUR":"2,5","n":1}"#),
        ("note\na\nb;c\n", "", r#"{"note":"a"}"#),
        ("name,n\nAda,n/a\nBo,1\nCy,2\n", "", r#"{"name":"Ada","n":"n/a"}"#),
        ("#fff,\n#000,1\n", "--fields hex,n", r##"{"hex":"#fff"}"##),
    ] {
        assert_eq!(load_csv(text, flags).1[0], first_row, "{text:?}");
    }
}

#[test]
fn a_doubtful_header_is_refused_by_its_line_and_nothing_is_published() {
    for (text, said) in [
        ("\nStaff\nname;town\nAda;Ulm\nBo;Jena\n", "in.csv:2: this line names too few"),
        ("# a,b\nname,town\nAda,Ulm\n", "in.csv:1: either this line or the next"),
        ("#staff\nname\nAda\n", "in.csv:1: either this line or the next"),
        ("Made,today\nx,y\n1,2\n3,4\n", "in.csv:1: either this line or the next"),
        ("# made today\ntown,2023\nUlm,1\n", "in.csv:2: this line has a number"),
    ] {
        let (ran, rows) = load_csv(text, "");
        ran.says(1, said);
        assert!(rows.is_empty());
    }
    let (_, rows) = load_csv("Staff\nname,town\nAda,Ulm\n", "--fields name,town");
    assert_eq!(rows, [r#"{"name":"Ada","town":"Ulm"}"#]);
}

#[test]
fn a_repeated_name_is_numbered() {
    for flags in ["", "--fields n,size,size", "--fields n,size,size_2"] {
        let (_, rows) = load_csv("n,size,size\n1,2,3\n", flags);
        assert_eq!(rows, [r#"{"n":1,"size":2,"size_2":3}"#]);
    }
}

#[test]
fn other_lines_of_a_file_tell_how_a_value_is_meant() {
    for (text, flags, last_row) in [
        ("v\n2.5\n\"3.10\"\n", "", r#"{"v":"3.10"}"#),
        ("\"v\"\n\"2.5\"\n\"3.10\"\n", "", r#"{"v":3.1}"#),
        ("a\tb\n7,25\t1\n7\t4.200\n", "", r#"{"a":"7","b":"4.200"}"#),
        ("a;b\nx;0.5\ny;4.200\n", "", r#"{"a":"y","b":4.2}"#),
        ("a, b, c\n1, x, 2.5\n", "", r#"{"a":1,"b":"x","c":2.5}"#),
        ("a,b\n1, x\n", "", r#"{"a":1,"b":" x"}"#),
        ("a,b\n1,+\n2,-\n", "", r#"{"a":2,"b":"-"}"#),
        ("a,b\n1,+\n2,-\n", "--null-value - --null-value=", r#"{"a":2}"#),
    ] {
        assert_eq!(load_csv(text, flags).1.last().unwrap(), last_row, "{text:?}");
    }
}

#[test]
fn numbers_that_are_read_as_text_are_named_with_the_cause() {
    for (value, cause) in [
        ("7,25", "it has a decimal comma"),
        ("4.200", "its point may set off thousands"),
        ("4,200.5", "it is no plain number"),
        ("(42)", "it is no plain number"),
        ("€42", "it is no plain number"),
        ("Total", "it is no number"),
    ] {
        let (ran, rows) = load_csv(&format!("id;sum\na;1\nb;2\nc;{value}\n"), "");
        ran.says(
            0,
            &format!(
                "in.csv:4: `sum` holds \"{value}\", which a new column reads as text, since {cause}"
            ),
        );
        assert_eq!(rows[2], format!(r#"{{"id":"c","sum":"{value}"}}"#));
    }
    let (ran, _) = load_csv("zip,ip,name\n10115,10.100.200.100,a\n01067,10.0.0.1,7\n", "");
    assert_eq!(ran.says(0, "").err, "");
}

#[test]
fn the_warning_about_thousands_holds_for_a_published_double_too() {
    let site = Site::new();
    site.write("first.csv", "id;sum\na;0.5\n");
    site.run("load first.csv --to out --decode delimited").says(0, "");
    site.write("second.csv", "id;sum\nb;1\nc;2\nd;4.200\n");
    site.run("load second.csv --to out --decode delimited")
        .says(0, "a published `double` column takes it as a decimal point");
    assert!(site.lines("out").contains(&r#"{"id":"d","sum":4.2}"#.to_owned()));
}

#[test]
fn a_load_with_a_stray_byte_succeeds_and_names_the_encoding() {
    let site = Site::new();
    site.write("in", b"{\"town\":\"K\xf6ln\"}\n");
    site.run("load in --to out").says(0, "`encoding`");
    assert!(site.lines("out")[0].starts_with("{\"town\":\"K\u{fffd}ln\""));
}

#[test]
fn half_a_surrogate_pair_costs_no_event_in_any_layout() {
    let (first, second) = (r#"{"id":1,"s":"\ud83d"}"#, r#"{"id":2,"s":"\uDE00 and more"}"#);
    let site = Site::with_config(&format!("{SOURCE}{SINK}"));
    let (mut agent, address) = site.start();
    for (index, text) in [
        format!("{first}{second}"),
        format!("{first}\n{second}").replace(',', ",\n  "),
        format!("[{first},{second}]"),
    ]
    .iter()
    .enumerate()
    {
        assert_eq!(post(address, &[("Content-Type", "application/json")], text), 200);
        site.write("in", text);
        site.run(&format!("load in --to loaded{index}")).says(0, "Loaded 2 events");
    }
    agent.stop().unwrap();
    assert_eq!(site.ids("out"), [1, 1, 1, 2, 2, 2]);
}

#[test]
fn a_time_format_in_javas_spelling_fails_the_check() {
    let site = Site::with_config(&format!("{SOURCE}{SINK}time_format = 'dd.MM.yyyy HH:mm'"));
    site.run("check agent.toml").says(1, "agent.toml:7").says(1, "write `%d.%m.%Y %H:%M`");
}

/// The command, with a home folder whose name would be an escape in a template or in a glob.
fn at_home(site: &Site, arguments: &str) -> Command {
    let mut command = Command::new(logweir_binary().unwrap());
    command.args(arguments.split(' ')).current_dir(site.path("")).env("HOME", site.path("h%d[1]"));
    command
}

#[test]
fn an_agent_follows_files_in_the_home_folder_and_keeps_their_stack_traces() {
    let site = Site::with_config(
        r#"data_dir = "~/data"
        [sources.app]
        type = "tail"
        paths = ["~/*.log"]
        multiline = { start = '^\S', timeout = "50ms" }
        [sinks.lake]
        type = "files"
        path = "~/lake/level=%{level}"
        decode = "regex"
        pattern = '^(?<level>\w+) (?<msg>.*)'
        roll.count = 1"#,
    );
    fs::create_dir(site.path("h%d[1]")).unwrap();
    site.write("h%d[1]/app.log", "ERROR boom\n\tat a.B\n\tat c.D\n");
    let mut agent = Agent::spawn(&mut at_home(&site, "run agent.toml")).unwrap();
    eventually(|| !site.files("h%d[1]/lake", ".orc").is_empty());
    agent.stop().unwrap();
    assert_eq!(
        site.lines("h%d[1]/lake"),
        [r#"{"msg":"boom\n\tat a.B\n\tat c.D","level":"ERROR"}"#]
    );
    assert!(site.path("h%d[1]/data").is_dir() && !site.path("~").exists());
}

#[test]
fn flags_start_at_the_home_folder_unless_a_folder_named_tilde_is_in_use() {
    let site = Site::new();
    fs::create_dir(site.path("h%d[1]")).unwrap();
    site.write("h%d[1]/in", "{\"id\":1}\n");
    let run = |arguments| at_home(&site, arguments).output().unwrap();
    assert!(run("load ~/in --to ~/lake --data-dir=~/data").status.success());
    assert_eq!(run("cat ~/lake").stdout, b"{\"id\":1}\n");
    assert!(site.path("h%d[1]/data").is_dir() && !site.path("~").exists());

    fs::create_dir_all(site.path("~/old")).unwrap();
    let warning = String::from_utf8(run("load ~/in --to ~/old").stderr).unwrap();
    assert!(warning.contains("./~/old exists"), "{warning}");
    assert_eq!(site.ids("./~/old"), [1]);
}
