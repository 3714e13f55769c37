//! Detects other protocols that shippers speak over HTTP, whose bodies are not lines.
//!
//! Otherwise their bodies would be split at line feeds, stored as nonsense and answered with 200.
//! Senders also mislabel text and post it to any path, so a request's head is only a hint that the body
//! must confirm. A body that starts as text is never taken for a binary protocol.

use hyper::StatusCode;
use jiter::Jiter;

use super::error::HttpError;

/// How much of a body shows whether it is text.
const SAMPLE_BYTES: usize = 512;
const BULK_ACTIONS: [&str; 4] = ["index", "create", "update", "delete"];
const BULK_PARAMETERS: [&str; 3] = ["routing", "pipeline", "require_alias"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ForeignProtocol {
    Otlp,
    Loki,
    RemoteWrite,
    Protobuf,
    Grpc,
    MessagePack,
    Bulk,
}

impl ForeignProtocol {
    /// The protocol that a request's head suggests. `content_type` must be in lower case.
    pub(super) fn hinted_by(content_type: &str, path: &str) -> Option<Self> {
        let kind = content_type.split(';').next().unwrap_or_default().trim();
        let path = path.trim_end_matches('/');
        let ends = |endings: &[&str]| endings.iter().any(|ending| path.ends_with(ending));
        let kind = kind.strip_prefix("application/").unwrap_or_default();
        let is_protobuf = kind.ends_with("protobuf");
        Some(match kind {
            kind if kind.starts_with("grpc") => Self::Grpc,
            kind if kind.ends_with("msgpack") || kind.ends_with("messagepack") => Self::MessagePack,
            _ if is_protobuf && ends(&["/v1/logs", "/v1/metrics", "/v1/traces"]) => Self::Otlp,
            _ if is_protobuf && ends(&["/loki/api/v1/push", "/api/prom/push"]) => Self::Loki,
            _ if is_protobuf && ends(&["/write", "/receive", "/api/v1/push"]) => Self::RemoteWrite,
            _ if is_protobuf => Self::Protobuf,
            kind if kind.starts_with("vnd.elasticsearch") || ends(&["/_bulk"]) => Self::Bulk,
            _ => return None,
        })
    }

    /// The protocol of a body, if it is evidently not lines.
    pub(super) fn of(body: &[u8], hint: Option<Self>) -> Option<Self> {
        match hint {
            Some(Self::Bulk) if lines(body).next().and_then(bulk_action).is_some() => hint,
            Some(hint) if hint != Self::Bulk && is_binary(body) => Some(hint),
            _ if is_bulk(body) => Some(Self::Bulk),
            _ if is_protobuf(body) => Some(Self::Protobuf),
            _ if is_message_pack(body) => Some(Self::MessagePack),
            _ => None,
        }
    }

    /// The answer to this protocol. Its status is 415, which shippers do not retry.
    pub(super) fn refusal(self) -> HttpError {
        let as_lines = "have the sender POST JSON lines over HTTP/1.1";
        let (name, remedy) = match self {
            Self::Otlp => ("OTLP in protobuf", as_lines),
            Self::Loki => ("Loki's push protocol in protobuf", as_lines),
            Self::RemoteWrite => ("Prometheus remote write", as_lines),
            Self::Protobuf => ("protobuf", as_lines),
            Self::Grpc => ("gRPC", as_lines),
            Self::MessagePack => ("MessagePack", "set the sender's format to JSON lines"),
            Self::Bulk => (
                "Elasticsearch's bulk API",
                "use the sender's plain HTTP output, which has no action lines",
            ),
        };
        let problem = format!("this source does not speak {name}; nothing was stored, so {remedy}");
        HttpError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, problem)
    }
}

fn is_binary(body: &[u8]) -> bool {
    let sample = &body[..body.len().min(SAMPLE_BYTES)];
    let is_broken = str::from_utf8(sample).is_err_and(|error| error.error_len().is_some());
    is_broken || sample.iter().any(|byte| *byte < b' ' && !b"\t\n\r\x1b".contains(byte))
}

fn lines(body: &[u8]) -> impl Iterator<Item = &[u8]> {
    body.trim_ascii_start().split(|byte| *byte == b'\n')
}

/// What the parameters of a bulk action look like.
struct BulkAction {
    names_index: bool,
    /// Whether all of the parameters are specific to the bulk API.
    is_typical: bool,
}

/// `Some` if the bytes start with a line such as `{"index":{"_index":"logs"}}`.
fn bulk_action(bytes: &[u8]) -> Option<BulkAction> {
    let mut jiter = Jiter::new(bytes);
    jiter.next_object().ok()?.filter(|name| BULK_ACTIONS.contains(name))?;
    let mut action = BulkAction { names_index: false, is_typical: true };
    let mut key = jiter.next_object().ok()?;
    while let Some(name) = key {
        action.names_index |= name == "_index";
        action.is_typical &= name.starts_with('_') || BULK_PARAMETERS.contains(&name);
        jiter.next_skip().ok()?;
        key = jiter.next_key().ok()?;
    }
    jiter.next_key().ok()?.is_none().then_some(action)
}

/// Whether the body starts with a bulk action and its document. An action without an index could be an
/// ordinary event, so then a second action must follow.
fn is_bulk(body: &[u8]) -> bool {
    let Some(first) = bulk_action(body).filter(|action| action.is_typical) else { return false };
    let mut later = lines(body).skip(1);
    let is_document = |line: &[u8]| line.starts_with(b"{") && bulk_action(line).is_none();
    later.next().is_some_and(is_document)
        && (first.names_index || later.next().and_then(bulk_action).is_some_and(|it| it.is_typical))
}

/// Whether the body is only protobuf messages in field 1, as OTLP, Loki and remote write all send.
fn is_protobuf(body: &[u8]) -> bool {
    fn after_field(bytes: &[u8]) -> Option<&[u8]> {
        let rest = bytes.strip_prefix(b"\x0a")?;
        let (varint, rest) = rest.split_at(rest.iter().take(4).position(|byte| *byte < 0x80)? + 1);
        let len = varint.iter().rev().fold(0, |len, byte| len << 7 | usize::from(byte & 0x7f));
        rest.get(len..).filter(|_| matches!(rest, [0x0a | 0x12, ..]))
    }
    std::iter::successors(after_field(body), |rest| after_field(rest)).any(<[u8]>::is_empty)
        && is_binary(body)
}

/// Whether the body is only whole MessagePack maps and arrays. Text in a legacy encoding may start like
/// them, but its lengths do not add up.
fn is_message_pack(mut rest: &[u8]) -> bool {
    let mut has_map = false;
    while let [0x80..=0x9f | 0xdc..=0xdf, ..] = rest {
        let mut values_left = 1_u64;
        while values_left > 0 {
            has_map |=
                matches!(rest, [0x81..=0x8f, 0xa1..=0xbf, b'!'..=b'~', ..] | [0xde | 0xdf, 0, ..]);
            let Some(inner) = skip_message_pack_head(&mut rest) else { return false };
            values_left = (values_left - 1).saturating_add(inner);
        }
    }
    has_map && rest.is_empty()
}

/// Takes a value, or only the head of a map or an array, and returns how many values that holds.
fn skip_message_pack_head(rest: &mut &[u8]) -> Option<u64> {
    let kind = *rest.split_off_first()?;
    let mut len = |bytes: usize| {
        Some(rest.split_off(..bytes)?.iter().fold(0, |len, byte| len << 8 | u64::from(*byte)))
    };
    let bytes = match kind {
        0x80..=0x8f => return Some(2 * u64::from(kind & 0x0f)),
        0x90..=0x9f => return Some(u64::from(kind & 0x0f)),
        0xdc | 0xdd => return len(2 << (kind - 0xdc)),
        0xde | 0xdf => return Some(2 * len(2 << (kind - 0xde))?),
        0xa0..=0xbf => u64::from(kind & 0x1f),
        0xc1 => return None,
        0xc4..=0xc6 => len(1 << (kind - 0xc4))?,
        0xc7..=0xc9 => len(1 << (kind - 0xc7))? + 1,
        0xca..=0xd3 => 1 << (kind & 3),
        0xd4..=0xd8 => (1 << (kind - 0xd4)) + 1,
        0xd9..=0xdb => len(1 << (kind - 0xd9))?,
        _ => 0,
    };
    rest.split_off(..usize::try_from(bytes).ok()?).map(|_| 0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const PROTOBUF: &str = "application/x-protobuf";
    const LOGS: &[u8] = b"\x0a\x0a\x12\x08\x12\x06\x2a\x04\x0a\x02hi";

    fn detect(content_type: &str, path: &str, body: &[u8]) -> Option<ForeignProtocol> {
        ForeignProtocol::of(body, ForeignProtocol::hinted_by(content_type, path))
    }

    #[test]
    #[rustfmt::skip]
    fn a_protocol_is_known_by_its_head_and_body_or_by_its_body_alone() {
        for (content_type, path, body, expected) in [
            (PROTOBUF, "/otlp/v1/logs", LOGS, ForeignProtocol::Otlp),
            (PROTOBUF, "/loki/api/v1/push", b"\x0c\x2c\x0a\x02", ForeignProtocol::Loki),
            ("application/x-protobuf;proto=x", "/api/v1/write", b"\x0c\x2c\x0a\x02", ForeignProtocol::RemoteWrite),
            ("", "/", LOGS, ForeignProtocol::Protobuf),
            ("application/grpc-web+proto", "/", b"\0\0\0\0\0", ForeignProtocol::Grpc),
            ("application/msgpack", "/", b"\xa2hi", ForeignProtocol::MessagePack),
            ("", "/", b"\x81\xa1a\x0a\x81\xa1b\xcb12345678", ForeignProtocol::MessagePack),
            ("", "/", b"\x92\xd7\x0012345678\x81\xa3log\xd9\x02hi", ForeignProtocol::MessagePack),
            ("application/json", "/logs/_bulk", b"{ \"delete\": {\"version\": 2} }", ForeignProtocol::Bulk),
            ("", "/", b"{\"create\":{\"_index\":\"a\"}}\r\n{\"a\":1}\r\n", ForeignProtocol::Bulk),
            ("", "/", b"{\"index\":{}}\n{\"a\":1}\n{\"index\":{}}\n{\"a\":2}\n", ForeignProtocol::Bulk),
        ] {
            assert_eq!(detect(content_type, path, body), Some(expected), "{}", body.escape_ascii());
        }
    }

    #[test]
    fn events_that_come_close_are_taken() {
        for (path, body) in [
            ("/_bulk", &b"{\"index\":3}\n{\"a\":1}\n"[..]),
            ("/_bulk", b"{\"index\":{},\"a\":1}\n"),
            ("/", b"{\"create\":{\"user\":\"ada\"}}\n{\"a\":1}\n{\"create\":{\"user\":\"bo\"}}\n"),
            ("/", b"{\"delete\":{\"_id\":1}}\n{\"delete\":{\"_id\":2}}\n{\"delete\":{\"_id\":3}}"),
            ("/", b"{\"index\":{\"_index\":\"a\"}}\n"),
            ("/v1/logs", b"a\x01b\x01caf\xe9\n"),
            ("/", b"\n\n\nnine more"),
            ("/", b"\x82\xa2AB in Shift JIS\n"),
            ("/", b"\x93abc"),
        ] {
            assert_eq!(detect("text/plain", path, body), None, "{}", body.escape_ascii());
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn text_is_taken_whatever_its_head_says(text in "[\\PC\n\r\t]{0,300}") {
            for content_type in ["", PROTOBUF, "application/msgpack", "application/grpc"] {
                for path in ["/v1/logs", "/_bulk"] {
                    prop_assert_eq!(detect(content_type, path, text.as_bytes()), None);
                }
            }
        }
    }
}
