//! Writes an agent's messages on a thread of their own, so that a stalled reader of standard error
//! holds up nothing else.
//!
//! The queue is bounded. A message that finds it full is lost and counted, and the count is logged
//! once there is room again.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use tracing::Metadata;
use tracing_subscriber::fmt::MakeWriter;

const QUEUE_BYTES_MAX: usize = 1 << 20;
/// A reader that has taken nothing for this long counts as stalled, and nothing waits for it.
const STALL_TIME: Duration = Duration::from_secs(1);
/// The longest that an exit waits for a slow reader.
const FLUSH_TIME_MAX: Duration = Duration::from_secs(5);
/// The messages of the `logger` sink are events, and can easily outrun a healthy reader. The sink
/// has a thread of its own, so it waits for room in the queue.
const LOGGER_SINK_TARGET: &str = "logweir_sinks::logger";

static QUEUE: Mutex<Queue> = Mutex::new(Queue {
    messages: VecDeque::new(),
    bytes: 0,
    lost: 0,
    writing_since: None,
    is_started: false,
});
static CHANGED: Condvar = Condvar::new();

struct Queue {
    messages: VecDeque<Vec<u8>>,
    bytes: usize,
    /// How many messages were lost since the last report of a loss.
    lost: u64,
    writing_since: Option<Instant>,
    is_started: bool,
}

/// Until this is called, messages are written directly.
pub(crate) fn start() -> io::Result<()> {
    std::thread::Builder::new().name("logweir-stderr".into()).spawn(write_queued)?;
    QUEUE.lock().is_started = true;
    Ok(())
}

fn write_queued() {
    let mut queue = QUEUE.lock();
    loop {
        let Some(message) = queue.messages.pop_front() else {
            CHANGED.wait(&mut queue);
            continue;
        };
        queue.bytes -= message.len();
        queue.writing_since = Some(Instant::now());
        // If standard error is closed, there is nobody to tell.
        let _ = MutexGuard::unlocked(&mut queue, || io::stderr().write_all(&message));
        if queue.lost > 0 && queue.bytes < QUEUE_BYTES_MAX / 2 {
            let lost = std::mem::take(&mut queue.lost);
            MutexGuard::unlocked(&mut queue, || {
                tracing::error!("{lost} messages were lost, because standard error was not read");
            });
        }
        queue.writing_since = None;
        CHANGED.notify_all();
    }
}

/// Waits until `is_done`, unless standard error is stalled or that takes longer than `time_max`.
fn wait_until(time_max: Duration, is_done: impl Fn(&Queue) -> bool) {
    let (mut queue, started) = (QUEUE.lock(), Instant::now());
    while !is_done(&queue) {
        let write_time = queue.writing_since.map_or(Duration::ZERO, |since| since.elapsed());
        if write_time >= STALL_TIME || started.elapsed() >= time_max {
            return;
        }
        CHANGED.wait_for(&mut queue, STALL_TIME - write_time);
    }
}

/// Gives the queued messages a last chance before the process ends.
pub(crate) fn flush() {
    wait_until(FLUSH_TIME_MAX, |queue| queue.messages.is_empty() && queue.writing_since.is_none());
}

/// Standard error. Each call of `write` is one message, which is written or lost whole.
#[derive(Clone, Copy)]
pub(crate) struct Stderr;

impl Write for Stderr {
    fn write(&mut self, message: &[u8]) -> io::Result<usize> {
        let mut queue = QUEUE.lock();
        if !queue.is_started {
            drop(queue);
            return io::stderr().write(message);
        }
        if queue.bytes < QUEUE_BYTES_MAX {
            queue.bytes += message.len();
            queue.messages.push_back(message.into());
            CHANGED.notify_all();
        } else {
            queue.lost += 1;
        }
        Ok(message.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl MakeWriter<'_> for Stderr {
    type Writer = Self;

    fn make_writer(&self) -> Self {
        Self
    }

    fn make_writer_for(&self, metadata: &Metadata<'_>) -> Self {
        if metadata.target() == LOGGER_SINK_TARGET {
            // The other half stays free for messages that do not wait.
            wait_until(Duration::MAX, |queue| queue.bytes < QUEUE_BYTES_MAX / 2);
        }
        Self
    }
}
