//! Reads and checks the end of a file before orc-rust sees it.
//!
//! orc-rust trusts the footer. A wild length would have it allocate without bound, and a cycle of
//! types would overflow its stack, and neither can be caught afterwards.

use std::io::{self, Chain, Cursor, Read, Take};

use bytes::Bytes;
use orc_rust::proto::{self, CompressionKind, r#type::Kind};
use orc_rust::reader::ChunkReader;
use prost::Message;

use super::unreadable;
use crate::footer::MAGIC;
use crate::schema::QuotedName;
use crate::{DEPTH_MAX, Error};

/// A chunk header has 23 bits for the length.
const BLOCK_BYTES_MAX: u64 = 1 << 23;
/// orc-rust sets aside eight bytes for each entry before it reads any.
const DICTIONARY_ENTRIES_MAX: u32 = 1 << 28;

pub(super) struct Tail {
    postscript: proto::PostScript,
    pub stripes: Vec<proto::StripeInformation>,
    /// The root type, as a type string.
    pub schema: String,
    types: Vec<proto::Type>,
}

/// A file whose postscript is replaced by `ending`.
pub(super) struct AmendedFile<R> {
    file: R,
    kept_bytes: u64,
    ending: Vec<u8>,
}

impl<R: ChunkReader> ChunkReader for AmendedFile<R> {
    type T = Chain<Take<R::T>, Cursor<Vec<u8>>>;

    fn len(&self) -> u64 {
        self.kept_bytes + self.ending.len() as u64
    }

    fn get_read(&self, offset: u64) -> io::Result<Self::T> {
        let start = offset.min(self.kept_bytes);
        let mut ending = Cursor::new(self.ending.clone());
        ending.set_position(offset - start);
        Ok(self.file.get_read(start)?.take(self.kept_bytes - start).chain(ending))
    }
}

impl Tail {
    /// `fetch` returns the bytes at an offset. It is asked only for ranges within `file_bytes`.
    pub fn read(
        file_bytes: u64,
        fetch: impl Fn(u64, u64) -> io::Result<Bytes>,
    ) -> Result<Tail, Error> {
        let (postscript, footer, end) = read_footer(file_bytes, &fetch)?;
        let end = end.checked_sub(postscript.metadata_length()).ok_or_else(no_footer)?;
        decompress(&postscript, &fetch(end, postscript.metadata_length())?)?;

        for stripe in &footer.stripes {
            let lengths = [stripe.index_length(), stripe.data_length(), stripe.footer_length()];
            if lengths.into_iter().fold(stripe.offset(), u64::saturating_add) > end {
                return Err(unreadable("a stripe lies outside the file"));
            }
        }
        let schema = type_string(&footer.types, &mut 0, 0)?;
        Ok(Tail { postscript, stripes: footer.stripes, schema, types: footer.types })
    }

    /// Checks that orc-rust can safely read the file, and returns it with a postscript that it
    /// accepts.
    pub fn validate<R: ChunkReader>(mut self, file: R) -> Result<AmendedFile<R>, Error> {
        check_types(&self.types, &self.schema)?;
        self.check_stripes(&file)?;
        // Files from before there were stripe statistics leave out their length. orc-rust wants it.
        self.postscript.metadata_length.get_or_insert(0);
        let mut ending = self.postscript.encode_to_vec();
        ending.push(ending.len().try_into().map_err(|_| no_footer())?);
        let last = file.len() - 1;
        Ok(AmendedFile { kept_bytes: last - u64::from(file.get_bytes(last, 1)?[0]), file, ending })
    }

    /// Checks the sizes in each stripe's footer, by which orc-rust allocates.
    fn check_stripes(&self, file: &impl ChunkReader) -> Result<(), Error> {
        for stripe in &self.stripes {
            let stream_bytes = stripe.index_length() + stripe.data_length();
            let footer = file.get_bytes(stripe.offset() + stream_bytes, stripe.footer_length())?;
            let footer = decompress(&self.postscript, &footer)?;
            let footer = proto::StripeFooter::decode(&*footer).map_err(unreadable)?;
            let lengths = footer.streams.iter().map(proto::Stream::length);
            if lengths.fold(0, u64::saturating_add) > stream_bytes {
                return Err(unreadable("a stream lies outside its stripe"));
            }
            let entries = footer.columns.iter().map(|column| column.dictionary_size());
            if entries.max().is_some_and(|entries| entries > DICTIONARY_ENTRIES_MAX) {
                return Err(unreadable("a dictionary is too large"));
            }
        }
        Ok(())
    }
}

/// Refuses valid files that cannot be read as a table, with a message that says why.
pub(super) fn check_types(types: &[proto::Type], schema: &str) -> Result<(), Error> {
    if types.first().is_none_or(|root| root.kind() != Kind::Struct) {
        return Err(unreadable(format!(
            "it holds bare values of type {schema}, and only rows with named columns are supported"
        )));
    }
    if types.iter().any(|ty| ty.kind() == Kind::Decimal && ty.precision() == 0) {
        return Err(unreadable(
            "it has decimals of Hive 0.11 or 0.12, which state no precision and no scale; \
             write it again with a later Hive",
        ));
    }
    Ok(())
}

/// The postscript, the footer and the offset at which the footer starts.
pub(super) fn read_footer(
    mut end: u64,
    fetch: impl Fn(u64, u64) -> io::Result<Bytes>,
) -> Result<(proto::PostScript, proto::Footer, u64), Error> {
    let mut take_last = |length: u64| {
        end = end.checked_sub(length).ok_or_else(no_footer)?;
        Ok::<_, Error>(fetch(end, length)?)
    };
    let postscript_bytes = take_last(1)?[0];
    let postscript =
        proto::PostScript::decode(take_last(postscript_bytes.into())?).map_err(|_| no_footer())?;
    if postscript.footer_length.is_none()
        || postscript.magic.as_ref().is_some_and(|magic| magic != MAGIC)
        || postscript.compression_block_size() > BLOCK_BYTES_MAX
    {
        return Err(no_footer());
    }
    let footer = decompress(&postscript, &take_last(postscript.footer_length())?)?;
    let footer = proto::Footer::decode(&*footer).map_err(unreadable)?;
    Ok((postscript, footer, end))
}

fn no_footer() -> Error {
    unreadable("it does not end with an ORC footer")
}

fn decompress(postscript: &proto::PostScript, mut chunks: &[u8]) -> Result<Vec<u8>, Error> {
    if postscript.compression() == CompressionKind::None {
        return Ok(chunks.to_vec());
    }
    let mut out = Vec::new();
    while !chunks.is_empty() {
        let cut_short = || unreadable("a compressed chunk is cut short");
        let (&[low, middle, high], rest) = chunks.split_first_chunk().ok_or_else(cut_short)?;
        let header = u32::from_le_bytes([low, middle, high, 0]) as usize;
        let (body, rest) = rest.split_at_checked(header / 2).ok_or_else(cut_short)?;
        if header % 2 == 1 {
            out.extend_from_slice(body);
        } else {
            out.extend(decompress_chunk(postscript, body)?);
        }
        chunks = rest;
    }
    Ok(out)
}

fn decompress_chunk(postscript: &proto::PostScript, body: &[u8]) -> Result<Vec<u8>, Error> {
    let limit = postscript.compression_block_size.unwrap_or(BLOCK_BYTES_MAX) as usize;
    match postscript.compression() {
        CompressionKind::None => Ok(body.to_vec()),
        CompressionKind::Zlib => {
            let mut block = Vec::new();
            let mut decoder = flate2::read::DeflateDecoder::new(body).take(limit as u64);
            decoder.read_to_end(&mut block).map_err(unreadable)?;
            Ok(block)
        }
        CompressionKind::Snappy => {
            let mut block = vec![0; limit];
            let length =
                snap::raw::Decoder::new().decompress(body, &mut block).map_err(unreadable)?;
            block.truncate(length);
            Ok(block)
        }
        CompressionKind::Lzo => lzokay_native::decompress_all(body, None).map_err(unreadable),
        CompressionKind::Lz4 => lz4_flex::block::decompress(body, limit).map_err(unreadable),
        CompressionKind::Zstd => zstd::bulk::decompress(body, limit).map_err(unreadable),
    }
}

/// Spells the type with the id `*next`. Ids must run in pre-order, which rules out cycles.
pub(super) fn type_string(
    types: &[proto::Type],
    next: &mut u32,
    enclosing: usize,
) -> Result<String, Error> {
    let malformed = || unreadable("its types do not form a tree, or nest too deep");
    let ty = types.get(*next as usize).filter(|_| enclosing <= DEPTH_MAX).ok_or_else(malformed)?;
    *next += 1;
    let mut children = Vec::new();
    for &id in &ty.subtypes {
        if id != *next {
            return Err(malformed());
        }
        children.push(type_string(types, next, enclosing + 1)?);
    }
    Ok(match (ty.kind(), &children[..]) {
        (Kind::Boolean, []) => "boolean".into(),
        (Kind::Byte, []) => "tinyint".into(),
        (Kind::Short, []) => "smallint".into(),
        (Kind::Int, []) => "int".into(),
        (Kind::Long, []) => "bigint".into(),
        (Kind::Float, []) => "float".into(),
        (Kind::Double, []) => "double".into(),
        (Kind::String, []) => "string".into(),
        (Kind::Binary, []) => "binary".into(),
        (Kind::Date, []) => "date".into(),
        (Kind::Timestamp, []) => "timestamp".into(),
        (Kind::TimestampInstant, []) => "timestamp with local time zone".into(),
        (Kind::Decimal, []) => format!("decimal({},{})", ty.precision(), ty.scale()),
        (Kind::Varchar, []) => format!("varchar({})", ty.maximum_length()),
        (Kind::Char, []) => format!("char({})", ty.maximum_length()),
        (Kind::List, [item]) => format!("array<{item}>"),
        (Kind::Map, [key, value]) => format!("map<{key},{value}>"),
        (Kind::Union, _) => format!("uniontype<{}>", children.join(",")),
        (Kind::Struct, _) if ty.field_names.len() == children.len() => {
            let fields = ty.field_names.iter().zip(&children);
            let fields: Vec<_> =
                fields.map(|(name, ty)| format!("{}:{ty}", QuotedName(name))).collect();
            format!("struct<{}>", fields.join(","))
        }
        _ => return Err(malformed()),
    })
}
