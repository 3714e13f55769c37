//! Detects from its first bytes that a connection speaks some other protocol than lines.
//!
//! Otherwise its frames would be split at line feeds and stored as events. Each signature is long
//! enough that no text matches it by chance, in any encoding.

/// A signature must match within this many bytes.
const OPENING_BYTES_MAX: usize = 1 << 10;

/// What a connection speaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Detection {
    Lines,
    /// The protocol's name, and the remedy.
    Foreign(&'static str),
    /// Only more bytes can tell.
    Undecided,
}

type Signature = fn(&mut SignatureScan<'_>) -> Option<()>;

const PROTOCOLS: [(Signature, &str); 6] = [
    (tls, "TLS; set `tls` on the source, or turn it off in the sender"),
    (relp, "RELP; have it send plain syslog, as rsyslog's `omfwd` does"),
    (forward, "Fluent Forward; have it send JSON lines, by TCP or to an `http` source"),
    (beats, "the Beats protocol; have it write to Kafka or to a file, and read that"),
    (http_2, "HTTP/2, as gRPC does; have it POST lines or JSON to an `http` source"),
    (http_1, "HTTP; point it at a source of type `http`"),
];

pub(super) fn detect(opening: &[u8]) -> Detection {
    let mut detection = Detection::Lines;
    for (signature, advice) in PROTOCOLS {
        let rest = &opening[..opening.len().min(OPENING_BYTES_MAX)];
        let mut scan = SignatureScan { rest, has_run_out: false };
        if signature(&mut scan).is_some() {
            return Detection::Foreign(advice);
        }
        if scan.has_run_out && opening.len() < OPENING_BYTES_MAX {
            detection = Detection::Undecided;
        }
    }
    detection
}

/// A handshake record.
fn tls(scan: &mut SignatureScan<'_>) -> Option<()> {
    scan.one_of(&[b"\x16\x03"])?;
    scan.byte(|minor_version| minor_version <= 4).map(drop)
}

/// The command `open` between its number and its length, and the first offer.
fn relp(scan: &mut SignatureScan<'_>) -> Option<()> {
    scan.run(|byte| byte.is_ascii_digit())?;
    scan.one_of(&[b" open "])?;
    scan.run(|byte| byte.is_ascii_digit())?;
    scan.one_of(&[b" relp_", b" \nrelp_", b" commands=", b" \ncommands="])
}

/// A MessagePack array of a tag, and then a time or some entries.
fn forward(scan: &mut SignatureScan<'_>) -> Option<()> {
    scan.byte(|array| matches!(array, 0x92..=0x94))?;
    let tag_len = match scan.byte(|string| matches!(string, 0xa1..=0xbf | 0xd9))? {
        0xd9 => scan.byte(|len| len > 0)?,
        short => short & 0x1f,
    };
    (0..tag_len).try_for_each(|_| scan.byte(|byte| byte.is_ascii_graphic()).map(drop))?;
    // An array, a string of packed entries, binary, an extension or a number.
    scan.byte(|kind| matches!(kind, 0 | 0x90..=0xbf | 0xc4..=0xdd)).map(drop)
}

/// Lumberjack's version, and the size of its window.
fn beats(scan: &mut SignatureScan<'_>) -> Option<()> {
    scan.one_of(&[b"1W\0\0", b"2W\0\0"])
}

fn http_2(scan: &mut SignatureScan<'_>) -> Option<()> {
    scan.one_of(&[b"PRI * HTTP/2.0\r\n\r\nSM\r\n"])
}

/// An access log may have such a first line too, but no header after it.
fn http_1(scan: &mut SignatureScan<'_>) -> Option<()> {
    scan.one_of(&[b"POST ", b"PUT "])?;
    scan.run(|byte| byte.is_ascii_graphic())?;
    scan.one_of(&[b" HTTP/1.1\r\n", b" HTTP/1.0\r\n"])?;
    scan.run(|byte| byte.is_ascii_alphanumeric() || byte == b'-')?;
    scan.one_of(&[b": "])
}

/// A cursor whose methods consume bytes if they match.
struct SignatureScan<'a> {
    rest: &'a [u8],
    /// Whether the bytes ended in the middle of a possible match.
    has_run_out: bool,
}

impl SignatureScan<'_> {
    fn byte(&mut self, fits: impl Fn(u8) -> bool) -> Option<u8> {
        self.has_run_out |= self.rest.is_empty();
        let (first, rest) = self.rest.split_first().filter(|(first, _)| fits(**first))?;
        self.rest = rest;
        Some(*first)
    }

    /// Consumes one or more matching bytes.
    fn run(&mut self, fits: impl Fn(u8) -> bool) -> Option<()> {
        self.byte(&fits)?;
        while self.byte(&fits).is_some() {}
        Some(())
    }

    fn one_of(&mut self, choices: &[&[u8]]) -> Option<()> {
        let found = choices.iter().find_map(|choice| self.rest.strip_prefix(*choice));
        self.has_run_out |=
            found.is_none() && choices.iter().any(|choice| choice.starts_with(self.rest));
        self.rest = found?;
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_start_of_another_protocol_passes_for_lines() {
        for (opening, name) in [
            (&b"\x16\x03\x01\x02\x00\x01"[..], "TLS"),
            (b"1 open 85 relp_version=0\nrelp_software=librelp", "RELP"),
            (b"1 open 31 \nrelp_version=0\ncommands=syslog\n", "RELP"),
            (b"\x93\xa7app.web\xce\x6b\x0a\x00\x00\x81\xa1a\x01", "Fluent"),
            (b"\x92\xd9\x03app\x91\x92\xd7\x00", "Fluent"),
            (b"\x93\xa3app\xdb\x00\x00\x00\x0a", "Fluent"),
            (b"2W\0\0\0\x0a2C", "the Beats"),
            (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "HTTP/2"),
            (b"POST /v1/logs HTTP/1.1\r\nHost: a\r\n", "HTTP;"),
        ] {
            assert!(
                matches!(detect(opening), Detection::Foreign(advice) if advice.starts_with(name))
            );
            assert!((0..opening.len()).all(|len| detect(&opening[..len]) != Detection::Lines));
        }
    }

    #[test]
    fn text_that_comes_close_is_lines() {
        for opening in [
            &b"1 open 2 closed\n"[..],
            b"12 <13>hello",
            b"2Way\n",
            b"2\0W\0\n\0",
            b"POST /login HTTP/1.1\r\nGET / HTTP/1.1\r\n",
            b"\x93quoted\x94 in Windows-1252\n",
            b"\x94\xad\x90\xb6 in Shift JIS\n",
            &[b'7'; OPENING_BYTES_MAX],
        ] {
            assert_eq!(detect(opening), Detection::Lines, "{}", opening.escape_ascii());
        }
    }
}
