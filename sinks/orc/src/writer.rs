//! Buffers rows as an encoded stripe, and hands out bytes only when asked.

use std::io::Write;

use rayon::prelude::*;

use crate::check::check_column;
use crate::encode::{BloomColumns, EncodedColumn, Encoder, Size};
use crate::footer::{Annotations, Footer, MAGIC, total_bytes};
use crate::schema::check_fields;
use crate::{Compression, Error, Field, Rows, Type};

/// Below this many values, waking other threads costs more than it saves.
const PARALLEL_VALUES_MIN: u64 = 32 * 1024;
/// Chunks are gathered into writes of about this size.
const WRITE_BYTES: usize = 1 << 20;

/// Options for a [`Writer`].
#[derive(Clone, Debug)]
pub struct Options {
    /// The codec that compresses the file. The default is zstd.
    pub compression: Compression,
    /// The estimated encoded size, in bytes, at which a stripe is full. The default is 64 MiB.
    pub stripe_bytes: usize,
    /// The rows in a row group, which is the least that a reader can skip. The default is 10,000.
    /// Zero writes no row indexes and no bloom filters.
    pub row_index_stride: u32,
    /// The columns that get a bloom filter for each row group. The default is none.
    ///
    /// A name is that of a top-level field or a dotted path through structs, in any letter case.
    /// A list, map or struct stands for all the columns inside it.
    /// Names that the schema lacks are ignored, since schemas evolve.
    pub bloom_filter_columns: Vec<String>,
    /// The false positive rate of the bloom filters, between 0 and 1. The default is 0.01.
    pub bloom_filter_fpp: f64,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            compression: Compression::default(),
            stripe_bytes: 64 << 20,
            row_index_stride: 10_000,
            bloom_filter_columns: Vec::new(),
            bloom_filter_fpp: 0.01,
        }
    }
}

impl Options {
    /// Fails if an option is out of its range, as [`Writer::new`] would.
    pub fn check(&self) -> Result<(), Error> {
        let Options { row_index_stride: stride, bloom_filter_fpp: fpp, .. } = *self;
        if i32::try_from(stride).is_err() {
            let problem =
                format!("the row index stride is {stride}, but readers take at most {}", i32::MAX);
            return Err(Error::Options(problem));
        }
        if fpp > 0.0 && fpp < 1.0 {
            return Ok(());
        }
        Err(Error::Options(format!(
            "the bloom filters' false positive rate is {fpp}; use one between 0 and 1"
        )))
    }
}

/// Writes one ORC file.
///
/// The writer holds no file: pass the same output to each [`flush_stripe`](Self::flush_stripe) and
/// to [`finish`](Self::finish). The same rows, flushed at the same points, give the same bytes.
pub struct Writer {
    fields: Vec<Field>,
    encoders: Vec<Encoder>,
    footer: Footer,
    compression: Compression,
    row_index_stride: u32,
    stripe_bytes: usize,
    stripe_rows: u64,
    written_bytes: u64,
    /// The size of the open stripe, as of the last append or flush.
    buffered: Size,
    /// Heap held by the schema and the footer, which appends do not change.
    fixed_memory_bytes: usize,
    is_abandoned: bool,
}

impl Writer {
    /// A writer for rows with these top-level fields. It allocates no buffers until rows arrive.
    ///
    /// Fails on an empty struct, on names that are equal ignoring case, on nesting past
    /// [`DEPTH_MAX`](crate::DEPTH_MAX), and on a precision, length or option out of its range.
    pub fn new(fields: &[Field], options: &Options) -> Result<Writer, Error> {
        check_fields(fields, 1).map_err(Error::Schema)?;
        options.check()?;
        let filtered = BloomColumns::new(&options.bloom_filter_columns);
        let encoder =
            |field: &Field| Encoder::new(&field.ty, options, &filtered.within(&field.name));
        let mut writer = Writer {
            fields: fields.to_vec(),
            encoders: fields.iter().map(encoder).collect(),
            footer: Footer::new(options.compression, options.row_index_stride),
            compression: options.compression,
            row_index_stride: options.row_index_stride,
            stripe_bytes: options.stripe_bytes,
            stripe_rows: 0,
            written_bytes: 0,
            buffered: Size::default(),
            fixed_memory_bytes: fields_memory_bytes(fields),
            is_abandoned: false,
        };
        writer.measure();
        Ok(writer)
    }

    /// Adds the selected rows of each part, in order, to the open stripe. It never flushes.
    ///
    /// On an error nothing was added, and the writer can still be used.
    pub fn append(&mut self, parts: &[Rows<'_>]) -> Result<(), Error> {
        if self.is_abandoned {
            return Err(Error::Abandoned);
        }
        let rows: u64 = parts.iter().map(|part| part.selected.len() as u64).sum();
        let is_parallel = self.is_worth_threads(rows);
        self.check(parts, is_parallel)?;

        let group_rows = self.group_rows();
        let first_room = group_rows - self.stripe_rows % group_rows;
        let append = |(index, encoder): (usize, &mut Encoder)| {
            let mut room = first_room;
            for part in parts {
                let mut rest = part.selected;
                while !rest.is_empty() {
                    let fitting = room.min(rest.len() as u64);
                    let (head, tail) = rest.split_at(fitting as usize);
                    encoder.append(&part.columns[index], head);
                    rest = tail;
                    room -= fitting;
                    if room == 0 {
                        encoder.end_group();
                        room = group_rows;
                    }
                }
            }
        };
        if is_parallel {
            // Columns differ widely in cost, so each is a task of its own.
            self.encoders.par_iter_mut().with_max_len(1).enumerate().for_each(append);
        } else {
            self.encoders.iter_mut().enumerate().for_each(append);
        }
        self.stripe_rows += rows;
        self.measure();
        Ok(())
    }

    /// Whether the open stripe has reached [`Options::stripe_bytes`].
    pub fn is_stripe_full(&self) -> bool {
        self.stripe_rows > 0 && self.buffered.encoded >= self.stripe_bytes
    }

    /// The bytes of heap memory that the writer holds now, spare capacity included.
    pub fn memory_bytes(&self) -> usize {
        self.fixed_memory_bytes + self.buffered.memory
    }

    /// The bytes written so far, plus an estimate for the open stripe.
    pub fn file_bytes(&self) -> u64 {
        self.written_bytes + self.buffered.encoded as u64
    }

    /// Writes the open stripe, if it has rows, and frees its buffers.
    ///
    /// After an error the file is incomplete, and every later call fails.
    pub fn flush_stripe(&mut self, out: &mut dyn Write) -> Result<(), Error> {
        if self.is_abandoned {
            return Err(Error::Abandoned);
        }
        if self.stripe_rows == 0 {
            return Ok(());
        }
        let pieces = self.end_stripe();
        self.fixed_memory_bytes = fields_memory_bytes(&self.fields) + self.footer.memory_bytes();
        self.measure();
        self.write(out, pieces)
    }

    /// Writes the open stripe and the footer. Flushing and syncing `out` is up to the caller.
    pub fn finish(self, out: &mut dyn Write) -> Result<(), Error> {
        self.finish_with(&Annotations::default(), out)
    }

    /// Like [`finish`](Self::finish), with what a table format needs, such as Iceberg's field ids.
    pub fn finish_with(
        mut self,
        annotations: &Annotations,
        out: &mut dyn Write,
    ) -> Result<(), Error> {
        if self.is_abandoned {
            return Err(Error::Abandoned);
        }
        let mut pieces = self.end_stripe();
        pieces.extend(self.footer.tail(&self.fields, annotations));
        self.write(out, pieces)
    }

    fn check(&self, parts: &[Rows<'_>], is_parallel: bool) -> Result<(), Error> {
        for Rows { columns, selected } in parts {
            if columns.len() != self.fields.len() {
                let (found, wanted) = (columns.len(), self.fields.len());
                return Err(Error::Rows(format!("{found} columns were given for {wanted} fields")));
            }
            if !selected.is_sorted_by(|earlier, later| earlier < later) {
                return Err(Error::Rows("the selected row numbers do not ascend".into()));
            }
        }
        let find_error = |(index, field): (usize, &Field)| {
            let check =
                |part: &Rows<'_>| check_column(&field.ty, &part.columns[index], part.selected);
            let problem = parts.iter().try_for_each(check).err()?;
            Some(Error::Column { column: field.name.clone(), problem })
        };
        let error = if is_parallel {
            self.fields.par_iter().enumerate().find_map_first(find_error)
        } else {
            self.fields.iter().enumerate().find_map(find_error)
        };
        error.map_or(Ok(()), Err)
    }

    /// Without an index, a stripe is one row group.
    fn group_rows(&self) -> u64 {
        if self.row_index_stride == 0 { u64::MAX } else { self.row_index_stride.into() }
    }

    fn is_worth_threads(&self, rows: u64) -> bool {
        let columns = self.encoders.len() as u64;
        columns > 1 && rows.saturating_mul(columns) >= PARALLEL_VALUES_MIN
    }

    fn measure(&mut self) {
        let own = Size::held_by(&self.encoders);
        self.buffered = self.encoders.iter().fold(own, |size, encoder| size + encoder.size());
    }

    /// The bytes of the open stripe, after the file's header if that is still to be written.
    fn end_stripe(&mut self) -> Vec<Vec<u8>> {
        let rows = std::mem::take(&mut self.stripe_rows);
        if !rows.is_multiple_of(self.group_rows()) {
            for encoder in &mut self.encoders {
                encoder.end_group();
            }
        }
        let mut columns = vec![EncodedColumn::root(rows, self.row_index_stride, self.compression)];
        if self.is_worth_threads(rows) {
            let encoders = self.encoders.par_iter_mut().with_max_len(1);
            columns.par_extend(encoders.flat_map_iter(Encoder::finish));
        } else {
            columns.extend(self.encoders.iter_mut().flat_map(Encoder::finish));
        }
        let header = (!self.footer.has_stripes()).then(|| MAGIC.into());
        header.into_iter().chain(self.footer.add_stripe(rows, columns)).collect()
    }

    fn write(&mut self, out: &mut dyn Write, pieces: Vec<Vec<u8>>) -> Result<(), Error> {
        self.is_abandoned = true;
        let bytes = total_bytes(&pieces);
        let mut gathered = Vec::with_capacity(bytes.min(WRITE_BYTES as u64) as usize);
        for piece in pieces {
            if gathered.len() + piece.len() > WRITE_BYTES {
                out.write_all(&gathered)?;
                gathered.clear();
            }
            gathered.extend_from_slice(&piece);
        }
        out.write_all(&gathered)?;
        self.written_bytes += bytes;
        self.is_abandoned = false;
        Ok(())
    }
}

impl std::fmt::Debug for Writer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Writer")
            .field("stripe_rows", &self.stripe_rows)
            .field("written_bytes", &self.written_bytes)
            .finish_non_exhaustive()
    }
}

fn fields_memory_bytes(fields: &[Field]) -> usize {
    let held = |field: &Field| size_of::<Field>() + field.name.len() + type_memory_bytes(&field.ty);
    fields.iter().map(held).sum()
}

fn type_memory_bytes(ty: &Type) -> usize {
    let boxed = |ty: &Type| size_of::<Type>() + type_memory_bytes(ty);
    match ty {
        Type::List(item) => boxed(item),
        Type::Map(key, value) => boxed(key) + boxed(value),
        Type::Struct(fields) => fields_memory_bytes(fields),
        _ => 0,
    }
}
