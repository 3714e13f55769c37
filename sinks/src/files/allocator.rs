//! Keeps the memory that the process holds close to what the sink uses.
//!
//! glibc keeps what a thread has freed for that thread's next allocations. After the sink has
//! emptied its drafts to make room for something else, the process would hold both. With any
//! other C library this module does nothing.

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
pub(super) struct Turnover {
    bytes: usize,
    bytes_max: usize,
}

impl Turnover {
    pub(super) fn new(bytes_max: usize) -> Self {
        Self { bytes: 0, bytes_max }
    }

    /// Releases the free memory once there may be enough of it.
    pub(super) fn add(&mut self, bytes: usize) {
        self.bytes += bytes;
        if self.bytes >= self.bytes_max {
            self.bytes = 0;
            release_free_memory();
        }
    }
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
