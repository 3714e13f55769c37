//! `logweir load`: its flags, its progress bar and its closing report.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressStyle};
use logweir::load::{Destination, LoadReport, Skipped};
use logweir::sinks::{Decode, DryRun, OnMismatch, Tally};
use logweir::{Error, Load};

use crate::flags::{SinkFlags, name_flag};
use crate::status::tallied;
use crate::{Outcome, catalog, counted, exit_code};

#[derive(Args)]
pub(crate) struct Arguments {
    /// JSON lines, a JSON array or text: plain, gzip, zstd or bzip2; a folder means its files, and - standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A folder, hdfs://, s3://, an index as http://host:9200/NAME, or with --catalog a table as logs.web; it may have time escapes such as %Y and fields such as %{service}
    #[arg(long, value_name = "PATH")]
    to: String,
    #[command(flatten)]
    sink: SinkFlags,
    /// The size at which a file ends [default: 256MiB]
    #[arg(long, value_name = "SIZE")]
    roll_size: Option<bytesize::ByteSize>,
    /// Where progress is kept [default: .logweir under a local destination's root, .NAME.logweir beside a local catalog, or else in ~]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Load files even if they were loaded before
    #[arg(long)]
    again: bool,
    /// Write _SUCCESS into each time partition that has ended
    #[arg(long, conflicts_with = "catalog")]
    success_marker: bool,
    /// Show the schema and the partitions, and write nothing
    #[arg(long)]
    dry_run: bool,
}

impl Arguments {
    fn into_load(mut self) -> Result<Load, Error> {
        let encoding = self.sink.encoding.take();
        let mut load = Load::new(self.files, self.sink.into_destination(self.to)?);
        if let Destination::Files(sink) = &mut load.destination {
            if let Some(size) = self.roll_size {
                sink.roll.size_bytes = Some(size.0).filter(|bytes| *bytes > 0);
            }
            sink.success_marker = self.success_marker.then_some(Duration::ZERO);
        }
        load.encoding = encoding;
        load.data_dir = self.data_dir;
        load.again = self.again;
        Ok(load)
    }
}

pub(crate) fn run(arguments: Arguments) -> Outcome {
    let is_dry = arguments.dry_run;
    let read_flags =
        arguments.sink.catalog.as_ref().map(|it| arguments.sink.store.spelled_with(it));
    if arguments.sink.catalog.is_none() {
        catalog::refuse_destination(&arguments.to)?;
    }
    let load = arguments.into_load().map_err(name_flag)?;
    let (started, to) = (Instant::now(), load.destination.clone());
    if is_dry {
        let found = load.dry_run().map_err(name_flag)?;
        print_dry_run(&found, &to, &mut io::stdout().lock()).map_err(Error::Output)?;
        return Ok(exit_code(found.tally.dead_letters == 0));
    }

    let signals =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let (signal, stop) = (signals.block_on(async { crate::stop_signal() })?, load.stop.clone());
    signals.spawn(async move {
        signal.await;
        stop.cancel();
    });

    let bar = ProgressBar::no_length();
    let bounded =
        ProgressStyle::with_template("{wide_bar} {percent:>3}%  {msg} events  {eta} left")?;
    bar.set_style(ProgressStyle::with_template("{spinner} {msg} events")?);
    let settling = ProgressStyle::with_template(
        "{msg} events are published; waiting until they are safe from a power cut",
    )?;
    let report = load.run(|progress| {
        if progress.is_settling {
            bar.set_style(settling.clone());
        }
        if let Some(total) = progress.total_bytes.filter(|_| bar.length().is_none()) {
            bar.set_length(total);
            bar.set_style(bounded.clone());
        }
        bar.set_position(progress.bytes);
        bar.set_message(HumanCount(progress.events).to_string());
    });
    bar.finish_and_clear();
    let mut report = report.map_err(name_flag)?;
    report.errors = report.errors.into_iter().map(name_flag).collect();

    // The exit code must say how the load went, even if the output is closed.
    let _ = print_counts(&report, &to, started, &mut io::stdout());
    if let Some(flags) = read_flags {
        let _ = print_tables(&report.tally, &flags, &mut io::stdout());
    }
    let _ = print_problems(&report, &to, &mut io::stderr());
    let is_clean = report.dead_letters == 0 && report.errors.is_empty() && !report.stopped;
    Ok(exit_code(is_clean))
}

fn print_dry_run(found: &DryRun, to: &Destination, out: &mut dyn Write) -> io::Result<()> {
    for table in &found.tables {
        writeln!(out, "Table {}:", table.folder)?;
        for field in &table.fields {
            writeln!(out, "  {} {}", field.name.escape_debug(), field.ty)?;
        }
    }
    let has_catalog = to.files().is_some_and(|sink| sink.catalog().is_some());
    let (title, noun) =
        if has_catalog { ("Partitions", "partition") } else { ("Folders", "folder") };
    writeln!(out, "{title}:")?;
    for (folder, events) in &found.folders {
        writeln!(out, "  {folder}: {}", counted(*events, "event"))?;
    }
    print_mismatches(&found.tally, to, out)?;
    for reason in found.tally.dead_letter_samples.values() {
        writeln!(out, "A dead letter: {reason}")?;
    }
    let events = counted(found.tally.events, "event");
    let folders = counted(found.folders.len() as u64, noun);
    let letters = counted(found.tally.dead_letters, "dead letter");
    writeln!(out, "Would load {events} into {folders}, with {letters}. Nothing was written.")
}

fn print_mismatches(tally: &Tally, to: &Destination, out: &mut dyn Write) -> io::Result<()> {
    let Some(sink) = to.files().filter(|_| !tally.mismatches.is_empty()) else { return Ok(()) };
    let mut counts = Vec::from_iter(&tally.mismatches);
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    let more = if counts.len() > 10 { " and more" } else { "" };
    let named = tallied(counts.iter().take(10).map(|(name, count)| (name.escape_debug(), **count)));
    let is_dropped = sink.tables.on_mismatch == OnMismatch::Ignore;
    let fate = if is_dropped { "are dropped" } else { "go to the column _rescued" };
    writeln!(out, "Values that fit no column {fate}: {named}{more}.")?;
    for remedy in &tally.remedies {
        writeln!(out, "To give them columns: {}", logweir::cli::printable(remedy))?;
    }
    Ok(())
}

/// Prints the first 20 sentences and counts the rest, since a folder can hold many files.
fn print_some(
    mut sentences: impl ExactSizeIterator<Item = String>,
    (verb, noun): (&str, &str),
    out: &mut dyn Write,
) -> io::Result<()> {
    for sentence in sentences.by_ref().take(20) {
        writeln!(out, "{sentence}")?;
    }
    match sentences.len() {
        0 => Ok(()),
        more => writeln!(out, "{verb} {}.", counted(more as u64, &format!("more {noun}"))),
    }
}

fn print_counts(
    report: &LoadReport,
    to: &Destination,
    started: Instant,
    out: &mut dyn Write,
) -> io::Result<()> {
    if report.was_emptied {
        writeln!(out, "The table is empty now, so whatever was loaded before is loaded again.")?;
    }
    let skipped = report.skipped.iter().map(|skipped| match skipped {
        Skipped::SameContent { path, twin } => {
            format!("Skipped {}: it has the same content as {}.", path.display(), twin.display())
        }
        Skipped::Loaded { path, events, .. } => format!(
            "Skipped {}: already loaded, with {}. Use --again to load it once more.",
            path.display(),
            counted(*events, "event")
        ),
    });
    print_some(skipped, ("Skipped", "file"), out)?;
    let resumed = report.resumed.iter().map(|path| {
        format!("Resumed {}, without the events that were loaded before.", path.display())
    });
    print_some(resumed, ("Resumed", "file"), out)?;
    print_some(report.notices.iter().cloned(), ("There are such remarks on", "file"), out)?;
    if report.retried > 0 {
        writeln!(out, "Tried {} again.", counted(report.retried, "dead letter"))?;
    }
    let tally = &report.tally;
    print_mismatches(tally, to, out)?;
    let mut loaded = counted(tally.events, "event");
    if to.files().is_some() {
        loaded += &format!(" into {} ({})", counted(tally.files, "file"), HumanBytes(tally.bytes));
    }
    let letters = counted(report.dead_letters, "dead letter");
    writeln!(out, "Loaded {loaded} in {:.2} s, with {letters}.", started.elapsed().as_secs_f64())
}

/// `flags` are those with which other commands reach the catalog.
fn print_tables(tally: &Tally, flags: &str, out: &mut dyn Write) -> io::Result<()> {
    let committed = tally.tables.iter().filter_map(|(name, it)| Some((name, it, it.snapshot_id?)));
    let committed = Vec::from_iter(committed);
    let sentences = committed.iter().map(|(name, table, snapshot)| {
        let (rows, commits) = (counted(table.events, "row"), counted(table.commits, "commit"));
        format!("The table {name} got {rows} in {commits}, up to snapshot {snapshot}.")
    });
    print_some(sentences, ("Rows also went to", "table"), out)?;
    if let Some((name, ..)) = committed.first() {
        writeln!(out, "To print its rows:  logweir cat {name} {flags}")?;
        writeln!(out, "To query it:        logweir schema {name} {flags}")?;
    }
    Ok(())
}

fn print_problems(report: &LoadReport, to: &Destination, out: &mut dyn Write) -> io::Result<()> {
    let (samples, files) = (&report.dead_letter_samples, &report.dead_letter_files);
    for sample in samples {
        let path = sample.path.as_deref().unwrap_or("an earlier run's input".as_ref()).display();
        let line = sample.line.map_or(String::new(), |line| format!(":{line}"));
        writeln!(out, "{path}{line}: {}", sample.reason)?;
    }
    if let Some(first) = files.first() {
        let place = first.parent().filter(|_| files.len() > 1).unwrap_or(first).display();
        let letters = counted(report.dead_letters, "dead letter");
        writeln!(out, "{letters} went, with the bytes and the reason, to {place}")?;
        let is_no_json = samples.iter().all(|sample| sample.reason.contains("not valid JSON"));
        if report.tally.events == 0 && to.decoding().decode == Decode::Json && is_no_json {
            writeln!(out, "If the input is lines of text, add --decode text.")?;
        }
        if samples.iter().any(|sample| sample.line.is_some()) {
            let advice = "If a flag is wrong, repeat the load with the right one.";
            writeln!(out, "{advice} It tries only these again.")?;
        }
    }
    let warnings = report.lost_commits.iter().map(|what_happened| {
        format!("Warning: {what_happened} after an earlier load, so it may lack events that were skipped. If so, load their files with --again.")
    });
    print_some(warnings, ("That also holds for", "table"), out)?;
    for error in &report.errors {
        writeln!(out, "logweir: {error}")?;
    }
    if report.stopped {
        let advice = "The same command loads the rest of any file.";
        writeln!(out, "Stopped before the end of the input. {advice}")?;
    }
    Ok(())
}
