//! Little-endian fields and length-prefixed bytes, from which every format here is built.

pub(crate) trait Put {
    fn put_u32(&mut self, value: u32);
    fn put_u64(&mut self, value: u64);
    /// A length over 32 bits is never stored, since the whole record is then refused as too large.
    fn put_bytes(&mut self, bytes: &[u8]);
    fn put_list<I: IntoIterator<IntoIter: ExactSizeIterator>>(
        &mut self,
        items: I,
        put_item: impl Fn(&mut Self, I::Item),
    );
}

impl Put for Vec<u8> {
    fn put_u32(&mut self, value: u32) {
        self.extend_from_slice(&value.to_le_bytes());
    }

    fn put_u64(&mut self, value: u64) {
        self.extend_from_slice(&value.to_le_bytes());
    }

    fn put_bytes(&mut self, bytes: &[u8]) {
        self.put_u32(bytes.len() as u32);
        self.extend_from_slice(bytes);
    }

    fn put_list<I: IntoIterator<IntoIter: ExactSizeIterator>>(
        &mut self,
        items: I,
        put_item: impl Fn(&mut Self, I::Item),
    ) {
        let items = items.into_iter();
        self.put_u32(items.len() as u32);
        for item in items {
            put_item(self, item);
        }
    }
}

/// Each call consumes a field, or returns `None` if the input ends first.
pub(crate) trait Get<'a> {
    fn get_array<const N: usize>(&mut self) -> Option<[u8; N]>;
    fn get_bytes(&mut self) -> Option<&'a [u8]>;

    fn get_u32(&mut self) -> Option<u32> {
        self.get_array().map(u32::from_le_bytes)
    }

    fn get_u64(&mut self) -> Option<u64> {
        self.get_array().map(u64::from_le_bytes)
    }

    fn get_str(&mut self) -> Option<&'a str> {
        str::from_utf8(self.get_bytes()?).ok()
    }

    fn get_list<T, List: FromIterator<T>>(
        &mut self,
        get_item: impl Fn(&mut Self) -> Option<T>,
    ) -> Option<List> {
        (0..self.get_u32()?).map(|_| get_item(self)).collect()
    }
}

impl<'a> Get<'a> for &'a [u8] {
    #[inline]
    fn get_array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (field, rest) = self.split_first_chunk()?;
        *self = rest;
        Some(*field)
    }

    fn get_bytes(&mut self) -> Option<&'a [u8]> {
        let len = self.get_u32()?;
        self.split_off(..len as usize)
    }
}
