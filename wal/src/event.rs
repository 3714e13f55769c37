//! An event as consumers see it, borrowed from the log.

use std::fmt;

use crate::Position;
use crate::frame::COMMIT_ID_BYTES;
use crate::wire::Get;

/// The header that names an event's source in segments of format version 1, where it comes first.
/// [`Event::headers`] leaves it out, so no sink passes it on.
pub const SOURCE_HEADER: &str = "\0source";

/// A body, string headers and the time at which they were received.
#[derive(Debug, Clone, Copy)]
pub struct Event<'a> {
    pub(crate) position: Position,
    pub(crate) received_unix_nanos: i64,
    /// The commit's id, then the source's name.
    pub(crate) origin: &'a [u8],
    pub(crate) headers: Headers<'a>,
    pub(crate) body: &'a [u8],
}

impl<'a> Event<'a> {
    /// An event that is in no log, for a preview or a test. It has no headers, and position 0.
    pub fn detached(body: &'a [u8], received_unix_nanos: i64) -> Self {
        Self { position: 0, received_unix_nanos, origin: &[], headers: Headers(&[]), body }
    }

    /// The event's sequence number in its log.
    pub fn position(&self) -> Position {
        self.position
    }

    /// An id of the commit that stored the event. With the [position](Self::position), it names this
    /// event and no other, even if the log is copied or restored from a backup.
    ///
    /// For an event that release 0.1.0 stored, it is the log's [identity](crate::Channel::identity).
    pub fn commit_id(&self) -> u128 {
        self.origin.first_chunk().map_or(0, |id| u128::from_le_bytes(*id))
    }

    /// When the event was committed, in nanoseconds since 1970.
    pub fn received_unix_nanos(&self) -> i64 {
        self.received_unix_nanos
    }

    /// The event's body.
    pub fn body(&self) -> &'a [u8] {
        self.body
    }

    /// The headers, in the order in which they were put.
    #[inline]
    pub fn headers(&self) -> Headers<'a> {
        self.split_source().map_or(self.headers, |(_, rest)| rest)
    }

    /// The name of the event's source, if its transaction [recorded
    /// one](crate::Transaction::set_source).
    pub fn source(&self) -> Option<&'a str> {
        match self.origin.get(COMMIT_ID_BYTES..) {
            None | Some([]) => self.split_source().map(|(source, _)| source),
            Some(name) => str::from_utf8(name).ok(),
        }
    }

    #[inline]
    fn split_source(&self) -> Option<(&'a str, Headers<'a>)> {
        let mut rest = self.headers.0;
        rest.get_bytes().filter(|name| *name == SOURCE_HEADER.as_bytes())?;
        Some((rest.get_str()?, Headers(rest)))
    }

    /// The value of the event's first header of this name.
    #[inline]
    pub fn header(&self, name: &str) -> Option<&'a str> {
        self.headers().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    /// The size of the body and the headers together, in bytes.
    pub fn len_bytes(&self) -> usize {
        self.body.len() + self.headers.0.len()
    }
}

/// An iterator over the names and values of an event's headers.
#[derive(Clone, Copy)]
pub struct Headers<'a>(pub(crate) &'a [u8]);

impl<'a> Iterator for Headers<'a> {
    type Item = (&'a str, &'a str);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        Some((self.0.get_str()?, self.0.get_str()?))
    }
}

impl fmt::Debug for Headers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(*self).finish()
    }
}
