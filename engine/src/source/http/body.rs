//! Receives and decompresses a request's body, in bounded memory.

use std::io::Read;
use std::time::Duration;

use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Body, Incoming};

use super::error::{HttpError, malformed, too_large};
use crate::listener::Lease;

const DISCARD_TIME_MAX: Duration = Duration::from_secs(2);
/// The most that is allocated up front, since `Content-Length` may be false.
const RESERVED_BYTES_MAX: usize = 1 << 20;

pub(super) async fn receive(
    mut body: Incoming,
    lease: &mut Lease,
    bytes_max: usize,
    waits_to_send: bool,
) -> Result<Vec<u8>, HttpError> {
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let mut bytes = Vec::with_capacity(announced.min(RESERVED_BYTES_MAX));
    while announced.max(bytes.len()) <= bytes_max {
        let silent = |cause| {
            let problem = format!("the body stopped arriving: {cause}; nothing was stored");
            HttpError::new(StatusCode::REQUEST_TIMEOUT, problem)
        };
        let Some(frame) = lease.receive(body.frame()).await.map_err(silent)? else {
            return Ok(bytes);
        };
        let frame = frame.map_err(|error| malformed(format!("the body is cut off: {error}")))?;
        let data = frame.data_ref().map_or(&[][..], |data| data);
        lease.hold(bytes.len() + data.len()).await;
        bytes.extend_from_slice(data);
    }
    let waits_to_send = waits_to_send && bytes.is_empty();
    drop(bytes);
    lease.release();
    discard(body, waits_to_send).await;
    Err(too_large(format!("{bytes_max} bytes")))
}

/// Reads and discards a refused body, since most clients read no answer until they have sent it all.
/// `waits_to_send` means that the client is still waiting for `100 Continue`.
pub(super) async fn discard(mut body: Incoming, waits_to_send: bool) {
    if !waits_to_send {
        let all = async { while let Some(Ok(_)) = body.frame().await {} };
        let _ = tokio::time::timeout(DISCARD_TIME_MAX, all).await;
    }
}

pub(super) fn decompress(
    body: Vec<u8>,
    encoding: &str,
    bytes_max: usize,
) -> Result<Vec<u8>, HttpError> {
    let broken = |error| malformed(format!("the body is not valid {encoding}: {error}"));
    let mut rest = &body[..];
    let decoder: Box<dyn Read> = match encoding {
        "" | "identity" => return Ok(body),
        "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(&mut rest)),
        // HTTP's `deflate` is zlib, but some clients send raw deflate.
        "deflate" if has_zlib_header(rest) => Box::new(ZlibDecoder::new(&mut rest)),
        "deflate" => Box::new(DeflateDecoder::new(&mut rest)),
        "zstd" => Box::new(zstd::Decoder::with_buffer(&mut rest).map_err(broken)?),
        _ => {
            let problem = "Content-Encoding must be gzip, deflate or zstd, or be left out";
            return Err(HttpError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, problem));
        }
    };
    let mut plain = Vec::new();
    decoder.take(bytes_max as u64 + 1).read_to_end(&mut plain).map_err(broken)?;
    if plain.len() > bytes_max {
        Err(too_large(format!("{bytes_max} bytes after decompression")))
    } else if !rest.is_empty() {
        Err(malformed(format!("the body goes on after the end of its {encoding} data")))
    } else {
        Ok(plain)
    }
}

fn has_zlib_header(body: &[u8]) -> bool {
    let [method, flags, ..] = *body else { return false };
    method & 0x8f == 8 && u16::from_be_bytes([method, flags]).is_multiple_of(31)
}
