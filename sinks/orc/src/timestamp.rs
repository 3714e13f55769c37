//! Instants, and how ORC splits them over two integer streams.

/// ORC counts seconds from 2015-01-01T00:00:00 in the writer's zone, which for us is UTC.
const ORC_EPOCH_SECONDS: i64 = 1_420_070_400;
/// Statistics and the Java reader hold milliseconds in 64 bits.
const SECONDS_MAX: i64 = i64::MAX / 1000 - 1;
pub(crate) const NANOS_PER_MILLI: u32 = 1_000_000;
pub(crate) const NANOS_PER_SECOND: u32 = 1_000_000_000;

/// An instant in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp {
    /// Seconds since 1970, rounded down.
    pub seconds: i64,
    /// Nanoseconds after `seconds`, below one billion.
    pub nanos: u32,
}

impl Timestamp {
    /// Whether the Java and C++ readers would return this instant unchanged.
    ///
    /// Those readers change instants from 1969-12-31T23:59:59.001Z until 1970 begins, and those
    /// more than 292 million years from 1970. [`Writer::append`](crate::Writer::append) refuses
    /// both.
    #[inline]
    pub fn is_storable(self) -> bool {
        self.nanos < NANOS_PER_SECOND
            && (-SECONDS_MAX..=SECONDS_MAX).contains(&self.seconds)
            && (self.seconds != -1 || self.nanos < NANOS_PER_MILLI)
    }

    /// Readers take a second off any negative time that has milliseconds, so we add it first.
    pub(crate) fn stored_seconds(self) -> i64 {
        let carry = self.seconds < 0 && self.nanos >= NANOS_PER_MILLI;
        self.seconds + i64::from(carry) - ORC_EPOCH_SECONDS
    }

    /// The low three bits say how many decimal zeros were dropped, less one.
    ///
    /// Dropping only whole groups of three keeps those bits equal across a column of one
    /// precision, which compresses better than dropping every zero.
    pub(crate) fn stored_nanos(self) -> i64 {
        let nanos = i64::from(self.nanos);
        if nanos == 0 {
            0
        } else if nanos % 1_000_000 == 0 {
            (nanos / 1_000_000) << 3 | 5
        } else if nanos % 1000 == 0 {
            (nanos / 1000) << 3 | 2
        } else {
            nanos << 3
        }
    }

    /// Milliseconds since 1970, rounded down.
    pub(crate) fn millis(self) -> i64 {
        self.seconds * 1000 + i64::from(self.nanos / NANOS_PER_MILLI)
    }
}
