//! Reads what is still in transit on an input that the agent is about to close.
//!
//! A drain reads into memory and commits nothing meanwhile. That is faster than nearly any sender, so
//! the sender's own buffer is empty too by the time the input is shut for reading.

use std::io;
use std::time::Duration;

use futures_lite::future::poll_once;
use tokio::task::unconstrained;
use tokio::time::{Instant, timeout};

use super::input::{Input, PIPE_BYTES_MAX};
use crate::CancellationToken;
use crate::listener::{CLOSING_TIME, Lease};

/// A sender that is silent for this long has nothing more in transit. It outlasts one retransmission.
pub(super) const PAUSE: Duration = Duration::from_millis(250);
const READ_BYTES: usize = 16 << 10;
/// An upper bound on what TLS buffers between the socket and the reader.
const BUFFERED_BYTES_MAX: usize = 64 << 10;

/// How a drain ended.
pub(super) enum Drained {
    /// The input came to its end, or failed.
    Ended(io::Result<()>),
    /// The agent had read everything before it shut the input.
    CaughtUp,
    /// The sender was faster, so the agent shut the input with more in transit.
    Outrun,
}

/// Returns the bytes that it read. `lease` then covers them, in addition to `held_bytes`.
pub(super) async fn drain<I: Input>(
    input: &mut I,
    lease: &mut Lease,
    held_bytes: usize,
    overdue: &CancellationToken,
) -> (Vec<u8>, Drained) {
    let (started, mut bytes, mut buffer) = (Instant::now(), Vec::new(), vec![0; READ_BYTES]);
    let drained = loop {
        let is_overdue = overdue.is_cancelled();
        let bytes_max = if is_overdue { PIPE_BYTES_MAX } else { 4 * I::IN_TRANSIT_BYTES_MAX };
        if bytes.len() >= bytes_max {
            break Drained::Outrun;
        }
        let may_wait = !is_overdue
            && started.elapsed() < CLOSING_TIME
            && bytes.len() < I::IN_TRANSIT_BYTES_MAX;
        lease.hold(held_bytes + bytes.len()).await;
        match read_unless_silent(input, &mut buffer, may_wait).await {
            None => break Drained::CaughtUp,
            Some(Ok(len @ 1..)) => bytes.extend_from_slice(&buffer[..len]),
            Some(end) => return (bytes, Drained::Ended(end.map(drop))),
        }
    };

    input.shut_reads();
    // Bound the last reads, since `shut_reads` stops neither a pipe's writer nor a sender that still
    // gets answers.
    let bytes_max = bytes.len() + input.unread_bytes() + BUFFERED_BYTES_MAX;
    while bytes.len() < bytes_max
        && let Some(Ok(len @ 1..)) = read_unless_silent(input, &mut buffer, false).await
    {
        bytes.extend_from_slice(&buffer[..len]);
        lease.hold(held_bytes + bytes.len()).await;
    }
    (bytes, drained)
}

/// Returns `None` if no bytes are ready and, with `may_wait`, none arrive within a [`PAUSE`].
pub(super) async fn read_unless_silent(
    input: &mut impl Input,
    buffer: &mut [u8],
    may_wait: bool,
) -> Option<io::Result<usize>> {
    // The runtime's readiness can lag, so only the kernel can confirm that nothing has arrived.
    if !may_wait && input.unread_bytes() == 0 {
        return poll_once(unconstrained(input.read(buffer))).await;
    }
    loop {
        match timeout(PAUSE, input.read(buffer)).await {
            Ok(read) => return Some(read),
            Err(_) if input.unread_bytes() == 0 => return None,
            Err(_) => {}
        }
    }
}
