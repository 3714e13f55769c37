//! Text: Flume's `TEXT` and `HEADER_AND_TEXT` serializers.

use std::io::{self, Write};

use logweir_wal::Event;

use super::records::{self, Piece, RecordFormat, SyncMarker};
use super::{Codec, Encoder, Field, Format, headers};
use crate::BoxError;

/// Text files. By default each event's body is written unchanged, on a line of its own.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Lines {
    /// How the file is compressed. Default: [`Codec::None`].
    pub codec: Codec,
    /// Whether the headers, as `{name=value, ...}`, and a space precede each body. Default: false.
    pub prepend_headers: bool,
    /// Whether a line feed follows each body. Default: true.
    pub append_newline: bool,
}

impl Default for Lines {
    fn default() -> Self {
        Self { codec: Codec::None, prepend_headers: false, append_newline: true }
    }
}

impl Format for Lines {
    fn extension(&self) -> &str {
        self.codec.text_extension()
    }

    fn is_columnar(&self) -> bool {
        false
    }

    fn encoder(&self, _: &[Field]) -> Result<Box<dyn Encoder>, BoxError> {
        Ok(records::encoder(*self))
    }
}

impl RecordFormat for Lines {
    fn put_record(&self, event: &Event<'_>, out: &mut Vec<u8>) -> Result<(), BoxError> {
        if self.prepend_headers {
            out.push(b'{');
            for (index, (name, value)) in headers::in_flume_order(event).into_iter().enumerate() {
                write!(out, "{}{name}={value}", if index == 0 { "" } else { ", " })?;
            }
            out.extend_from_slice(b"} ");
        }
        out.extend_from_slice(event.body());
        if self.append_newline {
            out.push(b'\n');
        }
        Ok(())
    }

    fn header(&self, _: &SyncMarker) -> Vec<u8> {
        self.codec.header()
    }

    fn pack(&self, piece: Piece, _: &SyncMarker) -> io::Result<Vec<u8>> {
        match self.codec {
            Codec::None => Ok(piece.records),
            codec => codec.member(&piece.records),
        }
    }

    fn trailer(&self) -> &[u8] {
        self.codec.trailer()
    }
}
