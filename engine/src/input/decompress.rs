//! Opens a file or a pipe as text. It decompresses the input, and refuses known binary formats.
//!
//! The format is detected from the first bytes, since a pipe has no name and a name can be wrong.

use std::io::{self, Cursor, ErrorKind, Read};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// Enough for every signature.
const START_BYTES: usize = 512;
/// A browser may compress a compressed download again.
const LAYERS_MAX: usize = 3;

const UNPACK: &str = "unpack it first";
const CAT: &str = "`logweir cat FILE` prints it as JSON lines";
const EXPORT: &str = "export it as CSV or JSON lines";

/// The signature's offset, the signature, a description of the format, and advice for the user.
const BINARY_FORMATS: &[(usize, &[u8], &str, &str)] = &[
    (0, b"\xfd7zXZ\0", "compressed with xz", "`xz -dc FILE` prints its text"),
    (0, b"\x04\x22\x4d\x18", "compressed with LZ4", "`lz4 -dc FILE` prints its text"),
    (0, b"\x89LZO\0", "compressed with lzop", "`lzop -dc FILE` prints its text"),
    (0, b"LZIP\x01", "compressed with lzip", "`lzip -dc FILE` prints its text"),
    (0, b"\x1f\x9d", "compressed with compress", "`zcat FILE` prints its text"),
    (0, b"\xff\x06\0\0sNaPpY", "compressed with Snappy", UNPACK),
    (257, b"ustar", "a tar archive", "unpack it first, with `tar -xf FILE`"),
    (0, b"PK\x03\x04", "a zip archive or a spreadsheet", "unpack it first, or save it as CSV"),
    (0, b"7z\xbc\xaf\x27\x1c", "a 7z archive", UNPACK),
    (0, b"Rar!\x1a\x07", "a RAR archive", UNPACK),
    (0, b"PAR1", "a Parquet file", CAT),
    (0, b"ORC", "an ORC file", CAT),
    (0, b"Obj\x01", "an Avro file", CAT),
    (0, b"SEQ\x06", "a Hadoop SequenceFile", CAT),
    (0, b"ARROW1\0\0", "an Arrow file", EXPORT),
    (0, b"SQLite format 3\0", "an SQLite database", EXPORT),
    (0, b"\xd0\xcf\x11\xe0", "an Excel or other Office file", "save it as CSV"),
    (0, b"ElfFile\0", "a Windows event log", EXPORT),
    (0, b"LPKSHHRH", "a systemd journal", "`journalctl --file FILE -o json` prints it"),
    (0, b"\xff\xfe\0\0", "in UTF-32", "`iconv -f utf-32 -t utf-8 FILE` converts it"),
    (0, b"\0\0\xfe\xff", "in UTF-32", "`iconv -f utf-32 -t utf-8 FILE` converts it"),
];

enum Codec {
    Gzip,
    Zstd,
    Bzip2,
}

impl Codec {
    fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // The second signature is the skippable frame that `pzstd` writes first.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            // The header is followed by a block, or by the end marker of an empty stream.
            [b'B', b'Z', b'h', b'1'..=b'9', rest @ ..]
                if rest.starts_with(b"1AY&SY") || rest.starts_with(b"\x17rE8P\x90") =>
            {
                Some(Self::Bzip2)
            }
            _ => None,
        }
    }
}

pub(crate) fn is_compressed(start: &[u8]) -> bool {
    Codec::of(start).is_some()
}

pub(crate) fn is_bzip2(start: &[u8]) -> bool {
    matches!(Codec::of(start), Some(Codec::Bzip2))
}

/// Fails with [`ErrorKind::Unsupported`] if `start` begins a file of a known binary format.
pub(crate) fn check_is_text(start: &[u8]) -> io::Result<()> {
    let start = &start[..start.len().min(START_BYTES)];
    let has = |at: usize, signature| start.get(at..).is_some_and(|it| it.starts_with(signature));
    match BINARY_FORMATS.iter().find(|(at, signature, ..)| has(*at, signature)) {
        // A signature alone is not enough: a CSV file may start with `ORCID`.
        Some((.., kind, remedy)) if has_control_bytes(start) => {
            Err(io::Error::new(ErrorKind::Unsupported, format!("it is {kind}; {remedy}")))
        }
        _ => Ok(()),
    }
}

/// Ignores the control bytes that occur in text, such as tabs, escapes and Hive's delimiters.
fn has_control_bytes(bytes: &[u8]) -> bool {
    bytes.iter().any(|byte| matches!(byte, 0 | 4..=6 | 0x10..=0x1a | 0x1f))
}

/// Decompresses gzip, zstd and bzip2, and passes anything else through.
pub(crate) fn decompressed<'a>(input: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    Ok(Box::new(without_compression(input)?))
}

/// Like [`decompressed`], but refuses [binary formats](check_is_text).
pub(crate) fn text_bytes<'a>(input: impl Read + 'a) -> io::Result<Peeked<'a>> {
    let plain = without_compression(input)?;
    check_is_text(plain.start.get_ref())?;
    Ok(plain)
}

/// Like [`text_bytes`], but converts to UTF-8 from the encoding that a byte order mark names, or
/// else from `encoding`. UTF-8 passes unchanged, valid or not.
pub(crate) fn text<'a>(
    input: impl Read + 'a,
    encoding: Option<&'static Encoding>,
) -> io::Result<Box<dyn Read + 'a>> {
    let plain = text_bytes(input)?;
    let marked = Encoding::for_bom(plain.start.get_ref()).map(|(marked, _)| marked);
    let mut builder = DecodeReaderBytesBuilder::new();
    builder.encoding(marked.or(encoding).filter(|encoding| *encoding != UTF_8));
    Ok(Box::new(builder.utf8_passthru(true).strip_bom(true).build(plain)))
}

fn without_compression<'a>(input: impl Read + 'a) -> io::Result<Peeked<'a>> {
    let mut layer = Peeked::new(input);
    for _ in 0..LAYERS_MAX {
        layer = match Codec::of(layer.start.get_ref()) {
            Some(Codec::Gzip) => Peeked::new(flate2::read::MultiGzDecoder::new(layer)),
            Some(Codec::Zstd) => Peeked::new(zstd::Decoder::new(layer)?),
            Some(Codec::Bzip2) => Peeked::new(bzip2::read::MultiBzDecoder::new(layer)),
            None => break,
        };
    }
    Ok(layer)
}

/// A reader whose first bytes can be inspected before they are read.
pub(crate) struct Peeked<'a> {
    start: Cursor<Vec<u8>>,
    /// An error met while peeking. It is returned once the bytes before it have been read.
    failure: Option<io::Error>,
    rest: Box<dyn Read + 'a>,
}

impl<'a> Peeked<'a> {
    fn new(mut input: impl Read + 'a) -> Self {
        let (mut start, mut len, mut failure) = (vec![0; START_BYTES], 0, None);
        // A pipe may give one line, and then nothing for a long time.
        let is_line = |start: &[u8]| start.contains(&b'\n') && !has_control_bytes(start);
        let is_enough = |start: &[u8]| start.len() >= 4 && is_line(start) || is_compressed(start);
        while len < START_BYTES && failure.is_none() && !is_enough(&start[..len]) {
            match input.read(&mut start[len..]) {
                Ok(0) => break,
                Ok(count) => len += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => failure = Some(error),
            }
        }
        start.truncate(len);
        Self { start: Cursor::new(start), failure, rest: Box::new(input) }
    }
}

impl Read for Peeked<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.start.read(buffer)? {
            0 => self.failure.take().map_or_else(|| self.rest.read(buffer), Err),
            count => Ok(count),
        }
    }
}
