//! Buffers one leaf column's levels and values, and passes them to the `parquet` crate.

use std::mem::take;
use std::ops::Range;

use bytes::Bytes;
use logweir_orc::{Timestamp, Type, Values};
use parquet::column::writer::{ColumnWriter, ColumnWriterImpl};
use parquet::data_type::{ByteArray, DataType, Int96};
use parquet::errors::Result as ParquetResult;

use super::memory::{PAGE_BYTES, page_work_bytes};
use super::schema::{EPOCH_JULIAN_DAY, SECONDS_PER_DAY, decimal_bytes};
use super::shred::{Levels, MISMATCH, span};
use crate::common::time::NANOS_PER_SECOND;
use crate::format::TimeUnit;

const BATCH_LEVELS: usize = 4096;
/// From Julian day 0, in 4714 BC, to where the 64-bit microseconds of Spark and DuckDB end.
const TIMESTAMP_SECONDS: Range<i64> = -EPOCH_JULIAN_DAY * SECONDS_PER_DAY..i64::MAX / 1_000_000;
const TOO_FINE: &str = "holds a time with digits below the microsecond; \
    cut them off first, or write `INT96`, which is `TimeUnit::Nanos`";

pub(super) struct Leaf {
    ty: Type,
    time_unit: TimeUnit,
    definitions: Vec<u8>,
    /// Absent outside collections.
    repetitions: Option<Vec<u8>>,
    /// Fixed-width values as little-endian bytes, decimals as big-endian, and text as it is.
    data: Vec<u8>,
    /// For text and binary.
    lengths: Vec<u32>,
    /// The memory that the crate will need for the latest row, and the most for any earlier row.
    row_work_bytes: usize,
    row_work_bytes_max: usize,
}

/// Grows a buffer by a quarter. The files of similar partitions grow in step, so doubling could
/// take all of them from within the memory budget to twice the budget at once.
#[inline]
fn reserve(buffer: &mut Vec<u8>, bytes: usize) {
    if buffer.capacity() - buffer.len() < bytes {
        buffer.reserve_exact(bytes.max(buffer.len() / 4));
    }
}

impl Leaf {
    pub(super) fn new(ty: &Type, time_unit: TimeUnit, is_repeated: bool) -> Self {
        Self {
            ty: ty.clone(),
            time_unit,
            definitions: Vec::new(),
            repetitions: is_repeated.then(Vec::new),
            data: Vec::new(),
            lengths: Vec::new(),
            row_work_bytes: 0,
            row_work_bytes_max: 0,
        }
    }

    /// The bytes in use, and the bytes allocated.
    pub(super) fn bytes(&self) -> (usize, usize) {
        let buffers = [&self.definitions, &self.data].into_iter().chain(&self.repetitions);
        let lengths = (4 * self.lengths.len(), 4 * self.lengths.capacity());
        buffers.fold(lengths, |(used, held), bytes| (used + bytes.len(), held + bytes.capacity()))
    }

    pub(super) fn level_count(&self) -> usize {
        self.definitions.len()
    }

    pub(super) fn has_nan(&self) -> bool {
        match self.ty {
            Type::Float => each(&self.data, f32::from_le_bytes).any(f32::is_nan),
            Type::Double => each(&self.data, f64::from_le_bytes).any(f64::is_nan),
            _ => false,
        }
    }

    /// The memory for writing the longest row, if that row is longer than a page.
    pub(super) fn long_row_bytes(&self) -> Option<usize> {
        let bytes = self.row_work_bytes_max.max(self.row_work_bytes);
        (bytes > page_work_bytes(0, PAGE_BYTES, 0)).then_some(bytes)
    }

    /// About the memory for writing the leaf, besides its own buffers.
    pub(super) fn writing_bytes(&self) -> usize {
        let page_bytes = self.data.len().min(PAGE_BYTES);
        self.long_row_bytes().unwrap_or(page_work_bytes(0, page_bytes, 0))
    }

    #[inline]
    pub(super) fn push_levels(&mut self, at: Levels) {
        if at.repetition == 0 {
            self.row_work_bytes_max = self.row_work_bytes_max.max(take(&mut self.row_work_bytes));
        }
        self.row_work_bytes += page_work_bytes(1, 0, 0);
        self.definitions.push(at.definition);
        if let Some(repetitions) = &mut self.repetitions {
            repetitions.push(at.repetition);
        }
    }

    #[inline]
    pub(super) fn push_value(&mut self, values: &Values, row: usize) -> Result<(), String> {
        let (start, data) = (self.data.len(), &mut self.data);
        reserve(data, size_of::<i128>());
        let fits = match (&self.ty, values) {
            (Type::Boolean, Values::Boolean(slots)) => {
                data.push(slots[row].into());
                true
            }
            (Type::Byte | Type::Short | Type::Int | Type::Date, Values::Integer(slots)) => {
                data.extend((slots[row] as i32).to_le_bytes());
                match self.ty {
                    Type::Byte => i8::try_from(slots[row]).is_ok(),
                    Type::Short => i16::try_from(slots[row]).is_ok(),
                    _ => i32::try_from(slots[row]).is_ok(),
                }
            }
            (Type::Long, Values::Integer(slots)) => {
                data.extend(slots[row].to_le_bytes());
                true
            }
            (Type::Int, Values::Decimal(slots)) => {
                data.extend((slots[row] as i32).to_le_bytes());
                i32::try_from(slots[row]).is_ok()
            }
            (Type::Long, Values::Decimal(slots)) => {
                data.extend((slots[row] as i64).to_le_bytes());
                i64::try_from(slots[row]).is_ok()
            }
            (Type::Float, Values::Float(slots)) => {
                data.extend((slots[row] as f32).to_le_bytes());
                (slots[row] as f32).is_finite() || !slots[row].is_finite()
            }
            (Type::Double, Values::Float(slots)) => {
                data.extend(slots[row].to_le_bytes());
                true
            }
            (&Type::Decimal { precision, .. }, Values::Decimal(slots)) => {
                data.extend_from_slice(&slots[row].to_be_bytes()[16 - decimal_bytes(precision)..]);
                slots[row].unsigned_abs() < 10u128.pow(precision.into())
            }
            (Type::Timestamp | Type::TimestampInstant, Values::Timestamp(slots)) => {
                let Timestamp { seconds, nanos } = slots[row];
                match self.time_unit {
                    TimeUnit::Micros if nanos % 1000 != 0 => return Err(TOO_FINE.into()),
                    TimeUnit::Micros => {
                        let whole = seconds.saturating_mul(1_000_000);
                        data.extend(whole.saturating_add((nanos / 1000).into()).to_le_bytes());
                    }
                    TimeUnit::Nanos => {
                        let day = seconds.div_euclid(SECONDS_PER_DAY) + EPOCH_JULIAN_DAY;
                        let into_day = seconds.rem_euclid(SECONDS_PER_DAY) * NANOS_PER_SECOND;
                        data.extend((into_day + i64::from(nanos)).to_le_bytes());
                        data.extend((day as u32).to_le_bytes());
                    }
                }
                TIMESTAMP_SECONDS.contains(&seconds) && i64::from(nanos) < NANOS_PER_SECOND
            }
            (
                Type::String | Type::Char(_) | Type::Varchar(_) | Type::Binary,
                Values::Bytes { ends, data: all },
            ) => {
                let bytes = &all[span(ends, row)];
                reserve(data, bytes.len());
                data.extend_from_slice(bytes);
                self.lengths.push(bytes.len() as u32);
                match self.ty {
                    Type::Char(length) | Type::Varchar(length) => str::from_utf8(bytes)
                        .is_ok_and(|text| text.chars().count() <= length as usize),
                    Type::String => str::from_utf8(bytes).is_ok(),
                    _ => true,
                }
            }
            _ => return Err(MISMATCH.into()),
        };
        let has_handle = matches!(values, Values::Bytes { .. } | Values::Decimal(_));
        self.row_work_bytes += page_work_bytes(0, self.data.len() - start, has_handle.into());
        if fits { Ok(()) } else { Err(format!("holds a value that does not fit {}", self.ty)) }
    }

    /// Writes and frees all that is buffered. `defined` is the definition level of a non-null
    /// value.
    pub(super) fn drain_into(
        &mut self,
        writer: &mut ColumnWriter<'_>,
        defined: i16,
    ) -> ParquetResult<()> {
        self.row_work_bytes = 0;
        self.row_work_bytes_max = 0;
        let levels = Batches {
            definitions: take(&mut self.definitions),
            repetitions: self.repetitions.as_mut().map(take),
            defined,
        };
        let (data, lengths) = (Bytes::from(take(&mut self.data)), take(&mut self.lengths));
        let mut rest = data.clone();
        let mut next = |length: usize| ByteArray::from(rest.split_to(length));
        use ColumnWriter::*;
        match writer {
            BoolColumnWriter(out) => levels.write(out, each(&data, |[b]| b != 0)),
            Int32ColumnWriter(out) => levels.write(out, each(&data, i32::from_le_bytes)),
            Int64ColumnWriter(out) => levels.write(out, each(&data, i64::from_le_bytes)),
            Int96ColumnWriter(out) => levels.write(out, each(&data, int96)),
            FloatColumnWriter(out) => levels.write(out, each(&data, f32::from_le_bytes)),
            DoubleColumnWriter(out) => levels.write(out, each(&data, f64::from_le_bytes)),
            ByteArrayColumnWriter(out) => {
                levels.write(out, lengths.iter().map(|length| next(*length as usize)))
            }
            FixedLenByteArrayColumnWriter(out) => {
                let width = out.get_descriptor().type_length() as usize;
                levels.write(out, (0..data.len() / width).map(|_| next(width).into()))
            }
        }
    }
}

fn each<const N: usize, T>(data: &[u8], read: fn([u8; N]) -> T) -> impl Iterator<Item = T> {
    data.as_chunks().0.iter().map(move |bytes| read(*bytes))
}

fn int96(bytes: [u8; 12]) -> Int96 {
    let (words, mut value) = (bytes.as_chunks().0, Int96::new());
    let [low, high, day] = [0, 1, 2].map(|word| u32::from_le_bytes(words[word]));
    value.set_data(low, high, day);
    value
}

/// Passes a leaf to the crate in batches, since the crate's form of levels and values is larger.
struct Batches {
    definitions: Vec<u8>,
    repetitions: Option<Vec<u8>>,
    defined: i16,
}

impl Batches {
    fn write<T: DataType>(
        &self,
        writer: &mut ColumnWriterImpl<'_, T>,
        mut values: impl Iterator<Item = T::T>,
    ) -> ParquetResult<()> {
        let mut start = 0;
        while start < self.definitions.len() {
            let mut end = self.definitions.len().min(start + BATCH_LEVELS);
            if let Some(repetitions) = &self.repetitions {
                // A batch must end with a row.
                end += repetitions[end..].iter().take_while(|level| **level > 0).count();
            }
            let widen = |levels: &[u8]| -> Vec<i16> {
                levels[start..end].iter().map(|level| i16::from(*level)).collect()
            };
            let (definitions, repetitions) =
                (widen(&self.definitions), self.repetitions.as_deref().map(widen));
            let count = definitions.iter().filter(|level| **level == self.defined).count();
            let batch: Vec<_> = values.by_ref().take(count).collect();
            writer.write_batch(&batch, Some(&definitions), repetitions.as_deref())?;
            start = end;
        }
        Ok(())
    }
}
