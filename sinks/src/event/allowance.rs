//! Limits the memory of decoding. Any allocation that an event's content can make large is first
//! taken from a [`MemoryAllowance`].

/// Why an event was not decoded.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum DecodeError {
    /// The event is a dead letter, for this reason.
    Invalid(String),
    /// The allowance ran out. The event may fit into a larger one, or with some values folded.
    TooLarge,
}

impl From<String> for DecodeError {
    fn from(reason: String) -> Self {
        Self::Invalid(reason)
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct MemoryAllowance {
    left_bytes: usize,
    counts_overhead: bool,
}

impl MemoryAllowance {
    /// For several events. If they do not fit, the caller retries with fewer.
    pub(crate) fn shared(bytes: usize) -> Self {
        Self { left_bytes: bytes, counts_overhead: true }
    }

    /// For a single event, where the limit decides how the event is stored. Overhead is not
    /// counted: it is small for one event, and it differs when the event is reread from the log.
    pub(crate) fn for_one_event(bytes: usize) -> Self {
        Self { left_bytes: bytes, counts_overhead: false }
    }

    pub(crate) fn left_bytes(&self) -> usize {
        self.left_bytes
    }

    #[inline]
    pub(crate) fn take(&mut self, bytes: usize) -> Result<(), DecodeError> {
        self.left_bytes = self.left_bytes.checked_sub(bytes).ok_or(DecodeError::TooLarge)?;
        Ok(())
    }

    /// Takes the memory that routing, inference and reporting need besides the events' values.
    pub(crate) fn take_overhead(&mut self, bytes: usize) -> Result<(), DecodeError> {
        if self.counts_overhead { self.take(bytes) } else { Ok(()) }
    }
}
