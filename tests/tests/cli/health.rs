//! When each cause of bad health or of attention begins and ends, on a clock that can skip ahead.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use logweir::sinks::avro::{AvroSink, AvroSinkOptions};
use logweir::sinks::elasticsearch::{ElasticsearchOptions, ElasticsearchSink};
use logweir::sinks::http::{HttpSink, HttpSinkOptions};
use logweir::sinks::kafka::{Connection, KafkaSink, KafkaSinkOptions};
use logweir::sinks::{BoxError, FileSink, FileSinkOptions};
use logweir::wal::{Channel, Clock, Options, SystemClock, Transaction};
use logweir::{Builder, Pipeline, Source, SourceContext, Status};
use tokio::runtime::Runtime;

use crate::site::{SINK, SOURCE, Site, eventually};

/// The system's clock, plus the seconds that were skipped.
#[derive(Debug, Default)]
struct SkippingClock(AtomicU64);

impl Clock for SkippingClock {
    fn unix_nanos(&self) -> i64 {
        SystemClock.unix_nanos()
    }

    fn elapsed(&self) -> Duration {
        SystemClock.elapsed() + Duration::from_secs(self.0.load(SeqCst))
    }
}

/// The fields are in the order in which they must be dropped.
struct Rig {
    pipeline: Pipeline,
    clock: Arc<SkippingClock>,
    _runtime: Runtime,
    site: Site,
}

impl Rig {
    fn start(add_parts: impl FnOnce(Builder, &Site) -> Builder) -> Self {
        let (site, runtime) = (Site::new(), Runtime::new().unwrap());
        let clock = Arc::new(SkippingClock::default());
        let mut options = Options::default();
        options.clock = clock.clone();
        let builder = Pipeline::builder(site.path("data")).channel("main", options);
        let pipeline = runtime.block_on(add_parts(builder, &site).start()).unwrap();
        Self { pipeline, clock, _runtime: runtime, site }
    }

    /// Its files never roll by themselves, and an event without `ts` is a dead letter.
    fn with_file_sink() -> Self {
        Self::start(|builder, site| {
            let mut options = FileSinkOptions::new("out/%Y").relative_to(site.path(""));
            (options.time.field, options.roll.interval) = (Some("ts".into()), None);
            builder.sink("lake", FileSink::new(options).unwrap())
        })
    }

    fn put(&self, bodies: &[&str]) {
        let mut put = Transaction::new();
        bodies.iter().for_each(|body| put.push(body.as_bytes()));
        self.pipeline.channel().commit(&mut put).unwrap();
    }

    fn status(&self) -> Status {
        self.pipeline.monitor().status()
    }

    fn skip(&self, seconds: u64) -> Status {
        self.clock.0.fetch_add(seconds, SeqCst);
        self.pipeline.channel().wake_consumers();
        self.status()
    }

    /// Skips ahead until `bad` of the events are dead letters.
    fn put_with_bad(&self, bodies: &[&str], bad: u64) -> Status {
        let before = self.status().sinks[0].dead_letters;
        self.put(bodies);
        // On a busy machine, skipping without end would make a bad event look like one that is held.
        let mut skips = std::iter::repeat_n(1, 8);
        eventually(|| self.skip(skips.next().unwrap_or(0)).sinks[0].dead_letters == before + bad);
        self.status()
    }

    /// Keeps putting these events, and returns whether the pipeline was ever unhealthy.
    fn fails_within(&self, seconds: u64, bodies: &[&str], bad: u64) -> bool {
        let end = self.clock.elapsed() + Duration::from_secs(seconds);
        while self.clock.elapsed() < end {
            if !self.put_with_bad(bodies, bad).is_healthy() {
                return true;
            }
        }
        false
    }
}

const GOOD: &str = r#"{"ts":"2026-01-02T03:04:05Z"}"#;
const NO_TIME: &str = r#"{"id":1}"#;

#[test]
fn a_sink_that_makes_dead_letters_of_everything_is_unhealthy_until_an_event_gets_through() {
    let rig = Rig::with_file_sink();
    let status = rig.put_with_bad(&["oops", NO_TIME, NO_TIME, NO_TIME, NO_TIME], 5);
    assert!(status.is_healthy() && status.needs_attention());
    assert!(rig.fails_within(90, &[NO_TIME], 1));
    let problem = rig.status().problems.concat();
    assert!(problem.starts_with("sink lake: it makes dead letters of everything"), "{problem}");
    assert!(problem.contains("`ts`") && !problem.contains("not valid JSON"), "{problem}");
    // Time alone does not show that the cause is gone.
    rig.skip(3600);
    eventually(|| rig.status().problems.concat().contains("dead letters of everything"));

    rig.put(&[GOOD]);
    let status = rig.skip(20);
    assert!(status.is_healthy() && status.needs_attention(), "{status:?}");
}

#[test]
fn good_events_in_an_open_file_keep_a_sink_healthy_only_while_they_come() {
    let rig = Rig::with_file_sink();
    assert!(!rig.fails_within(150, &[NO_TIME, NO_TIME, NO_TIME, GOOD], 3));
    assert_eq!(rig.status().sinks[0].delivered, 0);
    assert!(rig.fails_within(150, &[NO_TIME, NO_TIME], 2));
}

#[test]
fn a_stray_dead_letter_needs_attention_for_as_long_as_it_waits() {
    let rig = Rig::with_file_sink();
    rig.put_with_bad(&[NO_TIME], 1);
    rig.skip(86_400);
    // A step that was under way during the skip looks like a hang until it ends.
    eventually(|| rig.status().is_healthy());
    assert!(rig.status().attention[0].contains("1 dead letter waits, because"));
    std::fs::remove_file(&rig.site.files("data", ".jsonl")[0]).unwrap();
    eventually(|| !rig.status().needs_attention());
}

#[test]
fn a_server_that_answers_400_to_everything_is_unhealthy_until_it_takes_an_event() {
    let (server, code) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicU64::new(400)));
    let options = HttpSinkOptions::new(format!("http://{}/", server.local_addr().unwrap()));
    let answered = code.clone();
    std::thread::spawn(move || {
        for mut stream in server.incoming().flatten() {
            let mut bytes = std::io::BufReader::new(&stream).bytes().flatten();
            bytes.find(|byte| *byte == b'}');
            let rest = "Connection: close\r\nContent-Length: 2\r\n\r\nno";
            let _ = write!(stream, "HTTP/1.1 {} -\r\n{rest}", answered.load(SeqCst));
        }
    });
    let rig = Rig::start(|builder, _| builder.sink("hook", HttpSink::new(options).unwrap()));
    eventually(|| {
        let problems = rig.put_with_bad(&[NO_TIME], 1).problems.concat();
        problems.contains("everything, most often because") && problems.contains("answers 400")
    });
    code.store(200, SeqCst);
    rig.put(&[GOOD]);
    eventually(|| rig.status().is_healthy());
}

#[test]
fn a_destination_that_hangs_shows_before_any_timeout() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let (at, held) = (server.local_addr().unwrap(), Arc::new(Mutex::new(Vec::<TcpStream>::new())));
    let accepted = held.clone();
    std::thread::spawn(move || {
        server.incoming().flatten().for_each(|it| accepted.lock().unwrap().push(it))
    });
    let never = Duration::from_secs(3600);
    let mut http = HttpSinkOptions::new(format!("http://{at}/"));
    let mut avro = AvroSinkOptions::new(at.to_string());
    let mut search = ElasticsearchOptions::new([format!("http://{at}")], "events");
    let kafka = KafkaSinkOptions::new(Connection::new([at.to_string()]), "events");
    http.limits.request_timeout = never;
    avro.limits.connect_timeout = never;
    search.request_timeout = never;
    search.flush.interval = Duration::ZERO;
    let rig = Rig::start(|builder, _| {
        builder
            .sink("http", HttpSink::new(http).unwrap())
            .sink("avro", AvroSink::new(avro).unwrap())
            .sink("search", ElasticsearchSink::new(search).unwrap())
            .sink("kafka", KafkaSink::new(kafka).unwrap())
    });
    eventually(|| rig.status().sinks.iter().all(|sink| sink.busy_seconds == 0.0));
    assert!(rig.skip(60).is_healthy(), "an idle sink is owed no answer");

    rig.put(&[GOOD]);
    eventually(|| rig.status().sinks.iter().all(|sink| sink.unanswered_seconds > 0.0));
    let problems = rig.skip(11).problems;
    assert_eq!(problems.len(), 4, "{problems:?}");
    for problem in problems {
        assert!(
            problem.contains("does not answer") && problem.contains("1 event waits"),
            "{problem}"
        );
    }
    held.lock().unwrap().clear();
}

struct Dropper;

impl Source for Dropper {
    async fn run(self, context: SourceContext) -> Result<(), BoxError> {
        context.count_dropped(1190, "the buffer is full");
        context.stop.cancelled().await;
        Ok(())
    }
}

#[test]
fn drops_and_rescued_values_need_attention_until_a_quarter_of_an_hour_has_had_none() {
    let rig = Rig::start(|builder, site| {
        let mut options = FileSinkOptions::new("out").relative_to(site.path(""));
        options.tables.types.insert("id".into(), "bigint".into());
        builder.source("udp", Dropper).sink("lake", FileSink::new(options).unwrap())
    });
    let misfit = r#"{"id":"text"}"#;
    rig.put(&[NO_TIME, misfit]);
    eventually(|| rig.status().attention.len() == 2);
    let attention = rig.skip(600).attention;
    assert!(attention[0].starts_with("source udp: it has dropped 1,190 events"), "{attention:?}");
    assert!(attention[1].contains("rescued 1 value that fitted no column, in the field `id`"));

    rig.put(&[misfit]);
    eventually(|| rig.status().sinks[0].rescued["id"] == 2);
    let attention = rig.skip(600).attention;
    assert!(attention.len() == 1 && attention[0].starts_with("sink lake"), "{attention:?}");
    let status = rig.skip(600);
    assert!(!status.needs_attention() && status.sources[0].dropped == 1190);
}

#[test]
fn events_that_a_start_finds_missing_need_attention() {
    let site = Site::with_config(&format!("{SOURCE}{SINK}"));
    let mut options = Options::default();
    options.segment_bytes = 4096;
    let channel = Channel::open(site.path("data/main"), options).unwrap();
    drop(channel.consumer("lake").unwrap());
    for _ in 0..3 {
        let mut put = Transaction::new();
        put.push(format!(r#"{{"text":"{}"}}"#, "x".repeat(3000)).as_bytes());
        channel.commit(&mut put).unwrap();
    }
    drop(channel);
    std::fs::remove_file(&site.files("data", ".log")[0]).unwrap();

    let (mut agent, _) = site.start();
    agent.wait_for_words("sink lake needs attention: it has lost 1 event").unwrap();
    site.run("status agent.toml").says(0, "Needs attention");
}
