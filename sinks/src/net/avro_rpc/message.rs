//! What a frame holds: a handshake on a new connection, then a call or its reply.

use logweir_wal::Transaction;

use super::datum::{DatumReader, FlumeEvent, Malformed};
use crate::format::avro::{put_bytes, put_count};

const PROTOCOL: &str = concat!(
    r#"{"protocol":"AvroSourceProtocol","namespace":"org.apache.flume.source.avro","types":["#,
    r#"{"type":"enum","name":"Status","symbols":["OK","FAILED","UNKNOWN"]},"#,
    r#"{"type":"record","name":"AvroFlumeEvent","fields":["#,
    r#"{"name":"headers","type":{"type":"map","values":"string"}},"#,
    r#"{"name":"body","type":"bytes"}]}],"messages":{"#,
    r#""append":{"request":[{"name":"event","type":"AvroFlumeEvent"}],"response":"Status"},"#,
    r#""appendBatch":{"request":[{"name":"events","#,
    r#""type":{"type":"array","items":"AvroFlumeEvent"}}],"response":"Status"}}}"#,
);
/// The MD5 of `PROTOCOL`, under which a server caches it.
const PROTOCOL_HASH: [u8; 16] = 0x30da_5405_9df7_2d95_84b8_67d5_202e_2069_u128.to_be_bytes();
/// logweir's answer to a handshake: the match `BOTH`, without a protocol or a hash. Its metadata,
/// which Flume ignores, promises that pipelined requests are stored in order. Flume's source cannot
/// promise that, since it hands them to several threads.
const HANDSHAKE_ACCEPTED: &[u8] = b"\0\0\0\x02\x02\x20logweir.in-order\0\0";
const NO_MATCH: i64 = 2;
/// Starts the error with which logweir says that a request will never fit.
const TOO_LARGE: &str = "too large: ";

/// Each event takes room in the log beyond its bytes, so tiny ones need a limit of their own.
const EVENTS_MAX: usize = 1_000_000;

/// The answer to a call.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reply {
    /// The events are stored.
    Ok,
    /// The events are not stored. Flume gives this for any cause, transient or permanent.
    Failed,
    /// The events are not stored, since the request is over the limit that the text describes.
    TooLarge(String),
    /// The events are not stored, for this reason.
    Error(String),
}

impl From<Malformed> for Reply {
    fn from(problem: Malformed) -> Self {
        Self::Error(format!("the request is malformed: {problem}"))
    }
}

impl Reply {
    /// Appends the answer to the handshake if the request had one, and then any reply.
    pub fn write(reply: Option<&Self>, to_handshake: bool, out: &mut Vec<u8>) {
        if to_handshake {
            out.extend(HANDSHAKE_ACCEPTED);
        }
        // No metadata, whether it is an error, and the status or the branch of the error.
        let error = match reply {
            None => return,
            Some(Self::Ok) => return out.extend([0, 0, 0]),
            Some(Self::Failed) => return out.extend([0, 0, 2]),
            Some(Self::TooLarge(limit)) => &format!("{TOO_LARGE}{limit}"),
            Some(Self::Error(error)) => error,
        };
        out.extend([0, 1, 0]);
        put_bytes(error.as_bytes(), out);
    }

    /// Reads the reply to a request that had no handshake.
    pub fn read(payload: &[u8]) -> Result<Self, Malformed> {
        let mut reader = DatumReader(payload);
        skip_metadata(&mut reader)?;
        let reply = match (reader.fixed(1)?, reader.long()?) {
            ([0], 0) => Self::Ok,
            ([0], 1 | 2) => Self::Failed,
            ([1], 0) => match reader.text()? {
                error if error.starts_with(TOO_LARGE) => {
                    Self::TooLarge(error[TOO_LARGE.len()..].into())
                }
                error => Self::Error(error.into()),
            },
            _ => return Err(Malformed("a reply is neither a status nor an error")),
        };
        reader.end().map(|()| reply)
    }
}

/// A request, whose events are still to be read.
#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    message: &'a str,
    parameters: DatumReader<'a>,
}

impl<'a> Request<'a> {
    /// The first request of a connection has a handshake. Its hashes are ignored, and the sender is
    /// assumed to speak Flume's protocol, since its text differs between versions of Avro.
    pub fn read(payload: &'a [u8], has_handshake: bool) -> Result<Self, Malformed> {
        let mut reader = DatumReader(payload);
        if has_handshake {
            reader.fixed(PROTOCOL_HASH.len())?;
            skip_optional(&mut reader, |reader| reader.bytes().map(drop))?;
            reader.fixed(PROTOCOL_HASH.len())?;
            skip_optional(&mut reader, skip_metadata)?;
        }
        skip_metadata(&mut reader)?;
        Ok(Self { message: reader.text()?, parameters: reader })
    }

    /// Whether it calls nothing, and so gets no [`Reply`].
    pub fn is_ping(&self) -> bool {
        self.message.is_empty()
    }

    /// Adds the request's events to a transaction. After an error some of them may have been added.
    pub fn read_events(&self, into: &mut Transaction) -> Result<(), Reply> {
        let (mut reader, len_max) = (self.parameters, into.len() + EVENTS_MAX);
        let mut read_event = |reader: &mut DatumReader<'a>| {
            if into.len() == len_max {
                return Err(Reply::TooLarge(format!("a request may hold {EVENTS_MAX} events")));
            }
            let event = FlumeEvent::read(reader)?;
            into.push_with_headers(event.body(), event.headers());
            Ok(())
        };
        match self.message {
            "" => return Ok(()),
            "append" => read_event(&mut reader)?,
            "appendBatch" => reader.each_item(read_event)?,
            _ => Err(Malformed("it calls neither append nor appendBatch"))?,
        }
        Ok(reader.end()?)
    }

    /// Appends a request that is only a handshake. It has the protocol's text, so any server can
    /// accept it at once.
    pub fn write_handshake(out: &mut Vec<u8>) {
        out.extend(PROTOCOL_HASH);
        put_count(1, out);
        put_bytes(PROTOCOL.as_bytes(), out);
        out.extend(PROTOCOL_HASH);
        // No metadata of the handshake, none of the call, and an empty name.
        out.extend([0, 0, 0]);
    }

    /// Checks a handshake's answer. Returns whether the server keeps pipelined requests in order.
    pub fn check_handshake(payload: &[u8]) -> Result<bool, Malformed> {
        let mut reader = DatumReader(payload);
        if !(0..NO_MATCH).contains(&reader.long()?) {
            return Err(Malformed("the handshake is refused"));
        }
        skip_optional(&mut reader, |reader| {
            let is_flume = reader.text()?.contains("AvroFlumeEvent");
            if is_flume { Ok(()) } else { Err(Malformed("the protocol is not Flume's")) }
        })?;
        Ok(payload == HANDSHAKE_ACCEPTED)
    }

    /// Appends a call of `appendBatch` with `count` datums.
    pub fn write_batch(count: usize, datums: &[u8], out: &mut Vec<u8>) {
        out.push(0);
        put_bytes(b"appendBatch", out);
        // An empty block marks the end of the array, so none is written before that.
        if count > 0 {
            put_count(count, out);
            out.extend_from_slice(datums);
        }
        out.push(0);
    }
}

fn skip_metadata(reader: &mut DatumReader<'_>) -> Result<(), Malformed> {
    reader.each_item(|reader| reader.bytes().and_then(|_| reader.bytes()).map(drop))
}

fn skip_optional<'a>(
    reader: &mut DatumReader<'a>,
    skip: impl FnOnce(&mut DatumReader<'a>) -> Result<(), Malformed>,
) -> Result<(), Malformed> {
    match reader.long()? {
        0 => Ok(()),
        1 => skip(reader),
        _ => Err(Malformed("a union has no such branch")),
    }
}
