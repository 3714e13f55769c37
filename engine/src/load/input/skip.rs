//! Finds the end of an event that is too large to hold, a piece at a time.

/// How far the search has come.
#[derive(Debug, Default)]
pub(super) struct Skip {
    /// Whether the event ends where its brackets close, or before an array's next element.
    is_json: bool,
    ends_with_line: bool,
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
}

impl Skip {
    /// `start` is the part of the event that has been read.
    pub(super) fn new(start: &[u8], may_be_json: bool, is_in_array: bool) -> Self {
        let is_json = is_in_array || may_be_json && start.trim_ascii_start().starts_with(b"{");
        // Otherwise a torn line, whose brackets never close, would swallow the rest of the file.
        let ends_with_line = !is_in_array && memchr::memchr(b'\n', start).is_none();
        Self { is_json, ends_with_line, ..Self::default() }
    }

    /// How many of the next `bytes` belong to the event, if it ends among them.
    pub(super) fn end_in(&mut self, bytes: &[u8]) -> Option<usize> {
        if !self.is_json {
            return memchr::memchr(b'\n', bytes);
        }
        for (at, byte) in bytes.iter().enumerate() {
            match byte {
                b'\n' if self.ends_with_line => return Some(at),
                _ if self.is_escaped => self.is_escaped = false,
                b'\\' if self.is_in_string => self.is_escaped = true,
                b'"' => self.is_in_string = !self.is_in_string,
                b'\n' => self.is_in_string = false,
                _ if self.is_in_string => {}
                b'{' | b'[' => self.depth += 1,
                b',' | b']' if self.depth == 0 => return Some(at),
                b'}' | b']' if self.depth <= 1 => return Some(at + 1),
                b'}' | b']' => self.depth -= 1,
                _ => {}
            }
        }
        None
    }
}
