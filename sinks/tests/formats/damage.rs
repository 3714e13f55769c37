//! Damaged files give errors: no panic, and no allocation of whatever a length claims.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io;

use logweir_sinks::format::Contents;

use crate::events::{every_format, file_of};
use crate::{Dice, print};

const ALLOCATION_BYTES_MAX: usize = 16 << 20;

thread_local!(static LARGEST: Cell<usize> = const { Cell::new(0) });

/// Notes each thread's largest allocation.
struct Watching;

#[global_allocator]
static ALLOCATOR: Watching = Watching;

#[allow(unsafe_code)]
// SAFETY: Every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Watching {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.set(LARGEST.get().max(layout.size()));
        // SAFETY: The caller's duties are the same for both allocators.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        LARGEST.set(LARGEST.get().max(layout.size()));
        // SAFETY: The caller's duties are the same for both allocators.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: The pointer came from the system's allocator.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Reads `file` with a bit flipped, and with a huge number written, at each offset.
fn assert_survives_damage(file: &[u8], label: &str) {
    let mut dice = Dice(0);
    for offset in 0..file.len() {
        let flipped = [file[offset] ^ 1 << (dice.next() % 8)];
        for patch in [&flipped[..], b"\x7f\xff\xff\xff", b"\xfe\xff\xff\xff\x07"] {
            let mut damaged = file.to_vec();
            damaged[offset..].iter_mut().zip(patch).for_each(|(byte, new)| *byte = *new);
            LARGEST.set(0);
            let _ = Contents::from_bytes(damaged).print(&mut io::sink());
            let largest = LARGEST.get();
            assert!(largest <= ALLOCATION_BYTES_MAX, "{label}: {largest} bytes, at {offset}");
        }
    }
}

fn bodies() -> Vec<Vec<u8>> {
    (0..4).map(|id| format!("event {id} ").repeat(9).into_bytes()).collect()
}

#[test]
fn damage_anywhere_is_survived() {
    for format in every_format() {
        assert_survives_damage(&file_of(&*format, &bodies(), 2), &format!("{format:?}"));
    }
}

/// These formats have no footer, so a cut between blocks cannot show.
#[test]
fn a_cut_inside_a_block_is_an_error() {
    let dir = tempfile::tempdir().unwrap();
    for format in every_format().iter().filter(|format| format.extension() != ".txt") {
        let file = file_of(&**format, &bodies(), usize::MAX);
        let path = dir.path().join(format!("cut{}", format.extension()));
        for lost_bytes in 1..30 {
            std::fs::write(&path, &file[..file.len() - lost_bytes]).unwrap();
            let outcome = Contents::open(&path).unwrap().print(&mut io::sink());
            assert!(outcome.is_err(), "{format:?} without its last {lost_bytes} bytes");
        }
    }
}

#[test]
fn text_that_looks_like_another_format_stays_text() {
    let dir = tempfile::tempdir().unwrap();
    for text in ["ORCHARD\n", "PAR1\n"] {
        let (path, mut out) = (dir.path().join("a.txt"), Vec::new());
        std::fs::write(&path, text).unwrap();
        Contents::open(&path).unwrap().print(&mut out).unwrap();
        assert_eq!(out, text.as_bytes());
    }
    for text in ["BZh9 is a name\n", "SEQUENCE\n", "Object\n", "x\n", "\0\0\0\x09\0\0\0\x01a"] {
        assert_eq!(print(text.as_bytes()).unwrap(), text.as_bytes());
    }
}
