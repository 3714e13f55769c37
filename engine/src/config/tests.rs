use logweir_sinks::settings::values;

use super::*;

const SINK: &str = "[sinks.lake]\ntype = \"files\"\npath = \"out\"\n";

fn parse(text: &str) -> Result<Config> {
    Config::parse(text, Path::new("etc/agent.toml"))
}

fn problem(text: &str) -> String {
    parse(text).unwrap_err().to_string()
}

#[test]
fn an_error_names_the_file_the_line_the_key_and_the_near_miss() {
    let cases = [
        (
            format!("{SINK}time_feild = \"ts\""),
            "4: sinks.lake.time_feild: there is no such key; did you mean `time_field`?",
        ),
        (
            SINK.replace("path", "paht"),
            "3: sinks.lake.paht: there is no such key; did you mean `path`?",
        ),
        (
            SINK.replace("type", "Type"),
            "2: sinks.lake.Type: there is no such key; did you mean `type`?",
        ),
        (
            SINK.replace("files", "file"),
            "2: sinks.lake.type: there is no such choice; did you mean `files`?",
        ),
        (SINK.replace("sinks", "sink"), "1: sink: there is no such key; did you mean `sinks`?"),
        (
            format!("{SINK}roll = {{ intervall = \"5m\" }}"),
            "4: sinks.lake.roll.intervall: there is no such key; did you mean `interval`?",
        ),
        (
            format!("{SINK}\ncompression = \"zsdt\""),
            "5: sinks.lake.compression: there is no such choice; did you mean `zstd`?",
        ),
        (
            format!("{SINK}channel = \"mian\""),
            "4: sinks.lake.channel: there is no such channel; did you mean `main`?",
        ),
    ];
    for (text, expected) in cases {
        assert_eq!(problem(&text), format!("etc/agent.toml:{expected}"));
    }
}

#[test]
fn wrong_values_are_refused_where_they_stand() {
    let cases = [
        (
            format!("{SINK}roll.interval = 300"),
            ":4: sinks.lake.roll.interval: give a time with its unit",
        ),
        (format!("{SINK}time_zone = \"Mars/Olympus\""), ":4: sinks.lake.time_zone: "),
        (
            format!("{SINK}[sinks.lake.schemas]\na = \"struct<a:int>\"\nb = \"struct<b:inr>\""),
            ":6: sinks.lake.schemas.b: ",
        ),
        (SINK.replace("out", "out/%Q"), ":3: sinks.lake.path: `%Q` is not an escape"),
        (
            SINK.replace("out", "${LOGWEIR_UNSET}"),
            ":3: sinks.lake.path: the environment variable LOGWEIR_UNSET is not set",
        ),
        (SINK.replace("path = \"out\"", ""), ":1: sinks.lake.path: it is missing"),
        (SINK.replace("sinks.lake", "sinks"), "each of the sinks needs a name"),
        (SINK.replace("\"out\"", "out"), ":3: this is not valid TOML"),
        (format!("[channels.\"../up\"]\n{SINK}"), "becomes a folder's name"),
        (format!("[channels.a]\n[channels.b]\n{SINK}"), "there are several channels"),
        ("[sources.web]\ntype = \"http\"".into(), "no sink reads the channel `main`"),
    ];
    for (text, expected) in cases {
        assert!(problem(&text).contains(expected), "{}", problem(&text));
    }
}

#[test]
fn a_file_saved_on_windows_in_any_letter_case_means_the_same() {
    let clean = format!(
        "{SINK}format = \"orc\"\non_mismatch = \"dead-letter\"\nroll = {{ interval = \"90s\", size = \"1MiB\" }}\n"
    );
    let typed = clean
        .replace('\n', "\r\n")
        .replace("orc", "ORC")
        .replace("dead-letter", "Dead_Letter")
        .replace("90s", "1M 30S")
        .replace("1MiB", "1 mib");
    let meaning = |text: &str| format!("{:?}", parse(text).unwrap().sinks[0].settings);
    assert_eq!(meaning(&format!("\u{feff}{typed}")), meaning(&clean));
}

#[test]
fn a_source_listens_on_loopback_unless_it_names_a_host() {
    let listen = |line: &str| {
        let config = parse(&format!("{SINK}[sources.web]\ntype = \"http\"\n{line}")).unwrap();
        config.sources[0].settings.origin().replace("http://", "")
    };
    assert_eq!(
        [listen(""), listen("listen = 9"), listen("listen = \":9\"")],
        ["127.0.0.1:8080", "127.0.0.1:9", "127.0.0.1:9"]
    );
    assert_eq!(listen("listen = \"[::1]:9\""), "[::1]:9");
}

#[test]
fn roll_keeps_the_defaults_that_it_does_not_name() {
    let config = parse(&format!("{SINK}roll = {{ count = 1_000, interval = \"off\" }}")).unwrap();
    let roll = config.sinks[0].file_options().unwrap().roll;
    let mut expected = logweir_sinks::Roll::default();
    expected.count = Some(1000);
    expected.interval = None;
    assert_eq!(roll, expected);
}

#[test]
fn relative_paths_start_at_the_files_folder() {
    let config = parse(SINK).unwrap();
    assert_eq!(config.data_dir(), Path::new("etc/data"));
    assert_eq!(config.describe(), ["sink lake: channel main -> etc/out/*.orc"]);
}

#[test]
fn the_environment_is_read_once_and_can_be_escaped() {
    let expanded = values::expand_environment("a/${X}/$${X}/$5", |_| Some("${X}".into()));
    assert_eq!(expanded.unwrap(), "a/${X}/${X}/$5");
}
