//! A pipeline with a source and a sink of the user's own.

mod admin;
mod component_types;
mod errors;
#[cfg(feature = "kafka")]
mod kafka_keys;
#[cfg(all(feature = "elasticsearch", feature = "hdfs"))]
mod store_keys;

use std::sync::mpsc;
use std::time::Duration;

use logweir::sinks::{BoxError, Due, Outlook, Sink};
use logweir::source::syslog::{SyslogOptions, SyslogProtocol, SyslogSource};
use logweir::source::tail::{TailOptions, TailSource};
use logweir::source::{LineEnd, ServerTls};
use logweir::wal::{Batch, Consumer, Options, Positions, Transaction};
use logweir::{Error, Intercepted, Pipeline, Source, SourceContext};

/// Counts on from where its last commit ended.
struct Counter {
    below: u8,
}

impl Source for Counter {
    async fn run(self, context: SourceContext) -> Result<(), BoxError> {
        let mut put = Transaction::new();
        for number in context.channel.progress("counter").map_or(0, |next| next[0])..self.below {
            put.push(&[number]);
            put.set_progress("counter", &[number + 1]);
            context.commit(&mut put).await?;
        }
        Ok(())
    }
}

/// Delivers only what it is told is due.
struct Hoarder {
    held: Vec<u8>,
    positions: Positions,
    delivered: mpsc::Sender<u8>,
}

fn hoarder() -> (Hoarder, mpsc::Receiver<u8>) {
    let (delivered, receiver) = mpsc::channel();
    (Hoarder { held: Vec::new(), positions: Positions::new(), delivered }, receiver)
}

impl Sink for Hoarder {
    fn write(&mut self, batch: &Batch, _: &mut Consumer) -> Result<(), BoxError> {
        self.held.extend(batch.iter().map(|event| event.body()[0]));
        self.positions.add(&batch.positions());
        Ok(())
    }

    fn flush(&mut self, due: Due, log: &mut Consumer) -> Result<Outlook, BoxError> {
        if self.positions.first().is_some_and(|first| due.covers(first)) {
            self.held.drain(..).try_for_each(|number| self.delivered.send(number))?;
            log.acknowledge(&std::mem::take(&mut self.positions))?;
        }
        Ok(Outlook::default())
    }
}

#[tokio::test]
async fn a_stop_delivers_what_is_held_and_a_restart_goes_on_from_there() {
    let dir = tempfile::tempdir().unwrap();
    for (from, below) in [(0, 100), (100, 200)] {
        let (sink, delivered) = hoarder();
        let builder = Pipeline::builder(dir.path()).stop_timeout(Duration::MAX);
        let pipeline =
            builder.source("counter", Counter { below }).sink("mine", sink).start().await.unwrap();
        pipeline.stop().await.unwrap();
        assert_eq!(Vec::from_iter(delivered), Vec::from_iter(from..below));
    }
}

#[tokio::test]
async fn each_channel_has_its_own_events() {
    let dir = tempfile::tempdir().unwrap();
    let [(first, from_a), (second, from_b)] = [hoarder(), hoarder()];
    let channels = || {
        Pipeline::builder(dir.path())
            .channel("a", Options::default())
            .channel("b", Options::default())
    };
    let builder = channels().source_into("b", "counter", Counter { below: 2 });
    builder
        .sink_from("a", "first", first)
        .sink_from("b", "second", second)
        .start()
        .await
        .unwrap()
        .stop()
        .await
        .unwrap();
    assert_eq!([Vec::from_iter(from_a), Vec::from_iter(from_b)], [vec![], vec![0, 1]]);

    let unplaced = channels().sink("mine", hoarder().0).start().await;
    assert!(
        unplaced.is_err_and(|error| error.to_string().contains("mine: there are several channels"))
    );
}

#[tokio::test]
async fn a_blocking_source_commits_and_is_woken_by_a_stop() {
    struct Sleeper {
        committed: tokio::sync::oneshot::Sender<()>,
        has_slept: mpsc::Sender<bool>,
    }
    impl Source for Sleeper {
        async fn run(self, context: SourceContext) -> Result<(), BoxError> {
            let read = move |context: SourceContext| {
                self.has_slept.send(context.sleep_blocking(Duration::from_millis(1)))?;
                let mut events = Transaction::new();
                events.push(&[7]);
                context.commit_blocking(&mut events)?;
                let _ = self.committed.send(());
                Ok(self.has_slept.send(context.sleep_blocking(Duration::MAX))?)
            };
            context.run_blocking(read).await
        }
    }
    let dir = tempfile::tempdir().unwrap();
    let (committed, commit) = tokio::sync::oneshot::channel();
    let (has_slept, sleeps) = mpsc::channel();
    let (sink, delivered) = hoarder();
    let builder = Pipeline::builder(dir.path()).source("sleeper", Sleeper { committed, has_slept });
    let pipeline = builder.sink("mine", sink).start().await.unwrap();
    commit.await.unwrap();
    pipeline.stop().await.unwrap();
    assert_eq!(Vec::from_iter(sleeps.try_iter()), [true, false]);
    assert_eq!(Vec::from_iter(delivered), [7]);
}

#[test]
fn a_source_of_files_refuses_a_line_end_that_it_cannot_find() {
    let mut options = TailOptions::new(["*.log"]);
    options.read.lines.line_end = LineEnd::Any;
    let refused = TailSource::new(options);
    assert!(matches!(refused, Err(Error::Setting { key, .. }) if key == "line_end"));
}

#[test]
fn a_syslog_source_that_wants_tls_never_listens_on_udp_alone() {
    let mut options = SyslogOptions::default();
    options.protocol = Some(SyslogProtocol::Udp);
    options.listener.tls = Some(ServerTls::new("server.pem", "server.key"));
    let refused = SyslogSource::bind(&["127.0.0.1:0"], options);
    assert!(matches!(refused, Err(Error::Setting { key, .. }) if key == "tls"));
}

#[tokio::test]
async fn a_source_that_fails_ends_the_run_with_its_name() {
    struct Broken;
    impl Source for Broken {
        async fn run(self, _: SourceContext) -> Result<(), BoxError> {
            Err("no such device".into())
        }
    }
    let dir = tempfile::tempdir().unwrap();
    let pipeline = Pipeline::builder(dir.path()).source("probe", Broken).start().await.unwrap();
    let error = pipeline.run_until(std::future::pending()).await.unwrap_err();
    assert!(matches!(&error, Error::Source { name, .. } if name == "probe"), "{error}");
    assert_eq!(std::error::Error::source(&error).unwrap().to_string(), "no such device");
}

#[tokio::test]
async fn built_in_interceptors_work_around_a_source_of_ones_own() {
    let dir = tempfile::tempdir().unwrap();
    let toml = r"interceptors = [{ type = 'regex-filter', pattern = '[\x01\x03]' }]";
    let interceptors = logweir::interceptor::from_toml(toml).unwrap();
    let (sink, delivered) = hoarder();
    let builder = Pipeline::builder(dir.path()).sink("mine", sink);
    let builder = builder.source("counter", Intercepted::new(Counter { below: 5 }, interceptors));
    builder.start().await.unwrap().stop().await.unwrap();
    assert_eq!(Vec::from_iter(delivered), [1, 3]);
}
