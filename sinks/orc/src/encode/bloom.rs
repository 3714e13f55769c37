//! Bloom filters, one for each row group, hashed as the Java and C++ readers probe them.
//!
//! All filters of a column have one size, because Java's tools merge them.

use std::f64::consts::LN_2;

use orc_rust::proto::{self, stream::Kind};
use prost::Message;

use super::{EncodedColumn, Size, Stream};
use crate::column::{pad_into, pick, span};
use crate::statistics::decimal_text;
use crate::{Options, Type, Values};

/// The two maxima bound the cost of a huge stride or a tiny false positive rate.
const BITS_MAX: f64 = (1 << 26) as f64;
const HASHES_MAX: f64 = 32.0;
/// Says that text is hashed as UTF-8 and times in UTC. Readers ignore filters without it.
const BLOOM_ENCODING: u32 = 1;

/// Which columns at or below one node of the schema get filters: the rest of each dotted name, in
/// lower case, or `None` for all of them.
pub(crate) struct BloomColumns(Option<Vec<String>>);

impl BloomColumns {
    pub fn new(names: &[String]) -> BloomColumns {
        BloomColumns(Some(names.iter().map(|name| name.to_lowercase()).collect()))
    }

    pub fn is_all(&self) -> bool {
        self.0.is_none()
    }

    /// The selection within one field of a struct. The field's own name may have dots.
    pub fn within(&self, field: &str) -> BloomColumns {
        let Some(names) = self.0.as_ref().filter(|names| !names.is_empty()) else {
            return BloomColumns(self.0.clone());
        };
        let field = field.to_lowercase();
        let below = names.iter().filter_map(|name| name.strip_prefix(&field)?.strip_prefix('.'));
        BloomColumns((!names.contains(&field)).then(|| below.map(String::from).collect()))
    }
}

pub(super) struct BloomEncoder {
    ty: Type,
    filter: Filter,
    /// An encoded `BloomFilterIndex`. Repeated fields concatenate, so it grows group by group.
    stream: Stream,
}

impl BloomEncoder {
    /// `None` for a type that readers never probe.
    pub fn new(ty: &Type, options: &Options) -> Option<BloomEncoder> {
        if matches!(ty, Type::Boolean | Type::List(_) | Type::Map(..) | Type::Struct(_)) {
            return None;
        }
        let values = f64::from(options.row_index_stride);
        let bits = (-values * options.bloom_filter_fpp.ln() / (LN_2 * LN_2)).clamp(1.0, BITS_MAX);
        let filter = Filter {
            bit_count: (bits as u32).next_multiple_of(u64::BITS),
            hashes: (bits / values * LN_2).round().clamp(1.0, HASHES_MAX) as i32,
            bits: Vec::new(),
        };
        Some(BloomEncoder { ty: ty.clone(), filter, stream: Stream::new(options.compression) })
    }

    pub fn append(&mut self, values: &Values, rows: &[u32]) {
        let filter = &mut self.filter;
        filter.allocate();
        match (&self.ty, values) {
            (_, Values::Integer(slots)) => {
                for value in pick(slots, rows) {
                    filter.add(hash_integer(value));
                }
            }
            (_, Values::Timestamp(slots)) => {
                for value in pick(slots, rows) {
                    filter.add(hash_integer(value.millis()));
                }
            }
            (Type::Float, Values::Float(slots)) => {
                for value in pick(slots, rows) {
                    filter.add_float((value as f32).into());
                }
            }
            (_, Values::Float(slots)) => {
                for value in pick(slots, rows) {
                    filter.add_float(value);
                }
            }
            (Type::Decimal { scale, .. }, Values::Decimal(slots)) => {
                for value in pick(slots, rows) {
                    filter.add(hash_bytes(decimal_text(value, *scale).as_bytes()));
                }
            }
            (Type::Char(length), Values::Bytes { ends, data }) => {
                let mut padded = Vec::new();
                for &row in rows {
                    pad_into(&mut padded, &data[span(ends, row)], *length);
                    filter.add(hash_bytes(&padded));
                }
            }
            (_, Values::Bytes { ends, data }) => {
                for &row in rows {
                    filter.add(hash_bytes(&data[span(ends, row)]));
                }
            }
            _ => unreachable!("the batch was checked against the schema"),
        }
    }

    pub fn end_group(&mut self) {
        let filter = proto::BloomFilter {
            num_hash_functions: Some(self.filter.hashes as u32),
            bitset: Vec::new(),
            utf8bitset: Some(std::mem::take(&mut self.filter.bits)),
        };
        self.stream.write(&proto::BloomFilterIndex { bloom_filter: vec![filter] }.encode_to_vec());
    }

    pub fn size(&self) -> Size {
        let boxed = Size { memory: size_of::<BloomEncoder>(), encoded: 0 };
        self.stream.size() + Size::held_by(&self.filter.bits) + boxed
    }

    pub fn finish(&mut self, column: &mut EncodedColumn) {
        column.encoding.bloom_encoding = Some(BLOOM_ENCODING);
        column.indexes.push((Kind::BloomFilterUtf8, self.stream.finish()));
    }
}

struct Filter {
    bit_count: u32,
    hashes: i32,
    /// Empty until the row group's first append, which may have no values.
    bits: Vec<u8>,
}

impl Filter {
    fn allocate(&mut self) {
        self.bits.resize(self.bit_count as usize / 8, 0);
    }

    fn add(&mut self, hash: u64) {
        let (low, high) = (hash as i32, (hash >> 32) as i32);
        for round in 1..=self.hashes {
            let mixed = low.wrapping_add(round.wrapping_mul(high));
            let bit = mixed.max(!mixed) as u32 % self.bit_count;
            self.bits[bit as usize / 8] |= 1 << (bit % 8);
        }
    }

    /// Values that SQL holds equal must match: both zeros, and every NaN.
    fn add_float(&mut self, value: f64) {
        const JAVA_NAN: u64 = 0x7ff8 << 48;
        let bits = if value.is_nan() { JAVA_NAN } else { value.to_bits() };
        self.add(hash_integer(bits as i64));
        if value == 0.0 {
            self.add(hash_integer((-value).to_bits() as i64));
        }
    }
}

/// Thomas Wang's 64-bit mix, but with the signed shifts that ORC's readers use.
fn hash_integer(value: i64) -> u64 {
    let start = (!value).wrapping_add(value << 21);
    let steps = [(24, 265), (14, 21), (28, (1 << 31) + 1)];
    steps.iter().fold(start, |key, &(shift, factor)| (key ^ key >> shift).wrapping_mul(factor))
        as u64
}

/// Hive's one-lane variant of Murmur3, with its seed.
fn hash_bytes(bytes: &[u8]) -> u64 {
    let scramble = |word: [u8; 8]| {
        let word = u64::from_le_bytes(word).wrapping_mul(0x87c3_7b91_1142_53d5);
        word.rotate_left(31).wrapping_mul(0x4cf5_ad43_2745_937f)
    };
    let (words, tail) = bytes.as_chunks();
    let mut hash = words.iter().fold(104_729, |hash: u64, &word| {
        (hash ^ scramble(word)).rotate_left(27).wrapping_mul(5).wrapping_add(0x52dc_e729)
    });
    let mut last = [0; 8];
    last[..tail.len()].copy_from_slice(tail);
    hash ^= scramble(last) ^ bytes.len() as u64;
    for factor in [0xff51_afd7_ed55_8ccd, 0xc4ce_b9fe_1a85_ec53] {
        hash = (hash ^ hash >> 33).wrapping_mul(factor);
    }
    hash ^ hash >> 33
}
