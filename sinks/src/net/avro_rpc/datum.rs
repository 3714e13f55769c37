//! One `AvroFlumeEvent` in Avro's binary encoding: a map of strings, then bytes.

use foldhash::HashSet;
use logweir_wal::Event;

use crate::format::avro::{put_bytes, put_count, read_long};

/// Repeated names are found by a linear search among this many headers, and by a hash set beyond.
const FEW_HEADERS: usize = 16;

/// Why bytes are not what Flume would send.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub(super) &'static str);

/// An `AvroFlumeEvent`, borrowed from its bytes.
#[derive(Debug, Clone, Copy)]
pub struct FlumeEvent<'a> {
    /// Starts at the map of headers, which has been validated.
    headers: DatumReader<'a>,
    body: &'a [u8],
}

impl<'a> FlumeEvent<'a> {
    /// Reads a bare datum, such as the value of a Kafka record. Nothing may follow it.
    pub fn decode(datum: &'a [u8]) -> Result<Self, Malformed> {
        let mut reader = DatumReader(datum);
        let event = Self::read(&mut reader)?;
        reader.end().map(|()| event)
    }

    #[inline]
    pub(super) fn read(reader: &mut DatumReader<'a>) -> Result<Self, Malformed> {
        let headers = *reader;
        reader.each_item(|reader| reader.text().and_then(|_| reader.text()).map(drop))?;
        Ok(Self { headers, body: reader.bytes()? })
    }

    /// The body.
    pub fn body(&self) -> &'a [u8] {
        self.body
    }

    /// The headers, in the order in which they were written.
    #[inline]
    pub fn headers(&self) -> impl Iterator<Item = (&'a str, &'a str)> + Clone + use<'a> {
        let (mut reader, mut left) = (self.headers, 0);
        std::iter::from_fn(move || {
            if left == 0 {
                left = reader.block().ok()?;
            }
            left = left.checked_sub(1)?;
            Some((reader.text().ok()?, reader.text().ok()?))
        })
        .fuse()
    }

    /// Appends an event as a bare datum. It gets the first header of each name, but none that
    /// starts with `logweir-` or `idempotency-`, since those are the agent's own.
    #[inline]
    pub fn encode(event: &Event<'_>, out: &mut Vec<u8>) {
        let (start, mut count) = (out.len(), 0);
        out.push(0);
        for (name, value) in passed_on(event) {
            put_bytes(name.as_bytes(), out);
            put_bytes(value.as_bytes(), out);
            count += 1;
        }
        if count > 0 {
            // One byte was reserved for the count, before the entries. The count is encoded at the
            // end, its last byte goes into that slot, and any other bytes are rotated in front.
            let end = out.len();
            put_count(count, out);
            out[start] = out.pop().unwrap_or_default();
            let longer_by = out.len() - end;
            out[start..].rotate_right(longer_by);
            out.push(0);
        }
        put_bytes(event.body(), out);
    }
}

/// The headers that are sent out of the agent: the first of each name, except the agent's own.
#[inline]
pub(crate) fn passed_on<'a>(event: &Event<'a>) -> impl Iterator<Item = (&'a str, &'a str)> {
    let (mut few, mut count, mut many) = ([""; FEW_HEADERS], 0, None::<HashSet<&str>>);
    event.headers().filter(move |(name, _)| {
        let is_own = name.starts_with("logweir-") || name.starts_with("idempotency-");
        if is_own || few[..count].contains(name) {
            return false;
        }
        if count == FEW_HEADERS {
            return many.get_or_insert_default().insert(name);
        }
        few[count] = name;
        count += 1;
        true
    })
}

/// The bytes that are left to read. No length in them is trusted.
#[derive(Debug, Clone, Copy)]
pub(super) struct DatumReader<'a>(pub &'a [u8]);

impl<'a> DatumReader<'a> {
    #[inline]
    pub(super) fn long(&mut self) -> Result<i64, Malformed> {
        read_long(&mut self.0).map_err(|_| Malformed("a number is cut off or too long"))
    }

    #[inline]
    pub(super) fn fixed(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..length).ok_or(Malformed("a value is cut off"))
    }

    #[inline]
    pub(super) fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.long()?.try_into().map_err(|_| Malformed("a length is negative"))?;
        self.fixed(length)
    }

    #[inline]
    pub(super) fn text(&mut self) -> Result<&'a str, Malformed> {
        str::from_utf8(self.bytes()?).map_err(|_| Malformed("a string is not UTF-8"))
    }

    /// The number of items in the next block of an array or a map. Zero ends it.
    #[inline]
    fn block(&mut self) -> Result<u64, Malformed> {
        let count = self.long()?;
        if count < 0 {
            // The size of the block follows, for readers that skip it.
            self.long()?;
        }
        Ok(count.unsigned_abs())
    }

    /// Reads an array or a map. `item` must consume bytes, or a bogus count would never end.
    #[inline]
    pub(super) fn each_item<E: From<Malformed>>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        loop {
            match self.block()? {
                0 => return Ok(()),
                count => (0..count).try_for_each(|_| item(self))?,
            }
        }
    }

    pub(super) fn end(self) -> Result<(), Malformed> {
        if self.0.is_empty() { Ok(()) } else { Err(Malformed("bytes follow the last value")) }
    }
}
