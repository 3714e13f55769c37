//! One Flume configuration, run by Flume and by `logweir agent`, into text files on a real HDFS.
//!
//! A first file's worth of events goes through before the clock starts, so that the JVM's start
//! and most of its compiling count neither as time nor as CPU. The clock stops when the rest is
//! in visible files. Flume closes a full file only when the next event comes, so one more is sent.

use std::collections::HashSet;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::avro_client;
use crate::bench::{Bench, Side};
use crate::hdfs::Hdfs;
use crate::input::{lines, write_input};
use crate::metered::MeteredAgent;
use crate::peers::flume;
use crate::report::{Row, Target};
use crate::run::{CPU_RATE, HEAP, RATE, Run};

const FILES_ON_THE_CLOCK: usize = 5;
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const FOLDER: &str = "/events";

#[derive(Clone, Copy)]
enum Source {
    Tail,
    Avro,
}

/// The events of the warm-up or of the measurement, in the forms that the sources take.
struct Part {
    file: PathBuf,
    requests: Vec<Vec<u8>>,
    /// How many bytes must be visible once this part is delivered: all so far, less one event.
    visible_bytes: usize,
}

struct Comparison<'a> {
    hdfs: Hdfs,
    lines: Vec<&'a [u8]>,
    events_per_file: usize,
    warm_up: Part,
    measured: Part,
}

/// Measures both sources.
pub fn rows(bench: &Bench) -> Result<Vec<Row>> {
    let sources = [("Tail to HDFS text", Source::Tail), ("Avro RPC to HDFS text", Source::Avro)];
    if !Hdfs::can_start() {
        let why = "HDFS and Flume need Java and Maven, which are not installed";
        return Ok(sources.map(|(path, _)| Row::unmeasured(path, why)).into());
    }
    let events_per_file = (bench.events(1_000_000) as usize).div_ceil(FILES_ON_THE_CLOCK);
    let events = (1 + FILES_ON_THE_CLOCK) * events_per_file + 1;
    let (bytes, folder) = (logweir_bench::standard_events(events as u64, 1), bench.folder()?);
    let lines = lines(&bytes);
    let longest = lines.iter().map(|line| line.len()).max().unwrap_or_default();
    let part = |name: &str, start, end| -> Result<Part> {
        let (file, own) = (folder.path().join(name), &lines[start..end]);
        write_input(&file, &own.concat())?;
        let so_far: usize = lines[..end].iter().map(|line| line.len()).sum();
        Ok(Part { file, requests: avro_client::batches(own)?, visible_bytes: so_far - longest })
    };
    let comparison = Comparison {
        warm_up: part("first.log", 0, events_per_file + 1)?,
        measured: part("second.log", events_per_file + 1, events)?,
        hdfs: Hdfs::start(bench.python, &folder.path().join("hdfs"))?,
        lines,
        events_per_file,
    };

    let mut rows = Vec::new();
    for (path, source) in sources {
        let ours = Side::new("logweir", |dir| {
            comparison.run(Command::new(&bench.logweir).arg("agent"), source, dir)
        });
        let theirs = Side::new(flume::NAME, |dir| {
            comparison.run(&mut flume::command(&comparison.hdfs), source, dir)
        });
        let series = bench.take_turns(path, 2, vec![ours, theirs])?;
        rows.extend([(CPU_RATE, 10.0), (RATE, 5.0), (HEAP, 0.2)].map(|(figure, ratio)| {
            figure.row_beside(path, &series[0], &series[1..]).target(Target::Ratio(ratio))
        }));
    }
    Ok(rows)
}

impl Comparison<'_> {
    fn run(&self, command: &mut Command, source: Source, dir: &Path) -> Result<Run> {
        let (config, logs) = (dir.join("flume.conf"), dir.join("logs"));
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        fs::create_dir(&logs)?;
        fs::write(&config, self.configuration(source, dir, address))?;
        command.args(["--name", "a1", "--no-reload-conf", "--conf-file"]).arg(config);
        command.env("HADOOP_CONF_DIR", &self.hdfs.conf_dir);
        let mut agent = MeteredAgent::spawn(command, Stdio::null())?;

        let deliver = |agent: &mut MeteredAgent, part: &Part| {
            match source {
                Source::Tail => {
                    fs::hard_link(&part.file, logs.join(part.file.file_name().unwrap_or_default()))?
                }
                Source::Avro => {
                    let listens = || Ok(TcpStream::connect(address).is_ok());
                    agent.poll_until("it to listen", POLL_INTERVAL, listens)?;
                    avro_client::send_all(address, &part.requests)?;
                }
            }
            agent.poll_until("the files", POLL_INTERVAL, || {
                Ok(self.hdfs.visible_bytes(FOLDER)? >= part.visible_bytes)
            })
        };
        deliver(&mut agent, &self.warm_up)?;
        let (started, cpu_before) = (Instant::now(), agent.cpu()?);
        deliver(&mut agent, &self.measured)?;
        let (wall, cpu) = (started.elapsed(), agent.cpu()? - cpu_before);
        let heap_bytes = agent.kill()?.heap_bytes_peak;

        self.check(&dir.join("fetched"))?;
        let events = (FILES_ON_THE_CLOCK * self.events_per_file) as u64;
        Ok(Run { cpu, heap_bytes, ..Run::timed(events, wall) })
    }

    /// Fails unless the visible files hold each line once, but for one.
    fn check(&self, fetched: &Path) -> Result<()> {
        self.hdfs.take(FOLDER, fetched)?;
        let mut missing: HashSet<_> = self.lines.iter().copied().collect();
        for file in fs::read_dir(fetched)? {
            let is_once = lines(&fs::read(file?.path())?).into_iter().all(|l| missing.remove(l));
            ensure!(is_once, "a line landed twice, or was never sent");
        }
        ensure!(missing.len() <= 1, "{} events did not land", missing.len());
        Ok(())
    }

    fn configuration(&self, source: Source, dir: &Path, address: SocketAddr) -> String {
        let (dir, url, port) = (dir.display(), &self.hdfs.url, address.port());
        let (capacity, roll_count) = (self.lines.len().max(1_000_000), self.events_per_file);
        let source = match source {
            Source::Tail => format!(
                "a1.sources.r1.type = TAILDIR
                a1.sources.r1.filegroups = logs
                a1.sources.r1.filegroups.logs = {dir}/logs/.*log
                a1.sources.r1.positionFile = {dir}/positions.json
                a1.sources.r1.batchSize = 10000
                a1.sources.r1.cachePatternMatching = false
                a1.sources.r1.backoffSleepIncrement = 25
                a1.sources.r1.maxBackoffSleep = 25"
            ),
            Source::Avro => format!(
                "a1.sources.r1.type = avro
                a1.sources.r1.bind = 127.0.0.1
                a1.sources.r1.port = {port}"
            ),
        };
        format!(
            "a1.sources = r1
            a1.channels = c1
            a1.sinks = k1

            a1.sources.r1.channels = c1
            {source}

            a1.channels.c1.type = file
            a1.channels.c1.checkpointDir = {dir}/checkpoint
            a1.channels.c1.dataDirs = {dir}/data
            a1.channels.c1.capacity = {capacity}
            a1.channels.c1.transactionCapacity = 10000

            a1.sinks.k1.channel = c1
            a1.sinks.k1.type = hdfs
            a1.sinks.k1.hdfs.path = {url}{FOLDER}
            a1.sinks.k1.hdfs.fileType = DataStream
            a1.sinks.k1.hdfs.inUsePrefix = .
            a1.sinks.k1.hdfs.batchSize = 10000
            a1.sinks.k1.hdfs.rollCount = {roll_count}
            a1.sinks.k1.hdfs.rollInterval = 0
            a1.sinks.k1.hdfs.rollSize = 0
            "
        )
    }
}
