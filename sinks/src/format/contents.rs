//! Detects a file's format, and prints the file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek, Write};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Codec, Field, avro, sequence_file};

/// Enough for the first chunk of Hadoop's block framing.
const START_BYTES: u64 = 320 << 10;

/// A file of any format that logweir writes, ready to print.
#[derive(Debug)]
pub struct Contents {
    source: FileData,
    format: DetectedFormat,
}

#[derive(Debug)]
enum FileData {
    File(File),
    Bytes(Vec<u8>),
}

#[derive(Debug, Clone, Copy)]
enum DetectedFormat {
    Orc,
    Parquet,
    Avro,
    SequenceFile,
    Text(Codec),
}

impl DetectedFormat {
    /// The first bytes come first, since a sink can give its files any suffix. The extension
    /// decides if they are damaged, or if a `.txt` file happens to start with `ORC` or `PAR1`.
    fn of(extension: &str, start: &[u8]) -> DetectedFormat {
        match (extension, Codec::of_start(start)) {
            ("txt", codec) => DetectedFormat::Text(codec),
            _ if start.starts_with(b"ORC") => DetectedFormat::Orc,
            _ if start.starts_with(b"PAR1") => DetectedFormat::Parquet,
            _ if start.starts_with(&avro::MAGIC) => DetectedFormat::Avro,
            _ if start.starts_with(&sequence_file::MAGIC) => DetectedFormat::SequenceFile,
            ("orc", _) => DetectedFormat::Orc,
            ("parquet", _) => DetectedFormat::Parquet,
            ("avro", _) => DetectedFormat::Avro,
            ("seq", _) => DetectedFormat::SequenceFile,
            (_, Codec::None) => {
                DetectedFormat::Text(Codec::of_extension(extension).unwrap_or_default())
            }
            (_, codec) => DetectedFormat::Text(codec),
        }
    }
}

impl Contents {
    /// Opens a file, and detects its format by its first bytes and its extension.
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::of_file(File::open(path)?, path)
    }

    /// Takes an open file, such as a local copy of a remote one. `path` gives only the extension.
    pub fn of_file(mut file: File, path: &Path) -> io::Result<Self> {
        let mut start = Vec::new();
        file.rewind()?;
        (&mut file).take(START_BYTES).read_to_end(&mut start)?;
        file.rewind()?;
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        Ok(Self { source: FileData::File(file), format: DetectedFormat::of(&extension, &start) })
    }

    /// Takes the bytes of a whole file, and detects its format by them alone.
    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        Self { format: DetectedFormat::of("", &bytes), source: FileData::Bytes(bytes) }
    }

    /// Whether [`print`](Self::print) writes JSON lines, as it does for every format but text.
    pub fn is_json(&self) -> bool {
        !matches!(self.format, DetectedFormat::Text(_))
    }

    /// The columns of an ORC or Parquet file. Other formats have none.
    pub fn fields(&self) -> io::Result<Vec<Field>> {
        match (self.format, &self.source) {
            (DetectedFormat::Orc, source) => match source {
                FileData::File(file) => logweir_orc::read_file_fields(file),
                FileData::Bytes(bytes) => logweir_orc::read_fields(bytes),
            }
            .map_err(io::Error::other),
            #[cfg(feature = "parquet")]
            (DetectedFormat::Parquet, source) => match source {
                FileData::File(file) => super::parquet::fields(file),
                FileData::Bytes(bytes) => {
                    super::parquet::fields(&bytes::Bytes::from(bytes.clone()))
                }
            },
            _ => Ok(Vec::new()),
        }
    }

    /// Writes text decompressed, and any other format as JSON lines.
    ///
    /// The lines of an Avro file have `headers` and `body`, and those of a SequenceFile `timestamp`
    /// and `body`. A body that is not UTF-8 is `body_base64` instead. If the file is damaged, the
    /// rows before the damage are written, and then it fails.
    pub fn print(self, out: &mut dyn Write) -> io::Result<()> {
        match (self.format, self.source) {
            (DetectedFormat::Orc, source) => match source {
                FileData::File(file) => logweir_orc::write_json_lines(file, out),
                FileData::Bytes(bytes) => logweir_orc::bytes_to_json_lines(bytes, out),
            }
            .map(drop)
            .map_err(|error| match error {
                logweir_orc::Error::Io(error) => error,
                error => io::Error::other(error),
            }),
            #[cfg(feature = "parquet")]
            (DetectedFormat::Parquet, source) => match source {
                FileData::File(file) => super::parquet::print(file, out),
                FileData::Bytes(bytes) => super::parquet::print(bytes::Bytes::from(bytes), out),
            },
            #[cfg(not(feature = "parquet"))]
            (DetectedFormat::Parquet, _) => {
                Err(io::Error::other("this build lacks the feature `parquet`"))
            }
            (DetectedFormat::Avro, source) => avro::print(source.stream(), out),
            (DetectedFormat::SequenceFile, source) => sequence_file::print(source.stream(), out),
            (DetectedFormat::Text(codec), source) => {
                io::copy(&mut codec.reader(source.stream())?, out).map(drop)
            }
        }
    }
}

impl FileData {
    fn stream(self) -> Box<dyn BufRead> {
        match self {
            FileData::File(file) => Box::new(BufReader::with_capacity(64 << 10, file)),
            FileData::Bytes(bytes) => Box::new(Cursor::new(bytes)),
        }
    }
}

/// Ends the open JSON object in `line` with a body, and moves it to `out`.
pub(super) fn end_with_body(
    line: &mut Vec<u8>,
    body: &[u8],
    out: &mut dyn Write,
) -> io::Result<()> {
    match str::from_utf8(body) {
        Ok(text) => {
            line.extend_from_slice(br#","body":"#);
            serde_json::to_writer(&mut *line, text)?;
        }
        Err(_) => write!(line, r#","body_base64":"{}""#, BASE64_STANDARD.encode(body))?,
    }
    line.extend_from_slice(b"}\n");
    out.write_all(line)?;
    line.clear();
    Ok(())
}
