//! The compact form of a schema in memory, in which a column takes its key and three more bytes.

use std::io;
use std::mem::discriminant;
use std::sync::Arc;

use super::number::RuledOut;
use super::shape::{InferenceState, Member, Members, Shape};
use crate::format::avro::{put_bytes, put_count, read_bytes, read_count};

const GIVEN: usize = 1;
const RENAMED: usize = 2;
/// With this flag, the column's [`InferenceState`] follows the flags.
const TENTATIVE: usize = 4;
const PLACEHOLDER: usize = 8;
/// The shapes without parameters. The code of each is its index here.
const SCALARS: [Shape; 12] = {
    use Shape::*;
    [Boolean, Byte, Short, Int, Long, Float, Double, String, Binary, Date, Timestamp, Instant]
};

/// `rescued_at` is the index of the column `_rescued`, if that is fixed.
pub(super) fn pack(members: &Members, rescued_at: Option<usize>) -> Arc<[u8]> {
    let mut out = Vec::new();
    put_count(rescued_at.map_or(0, |index| index + 1), &mut out);
    put_members(members, &mut out);
    out.into()
}

pub(super) fn unpack(mut packed: &[u8]) -> io::Result<(Members, Option<usize>)> {
    let rescued_at = read_number::<usize>(&mut packed)?.checked_sub(1);
    Ok((read_members(&mut packed)?, rescued_at))
}

fn put_members(members: &Members, out: &mut Vec<u8>) {
    put_count(members.len(), out);
    for Member { key, name, shape, given, tentative, inference } in &members.list {
        let flag = |is_set: bool, bit: usize| if is_set { bit } else { 0 };
        let flags = flag(*given, GIVEN) | flag(name != key, RENAMED) | flag(*tentative, TENTATIVE);
        put_count(flags | flag(inference.is_placeholder, PLACEHOLDER), out);
        if *tentative {
            put_count(inference.ruled_out.0.into(), out);
            put_count(inference.siblings.into(), out);
        }
        put_bytes(key.as_bytes(), out);
        if name != key {
            put_bytes(name.as_bytes(), out);
        }
        put_shape(shape, out);
    }
}

fn read_members(input: &mut &[u8]) -> io::Result<Members> {
    let mut members = Members::default();
    for _ in 0..read_count(input)? {
        let flags: usize = read_number(input)?;
        let mut inference = InferenceState::default();
        if flags & TENTATIVE != 0 {
            inference = InferenceState {
                ruled_out: RuledOut(read_number(input)?),
                siblings: read_number(input)?,
                is_placeholder: flags & PLACEHOLDER != 0,
            };
        }
        let key = read_text(input)?;
        let name = if flags & RENAMED == 0 { key.clone() } else { read_text(input)? };
        let shape = read_shape(input)?;
        let (given, tentative) = (flags & GIVEN != 0, flags & TENTATIVE != 0);
        members.push(Member { key, name, shape, given, tentative, inference });
    }
    Ok(members)
}

fn put_shape(shape: &Shape, out: &mut Vec<u8>) {
    let code = match shape {
        Shape::Decimal { .. } => 12,
        Shape::Char(_) => 13,
        Shape::Varchar(_) => 14,
        Shape::List(_) => 15,
        Shape::Map(_) => 16,
        Shape::Struct(_) => 17,
        Shape::Foreign(_) => 18,
        Shape::Time => 19,
        Shape::Uuid => 20,
        Shape::Fixed(_) => 21,
        _ => SCALARS
            .iter()
            .position(|it| discriminant(it) == discriminant(shape))
            .expect("every other shape is a scalar"),
    };
    put_count(code, out);
    match shape {
        Shape::Decimal { precision, scale } => {
            put_count(usize::from(*precision), out);
            put_count(usize::from(*scale), out);
        }
        Shape::Char(length) | Shape::Varchar(length) | Shape::Fixed(length) => {
            put_count(*length as usize, out)
        }
        Shape::List(inner) | Shape::Map(inner) => put_shape(inner, out),
        Shape::Struct(members) => put_members(members, out),
        Shape::Foreign(ty) => put_bytes(ty.as_bytes(), out),
        _ => {}
    }
}

fn read_shape(input: &mut &[u8]) -> io::Result<Shape> {
    Ok(match read_count(input)? {
        code @ ..12 => SCALARS[code as usize].clone(),
        12 => Shape::Decimal { precision: read_number(input)?, scale: read_number(input)? },
        13 => Shape::Char(read_number(input)?),
        14 => Shape::Varchar(read_number(input)?),
        15 => Shape::List(read_shape(input)?.into()),
        16 => Shape::Map(read_shape(input)?.into()),
        17 => Shape::Struct(read_members(input)?),
        18 => Shape::Foreign(read_text(input)?),
        19 => Shape::Time,
        20 => Shape::Uuid,
        21 => Shape::Fixed(read_number(input)?),
        code => return Err(io::Error::other(format!("it has the unknown type {code}"))),
    })
}

fn read_number<T: TryFrom<u64>>(input: &mut &[u8]) -> io::Result<T> {
    read_count(input)?.try_into().map_err(|_| io::Error::other("a number in it is too large"))
}

fn read_text(input: &mut &[u8]) -> io::Result<String> {
    String::from_utf8(read_bytes(input)?).map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use logweir_orc::Type;

    use super::*;

    #[test]
    fn every_type_and_flag_reads_back_and_no_shorter_part_does() {
        let text = "struct<a:boolean,b:tinyint,c:smallint,d:int,e:bigint,f:float,g:double,h:string,\
            i:binary,j:date,k:timestamp,l:timestamp with local time zone,m:decimal(38,9),n:char(3),\
            o:varchar(65535),p:array<map<string,struct<q:int>>>,r:map<int,int>>";
        let Ok(Type::Struct(fields)) = text.parse() else { panic!("no struct") };
        let mut members = Members::given(&fields);
        members.list[1].key = "B".into();
        members.list[2].given = false;
        members.list[2].tentative = true;
        members.list[2].inference =
            InferenceState { ruled_out: RuledOut(7), siblings: 300, is_placeholder: true };

        let packed = pack(&members, Some(2));
        let (unpacked, rescued_at) = unpack(&packed).unwrap();
        assert_eq!((unpacked.fields(), rescued_at), (fields, Some(2)));
        let flags = |member: &Member| {
            (member.key.clone(), member.given, member.tentative, member.inference)
        };
        assert!(unpacked.list.iter().map(flags).eq(members.list.iter().map(flags)));
        assert!((0..packed.len()).all(|len| unpack(&packed[..len]).is_err()));
    }
}
