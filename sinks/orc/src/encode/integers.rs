//! Integer run-length encoding, version 2.
//!
//! Values are taken 512 at a time, the longest run. Long repeats are cut out, and each piece
//! becomes the smallest of a delta, a patched-base and a direct run. If the codec has entropy
//! coding, widths are aligned to bytes and short repeats stay in, since aligned values compress
//! better.

use super::Size;
use super::index::StreamPosition;
use super::packing::{aligned_width, bits, pack, tight_width, width_code, write_varint, zigzag};
use super::stream::Stream;
use crate::Compression;

const RUN_MAX: usize = 512;
/// An upper bound on the encoded bytes of a value, however a run is split.
const VALUE_BYTES_MAX: usize = 12;
const DIRECT: u8 = 1;
const PATCHED_BASE: u8 = 2;
const DELTA: u8 = 3;
/// A patch list holds 31 entries, of which gaps over 255 can take two.
const PATCHES_MAX: usize = 29;
const GAP_BITS: u32 = 8;

pub(super) struct IntegerEncoder {
    format: RunFormat,
    pending: Vec<i64>,
    stream: Stream,
}

impl IntegerEncoder {
    /// For a type whose largest value is `type_max`.
    pub fn signed(compression: Compression, type_max: i64) -> IntegerEncoder {
        let is_aligned = compression.has_entropy_coding();
        IntegerEncoder {
            format: RunFormat { is_signed: true, is_aligned, range_max: type_max as u64 },
            pending: Vec::new(),
            stream: Stream::new(compression),
        }
    }

    /// For values that are never negative.
    pub fn unsigned(compression: Compression) -> IntegerEncoder {
        let mut encoder = IntegerEncoder::signed(compression, i64::MAX);
        encoder.format.is_signed = false;
        encoder
    }

    #[inline]
    pub fn push(&mut self, value: i64) {
        self.pending.push(value);
        if self.pending.len() == RUN_MAX {
            self.encode_pending();
        }
    }

    fn encode_pending(&mut self) {
        if self.pending.is_empty() {
            return;
        }
        let out = self.stream.room((self.pending.len() + 1) * VALUE_BYTES_MAX);
        self.format.write_runs(out, &self.pending);
        self.pending.clear();
    }

    /// Ends the run. Java reads only one run's worth of bytes past a row group's end, which the
    /// pending values could exceed once they are split into several.
    pub fn mark(&mut self) -> StreamPosition {
        self.encode_pending();
        StreamPosition { values: Some(0), ..self.stream.mark() }
    }

    pub fn size(&self) -> Size {
        let pending = Size { encoded: self.pending.len(), ..Size::held_by(&self.pending) };
        self.stream.size() + pending
    }

    pub fn finish(&mut self) -> Vec<Vec<u8>> {
        self.encode_pending();
        self.pending = Vec::new();
        self.stream.finish()
    }
}

#[derive(Clone, Copy)]
struct RunFormat {
    is_signed: bool,
    is_aligned: bool,
    /// Readers may add deltas and bases in the column's own type, so differences must fit it.
    range_max: u64,
}

/// A patched-base run: each value minus `base`. The few that overflow `width` go into a patch list.
struct PatchedRun {
    base: i64,
    width: u32,
    patch_width: u32,
    cost_bits: usize,
}

impl RunFormat {
    fn write_runs(self, out: &mut Vec<u8>, values: &[i64]) {
        let repeat_min = if self.is_aligned { 64 } else { 16 };
        // Any repeat that is long enough covers a whole window of half that length.
        let window = repeat_min / 2;
        let (mut written, mut at) = (0, 0);
        while at + window <= values.len() {
            let value = values[at];
            let is_same = |other: &&i64| **other == value;
            let end = at + values[at..].iter().take_while(is_same).count();
            if end - at >= window {
                let start = at - values[written..at].iter().rev().take_while(is_same).count();
                if end - start >= repeat_min {
                    self.write_run(out, &values[written..start]);
                    self.write_repeat(out, value, end - start);
                    written = end;
                }
            }
            at = end.max(at + window);
        }
        self.write_run(out, &values[written..]);
    }

    fn write_run(self, out: &mut Vec<u8>, values: &[i64]) {
        let Some(&first) = values.first() else { return };
        let (min, max) = values
            .iter()
            .fold((first, first), |(min, max), &value| (min.min(value), max.max(value)));
        if min == max {
            return self.write_repeat(out, first, values.len());
        }
        let width = self.width(self.stored(min) | self.stored(max));
        if values.len() > 3 && max.abs_diff(min) <= self.range_max {
            let direct_bits = values.len() * width as usize;
            let step_width = self.step_width(values);
            if step_width == Some(0) {
                return self.write_delta(out, values, 0);
            }
            let patched = self.plan_patched(values, min, max);
            let patched = patched.filter(|plan| plan.cost_bits < direct_bits);
            let best_bits = patched.as_ref().map_or(direct_bits, |plan| plan.cost_bits);
            if let Some(step_width) = step_width
                && values.len() * step_width as usize + width as usize <= best_bits
            {
                return self.write_delta(out, values, step_width);
            }
            if let Some(plan) = patched {
                return write_patched(out, values, &plan);
            }
        }
        write_header(out, DIRECT, width_code(width), values.len());
        pack(out, width, values.iter().map(|&value| self.stored(value)));
    }

    fn write_repeat(self, out: &mut Vec<u8>, value: i64, count: usize) {
        let stored = self.stored(value);
        match count {
            0 => {}
            1..=2 => {
                let width = self.width(stored);
                write_header(out, DIRECT, width_code(width), count);
                pack(out, width, std::iter::repeat_n(stored, count));
            }
            3..=10 => {
                let bytes = bits(stored).div_ceil(8).max(1) as usize;
                out.push(((bytes - 1) << 3 | (count - 3)) as u8);
                out.extend_from_slice(&stored.to_be_bytes()[8 - bytes..]);
            }
            _ => {
                write_header(out, DELTA, 0, count);
                write_varint(out, stored);
                write_varint(out, 0);
            }
        }
    }

    /// The width of the steps between sorted values, or zero if all steps are equal.
    fn step_width(self, values: &[i64]) -> Option<u32> {
        if !values.is_sorted() && !values.iter().rev().is_sorted() {
            return None;
        }
        let steps = values.windows(2).map(|pair| pair[0].abs_diff(pair[1]));
        let (any, all) = steps.fold((0, u64::MAX), |(any, all), step| (any | step, all & step));
        // The code for one bit means equal steps here, so two is the narrowest width.
        Some(if any == all { 0 } else { self.width(any).max(2) })
    }

    fn write_delta(self, out: &mut Vec<u8>, values: &[i64], step_width: u32) {
        // The first step gives the direction, so it must not be zero.
        let ties = values[1..].iter().take_while(|&&value| value == values[0]).count();
        self.write_repeat(out, values[0], ties);
        let values = &values[ties..];
        if values.len() < 3 {
            return self.write_run(out, values);
        }
        write_header(out, DELTA, width_code(step_width), values.len());
        write_varint(out, self.stored(values[0]));
        write_varint(out, zigzag(values[1] - values[0]));
        if step_width > 0 {
            pack(out, step_width, values[1..].windows(2).map(|pair| pair[0].abs_diff(pair[1])));
        }
    }

    fn plan_patched(self, values: &[i64], min: i64, max: i64) -> Option<PatchedRun> {
        let range_bits = bits(max.abs_diff(min));
        // The base needs a sign bit, and a patch shares 64 bits with its gap.
        if min == i64::MIN || range_bits > u64::BITS - GAP_BITS {
            return None;
        }
        // A base that moves with each run would give equal values different bytes.
        let base =
            if self.is_aligned && min > 0 && bits(max as u64) == range_bits { 0 } else { min };
        let plan = |width: u32, patches: usize| {
            let patch_width = tight_width(range_bits.saturating_sub(width));
            // Patches hardly compress, so they count double if the codec has entropy coding.
            let entry_bits = tight_width(patch_width + GAP_BITS) << u32::from(self.is_aligned);
            let cost_bits = values.len() * width as usize
                + patches.max(1) * entry_bits as usize
                + 8 * (2 + base_bytes(base));
            PatchedRun { base, width, patch_width, cost_bits }
        };
        let mut best = plan(self.round(range_bits), 0);
        for bits in (1..range_bits).rev().filter(|&bits| self.round(bits) == bits) {
            let overflows = |value: &&i64| value.wrapping_sub(base) as u64 >> bits != 0;
            let patches = values.iter().filter(overflows).count();
            if patches > PATCHES_MAX {
                break;
            }
            let narrower = plan(bits, patches);
            if narrower.cost_bits < best.cost_bits {
                best = narrower;
            }
        }
        Some(best)
    }

    #[inline]
    fn stored(self, value: i64) -> u64 {
        if self.is_signed { zigzag(value) } else { value as u64 }
    }

    fn width(self, largest: u64) -> u32 {
        self.round(bits(largest))
    }

    fn round(self, bits: u32) -> u32 {
        if self.is_aligned { aligned_width(bits) } else { tight_width(bits) }
    }
}

fn write_header(out: &mut Vec<u8>, encoding: u8, width_code: u8, count: usize) {
    let [high, low] = (count as u16 - 1).to_be_bytes();
    out.extend_from_slice(&[encoding << 6 | width_code << 1 | high, low]);
}

/// The base is stored as a sign bit and a magnitude.
fn base_bytes(base: i64) -> usize {
    bits(base.unsigned_abs()) as usize / 8 + 1
}

fn write_patched(out: &mut Vec<u8>, values: &[i64], plan: &PatchedRun) {
    let PatchedRun { base, width, patch_width, .. } = *plan;
    let offsets = values.iter().map(|value| value.wrapping_sub(base) as u64);

    let mut entries = [0; PATCHES_MAX + 2];
    let (mut count, mut previous) = (0, 0);
    for (index, offset) in offsets.clone().enumerate().filter(|(_, offset)| offset >> width != 0) {
        let mut gap = (index - previous) as u64;
        while gap > 255 {
            entries[count] = 255 << patch_width;
            count += 1;
            gap -= 255;
        }
        entries[count] = gap << patch_width | offset >> width;
        count += 1;
        previous = index;
    }
    // Readers need at least one entry. A zero entry leaves the first value as it is.
    let entries = &entries[..count.max(1)];

    let bytes = base_bytes(base);
    let signed_base = base.unsigned_abs() | u64::from(base < 0) << (bytes * 8 - 1);
    write_header(out, PATCHED_BASE, width_code(width), values.len());
    out.push((bytes as u8 - 1) << 5 | width_code(patch_width));
    out.push((GAP_BITS as u8 - 1) << 5 | entries.len() as u8);
    out.extend_from_slice(&signed_base.to_be_bytes()[8 - bytes..]);
    pack(out, width, offsets.map(|offset| offset & ((1 << width) - 1)));
    pack(out, tight_width(patch_width + GAP_BITS), entries.iter().copied());
}
