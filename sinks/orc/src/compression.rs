//! Compresses one block of a stream into one chunk.
//!
//! A chunk is a three-byte header, little-endian `length * 2 + is_raw`, and then the bytes.
//! Codec state is kept per thread, so an idle writer holds none.

use std::cell::RefCell;

use orc_rust::proto::CompressionKind;
use zlib_rs::{DeflateConfig, ReturnCode, Strategy};
use zstd::zstd_safe::{self, CCtx, CParameter, ResetDirective};

/// The most bytes that a chunk holds before compression. Readers size their buffers by it.
pub(crate) const BLOCK_BYTES: usize = 256 * 1024;
const ZLIB_LEVEL: u32 = 4;

/// The codec for a file's streams and footers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// No compression.
    None,
    /// Deflate, which every reader has.
    Zlib,
    /// Snappy.
    Snappy,
    /// LZ4 blocks.
    Lz4,
    /// Zstandard, the default.
    #[default]
    Zstd,
}

impl Compression {
    pub(crate) fn kind(self) -> CompressionKind {
        match self {
            Compression::None => CompressionKind::None,
            Compression::Zlib => CompressionKind::Zlib,
            Compression::Snappy => CompressionKind::Snappy,
            Compression::Lz4 => CompressionKind::Lz4,
            Compression::Zstd => CompressionKind::Zstd,
        }
    }

    /// Whether the codec gives frequent bytes shorter codes, besides finding repeats.
    pub(crate) fn has_entropy_coding(self) -> bool {
        matches!(self, Compression::Zlib | Compression::Zstd)
    }
}

/// How hard zstd or zlib searches for matches. Short chance matches in hashes and packed integers
/// cost more than the literals that they replace, so less searching is often faster and smaller.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum MatchSearch {
    /// Almost no search, which leaves only Huffman coding.
    Least,
    /// A normal search. For zstd that is level 3, with matches of at least six bytes.
    #[default]
    Thorough,
}

impl MatchSearch {
    /// Tries both searches on `sample`. The slower one must save 3% to be chosen.
    pub(crate) fn best_for(compression: Compression, sample: &[u8]) -> MatchSearch {
        let [least, thorough] = CODECS.with_borrow_mut(|codecs| {
            [MatchSearch::Least, MatchSearch::Thorough].map(|search| match compression {
                Compression::Zlib => codecs.zlib(sample, search).map_or(usize::MAX, <[u8]>::len),
                _ => codecs.zstd(sample, search).map_or(usize::MAX, <[u8]>::len),
            })
        });
        if thorough < least - least / 32 { MatchSearch::Thorough } else { MatchSearch::Least }
    }

    fn parameters(self) -> &'static [CParameter] {
        use CParameter::{CompressionLevel, HashLog, MinMatch};
        match self {
            MatchSearch::Least => &[CompressionLevel(1), MinMatch(7), HashLog(6)],
            MatchSearch::Thorough => &[CompressionLevel(3), MinMatch(6)],
        }
    }
}

/// Turns at most [`BLOCK_BYTES`] into a chunk. A block that does not shrink is stored raw.
pub(crate) fn chunk(compression: Compression, search: MatchSearch, block: &[u8]) -> Vec<u8> {
    debug_assert!(block.len() <= BLOCK_BYTES);
    CODECS.with_borrow_mut(|codecs| {
        let compressed = match compression {
            Compression::None => return block.to_vec(),
            Compression::Zlib => codecs.zlib(block, search),
            Compression::Snappy => codecs.snappy(block),
            Compression::Lz4 => codecs.lz4(block),
            Compression::Zstd => codecs.zstd(block, search),
        };
        let compressed = compressed.filter(|bytes| bytes.len() < block.len());
        let body = compressed.unwrap_or(block);
        let header = body.len() * 2 + usize::from(compressed.is_none());
        [&header.to_le_bytes()[..3], body].concat()
    })
}

thread_local! {
    static CODECS: RefCell<Codecs> = RefCell::default();
}

/// Each method returns `None` if its codec fails, and the block is then stored raw.
#[derive(Default)]
struct Codecs {
    zstd: Option<CCtx<'static>>,
    zlib: Option<flate2::Compress>,
    snappy: Option<snap::raw::Encoder>,
    output: Vec<u8>,
}

impl Codecs {
    fn zstd(&mut self, block: &[u8], search: MatchSearch) -> Option<&[u8]> {
        let context = self.zstd.get_or_insert_with(CCtx::create);
        context.reset(ResetDirective::SessionAndParameters).ok()?;
        for &parameter in search.parameters() {
            context.set_parameter(parameter).ok()?;
        }
        let output = at_least(&mut self.output, zstd_safe::compress_bound(block.len()));
        let length = context.compress2(output, block).ok()?;
        Some(&output[..length])
    }

    fn zlib(&mut self, block: &[u8], search: MatchSearch) -> Option<&[u8]> {
        let output = at_least(&mut self.output, block.len() * 2 + 64);
        if let MatchSearch::Least = search {
            // flate2 has no setting for the strategy. Negative window bits mean raw deflate.
            let config = DeflateConfig {
                window_bits: -15,
                strategy: Strategy::HuffmanOnly,
                ..DeflateConfig::default()
            };
            let (bytes, code) = zlib_rs::compress_slice(output, block, config);
            return (code == ReturnCode::Ok).then_some(bytes);
        }
        let level = flate2::Compression::new(ZLIB_LEVEL);
        let deflate = self.zlib.get_or_insert_with(|| flate2::Compress::new(level, false));
        deflate.reset();
        let status = deflate.compress(block, output, flate2::FlushCompress::Finish).ok()?;
        (status == flate2::Status::StreamEnd).then(|| &output[..deflate.total_out() as usize])
    }

    fn snappy(&mut self, block: &[u8]) -> Option<&[u8]> {
        let encoder = self.snappy.get_or_insert_with(snap::raw::Encoder::new);
        let output = at_least(&mut self.output, snap::raw::max_compress_len(block.len()));
        let length = encoder.compress(block, output).ok()?;
        Some(&output[..length])
    }

    fn lz4(&mut self, block: &[u8]) -> Option<&[u8]> {
        let bound = lz4_flex::block::get_maximum_output_size(block.len());
        let output = at_least(&mut self.output, bound);
        let length = lz4_flex::block::compress_into(block, output).ok()?;
        Some(&output[..length])
    }
}

fn at_least(buffer: &mut Vec<u8>, length: usize) -> &mut [u8] {
    if buffer.len() < length {
        buffer.resize(length, 0);
    }
    &mut buffer[..length]
}
