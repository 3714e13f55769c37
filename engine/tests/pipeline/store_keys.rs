//! The keys of Elasticsearch and of HDFS.

use std::path::Path;

use logweir::{Config, Result};

fn parse(text: &str) -> Result<Config> {
    Config::parse(text, Path::new("etc/agent.toml"))
}

const INDEX: &str = "[sinks.search]\ntype = \"elasticsearch\"\nindex = \"events\"\nendpoints = [\"http://me:hunter2@127.0.0.1:9200\"]\n";
const HDFS: &str = "[sinks.lake]\ntype = \"files\"\npath = \"hdfs://127.0.0.1/out\"\n";

#[test]
fn elasticsearch_keys_reach_their_options() {
    let options = |settings: &str| {
        let settings: Vec<_> = settings.split(' ').map(String::from).collect();
        logweir::sinks::elasticsearch::index_options("http://127.0.0.1:9200/events", &settings)
            .unwrap()
    };
    let set = options(
        "flush.actions=off flush.size=1MiB flush.interval=2s concurrency=7 compression=gzip \
         on_error.x_exception=dead-letter actions.d=delete backoff.max_delay=3s",
    );
    let flush = (set.flush.actions, set.flush.bytes, set.flush.interval.as_secs());
    assert_eq!((flush, set.concurrency, set.gzip), ((usize::MAX, 1 << 20, 2), 7, true));
    assert_eq!(set.on_error["x_exception"], logweir::sinks::elasticsearch::Verdict::DeadLetter);
    assert_eq!(set.actions["d"], logweir::sinks::elasticsearch::Operation::Delete);
    assert_eq!(set.backoff.delay_max.as_secs(), 3);
    let constant = options("backoff.type=constant backoff.delay=2s").backoff;
    assert_eq!((constant.delay.as_secs(), constant.delay_max.as_secs()), (2, 2));
}

#[test]
fn hdfs_keys_reach_their_options() {
    let keys = "[sinks.lake.hdfs]\nconf_dir = \"conf\"\nproxy_user = \"etl\"\nblock_size = \"1MiB\"\n\
        kerberos_principal = \"me@EXAMPLE.COM\"\nkerberos_keytab = \"me.keytab\"";
    let config = parse(&format!("{HDFS}{keys}")).unwrap();
    let hdfs = &config.sink_options(None).unwrap()[0].store_options.hdfs;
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
        let problem = parse(&format!("{sink}{keys}")).unwrap_err().to_string();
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
