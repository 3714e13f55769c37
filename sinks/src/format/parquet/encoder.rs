//! Buffers one file's rows, and writes them as row groups.

use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use logweir_orc::Type;
use parking_lot::Mutex;
use parquet::basic::{Compression, LogicalType as Logical, Type as Physical};
use parquet::column::writer::{ColumnCloseResult, get_column_writer};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use rayon::prelude::*;

use super::leaf::Leaf;
use super::shred::Shredder;
use super::{Parquet, ParquetCodec, SCHEMA_KEY, memory, schema};
use crate::BoxError;
use crate::format::ColumnTag;
use crate::format::{Encoder, Field, Rows};

/// Spark 3 fails on a date before 1582 or an `INT96` before 1900 unless it knows the file's
/// calendar. It looks only at this key, and from this version on assumes the Gregorian calendar
/// that we use.
const SPARK_CALENDAR: (&str, &str) = ("org.apache.spark.version", "3.1.0");
const BLOOM_FILTER_FPP: f64 = 0.01;
/// About what the crate keeps of each column's schema, and of each chunk until the footer.
const METADATA_BYTES: usize = 1 << 10;
/// About what the allocator adds to the few small buffers of a column with few rows.
const SLACK_BYTES: usize = 128;
/// Columns are encoded in parallel, in waves that each need at most this much memory.
const WAVE_BYTES_MAX: usize = 32 << 20;

#[derive(Default)]
pub(super) struct ParquetEncoder {
    options: Parquet,
    fields: Vec<Field>,
    tags: Vec<ColumnTag>,
    names_bytes: usize,
    columns: Vec<Shredder>,
    /// Absent until the first row group.
    file: Option<SerializedFileWriter<SharedBuffer>>,
    row_count: usize,
    buffered_bytes: usize,
    /// The size of all earlier row groups before encoding.
    flushed_bytes: u64,
    capacity_bytes: usize,
    leaf_count: usize,
    /// The memory for writing the longest row of any column. A row cannot be split into pages.
    long_row_bytes: usize,
}

/// The bytes that the crate has written and we have not passed on yet. The buffer is shared, so
/// that we can empty it while the crate has a row group open.
#[derive(Clone, Default)]
struct SharedBuffer(Arc<Mutex<Vec<u8>>>);

impl SharedBuffer {
    fn pass_on(&self, out: &mut dyn Write) -> io::Result<()> {
        let bytes = std::mem::take(&mut *self.0.lock());
        out.write_all(&bytes)
    }
}

impl Write for SharedBuffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl ParquetEncoder {
    pub(super) fn new(
        options: Parquet,
        fields: &[Field],
        tags: &[ColumnTag],
    ) -> Result<Self, BoxError> {
        // Parsing the schema's text checks the names, depth and precision of hand-built fields.
        let schema = Type::Struct(fields.to_vec()).to_string();
        schema.parse::<Type>()?;
        let mut next_tags = tags.iter();
        let shredder =
            |field: &Field| Shredder::new(&field.ty, options.timestamps, false, &mut next_tags);
        let columns = fields.iter().map(shredder).collect();
        let (fields, names_bytes) = (fields.to_vec(), schema.len());
        Ok(Self { options, fields, tags: tags.into(), names_bytes, columns, ..Self::default() })
    }

    fn leaves(&mut self) -> Vec<&mut Leaf> {
        let mut leaves = Vec::new();
        for column in &mut self.columns {
            column.collect_leaves(&mut leaves);
        }
        leaves
    }

    fn measure(&mut self) {
        let leaves = self.leaves();
        let (leaf_count, mut used, mut held, mut longest) = (leaves.len(), 0, 0, 0);
        for leaf in leaves {
            let (leaf_used, leaf_held) = leaf.bytes();
            used += leaf_used;
            held += leaf_held;
            longest = longest.max(leaf.long_row_bytes().unwrap_or(0));
        }
        self.buffered_bytes = used;
        self.capacity_bytes = held;
        self.leaf_count = leaf_count;
        self.long_row_bytes = longest;
    }

    /// Encodes the buffered rows, and passes their bytes on as it goes if there is an `out`.
    fn end_row_group(&mut self, mut out: Option<&mut dyn Write>) -> Result<(), BoxError> {
        if self.row_count == 0 {
            return Ok(());
        }
        let (mut file, options) = (self.take_file()?, self.options.clone());
        let (columns, output) = (file.schema_descr().columns().to_vec(), file.inner().clone());
        let mut leaves: Vec<_> = self.leaves().into_iter().zip(&columns).collect();
        let (mut group, mut rest) = (file.next_row_group()?, &mut leaves[..]);
        while !rest.is_empty() {
            let mut bytes = 0;
            let fitting = rest.iter().take_while(|(leaf, _)| {
                bytes += leaf.writing_bytes();
                bytes <= WAVE_BYTES_MAX
            });
            let count = fitting.count().max(1);
            let (wave, later) = rest.split_at_mut(count);
            let chunks = (wave.par_iter_mut())
                .map(|(leaf, column)| options.encode(leaf, column))
                .collect::<Result<Vec<_>, _>>()?;
            for (chunk, summary) in chunks {
                group.append_column(&chunk, summary)?;
            }
            if let Some(out) = &mut out {
                output.pass_on(*out)?;
            }
            rest = later;
        }
        group.close()?;
        self.flushed_bytes += self.buffered_bytes as u64;
        self.file = Some(file);
        self.row_count = 0;
        self.measure();
        Ok(())
    }

    fn take_file(&mut self) -> Result<SerializedFileWriter<SharedBuffer>, BoxError> {
        if let Some(file) = self.file.take() {
            return Ok(file);
        }
        let note = KeyValue::new(SCHEMA_KEY.into(), Type::Struct(self.fields.clone()).to_string());
        let notes = vec![note, KeyValue::new(SPARK_CALENDAR.0.into(), SPARK_CALENDAR.1.to_owned())];
        let properties = WriterProperties::builder().set_key_value_metadata(Some(notes));
        let schema = Arc::new(schema::message(&self.fields, self.options.timestamps, &self.tags)?);
        Ok(SerializedFileWriter::new(
            SharedBuffer::default(),
            schema,
            Arc::new(properties.build()),
        )?)
    }
}

impl Parquet {
    fn encode(
        &self,
        leaf: &mut Leaf,
        column: &ColumnDescPtr,
    ) -> Result<(Bytes, ColumnCloseResult), BoxError> {
        let mut properties = WriterProperties::builder().set_compression(match self.codec {
            ParquetCodec::None => Compression::UNCOMPRESSED,
            ParquetCodec::Gzip => Compression::GZIP(Default::default()),
            ParquetCodec::Snappy | ParquetCodec::Lz4 => Compression::SNAPPY,
            ParquetCodec::Zstd => Compression::ZSTD(Default::default()),
        });
        let is_uuid = column.logical_type_ref() == Some(&Logical::Uuid);
        if column.physical_type() == Physical::INT96 || leaf.has_nan() || is_uuid {
            // A reader that trusted the bounds could skip matching rows. The order of `INT96` is
            // undefined, and bounds leave out NaN, which Spark and DuckDB sort above all numbers.
            // Iceberg's Java library orders UUIDs as signed numbers, and Parquet as bytes.
            properties = properties.set_statistics_enabled(EnabledStatistics::None);
        }
        if leaf.long_row_bytes().is_some() && column.max_rep_level() > 0 {
            // The crate checks a dictionary's size only between rows.
            properties = properties.set_dictionary_enabled(false);
        }
        let path = column.path().string().to_lowercase();
        if self.bloom_filter_columns.iter().any(|name| name.to_lowercase() == path) {
            properties = properties
                .set_bloom_filter_fpp(BLOOM_FILTER_FPP)
                .set_bloom_filter_max_ndv(leaf.level_count().max(1) as u64);
        }
        let mut chunk = TrackedWrite::new(Vec::new());
        let pages = Box::new(SerializedPageWriter::new(&mut chunk));
        let mut writer = get_column_writer(column.clone(), Arc::new(properties.build()), pages);
        leaf.drain_into(&mut writer, column.max_def_level())?;
        let summary = writer.close()?;
        Ok((chunk.into_inner()?.into(), summary))
    }
}

impl Encoder for ParquetEncoder {
    fn append(&mut self, parts: &[Rows<'_>]) -> Result<(), BoxError> {
        if parts.iter().any(|part| part.columns.len() != self.fields.len()) {
            return Err("the rows do not have one column for each field".into());
        }
        if parts.iter().any(|part| memory::starts_row_group(part.events)) {
            // The row group's bytes stay buffered until the next flush.
            self.end_row_group(None)?;
        }
        for (index, (shredder, field)) in self.columns.iter_mut().zip(&self.fields).enumerate() {
            for part in parts {
                shredder
                    .append(&part.columns[index], part.selected)
                    .map_err(|problem| format!("the column `{}` {problem}", field.name))?;
            }
        }
        self.row_count += parts.iter().map(|part| part.selected.len()).sum::<usize>();
        self.measure();
        Ok(())
    }

    fn is_block_full(&self) -> bool {
        self.buffered_bytes >= self.options.row_group_bytes
    }

    fn memory_bytes(&self) -> usize {
        let groups = self.file.as_ref().map_or(0, |file| 1 + file.flushed_row_groups().len());
        let per_leaf =
            size_of::<Shredder>() + size_of::<Field>() + SLACK_BYTES + groups * METADATA_BYTES;
        let output_bytes = self.file.as_ref().map_or(0, |file| file.inner().0.lock().capacity());
        // The crate has copies of the names too, in its schema and in the paths of the columns.
        let names_bytes = self.names_bytes * if self.file.is_some() { 4 } else { 1 };
        let leaves_bytes = self.leaf_count.max(self.fields.len()) * per_leaf;
        self.capacity_bytes + self.long_row_bytes + names_bytes + output_bytes + leaves_bytes
    }

    fn file_bytes(&self) -> u64 {
        let Some(file) = &self.file else { return self.buffered_bytes as u64 };
        let written = file.bytes_written() as u64;
        let shrinkage = (written as f64 / self.flushed_bytes as f64).min(1.0);
        written + (self.buffered_bytes as f64 * shrinkage) as u64
    }

    fn flush_block(&mut self, out: &mut dyn Write) -> Result<(), BoxError> {
        self.end_row_group(Some(&mut *out))?;
        self.file.as_mut().map_or(Ok(()), |file| drain(file, out))
    }

    fn finish(mut self: Box<Self>, out: &mut dyn Write) -> Result<(), BoxError> {
        self.flush_block(out)?;
        let mut file = self.take_file()?;
        file.finish()?;
        drain(&mut file, out)
    }
}

fn drain(
    file: &mut SerializedFileWriter<SharedBuffer>,
    out: &mut dyn Write,
) -> Result<(), BoxError> {
    file.flush()?;
    Ok(file.inner().pass_on(out)?)
}
