//! The admin server and `logweir status`: what they say, and to whom.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;

use logweir::wal::Transaction;
use logweir::{AdminOptions, AdminServer, Pipeline};
use logweir_crashtest::real::{Agent, Client, logweir_binary};
use serde_json::Value;

use crate::site::{SINK, SOURCE, Site, events, eventually, post};

pub const ADMIN: &str = "[admin]\nlisten = \"127.0.0.1:0\"\n";
const LOCAL: &str = "Host: localhost\r\n";
/// Its folder cannot be made, since that name is a file's.
const DOWN: &str = "[sinks.down]\ntype = \"files\"\npath = \"agent.toml/x\"\nroll.count = 1\n";

#[derive(Clone, Copy)]
pub struct Admin(SocketAddr);

impl Admin {
    /// The one that the agent has announced last.
    pub fn of(agent: &mut Agent) -> Self {
        let announcement = "the status page is at http://";
        agent.wait_for_words(announcement).unwrap();
        let said = agent.stderr();
        let address = said.rsplit(announcement).next().unwrap().split('/').next().unwrap();
        Self(address.replace("0.0.0.0", "127.0.0.1").parse().unwrap())
    }

    pub fn ask(self, request: &str, headers: &str) -> (u16, String) {
        let request = format!("{request} HTTP/1.1\r\n{headers}\r\n");
        let reply = Client::connect(self.0).unwrap().request(request).unwrap();
        (reply.status, reply.body)
    }

    pub fn get(self, path: &str) -> (u16, String) {
        self.ask(&format!("GET {path}"), LOCAL)
    }

    fn json(self, path: &str) -> Value {
        serde_json::from_str(&self.get(path).1).unwrap()
    }

    /// The value of the first series that starts like this.
    pub fn metric(self, series: &str) -> f64 {
        let metrics = self.get("/metrics/prometheus").1;
        let line = metrics.lines().find(|line| line.starts_with(&format!("logweir_{series}")));
        line.unwrap_or_else(|| panic!("{metrics}")).rsplit(' ').next().unwrap().parse().unwrap()
    }
}

fn start(config: &str) -> (Site, Agent, SocketAddr, Admin) {
    let site = Site::with_config(config);
    let (mut agent, source) = site.start();
    let admin = Admin::of(&mut agent);
    (site, agent, source, admin)
}

#[test]
fn a_destination_that_is_down_is_named_with_its_cause_and_age_until_it_is_corrected() {
    let config = format!("{SOURCE}{SINK}roll.count = 3\n{DOWN}{ADMIN}");
    let (site, mut agent, source, admin) = start(&config);
    assert_eq!(admin.get("/healthz"), (200, "ok\n".into()));
    site.run("status agent.toml").says(0, "Healthy");

    assert_eq!(post(source, &[], events(0..3)), 200);
    eventually(|| admin.get("/healthz").0 == 503);
    let problems = admin.get("/healthz").1;
    assert!(problems.contains("sink down: cannot write a schema"), "{problems}");
    assert!(problems.contains("3 events wait, the oldest for"), "{problems}");
    assert_eq!(admin.get("/readyz").0, 200, "the log still takes events");
    eventually(|| admin.metric("sink_holds_log{sink=\"down\"") == 1.0);
    eventually(|| admin.metric("sink_oldest_waiting_seconds{sink=\"down\"") > 0.0);
    assert_eq!((admin.metric("healthy"), admin.metric("sink_outages_total")), (0.0, 1.0));
    let said = site.run("status agent.toml").says(4, "! sink down: cannot write a schema");
    said.says(4, "the oldest for").says(4, "held by the sink down");

    site.write("agent.toml", config.replace("agent.toml/x", "up"));
    agent.reload().unwrap();
    eventually(|| admin.get("/healthz").0 == 200 && admin.metric("sink_waiting_events") == 0.0);
    site.run("status agent.toml").says(0, "last error");

    site.write("agent.toml", format!("{config}token = \"${{ONLY_THE_AGENT_HAS_THIS}}\"\n"));
    site.run("status agent.toml").says(0, "Healthy");
    agent.stop().unwrap();
    site.run("status agent.toml").says(1, "ONLY_THE_AGENT_HAS_THIS");
}

#[test]
fn a_cause_of_attention_is_logged_once_unasked_and_changes_neither_exit_code_nor_healthz() {
    let site = Site::with_config(&format!("{SOURCE}{SINK}schema = \"struct<id:int>\"\n"));
    let (mut agent, source) = site.start();
    assert_eq!(post(source, &[], "{\"extra\":1}"), 200);
    agent.wait_for_words("sink lake needs attention: it has rescued 1 value").unwrap();

    site.write("agent.toml", format!("{SOURCE}{SINK}schema = \"struct<id:int>\"\n{ADMIN}"));
    agent.reload().unwrap();
    let admin = Admin::of(&mut agent);
    assert_eq!(post(source, &[], "{\"extra\":2}"), 200);
    eventually(|| admin.metric("sink_rescued_values_total") == 2.0);
    assert_eq!(["healthy", "needs_attention"].map(|name| admin.metric(name)), [1.0, 1.0]);
    assert_eq!(admin.get("/healthz"), (200, "ok\n".into()));
    let said = site.run("status agent.toml").says(0, "Needs attention.");
    said.says(0, "* sink lake: it has rescued 2 values");
    assert_eq!(admin.json("/status")["attention"].as_array().unwrap().len(), 1);

    let ignoring = "schema = \"struct<id:int>\"\non_mismatch = \"ignore\"\n";
    site.write("agent.toml", format!("{SOURCE}{SINK}{ignoring}{ADMIN}"));
    agent.reload().unwrap();
    eventually(|| admin.metric("sink_rescued_values_total") == 0.0);
    assert_eq!(post(source, &[], "{\"extra\":3}"), 200);
    eventually(|| admin.metric("sink_rescued_values_total") == 1.0);
    assert_eq!(admin.metric("needs_attention"), 0.0);
    agent.stop().unwrap();
    assert_eq!(agent.stderr().matches("needs attention").count(), 1, "{}", agent.stderr());
}

#[test]
fn a_misspelled_field_needs_attention_until_an_event_has_it() {
    let by_path = SINK.replace("\"out\"", "\"out/s=%{servce}\"");
    let by_filter = format!("{SINK}filter.equals.levl = [\"error\"]\n");
    for (sink, field) in [(by_path, "servce"), (by_filter, "levl")] {
        let (_site, _agent, source, admin) = start(&format!("{SOURCE}{sink}{ADMIN}"));
        assert_eq!(admin.metric("needs_attention"), 0.0);
        assert_eq!(post(source, &[], r#"{"service":"api","level":"error"}"#), 200);
        let attention = || admin.json("/status")["attention"].to_string();
        eventually(|| attention().contains(&format!("no event has had the field `{field}`")));
        assert_eq!(attention().contains("no event has passed any sink's filter"), field == "levl");
        assert_eq!(post(source, &[], format!("{{\"{field}\":\"error\"}}")), 200);
        eventually(|| admin.metric("needs_attention") == 0.0);
    }
}

#[test]
fn a_failed_reload_shows_with_its_cause_until_one_succeeds() {
    let config = format!("{SOURCE}{SINK}{ADMIN}");
    let (site, mut agent, _, admin) = start(&config);
    let metrics = || ["healthy", "needs_attention", "reload_failed"].map(|name| admin.metric(name));
    let unreadable = (config.replace("path", "paht"), "paht");
    let refused = (format!("{config}[channels.main]\nmax_size = \"1GiB\"\n"), "channels.main");
    for (broken, cause) in [unreadable, refused] {
        site.write("agent.toml", broken);
        agent.reload().unwrap();
        assert_eq!(metrics(), [1.0; 3]);
        site.run("status agent.toml").says(0, "the old configuration still runs").says(0, cause);
    }
    site.write("agent.toml", config);
    agent.reload().unwrap();
    assert_eq!(metrics(), [1.0, 0.0, 0.0]);
}

#[test]
fn a_failover_says_who_delivers() {
    let member = |name: &str, path: &str, priority: u8| {
        let keys =
            format!("path = \"{path}\"\nroll.count = 1\ngroup = \"g\"\npriority = {priority}");
        format!("[sinks.{name}]\ntype = \"files\"\n{keys}\n")
    };
    let (first, second) = (member("first", "blocked/out", 2), member("second", "out", 1));
    let (site, _agent, source, admin) = start(&format!("{SOURCE}{first}{second}{ADMIN}"));
    eventually(|| admin.metric("sink_standing_by{sink=\"second\"") == 1.0);
    site.run("status agent.toml")
        .says(0, "g, which now delivers through first; this sink stands by");

    site.write("blocked", "");
    assert_eq!(post(source, &[], events(0..1)), 200);
    eventually(|| admin.get("/healthz").1.contains("its group now delivers through second"));
}

#[test]
fn a_full_log_is_not_ready() {
    let small = "[channels.main]\nmax_size = \"64KiB\"\n";
    let config = format!("{SOURCE}max_wait = \"10ms\"\n{small}{DOWN}{ADMIN}");
    let (_site, _agent, source, admin) = start(&config);
    eventually(|| post(source, &[], events(0..200)) == 503);
    let (code, why) = admin.get("/readyz");
    assert!(code == 503 && why.contains("senders wait for the sink down"), "{code} {why}");
    assert_eq!(admin.json("/metrics/flume")["CHANNEL.main"]["ChannelFillPercentage"], "100.0000");
}

#[test]
fn every_form_of_the_counts_agrees_with_the_output() {
    let sink =
        format!("{SINK}schema = \"struct<id:int>\"\nroll.count = 4\nfilter.differs.id = [0]\n");
    let (site, mut agent, source, admin) =
        start(&format!("{SOURCE}{sink}{ADMIN}metrics = \"flume\"\n"));
    let fields: String = (0..50).map(|number| format!(",\"f{number}\":1")).collect();
    let bad = format!("{{\x1b[2J{}", "é".repeat(5000));
    assert_eq!(post(source, &[], format!("{{\"id\":99{fields}}}\n{}{bad}\n", events(0..6))), 200);
    eventually(|| admin.metric("sink_dead_letter_events_total") == 1.0);

    let names = ["accepted_events", "delivered_events", "waiting_events", "filtered_events"];
    assert_eq!(names.map(|name| admin.metric(&format!("sink_{name}"))), [8.0, 4.0, 2.0, 1.0]);
    assert_eq!(site.ids("out").len(), 4);
    assert_eq!(admin.metric("channel_commit_seconds_count"), 1.0);
    assert_eq!(admin.metric("sink_rescued_values_total"), 50.0);
    assert_eq!(admin.get("/metrics/prometheus").1.matches("field=").count(), 20);

    let flume = admin.json("/metrics");
    assert_eq!(flume["SOURCE.web"]["EventAcceptedCount"], "8");
    assert_eq!(flume["CHANNEL.main"]["ChannelSize"], "2");
    assert_eq!(flume["SINK.lake"]["EventDrainSuccessCount"], "4");

    let letters = admin.json("/dead-letters");
    assert_eq!(letters[0]["body"], format!("{}…", &bad[..399]));
    assert_eq!(letters[0]["body_bytes"], bad.len());
    let sum = "8 accepted = 4 delivered + 2 waiting + 1 filtered + 1 dead";
    assert!(!site.run("status agent.toml").says(0, sum).says(0, "[2Jé").out.contains('\x1b'));

    agent.kill().unwrap();
    site.run("status agent.toml").says(3, "Not running").says(3, "2 events");
    let stopped = site.run("status agent.toml --json").says(3, "").out;
    assert_eq!(serde_json::from_str::<Value>(&stopped).unwrap()["recent_dead_letters"], letters);
}

#[test]
fn a_token_guards_all_but_the_verdict_of_health_and_can_be_reloaded() {
    let config = format!("{SOURCE}{DOWN}{ADMIN}token = \"first\"\n");
    let (site, mut agent, source, admin) = start(&config);
    assert_eq!(post(source, &[], events(0..1)), 200);
    eventually(|| admin.get("/healthz") == (503, "unhealthy\n".into()));
    let [first, second] = ["first", "second"]
        .map(|token| format!("Host: logs.example\r\nAuthorization: Bearer {token}\r\n"));
    assert!(admin.ask("GET /healthz", &first).1.contains("sink down"));
    for path in ["/metrics", "/metrics/flume", "/status", "/history", "/dead-letters"] {
        let codes = [LOCAL, &second, &first].map(|by| admin.ask(&format!("GET {path}"), by).0);
        assert_eq!(codes, [401, 401, 200], "{path}");
    }
    assert_eq!(
        [admin.get("/").0, admin.get("/x").0, admin.ask("POST /", LOCAL).0],
        [200, 404, 405]
    );

    site.write("agent.toml", config.replace("first", "second"));
    agent.reload().unwrap();
    eventually(|| agent.stderr().matches("the status page").count() == 2);
    let admin = Admin::of(&mut agent);
    assert_eq!([&first, &second].map(|by| admin.ask("GET /status", by).0), [401, 200]);
}

#[test]
fn without_a_token_another_host_name_gets_counts_and_nothing_of_an_event() {
    let sink = format!("{SINK}schema = \"struct<id:int>\"\nroll.count = 1\n");
    let (_site, _agent, source, admin) = start(&format!("{SOURCE}{sink}{ADMIN}"));
    assert_eq!(post(source, &[], "{\"private\":1}"), 200);
    eventually(|| admin.get("/metrics").1.contains("private"));
    let ask = |path| admin.ask(&format!("GET {path}"), "Host: logs.example\r\n");
    assert_eq!(["/status", "/history", "/dead-letters"].map(|path| ask(path).0), [403; 3]);
    let (code, metrics) = ask("/metrics");
    assert!(code == 200 && !metrics.contains("private"), "{metrics}");
}

#[test]
fn no_secret_is_shown_while_every_destination_fails() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let at = server.local_addr().unwrap();
    std::thread::spawn(move || server.incoming().for_each(drop));
    let (site, mut agent, source, admin) = start(&format!(
        r#"stop_timeout = "1s"
{SOURCE}token = "hush-1"
{ADMIN}token = "hush-2"
[sources.topic]
type = "kafka"
brokers = ["{at}"]
topics = ["t"]
user = "u"
password = "hush-3"
[sinks.topic]
type = "kafka"
brokers = ["{at}"]
topic = "t"
properties = {{ "ssl.key.password" = "hush-4" }}
[sinks.search]
type = "elasticsearch"
endpoints = ["http://u:hush-5@{at}"]
index = "i"
[sinks.keyed]
type = "elasticsearch"
endpoints = ["http://{at}"]
index = "i"
api_key = "id:hush-6"
[sinks.hook]
type = "http"
url = "http://u:hush-7@{at}/hush-8?key=hush-9"
headers.X-Key = "hush-10"
[sinks.bucket]
type = "files"
path = "s3://bucket/x"
roll.count = 1
s3 = {{ endpoint = "http://{at}", region = "r", access_key_id = "id", secret_access_key = "hush-11", session_token = "hush-12" }}
"#
    ));
    assert_eq!(post(source, &[("Authorization", "Bearer hush-1")], events(0..1)), 200);
    let get = |path| admin.ask(&format!("GET {path}"), "Authorization: Bearer hush-2\r\n").1;
    eventually(|| {
        let problems = get("/healthz");
        ["search", "keyed", "hook", "bucket"]
            .map(|sink| problems.contains(&format!("sink {sink}:")))
            == [true; 4]
    });
    let paths = ["/healthz", "/status", "/history", "/metrics", "/metrics/flume", "/dead-letters"];
    let mut shown = Vec::from(paths.map(get));
    shown.push(site.run("status agent.toml").says(4, "sink hook").out);
    agent.kill().unwrap();
    shown.extend([site.run("status agent.toml --json").says(3, "hook").out, agent.stderr()]);
    shown.iter().for_each(|text| assert!(!text.contains("hush"), "{text}"));
}

#[test]
fn a_flume_agent_serves_its_monitors_and_has_a_status() {
    let site = Site::new();
    let keys = "sources=r channels=c sinks=k channels.c.type=memory sources.r.type=http \
        sources.r.bind=127.0.0.1 sources.r.port=0 sources.r.channels=c sinks.k.type=null sinks.k.channel=c";
    site.write("flume.conf", String::from_iter(keys.split(' ').map(|key| format!("a1.{key}\n"))));
    let flags = "-n a1 -f flume.conf --data-dir data -Dflume.monitoring.type=HTTP";
    let table = "[admin]\nlisten = \"0.0.0.0:41414\"\nmetrics = \"flume\"";
    site.run(&format!("convert {flags}")).says(0, table);
    site.run(&format!("convert {flags} -Dflume.monitoring.port=x")).says(1, "give a port");

    let mut command = Command::new(logweir_binary().unwrap());
    command.arg("agent").args(flags.split(' ')).arg("-Dflume.monitoring.port=0");
    let mut agent = Agent::spawn(command.current_dir(site.path(""))).unwrap();
    let admin = Admin::of(&mut agent);
    assert_eq!(post(agent.address().unwrap(), &[], r#"[{"body": "one"}]"#), 200);
    eventually(|| admin.json("/metrics")["SINK.k"]["EventDrainSuccessCount"] == "1");
    assert_eq!(admin.json("/metrics")["CHANNEL.c"]["EventPutSuccessCount"], "1");
    site.run("status flume.conf -n a1 --data-dir data").says(0, "1 accepted = 1 delivered");
    let arguments = admin.json("/status")["config_arguments"].as_str().unwrap().to_owned();
    site.run(&format!("dead-letters list {arguments}")).says(0, "0 dead letters");
    site.run(&format!("status {arguments}")).says(0, "Healthy");
}

#[test]
fn a_pipeline_that_is_built_by_hand_has_the_server_until_it_stops() {
    let (site, runtime) = (Site::new(), tokio::runtime::Runtime::new().unwrap());
    let server = AdminServer::bind("127.0.0.1:0", AdminOptions::default()).unwrap();
    let admin = Admin(server.address());
    let builder = Pipeline::builder(site.path("data")).admin(server);
    let builder = builder.channel("a", Default::default()).channel("b", Default::default());
    let pipeline = runtime.block_on(builder.start()).unwrap();
    let mut put = Transaction::new();
    put.push(b"one");
    pipeline.channel_named("b").unwrap().commit(&mut put).unwrap();
    assert_eq!(admin.metric("channel_accepted_events_total{channel=\"b\""), 1.0);
    runtime.block_on(pipeline.stop()).unwrap();
    assert!(TcpStream::connect(admin.0).is_err());
}
