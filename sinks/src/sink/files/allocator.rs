//! Keeps the memory that the process holds close to what the sink uses.
//!
//! glibc keeps what a thread has freed for that thread's next allocations. After the sink has
//! emptied its drafts to make room for other work, the process would hold the memory of both. With
//! any other C library this module does nothing.

use super::budget::Budget;

#[cfg(target_env = "gnu")]
#[allow(unsafe_code)]
mod glibc {
    use std::ffi::c_int;

    pub(super) const M_TRIM_THRESHOLD: c_int = -1;
    pub(super) const M_MMAP_THRESHOLD: c_int = -3;

    // SAFETY: These are glibc's signatures. Both functions take the allocator's locks, accept any
    // arguments, and leave memory that is in use alone.
    unsafe extern "C" {
        pub(super) safe fn malloc_trim(pad: usize) -> c_int;
        pub(super) safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
    }
}

/// Counts memory that the next allocations are unlikely to reuse, such as what another thread freed.
pub(super) struct FreedMemory {
    bytes: usize,
    budget: Budget,
}

impl FreedMemory {
    pub(super) fn new(budget: Budget) -> Self {
        Self { bytes: 0, budget }
    }

    /// Releases the free memory once there may be enough of it, if the process is near the budget.
    /// Released pages must be faulted in again, which costs a busy agent about 4% of its speed.
    pub(super) fn add(&mut self, bytes: usize) {
        self.bytes += bytes;
        if self.bytes >= self.budget.freed_before_release() {
            self.bytes = 0;
            let limit = self.budget.heap_before_release();
            if heap_bytes().is_none_or(|bytes| bytes > limit) {
                release_free_memory();
            }
        }
    }
}

/// The process's resident memory that no file backs.
fn heap_bytes() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.split_once("RssAnon:")?.1.split_whitespace().next()?;
    Some(kib.parse::<usize>().ok()? << 10)
}

/// Gives free memory back to the operating system. It takes a few milliseconds.
pub(super) fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    {
        // Each thread would also keep up to 64 MiB at the end of its heap, which no call releases.
        // The thresholds hold for the whole process, so a sink that stays small leaves them alone.
        static ONCE: std::sync::Once = std::sync::Once::new();
        ONCE.call_once(|| {
            glibc::mallopt(glibc::M_TRIM_THRESHOLD, 1 << 20);
            glibc::mallopt(glibc::M_MMAP_THRESHOLD, 2 << 20);
        });
        glibc::malloc_trim(0);
    }
}
