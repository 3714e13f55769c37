//! Reads a file of dead letters one line at a time.
//!
//! With every byte escaped, a line is six times as long as its event. So a long line is never held
//! as text: it is either decoded as it is read, or shortened as it is read.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use super::Letter;
use crate::BoxError;

/// Some editors put it at the start of a file.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// A line up to this long is parsed in one piece.
const SHORT_LINE_BYTES: usize = 64 << 10;
/// How much of each string a shortened line keeps. A multiple of 4 keeps base64 valid.
const STRING_BYTES_KEPT: usize = 2048;

/// Reads the letters of a file, which someone may have edited. A line that is no letter is an error
/// of the kind `InvalidData`, after which reading goes on with the next line.
#[derive(Debug)]
pub struct LetterReader<R> {
    input: R,
    /// The start of the current line.
    line: Vec<u8>,
    line_number: u64,
}

/// A dead letter of which only the start was kept, whatever its size.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct LetterStart {
    /// The letter. A large one has no headers here, and its reason and its body are cut after at
    /// least 1,500 bytes.
    pub letter: Letter<'static>,
    /// The size of the whole body, in bytes.
    pub body_bytes: u64,
}

impl<R: BufRead> LetterReader<R> {
    /// A reader that starts at the first line of `input`.
    pub fn new(input: R) -> Self {
        Self { input, line: Vec::new(), line_number: 0 }
    }

    /// The next letter, or `None` at the end. It takes memory in proportion to that one event.
    pub fn next_letter(&mut self) -> io::Result<Option<Letter<'static>>> {
        self.next(|letter| letter, |line| Letter::read(BufReader::new(line)))
    }

    /// The start of the next letter, or `None` at the end. It takes little memory.
    pub fn next_start(&mut self) -> io::Result<Option<LetterStart>> {
        let whole =
            |letter: Letter<'static>| LetterStart { body_bytes: letter.body.len() as u64, letter };
        self.next(whole, shortened)
    }

    /// Passes over the next line without parsing it. Returns false at the end.
    pub fn skip_letter(&mut self) -> io::Result<bool> {
        let found = self.start_line()?;
        if found && !self.line.ends_with(b"\n") {
            self.input.skip_until(b'\n')?;
        }
        Ok(found)
    }

    fn next<T>(
        &mut self,
        from_short: impl FnOnce(Letter<'static>) -> T,
        read_long: impl FnOnce(&mut dyn Read) -> Result<T, BoxError>,
    ) -> io::Result<Option<T>> {
        if !self.start_line()? {
            return Ok(None);
        }
        let parsed = if self.line.ends_with(b"\n") || self.input.fill_buf()?.is_empty() {
            Letter::parse(&self.line).map(from_short)
        } else {
            let mut rest = RestOfLine { input: &mut self.input, has_ended: false };
            let parsed = read_long(&mut self.line.as_slice().chain(&mut rest));
            io::copy(&mut rest, &mut io::sink())?;
            parsed
        };
        let invalid = |problem| {
            let message = format!("line {} is no dead letter: {problem}", self.line_number);
            io::Error::new(ErrorKind::InvalidData, message)
        };
        parsed.map(Some).map_err(invalid)
    }

    /// Reads the start of the next line that is not blank. Returns false at the end.
    fn start_line(&mut self) -> io::Result<bool> {
        loop {
            self.line.clear();
            let mut start = self.input.by_ref().take(SHORT_LINE_BYTES as u64);
            if start.read_until(b'\n', &mut self.line)? == 0 {
                return Ok(false);
            }
            self.line_number += 1;
            if self.line_number == 1 && self.line.starts_with(BYTE_ORDER_MARK) {
                self.line.drain(..BYTE_ORDER_MARK.len());
            }
            if !self.line.trim_ascii().is_empty() {
                return Ok(true);
            }
        }
    }
}

struct RestOfLine<'a, R> {
    input: &'a mut R,
    has_ended: bool,
}

impl<R: BufRead> Read for RestOfLine<'_, R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.has_ended {
            return Ok(0);
        }
        let available = self.input.fill_buf()?;
        let mut len = available.len().min(out.len());
        if let Some(end) = memchr::memchr(b'\n', &available[..len]) {
            len = end + 1;
            self.has_ended = true;
        }
        out[..len].copy_from_slice(&available[..len]);
        self.input.consume(len);
        Ok(len)
    }
}

/// Parses a copy of the line that has nothing inside its headers, and only the start of each string.
fn shortened(line: &mut dyn Read) -> Result<LetterStart, BoxError> {
    let mut bytes = BufReader::new(line).bytes();
    let (mut json, mut depth, mut body_bytes_cut) = (Vec::new(), 0, 0);
    while let Some(byte) = bytes.next().transpose()? {
        match byte {
            b'"' if depth > 1 => _ = copy_string(&mut bytes, &mut Vec::new(), 0)?,
            b'"' => {
                let (is_text, is_base64) =
                    (json.ends_with(b"\"body\":"), json.ends_with(b"\"body_base64\":"));
                let cut = copy_string(&mut bytes, &mut json, STRING_BYTES_KEPT)?;
                if is_text {
                    body_bytes_cut = cut.bytes;
                } else if is_base64 {
                    body_bytes_cut = (cut.bytes - cut.equals_signs) * 3 / 4;
                }
            }
            b'{' | b'[' => {
                depth += 1;
                if depth <= 2 {
                    json.push(byte);
                }
            }
            b'}' | b']' => {
                if depth <= 2 {
                    json.push(byte);
                }
                depth -= 1_i64;
            }
            _ if depth > 1 || byte.is_ascii_whitespace() => {}
            _ => json.push(byte),
        }
        if json.len() > SHORT_LINE_BYTES {
            return Err("it does not have the fields of one".into());
        }
    }
    let letter = Letter::parse(&json)?;
    Ok(LetterStart { body_bytes: letter.body.len() as u64 + body_bytes_cut, letter })
}

/// The part of a string that was not copied.
#[derive(Default)]
struct CutTail {
    /// Its size once it is decoded.
    bytes: u64,
    /// Its count of `=`, which are padding if the string is base64.
    equals_signs: u64,
}

/// Reads a JSON string from after its opening quote. Copies whole characters until they decode to
/// `kept_bytes`, with the quotes around them.
fn copy_string(
    bytes: &mut impl Iterator<Item = io::Result<u8>>,
    out: &mut Vec<u8>,
    kept_bytes: usize,
) -> Result<CutTail, BoxError> {
    let mut next = || Ok::<_, BoxError>(bytes.next().ok_or("a string has no end")??);
    let (mut copied_bytes, mut cut) = (0, CutTail::default());
    out.push(b'"');
    loop {
        // One byte or one escape, with the size of what it stands for.
        let mut unit = [next()?, 0, 0, 0, 0, 0];
        let (mut len, mut decoded_bytes) = (1, 1);
        let mut continues_character = unit[0] & 0xc0 == 0x80;
        if unit[0] == b'"' {
            out.push(b'"');
            return Ok(cut);
        }
        if unit[0] == b'\\' {
            unit[1] = next()?;
            len = 2;
        }
        if unit[1] == b'u' {
            let mut code = 0;
            for digit in &mut unit[2..] {
                *digit = next()?;
                code = code * 16 + char::from(*digit).to_digit(16).ok_or("an escape is invalid")?;
            }
            // Each half of a surrogate pair stands for two of its character's four bytes.
            decoded_bytes = char::from_u32(code).map_or(2, char::len_utf8);
            len = 6;
            continues_character = (0xdc00..0xe000).contains(&code);
        }
        let limit = if continues_character { kept_bytes + 3 } else { kept_bytes };
        if cut.bytes == 0 && copied_bytes < limit {
            out.extend_from_slice(&unit[..len]);
            copied_bytes += decoded_bytes;
        } else {
            cut.bytes += decoded_bytes as u64;
            cut.equals_signs += u64::from(unit[0] == b'=');
        }
    }
}

#[cfg(test)]
mod tests {
    use logweir_wal::Event;

    use super::*;

    fn line_of(body: &[u8]) -> Vec<u8> {
        let (mut letter, mut line) = (Letter::new(&Event::detached(body, 7), "why"), Vec::new());
        letter.headers.push(("a\"}".into(), "{[".into()));
        letter.write(&mut line).unwrap();
        line
    }

    #[test]
    fn a_long_letter_reads_back_whole_and_as_its_start() {
        let units: [&[u8]; 6] = [b"x", b"\x01", b"\"\\=", "é".as_bytes(), "😀".as_bytes(), b"\xff"];
        for (unit, offset) in units.into_iter().flat_map(|unit| (0..4).map(move |at| (unit, at))) {
            let body = [b"-".repeat(offset), unit.repeat(SHORT_LINE_BYTES)].concat();
            let file = [line_of(&body), line_of(b"short"), line_of(&body)].concat();
            let mut reader = LetterReader::new(&file[..]);
            let LetterStart { letter, body_bytes } = reader.next_start().unwrap().unwrap();
            assert_eq!((body_bytes, &*letter.reason), (body.len() as u64, "why"));
            assert!((1500..2100).contains(&letter.body.len()) && body.starts_with(&letter.body));
            assert_eq!(reader.next_start().unwrap().unwrap().body_bytes, 5);
            let whole = reader.next_letter().unwrap().unwrap();
            assert!(whole.body == body && whole.headers.len() == 1);
            assert_eq!(reader.next_letter().unwrap(), None);
        }
    }

    /// Other programs escape what logweir writes as it is.
    #[test]
    fn a_surrogate_pair_is_not_cut_in_two() {
        for start in ["", "-", "--", "---"] {
            let body = format!("{start}{}", "😀".repeat(SHORT_LINE_BYTES));
            let line = String::from_utf8(line_of(body.as_bytes())).unwrap();
            let line = line.replace('😀', "\\ud83d\\ude00").replace("\"body\":", "\"body\" : ");
            let read = LetterReader::new(line.as_bytes()).next_start().unwrap().unwrap();
            assert_eq!(read.body_bytes, body.len() as u64);
        }
    }

    #[test]
    fn reading_goes_on_after_a_line_that_is_no_letter() {
        let long = format!("{{\"body\":\"{}\n", "x".repeat(2 * SHORT_LINE_BYTES));
        let file = [b"\r\n", long.as_bytes(), long.as_bytes(), b"{}\n", &line_of(b"good")].concat();
        let mut reader = LetterReader::new(&file[..]);
        let errors =
            [reader.next_start().err(), reader.next_letter().err(), reader.next_letter().err()];
        for (error, number) in errors.into_iter().zip(2..) {
            let error = error.unwrap().to_string();
            assert!(error.starts_with(&format!("line {number} is no dead letter")), "{error}");
        }
        assert_eq!(*reader.next_letter().unwrap().unwrap().body, *b"good");
    }
}
