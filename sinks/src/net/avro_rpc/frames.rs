//! The frames of one direction of a connection.
//!
//! A frame is a serial number, a count of buffers, and each buffer after its length. The numbers
//! have four bytes, big-endian. With deflate, one zlib stream holds all frames.

use std::io::{self, Write};
use std::mem;
use std::ops::Range;

use flate2::write::ZlibEncoder;
use flate2::{Compression, Decompress, FlushDecompress, Status};

use super::Malformed;

/// Java sends buffers of 8 KiB, so only another protocol has a higher count.
const BUFFERS_MAX: u32 = 1 << 20;
const ZLIB_HEADER: [u8; 2] = [0x78, 0x01];
const INFLATE_STEP_BYTES: usize = 32 << 10;

/// One request or reply.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame {
    /// The number that matches a reply to its request.
    pub serial: u32,
    /// The joined buffers. `None` if they were over the limit, and were skipped.
    pub payload: Option<Vec<u8>>,
}

/// The result of one call of [`FrameReader::read`].
#[derive(Debug, PartialEq, Eq)]
pub enum FrameStep {
    /// A frame is complete.
    Frame(Frame),
    /// Call `read` again. It returned so that the caller can account for the inflated bytes.
    Inflating,
    /// All input is used up.
    NeedsInput,
}

/// Finds frames in bytes as they arrive. It allocates for the bytes that came, and never for a
/// length that a frame claims.
#[derive(Debug)]
pub struct FrameReader {
    inflater: Option<Inflater>,
    partial: PartialFrame,
}

#[derive(Debug)]
struct Inflater {
    stream: Decompress,
    plain: Box<[u8]>,
    unread: Range<usize>,
}

#[derive(Debug, Default)]
struct PartialFrame {
    bytes_max: usize,
    /// The bytes so far of a serial, a count or a length.
    number: Vec<u8>,
    serial: Option<u32>,
    buffers_left: Option<u32>,
    /// What is left of the current buffer.
    bytes_left: usize,
    payload: Vec<u8>,
    is_too_large: bool,
}

impl FrameReader {
    /// A frame of more than `bytes_max`, once inflated, is skipped.
    pub fn new(is_deflated: bool, bytes_max: usize) -> Self {
        let inflater = is_deflated.then(|| Inflater {
            stream: Decompress::new(true),
            plain: vec![0; INFLATE_STEP_BYTES].into(),
            unread: 0..0,
        });
        Self { inflater, partial: PartialFrame { bytes_max, ..PartialFrame::default() } }
    }

    /// The size so far of the frame that is not complete.
    pub fn held_bytes(&self) -> usize {
        self.partial.payload.len()
    }

    /// Takes bytes from the start of `input`. After an error the connection must be closed.
    pub fn read(&mut self, input: &mut &[u8]) -> Result<FrameStep, Malformed> {
        let Some(inflater) = &mut self.inflater else {
            return Ok(self.partial.read(input)?.map_or(FrameStep::NeedsInput, FrameStep::Frame));
        };
        if inflater.unread.is_empty() && !inflater.inflate(input)? {
            return Ok(FrameStep::NeedsInput);
        }
        let mut plain = &inflater.plain[inflater.unread.clone()];
        let frame = self.partial.read(&mut plain)?;
        inflater.unread.start = inflater.unread.end - plain.len();
        Ok(frame.map_or(FrameStep::Inflating, FrameStep::Frame))
    }
}

impl Inflater {
    /// Returns whether it consumed or produced any bytes.
    fn inflate(&mut self, input: &mut &[u8]) -> Result<bool, Malformed> {
        let (read, written) = (self.stream.total_in(), self.stream.total_out());
        let status = (self.stream.decompress(input, &mut self.plain, FlushDecompress::None))
            .map_err(|_| Malformed("the bytes are not a zlib stream"))?;
        *input = &input[(self.stream.total_in() - read) as usize..];
        self.unread = 0..(self.stream.total_out() - written) as usize;
        let has_advanced = self.stream.total_in() > read || !self.unread.is_empty();
        if status == Status::StreamEnd && !has_advanced && !input.is_empty() {
            return Err(Malformed("bytes follow the end of the zlib stream"));
        }
        Ok(has_advanced)
    }
}

impl PartialFrame {
    fn read(&mut self, input: &mut &[u8]) -> Result<Option<Frame>, Malformed> {
        loop {
            let bytes = take(input, self.bytes_left);
            self.bytes_left -= bytes.len();
            if !self.is_too_large {
                self.payload.extend_from_slice(bytes);
            }
            if let (0, Some(0), Some(serial)) = (self.bytes_left, self.buffers_left, self.serial) {
                self.serial = None;
                self.buffers_left = None;
                let is_kept = !mem::take(&mut self.is_too_large);
                let payload = is_kept.then(|| mem::take(&mut self.payload));
                return Ok(Some(Frame { serial, payload }));
            }
            self.number.extend_from_slice(take(input, 4 - self.number.len()));
            let Some(number) = self.number.as_array().copied().map(u32::from_be_bytes) else {
                return Ok(None);
            };
            self.number.clear();
            match (self.serial, self.buffers_left) {
                (None, _) => self.serial = Some(number),
                (_, None) if (1..=BUFFERS_MAX).contains(&number) => {
                    self.buffers_left = Some(number)
                }
                (_, Some(left)) if i32::try_from(number).is_ok() => {
                    self.buffers_left = Some(left - 1);
                    self.bytes_left = number as usize;
                    if self.bytes_left > self.bytes_max - self.payload.len() {
                        self.is_too_large = true;
                        self.payload = Vec::new();
                    }
                }
                _ => return Err(Malformed("the bytes are not frames of Avro RPC")),
            }
        }
    }
}

fn take<'a>(input: &mut &'a [u8], bytes_max: usize) -> &'a [u8] {
    input.split_off(..bytes_max.min(input.len())).unwrap_or_default()
}

/// Makes the bytes of frames.
#[derive(Debug)]
pub struct FrameWriter {
    plain: Vec<u8>,
    packing: Packing,
}

#[derive(Debug)]
enum Packing {
    None,
    /// Level 0, without the hundreds of KiB that an encoder would take for each connection.
    Stored {
        has_begun: bool,
    },
    Deflated(Box<ZlibEncoder<Vec<u8>>>),
}

impl FrameWriter {
    /// With a level from 0 to 9, the frames are deflated.
    pub fn new(deflate_level: Option<u32>) -> Self {
        let packing = match deflate_level.map(|level| Compression::new(level.min(9))) {
            None => Packing::None,
            Some(level) if level == Compression::none() => Packing::Stored { has_begun: false },
            Some(level) => Packing::Deflated(ZlibEncoder::new(Vec::new(), level).into()),
        };
        Self { plain: Vec::new(), packing }
    }

    /// Adds a frame whose payload, of less than 2 GiB, is what `write` appends.
    pub fn push(&mut self, serial: u32, write: impl FnOnce(&mut Vec<u8>)) {
        self.plain.extend([serial, 1, 0].map(u32::to_be_bytes).as_flattened());
        let start = self.plain.len();
        write(&mut self.plain);
        let length = (self.plain.len() - start) as u32;
        self.plain[start - 4..start].copy_from_slice(&length.to_be_bytes());
    }

    /// The bytes to send for the frames added since the last call.
    pub fn take(&mut self) -> io::Result<Vec<u8>> {
        let plain = mem::take(&mut self.plain);
        match &mut self.packing {
            Packing::None => Ok(plain),
            Packing::Stored { has_begun } => {
                let mut out =
                    if mem::replace(has_begun, true) { vec![] } else { ZLIB_HEADER.into() };
                for block in plain.chunks(u16::MAX.into()) {
                    let length = block.len() as u16;
                    out.push(0);
                    out.extend([length, !length].map(u16::to_le_bytes).as_flattened());
                    out.extend_from_slice(block);
                }
                Ok(out)
            }
            Packing::Deflated(deflater) => {
                deflater.write_all(&plain)?;
                deflater.flush()?;
                Ok(mem::take(deflater.get_mut()))
            }
        }
    }
}
