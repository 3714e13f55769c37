//! Cutting bytes into events: where reads end makes no difference, and only separators are dropped.

#![no_main]

use logweir::fuzzing::{EventSplitter, Syntax};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let content = |bytes: &[u8]| -> Vec<u8> {
        let is_content = |byte: &u8| !byte.is_ascii_whitespace() && !b"[],".contains(byte);
        bytes.iter().copied().filter(is_content).collect()
    };
    for syntax in
        [Syntax::Text, Syntax::Delimited(b','), Syntax::Mixed, Syntax::Json, Syntax::Array]
    {
        let whole = split(syntax, input, usize::MAX);
        assert_eq!(content(&whole.0.concat()), content(input), "{syntax:?}");
        for read_bytes in [1, 2 + input.len() % 7] {
            assert_eq!(split(syntax, input, read_bytes), whole, "{syntax:?} by {read_bytes}");
        }
    }
});

/// The events, and whether an array is left open.
fn split(syntax: Syntax, input: &[u8], read_bytes: usize) -> (Vec<Vec<u8>>, bool) {
    let (mut splitter, mut events, mut start) = (EventSplitter::new(syntax), Vec::new(), 0);
    for end in (0..input.len()).step_by(read_bytes).chain([input.len()]) {
        let mut rest = &input[start..end];
        while let Some(event) = splitter.next(&mut rest, end == input.len()) {
            events.push(event.into_owned());
        }
        start = end - rest.len();
    }
    (events, splitter.is_in_array())
}
