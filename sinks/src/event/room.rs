//! Keeps count of the memory that decoding may still take. Whatever an event's content can make
//! large is taken from a [`Room`] before it is allocated.

/// Why an event was not decoded.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// It is a dead letter for this reason.
    Invalid(String),
    /// There was too little room. It may fit into more, or with some of its values folded.
    TooLarge,
}

impl From<String> for Refusal {
    fn from(reason: String) -> Self {
        Self::Invalid(reason)
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Room {
    left_bytes: usize,
    counts_overhead: bool,
}

impl Room {
    /// Room for several events, which are tried again in smaller numbers if they do not fit.
    pub(crate) fn shared(bytes: usize) -> Self {
        Self { left_bytes: bytes, counts_overhead: true }
    }

    /// Room for one event, which decides how that event lands. It leaves out the overhead, which is
    /// small for one event, and which differs when the event is decoded again from the log.
    pub(crate) fn for_one_event(bytes: usize) -> Self {
        Self { left_bytes: bytes, counts_overhead: false }
    }

    pub(crate) fn left_bytes(&self) -> usize {
        self.left_bytes
    }

    #[inline]
    pub(crate) fn take(&mut self, bytes: usize) -> Result<(), Refusal> {
        self.left_bytes = self.left_bytes.checked_sub(bytes).ok_or(Refusal::TooLarge)?;
        Ok(())
    }

    /// Takes room for what routing, inference and reporting keep beside the events' values.
    pub(crate) fn take_overhead(&mut self, bytes: usize) -> Result<(), Refusal> {
        if self.counts_overhead { self.take(bytes) } else { Ok(()) }
    }
}
