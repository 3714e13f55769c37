//! The memory budget and the cap on open files.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use logweir_sinks::format::{Encoder, Field, Orc, Rows};
use logweir_sinks::{BoxError, Format, RollReason};

use crate::rig::Rig;

fn stream(rig: &mut Rig, ids: std::ops::Range<u64>, partitions: u64) {
    for first in ids.step_by(500) {
        rig.put_numbered(first..first + 500, partitions);
        rig.keep_up();
    }
}

#[test]
fn many_interleaved_partitions_under_a_small_budget_give_one_file_each() {
    let mut rig = Rig::new("out/p=%{p}");
    (rig.options.memory_bytes, rig.options.open_files_max) = (1 << 20, 8);
    stream(&mut rig, 0..30_000, 200);
    rig.drain();
    assert_eq!(rig.row_counts(), [150; 200]);
    assert!(rig.disk.open_max("/.part-") <= 9);
    rig.assert_once(0..30_000);
}

#[test]
fn more_partitions_than_the_budget_can_list_are_published_early() {
    let mut rig = Rig::new("out/p=%{p}");
    rig.options.memory_bytes = 64 << 10;
    stream(&mut rig, 0..500, 500);
    assert!(matches!(rig.rolls()[..], [(RollReason::Memory, 400..)]), "{:?}", rig.rolls());
    rig.drain();
    rig.assert_once(0..500);
}

/// The default budget must hold 100,000, and this is a sixteenth of both.
#[test]
fn as_many_partitions_as_are_stated_give_one_file_each() {
    let mut rig = Rig::new("out/p=%{p}");
    rig.options.memory_bytes = 16 << 20;
    stream(&mut rig, 0..12_500, 6250);
    assert_eq!(rig.rolls(), []);
}

#[test]
fn the_cap_on_open_files_ends_files_to_make_room() {
    let mut rig = Rig::new("out/p=%{p}");
    rig.set_stripe_bytes(8_000);
    rig.options.open_files_max = 2;
    stream(&mut rig, 0..10_000, 6);
    assert!(matches!(rig.rolls()[..], [(RollReason::OpenFiles, _)]));
    rig.drain();
    assert!(rig.disk.open_max("/.part-") <= 3, "{} were open", rig.disk.open_max("/.part-"));
    rig.assert_once(0..10_000);
}

/// A new column has every file encoded again from the log, and each then kept a file open.
#[test]
fn the_cap_on_open_files_holds_when_files_are_encoded_again() {
    let mut rig = Rig::new("out/p=%{p}");
    rig.set_stripe_bytes(8_000);
    rig.options.open_files_max = 2;
    rig.put_numbered(0..6000, 12);
    rig.keep_up();
    rig.put([r#"{"id":6000,"p":0,"extra":1}"#]);
    rig.put_numbered(6001..13_000, 12);
    rig.drain();
    assert!(rig.disk.open_max("/.part-") <= 3, "{} were open", rig.disk.open_max("/.part-"));
    rig.assert_once(0..13_000);
}

/// ORC that counts how often a file is begun.
#[derive(Debug, Default)]
struct Counting(AtomicUsize);

impl Format for Counting {
    fn extension(&self) -> &str {
        ".orc"
    }

    fn is_columnar(&self) -> bool {
        true
    }

    fn encoder(&self, fields: &[Field]) -> Result<Box<dyn Encoder>, BoxError> {
        self.0.fetch_add(1, SeqCst);
        Orc::default().encoder(fields)
    }
}

/// Without a size to roll at, one new column had cold files encoded again for every later batch.
#[test]
fn a_new_column_under_memory_pressure_costs_few_encodings() {
    let (mut rig, format) = (Rig::new("out/p=%{p}"), Arc::new(Counting::default()));
    (rig.options.format, rig.options.roll.size_bytes) = (format.clone(), None);
    rig.options.memory_bytes = 1 << 20;
    stream(&mut rig, 0..500, 100);
    rig.put([r#"{"id":500,"p":0,"extra":1}"#]);
    stream(&mut rig, 501..40_001, 100);
    rig.drain();
    let encodings = format.0.load(SeqCst);
    assert!(encodings <= 300, "100 files took {encodings} encodings");
    rig.assert_once(0..40_001);
}

/// ORC whose encoder claims to keep a megabyte of each stripe, as one of a very wide table does.
#[derive(Debug, Default)]
struct Hoarding(Arc<AtomicUsize>);

struct Hoarder {
    orc: Box<dyn Encoder>,
    blocks: usize,
    blocks_max: Arc<AtomicUsize>,
}

impl Format for Hoarding {
    fn extension(&self) -> &str {
        ".orc"
    }

    fn is_columnar(&self) -> bool {
        true
    }

    fn encoder(&self, fields: &[Field]) -> Result<Box<dyn Encoder>, BoxError> {
        Ok(Box::new(Hoarder {
            orc: Orc::default().encoder(fields)?,
            blocks: 0,
            blocks_max: self.0.clone(),
        }))
    }
}

impl Encoder for Hoarder {
    fn append(&mut self, parts: &[Rows<'_>]) -> Result<(), BoxError> {
        self.orc.append(parts)
    }

    fn is_block_full(&self) -> bool {
        true
    }

    fn memory_bytes(&self) -> usize {
        self.blocks << 20
    }

    fn file_bytes(&self) -> u64 {
        self.orc.file_bytes()
    }

    fn flush_block(&mut self, out: &mut dyn Write) -> Result<(), BoxError> {
        self.blocks += 1;
        self.blocks_max.fetch_max(self.blocks, SeqCst);
        self.orc.flush_block(out)
    }

    fn finish(self: Box<Self>, out: &mut dyn Write) -> Result<(), BoxError> {
        self.orc.finish(out)
    }
}

#[test]
fn a_file_ends_before_what_is_kept_for_its_footer_fills_the_budget() {
    for is_replayed in [false, true] {
        let (mut rig, format) = (Rig::new("out/p=%{p}"), Arc::new(Hoarding::default()));
        (rig.options.format, rig.options.memory_bytes) = (format.clone(), 1 << 20);
        if is_replayed {
            // With this many drafts, the two large ones start cold.
            rig.options.memory_bytes = 4 << 20;
            rig.put(
                (0..1024).map(|p| format!(r#"{{"id":{},"p":{},"noise":""}}"#, 60_000 + p, 2 + p)),
            );
            rig.keep_up();
        }
        stream(&mut rig, 0..60_000, 2);
        rig.drain();
        assert!(format.0.load(SeqCst) <= 4, "{format:?}");
        rig.assert_once(0..if is_replayed { 61_024 } else { 60_000 });
    }
}
