//! `logweir load`: its flags, its progress bar and its closing report.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::Args;
use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressStyle};
use logweir::load::{LoadReport, Skipped};
use logweir::sinks::{self, FileSinkOptions, Tally};
use logweir::{Error, Load};

use crate::flags::{SinkFlags, name_flag};
use crate::{Outcome, counted, exit_code};

#[derive(Args)]
pub(crate) struct Arguments {
    /// JSON lines, a JSON array or text: plain, gzip, zstd or bzip2; a folder means its files, and - standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A folder, hdfs://, s3:// or an index as http://host:9200/NAME, with time escapes such as %Y and fields such as %{service}
    #[arg(long, value_name = "PATH")]
    to: String,
    #[command(flatten)]
    sink: SinkFlags,
    /// The size at which a file ends [default: 256MiB]
    #[arg(long, value_name = "SIZE")]
    roll_size: Option<bytesize::ByteSize>,
    /// Where progress is kept [default: .logweir under a local destination's root, or else in ~]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Load files even if they were loaded before
    #[arg(long)]
    again: bool,
    /// Write _SUCCESS into each time partition that has ended
    #[arg(long)]
    success_marker: bool,
    /// Show the schema and the partitions, and write nothing
    #[arg(long)]
    dry_run: bool,
}

impl Arguments {
    fn into_load(self) -> Result<Load, Error> {
        let mut flags = self.sink;
        let encoding = flags.encoding.take();
        #[cfg(feature = "elasticsearch")]
        let index = flags.take_index(&self.to)?;
        let mut sink = flags.into_options(self.to)?;
        sink.roll.size_bytes = self
            .roll_size
            .map_or(sink.roll.size_bytes, |size| Some(size.0).filter(|bytes| *bytes > 0));
        sink.success_marker = self.success_marker.then_some(Duration::ZERO);
        let mut load = Load::new(self.files, sink);
        load.encoding = encoding;
        (load.data_dir, load.again) = (self.data_dir, self.again);
        #[cfg(feature = "elasticsearch")]
        {
            load.index = index;
        }
        Ok(load)
    }
}

pub(crate) fn run(arguments: Arguments) -> Outcome {
    let is_dry = arguments.dry_run;
    let load = arguments.into_load().map_err(name_flag)?;
    if is_dry {
        return dry_run(load);
    }
    let (started, sink) = (Instant::now(), load.sink.clone());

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

    // The load is done, and its exit code must say how it went even if nobody is listening.
    let _ = print_counts(&report, &sink, started, &mut io::stdout());
    let _ = print_problems(&report, &sink, &mut io::stderr());
    let is_clean = report.dead_letters == 0 && report.errors.is_empty() && !report.stopped;
    Ok(exit_code(is_clean))
}

/// Whether a folder's files are something to load, and not a table of ORC or Parquet.
pub(crate) fn holds_inputs(folder: &Path) -> bool {
    logweir::cli::visible_files(folder).flatten().next().is_some_and(|file| {
        let mut start = [0; 4];
        let _ = File::open(file.path()).and_then(|mut file| file.read_exact(&mut start));
        // A CSV file may well start with `ORCID`.
        !(start == *b"PAR1" || (start.starts_with(b"ORC") && &start != b"ORCI"))
    })
}

fn dry_run(load: Load) -> Outcome {
    let sink = load.sink.clone();
    let found = load.dry_run().map_err(name_flag)?;
    let print = |out: &mut dyn Write| {
        for table in &found.tables {
            writeln!(out, "Table {}:", table.folder)?;
            table.fields.iter().try_for_each(|field| {
                writeln!(out, "  {} {}", field.name.escape_debug(), field.ty)
            })?;
        }
        writeln!(out, "Folders:")?;
        found.folders.iter().try_for_each(|(folder, events)| {
            writeln!(out, "  {folder}: {}", counted(*events, "event"))
        })?;
        print_mismatches(&found.tally, &sink, &mut &mut *out)?;
        found
            .tally
            .dead_letter_samples
            .values()
            .try_for_each(|reason| writeln!(out, "A dead letter: {reason}"))?;
        let (events, folders) =
            (counted(found.tally.events, "event"), counted(found.folders.len() as u64, "folder"));
        writeln!(
            out,
            "Would load {events} into {folders}, with {}. Nothing was written.",
            counted(found.tally.dead_letters, "dead letter")
        )
    };
    print(&mut io::stdout().lock()).map_err(Error::Output)?;
    Ok(exit_code(found.tally.dead_letters == 0))
}

fn print_mismatches(tally: &Tally, sink: &FileSinkOptions, out: &mut impl Write) -> io::Result<()> {
    if !tally.mismatches.is_empty() {
        let mut counts: Vec<_> = tally.mismatches.iter().collect();
        counts.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
        let named: Vec<_> = counts
            .iter()
            .take(10)
            .map(|(name, count)| format!("{} ({})", name.escape_debug(), HumanCount(**count)))
            .collect();
        let fate = if sink.tables.on_mismatch == sinks::OnMismatch::Ignore {
            "are dropped"
        } else {
            "go to the column _rescued"
        };
        writeln!(
            out,
            "Values that fit no column {fate}: {}{}.",
            named.join(", "),
            if counts.len() > 10 { " and more" } else { "" }
        )?;
        for remedy in &tally.remedies {
            writeln!(out, "To give them columns: {}", logweir::cli::printable(remedy))?;
        }
    }
    Ok(())
}

/// A folder can hold more files than anyone wants to read about.
fn print_some(
    mut sentences: impl ExactSizeIterator<Item = String>,
    verb: &str,
    out: &mut impl Write,
) -> io::Result<()> {
    sentences.by_ref().take(20).try_for_each(|sentence| writeln!(out, "{sentence}"))?;
    match sentences.len() {
        0 => Ok(()),
        more => writeln!(out, "{verb} {}.", counted(more as u64, "more file")),
    }
}

fn print_counts(
    report: &LoadReport,
    sink: &FileSinkOptions,
    started: Instant,
    out: &mut impl Write,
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
    print_some(skipped, "Skipped", out)?;
    let resumed = report.resumed.iter().map(|path| {
        format!("Resumed {}, without the events that were loaded before.", path.display())
    });
    print_some(resumed, "Resumed", out)?;
    print_some(report.notices.iter().cloned(), "There are such remarks on", out)?;
    if report.retried > 0 {
        writeln!(out, "Tried {} again.", counted(report.retried, "dead letter"))?;
    }
    let tally = &report.tally;
    print_mismatches(tally, sink, out)?;
    let files = format!(" into {} ({})", counted(tally.files, "file"), HumanBytes(tally.bytes));
    writeln!(
        out,
        "Loaded {}{} in {:.2} s, with {}.",
        counted(tally.events, "event"),
        if sink.path.starts_with("http") && sink.path.contains("://") {
            String::new()
        } else {
            files
        },
        started.elapsed().as_secs_f64(),
        counted(report.dead_letters, "dead letter"),
    )
}

fn print_problems(
    report: &LoadReport,
    sink: &FileSinkOptions,
    out: &mut impl Write,
) -> io::Result<()> {
    for sample in &report.dead_letter_samples {
        let path = sample
            .path
            .as_ref()
            .map_or("an earlier run's input".into(), |path| path.display().to_string());
        let line = sample.line.map_or(String::new(), |line| format!(":{line}"));
        writeln!(out, "{path}{line}: {}", sample.reason)?;
    }
    if let Some(first) = report.dead_letter_files.first() {
        let place = if report.dead_letter_files.len() > 1 {
            first.parent().unwrap_or(first)
        } else {
            first
        };
        writeln!(
            out,
            "{} went, with the bytes and the reason, to {}",
            counted(report.dead_letters, "dead letter"),
            place.display()
        )?;
        let is_no_json = report
            .dead_letter_samples
            .iter()
            .all(|sample| sample.reason.contains("not valid JSON"));
        if report.tally.events == 0 && sink.decoding.decode == sinks::Decode::Json && is_no_json {
            writeln!(out, "If the input is lines of text, add --decode text.")?;
        }
        if report.dead_letter_samples.iter().any(|sample| sample.line.is_some()) {
            writeln!(
                out,
                "If a flag is wrong, repeat the load with the right one. It tries only these again."
            )?;
        }
    }
    for error in &report.errors {
        writeln!(out, "logweir: {error}")?;
    }
    if report.stopped {
        writeln!(
            out,
            "Stopped before the end of the input. The same command loads the rest of any file."
        )?;
    }
    Ok(())
}
