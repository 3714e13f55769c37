//! How a sink's memory budget is shared out.
//!
//! | Most of the time | While one large event is decoded alone |
//! |---|---|
//! | 5/8 for drafts and schemas | 1/4 for drafts and schemas |
//! | Up to 1/4 for the round that is being decoded | 3/4 for that event |
//! | 1/8 for caches and for the encoders that a round starts | |
//!
//! An event's share depends on the budget alone, and never on the number of cores or on what is in
//! memory. So an event gets the same treatment whenever it is decoded.

/// A smaller budget counts as this much wherever a lack of memory would change how events land.
/// It is enough for an event of 1 MiB, the longest line that a source takes by default.
const FLOOR_BYTES: usize = 32 << 20;

/// About what an encoder takes for each column before it holds many rows.
const ENCODER_BYTES_PER_COLUMN: usize = 1 << 10;

#[derive(Debug, Clone, Copy)]
pub(super) struct Budget(pub usize);

impl Budget {
    fn floored(self) -> usize {
        self.0.max(FLOOR_BYTES)
    }

    /// For drafts and schemas together.
    pub(super) fn drafts(self) -> usize {
        self.0 / 8 * 5
    }

    /// For the drafts that are being encoded from the log or finished, as part of `drafts`.
    pub(super) fn group(self) -> usize {
        self.drafts() / 2
    }

    /// For the drafts' places and positions, which spilling cannot free.
    pub(super) fn bookkeeping(self, schemas_bytes: usize) -> usize {
        (self.0 / 4).saturating_sub(schemas_bytes).max(self.0 / 8)
    }

    /// For packed schemas. Once they take this much, inference adds no more columns.
    pub(super) fn schemas(self) -> usize {
        self.floored() / 8
    }

    /// For the cache of parsed schemas.
    pub(super) fn parsed_schemas(self) -> usize {
        self.floored() / 32
    }

    /// For the buffers and the caches of places that all cores together keep between rounds.
    pub(super) fn scanners(self) -> usize {
        self.floored() / 16
    }

    /// For decoding and encoding the events of one round, while drafts take `held_bytes`. It shrinks
    /// when the drafts are full, since growing buffers take more from the allocator than they hold.
    pub(super) fn round(self, held_bytes: usize) -> usize {
        let eighth = self.floored() / 8;
        (6 * eighth).saturating_sub(held_bytes).clamp(eighth, 2 * eighth)
    }

    /// The size of the events in the first attempt at a round.
    pub(super) fn round_input(self) -> usize {
        self.0 / 16
    }

    /// How much may be freed before the allocator is told to give memory back.
    pub(super) fn freed_before_release(self) -> usize {
        self.floored() / 8
    }

    /// The heap size below which freed memory is not given back, since the budget is far off.
    pub(super) fn heap_before_release(self) -> usize {
        self.floored() - self.freed_before_release()
    }

    /// For decoding one event that is too large for a round.
    pub(super) fn event(self) -> usize {
        self.floored() / 4 * 3
    }

    /// For drafts and schemas while one large event is decoded.
    pub(super) fn beside_event(self) -> usize {
        self.floored() / 4
    }

    /// For the encoders that one round starts, and the most that an encoder may keep between blocks.
    pub(super) fn encoders(self) -> usize {
        self.floored() / 16
    }
}

/// About what a new encoder takes for a table of this many columns.
pub(super) fn encoder_bytes(width: usize) -> usize {
    (1 + width) * ENCODER_BYTES_PER_COLUMN
}
