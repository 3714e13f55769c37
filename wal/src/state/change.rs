//! Changes to the state, and their encoding. `docs/internals/on-disk-formats.md` has the layout.

use std::sync::Arc;

use super::Tip;
use crate::progress::Progress;
use crate::segment::SegmentName;
use crate::wire::{Get, Put};
use crate::{Intent, Position, Positions, Routing, Update};

#[derive(Debug)]
pub(crate) enum Change {
    Identity(u128),
    Floor(SegmentName),
    Tip(Tip),
    Progress(Progress),
    /// Marks damaged events as lost, for every consumer.
    Lose(Positions),
    /// Creates or resets a consumer, which then waits for the events from this position on.
    Start(String, Position),
    Record(String, Update),
    Remove(String),
    Routings(Arc<[Routing]>),
}

impl Change {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Identity(identity) => {
                out.push(1);
                out.extend_from_slice(&identity.to_le_bytes());
            }
            Self::Floor(floor) => {
                out.push(2);
                out.put_u64(floor.number);
                out.put_u64(floor.first_position);
            }
            Self::Tip(tip) => {
                out.push(3);
                out.put_u64(tip.segment_number);
                out.put_u32(tip.offset as u32);
                out.put_u64(tip.position);
            }
            Self::Progress(changes) => {
                out.push(4);
                out.put_list(&changes.0, put_pair);
            }
            Self::Lose(positions) => {
                out.push(5);
                positions.encode(out);
            }
            Self::Start(consumer, from) => {
                out.push(6);
                out.put_bytes(consumer.as_bytes());
                out.put_u64(*from);
            }
            Self::Record(consumer, update) => {
                out.push(7);
                out.put_bytes(consumer.as_bytes());
                put_update(out, update);
            }
            Self::Remove(consumer) => {
                out.push(8);
                out.put_bytes(consumer.as_bytes());
            }
            Self::Routings(routings) => {
                out.push(9);
                out.put_list(routings.iter(), |out, routing| {
                    out.put_u64(routing.from);
                    out.put_list(&routing.groups, |out, group| put_names(out, group));
                    out.put_bytes(&routing.rules);
                });
            }
        }
    }

    pub(super) fn decode(input: &mut &[u8]) -> Option<Self> {
        Some(match input.get_array()? {
            [1] => Self::Identity(u128::from_le_bytes(input.get_array()?)),
            [2] => Self::Floor(get_floor(input)?),
            [3] => Self::Tip(get_tip(input)?),
            [4] => Self::Progress(Progress(input.get_list(get_pair)?)),
            [5] => Self::Lose(Positions::decode(input)?),
            [6] => Self::Start(get_name(input)?, get_number(input)?),
            [7] => Self::Record(get_name(input)?, get_update(input)?),
            [8] => Self::Remove(get_name(input)?),
            [9] => Self::Routings(input.get_list(|input| {
                Some(Routing {
                    from: get_number(input)?,
                    groups: input.get_list(|input| input.get_list(get_name))?,
                    rules: input.get_bytes()?.into(),
                })
            })?),
            _ => return None,
        })
    }
}

fn put_names(out: &mut Vec<u8>, names: &[String]) {
    out.put_list(names, |out, name| out.put_bytes(name.as_bytes()));
}

fn put_pair(out: &mut Vec<u8>, (key, value): (&String, &impl AsRef<[u8]>)) {
    out.put_bytes(key.as_bytes());
    out.put_bytes(value.as_ref());
}

fn put_update(out: &mut Vec<u8>, update: &Update) {
    update.acknowledge.encode(out);
    out.put_list(&update.intend, |out, intent| {
        out.put_bytes(intent.name.as_bytes());
        intent.positions.encode(out);
        out.put_bytes(&intent.note);
    });
    put_names(out, &update.fulfil);
    put_names(out, &update.withdraw);
    out.put_list(&update.state, |out, state| out.put_bytes(state));
    out.put_list(&update.memos, put_pair);
}

fn get_update(input: &mut &[u8]) -> Option<Update> {
    Some(Update {
        acknowledge: Positions::decode(input)?,
        intend: input.get_list(get_intent)?,
        fulfil: input.get_list(get_name)?,
        withdraw: input.get_list(get_name)?,
        state: input.get_list::<_, Vec<_>>(Get::get_bytes)?.pop().map(Into::into),
        memos: input.get_list(get_pair)?,
    })
}

pub(super) fn get_intent(input: &mut &[u8]) -> Option<Arc<Intent>> {
    let (name, positions) = (get_name(input)?, Positions::decode(input)?);
    Some(Arc::new(Intent { name, positions, note: input.get_bytes()?.into() }))
}

pub(super) fn get_floor(input: &mut &[u8]) -> Option<SegmentName> {
    Some(SegmentName { number: get_number(input)?, first_position: get_number(input)? })
}

pub(super) fn get_tip(input: &mut &[u8]) -> Option<Tip> {
    Some(Tip {
        segment_number: get_number(input)?,
        offset: input.get_u32()? as usize,
        position: get_number(input)?,
    })
}

pub(super) fn get_name(input: &mut &[u8]) -> Option<String> {
    input.get_str().map(Into::into)
}

pub(super) fn get_pair<'a, T: From<&'a [u8]>>(input: &mut &'a [u8]) -> Option<(String, T)> {
    Some((get_name(input)?, input.get_bytes()?.into()))
}

/// A position or a segment number, small enough that counting on from it cannot overflow.
pub(super) fn get_number(input: &mut &[u8]) -> Option<u64> {
    input.get_u64().filter(|number| *number <= i64::MAX as u64)
}
