//! Thrift's binary protocol, without a schema. A struct keeps every field that it was read with, so
//! one that is changed and sent back loses nothing that a newer server has put there.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read};

/// The most memory that one decoded message may take.
pub(super) const MESSAGE_BYTES_MAX: usize = 64 << 20;
const DEPTH_MAX: usize = 32;

const VERSION: [u8; 3] = [0x80, 1, 0];
pub(crate) const CALL: u8 = 1;
pub(crate) const REPLY: u8 = 2;
pub(crate) const EXCEPTION: u8 = 3;

const STOP: u8 = 0;
const BOOL: u8 = 2;
const BYTE: u8 = 3;
const DOUBLE: u8 = 4;
const I16: u8 = 6;
const I32: u8 = 8;
const I64: u8 = 10;
const STRING: u8 = 11;
const STRUCT: u8 = 12;
const MAP: u8 = 13;
const SET: u8 = 14;
const LIST: u8 = 15;

/// Each `kind` is one of the protocol's type codes.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Value {
    Number { kind: u8, bits: u64 },
    Bytes(Vec<u8>),
    Struct(Struct),
    Map { key_kind: u8, value_kind: u8, entries: Vec<(Value, Value)> },
    List { kind: u8, item_kind: u8, items: Vec<Value> },
}

/// Fields by their ids. The getters treat a field that is missing, or of another type, as empty.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Struct(pub BTreeMap<i16, Value>);

#[derive(Debug, PartialEq)]
pub(crate) struct Message {
    pub kind: u8,
    pub method: String,
    pub body: Struct,
}

fn number_bytes(kind: u8) -> Option<usize> {
    match kind {
        BOOL | BYTE => Some(1),
        I16 => Some(2),
        I32 => Some(4),
        I64 | DOUBLE => Some(8),
        _ => None,
    }
}

impl Value {
    fn kind(&self) -> u8 {
        match self {
            Self::Number { kind, .. } | Self::List { kind, .. } => *kind,
            Self::Bytes(_) => STRING,
            Self::Struct(_) => STRUCT,
            Self::Map { .. } => MAP,
        }
    }

    fn list(item_kind: u8, items: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::List { kind: LIST, item_kind, items: items.into_iter().map(Into::into).collect() }
    }

    pub(crate) fn texts<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        Self::list(STRING, texts)
    }

    pub(crate) fn integers(integers: impl IntoIterator<Item = i32>) -> Self {
        Self::list(I32, integers)
    }

    pub(crate) fn structs(structs: impl IntoIterator<Item = Struct>) -> Self {
        Self::list(STRUCT, structs)
    }

    pub(crate) fn properties<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let entries = pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        Self::Map { key_kind: STRING, value_kind: STRING, entries }
    }

    pub(crate) fn as_text(&self) -> &str {
        let Self::Bytes(bytes) = self else { return "" };
        str::from_utf8(bytes).unwrap_or_default()
    }

    pub(crate) fn as_struct(&self) -> &Struct {
        if let Self::Struct(fields) = self { fields } else { &NO_FIELDS }
    }

    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Number { kind, bits } => {
                out.extend(&bits.to_be_bytes()[8 - number_bytes(*kind).unwrap_or(8)..]);
            }
            Self::Bytes(bytes) => write_bytes(bytes, out),
            Self::Struct(fields) => fields.write(out),
            Self::Map { key_kind, value_kind, entries } => {
                out.extend([*key_kind, *value_kind]);
                out.extend((entries.len() as u32).to_be_bytes());
                entries.iter().flat_map(|(key, value)| [key, value]).for_each(|it| it.write(out));
            }
            Self::List { item_kind, items, .. } => {
                out.push(*item_kind);
                out.extend((items.len() as u32).to_be_bytes());
                items.iter().for_each(|item| item.write(out));
            }
        }
    }
}

/// Appends `bytes` after their length.
pub(super) fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend((bytes.len() as u32).to_be_bytes());
    out.extend(bytes);
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self::Number { kind: BOOL, bits: value.into() }
    }
}

impl From<i32> for Value {
    fn from(value: i32) -> Self {
        Self::Number { kind: I32, bits: value.cast_unsigned().into() }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Bytes(text.into())
    }
}

impl From<Struct> for Value {
    fn from(fields: Struct) -> Self {
        Self::Struct(fields)
    }
}

static NO_FIELDS: Struct = Struct(BTreeMap::new());

impl Struct {
    pub(crate) fn of(id: i16, value: impl Into<Value>) -> Self {
        Self::default().with(id, value)
    }

    pub(crate) fn with(mut self, id: i16, value: impl Into<Value>) -> Self {
        self.0.insert(id, value.into());
        self
    }

    pub(crate) fn text(&self, id: i16) -> &str {
        self.0.get(&id).map_or("", Value::as_text)
    }

    pub(crate) fn child(&self, id: i16) -> &Self {
        self.0.get(&id).map_or(&NO_FIELDS, Value::as_struct)
    }

    pub(crate) fn items(&self, id: i16) -> &[Value] {
        if let Some(Value::List { items, .. }) = self.0.get(&id) { items } else { &[] }
    }

    fn entries(&self, id: i16) -> &[(Value, Value)] {
        if let Some(Value::Map { entries, .. }) = self.0.get(&id) { entries } else { &[] }
    }

    /// The value of `key` in the map of strings `id`.
    pub(crate) fn property(&self, id: i16, key: &str) -> Option<&str> {
        let entry = self.entries(id).iter().find(|(other, _)| other.as_text() == key);
        entry.map(|(_, value)| value.as_text())
    }

    /// Sets or removes `key` in the map of strings `id`.
    pub(crate) fn with_property(self, id: i16, key: &str, value: Option<&str>) -> Self {
        let others = self.entries(id).iter().filter(|(other, _)| other.as_text() != key);
        let entries = others.cloned().chain(value.map(|it| (key.into(), it.into()))).collect();
        self.with(id, Value::Map { key_kind: STRING, value_kind: STRING, entries })
    }

    fn write(&self, out: &mut Vec<u8>) {
        for (id, value) in &self.0 {
            out.push(value.kind());
            out.extend(id.to_be_bytes());
            value.write(out);
        }
        out.push(STOP);
    }
}

impl Message {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut out = [&VERSION[..], &[self.kind]].concat();
        write_bytes(self.method.as_bytes(), &mut out);
        // The sequence number. A connection has one call at a time, and ends when one times out.
        out.extend([0; 4]);
        self.body.write(&mut out);
        out
    }

    pub(crate) fn read(input: &mut dyn Read) -> io::Result<Self> {
        let mut reader = Reader { input, left_bytes: MESSAGE_BYTES_MAX };
        let [version @ .., kind] = reader.array::<4>()?;
        if version != VERSION {
            return Err(malformed("is not in Thrift's binary protocol"));
        }
        let method = reader.value(STRING, 0)?.as_text().into();
        reader.array::<4>()?;
        Ok(Self { kind, method, body: reader.fields(0)? })
    }
}

pub(super) fn malformed(problem: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("its answer {problem}"))
}

pub(super) fn too_large() -> io::Error {
    malformed(&format!("needs more than {} MiB", MESSAGE_BYTES_MAX >> 20))
}

struct Reader<'a> {
    input: &'a mut dyn Read,
    left_bytes: usize,
}

impl Reader<'_> {
    fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.input.read_exact(&mut bytes).map(|()| bytes)
    }

    fn spend(&mut self, bytes: usize) -> io::Result<()> {
        self.left_bytes = self.left_bytes.checked_sub(bytes).ok_or_else(too_large)?;
        Ok(())
    }

    /// Reads a count, and pays for that many items before any is allocated.
    fn count(&mut self, item_bytes: usize) -> io::Result<usize> {
        let count = u32::from_be_bytes(self.array()?) as usize;
        self.spend(count.saturating_mul(item_bytes)).map(|()| count)
    }

    fn fields(&mut self, depth: usize) -> io::Result<Struct> {
        let mut fields = Struct::default();
        while let [kind @ 1..=u8::MAX] = self.array()? {
            // A node of the tree has room for 11 fields.
            self.spend(size_of::<Value>() * if fields.0.is_empty() { 12 } else { 2 })?;
            fields.0.insert(i16::from_be_bytes(self.array()?), self.value(kind, depth + 1)?);
        }
        Ok(fields)
    }

    fn value(&mut self, kind: u8, depth: usize) -> io::Result<Value> {
        Ok(match kind {
            _ if depth > DEPTH_MAX => return Err(malformed("is nested too deeply")),
            STRING => {
                let mut bytes = vec![0; self.count(1)?];
                self.input.read_exact(&mut bytes)?;
                Value::Bytes(bytes)
            }
            STRUCT => self.fields(depth)?.into(),
            MAP => {
                let [key_kind, value_kind] = self.array()?;
                let count = self.count(2 * size_of::<Value>())?;
                let mut next = |kind| self.value(kind, depth + 1);
                let entries = (0..count).map(|_| Ok((next(key_kind)?, next(value_kind)?)));
                Value::Map { key_kind, value_kind, entries: entries.collect::<io::Result<_>>()? }
            }
            LIST | SET => {
                let [item_kind] = self.array()?;
                let count = self.count(size_of::<Value>())?;
                let items = (0..count).map(|_| self.value(item_kind, depth + 1));
                Value::List { kind, item_kind, items: items.collect::<io::Result<_>>()? }
            }
            _ => {
                let unknown = || malformed(&format!("has a value of the unknown type {kind}"));
                let mut bytes = [0; 8];
                self.input.read_exact(&mut bytes[8 - number_bytes(kind).ok_or_else(unknown)?..])?;
                Value::Number { kind, bits: u64::from_be_bytes(bytes) }
            }
        })
    }
}
