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
        parse(&format!("{SINK}[sources.web]\ntype = \"http\"\n{line}"))
            .unwrap()
            .sources
            .remove(0)
            .settings
            .origin()
            .replace("http://", "")
    };
    assert_eq!(
        [listen(""), listen("listen = 9"), listen("listen = \":9\"")],
        ["127.0.0.1:8080", "127.0.0.1:9", "127.0.0.1:9"]
    );
    assert_eq!(listen("listen = \"[::1]:9\""), "[::1]:9");
}

#[test]
fn roll_keeps_the_defaults_that_it_does_not_name() {
    let roll =
        parse(&format!("{SINK}roll = {{ count = 1_000, interval = \"off\" }}")).unwrap().sinks[0]
            .settings
            .downcast_ref::<FileSinkOptions>()
            .unwrap()
            .roll;
    assert_eq!(
        roll,
        logweir_sinks::Roll { count: Some(1000), interval: None, ..Default::default() }
    );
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

const INDEX: &str = "[sinks.search]\ntype = \"elasticsearch\"\nindex = \"events\"\nendpoints = [\"http://me:hunter2@127.0.0.1:9200\"]\n";
const HDFS: &str = "[sinks.lake]\ntype = \"files\"\npath = \"hdfs://127.0.0.1/out\"\n";

#[test]
fn elasticsearch_keys_reach_their_options() {
    let options = |settings: &str| {
        let settings: Vec<_> = settings.split(' ').map(String::from).collect();
        logweir_sinks::elasticsearch::index_options("http://127.0.0.1:9200/events", &settings)
            .unwrap()
    };
    let set = options(
        "flush.actions=off flush.size=1MiB flush.interval=2s concurrency=7 compression=gzip \
         on_error.x_exception=dead-letter actions.d=delete backoff.max_delay=3s",
    );
    let flush = (set.flush.actions, set.flush.bytes, set.flush.interval.as_secs());
    assert_eq!((flush, set.concurrency, set.gzip), ((usize::MAX, 1 << 20, 2), 7, true));
    assert_eq!(set.on_error["x_exception"], logweir_sinks::elasticsearch::Verdict::DeadLetter);
    assert_eq!(set.actions["d"], logweir_sinks::elasticsearch::Operation::Delete);
    assert_eq!(set.backoff.delay_max.as_secs(), 3);
    let constant = options("backoff.type=constant backoff.delay=2s").backoff;
    assert_eq!((constant.delay.as_secs(), constant.delay_max.as_secs()), (2, 2));
}

#[test]
fn hdfs_keys_reach_their_options() {
    let keys = "[sinks.lake.hdfs]\nconf_dir = \"conf\"\nproxy_user = \"etl\"\nblock_size = \"1MiB\"\n\
        kerberos_principal = \"me@EXAMPLE.COM\"\nkerberos_keytab = \"me.keytab\"";
    let config = parse(&format!("{HDFS}{keys}")).unwrap();
    let hdfs = &config.sinks[0].settings.downcast_ref::<FileSinkOptions>().unwrap().stores.hdfs;
    assert_eq!((&hdfs.conf_dir, &hdfs.user), (&Some("etc/conf".into()), &Some("etl".into())));
    let login = hdfs.kerberos.clone().map(|login| (login.principal, login.keytab));
    assert_eq!(login, Some(("me@EXAMPLE.COM".into(), "etc/me.keytab".into())));
    assert_eq!(hdfs.block_bytes, Some(1 << 20));
}

#[test]
fn wrong_elasticsearch_and_hdfs_keys_are_refused_without_any_secret() {
    let cases = [
        (INDEX, "password = \"hunter2\"", "search.user: it is missing"),
        (INDEX, "user = \"me\"\napi_key = \"hunter2\"", "search.api_key: give either"),
        (INDEX, "api_key = \"hunter2\\u0000x\"", "search.api_key: "),
        (INDEX, "pasword = \"hunter2\"", "did you mean `password`?"),
        (INDEX, "password = hunter2", "not valid TOML"),
        (&INDEX.replace("http:", "ftp:"), "", "search.endpoints: give an address"),
        (INDEX, "version = \"%{v}\"", "search.version: it orders the events of one id"),
        (INDEX, "action = \"delete\"", "search.action: an update, an upsert or a delete needs"),
        (INDEX, "id = \"%{k}\"\nsend_ids = false", "search.id: with `send_ids = false`"),
        (INDEX, "api_key = \"hunter2\"\naws = {}", "search.aws: give either"),
        (INDEX, "aws.service = \"s3\"", "aws.service: "),
        (INDEX, "aws.secret_access_key = \"hunter2\"", "aws.access_key_id: it is missing"),
        (INDEX, "on_error.x = \"ignor\"", "did you mean `ignore`?"),
        (INDEX, "concurrency = 257", "search.concurrency: give 1 to 256"),
        (INDEX, "flush.size = \"2GiB\"", "flush.size: give up to 1GiB"),
        (HDFS, "hdfs.block_size = \"1000B\"", "hdfs.block_size: give a multiple of 512"),
        (HDFS, "hdfs.kerberos_principal = \"me\"", "hdfs.kerberos_keytab: it is missing"),
        (HDFS, "hdfs = { user = \"a\", proxy_user = \"b\" }", "hdfs.user: it is for simple"),
        (&HDFS.replace("//", "//me:hunter2@"), "", "lake.path: it would put a secret"),
    ];
    for (sink, keys, expected) in cases {
        let problem = problem(&format!("{sink}{keys}"));
        assert!(problem.contains(expected) && !problem.contains("hunter2"), "{keys}: {problem}");
    }
}

#[test]
fn no_secret_shows_in_a_description_or_in_debug_output() {
    let sinks = [
        format!("{INDEX}user = \"me\"\npassword = \"hunter2\""),
        format!("{INDEX}api_key = \"hunter2\""),
        format!("{INDEX}aws = {{ access_key_id = \"me\", secret_access_key = \"hunter2\" }}"),
        format!("{HDFS}hdfs.properties = {{ \"ssl.client.keystore.password\" = \"hunter2\" }}"),
    ];
    for text in sinks {
        let config = parse(&text).unwrap();
        let shown = format!("{config:?} {:?}", config.describe());
        assert!(shown.contains("127.0.0.1") && !shown.contains("hunter2"), "{shown}");
    }
}
