//! Reads the state from a checkpoint of format version 1, which holds it whole.

use super::change::{get_floor, get_intent, get_name, get_number, get_pair, get_tip};
use super::{Cursor, LogState};
use crate::Positions;
use crate::progress::Progress;
use crate::wire::Get;

pub(crate) fn decode(mut input: &[u8]) -> Option<LogState> {
    let input = &mut input;
    let state = LogState {
        identity: u128::from_le_bytes(input.get_array()?),
        floor: get_floor(input)?,
        tip: get_tip(input)?,
        progress: Progress(input.get_list(get_pair)?),
        lost: Positions::decode(input)?,
        cursors: input.get_list(|input| Some((get_name(input)?, get_cursor(input)?)))?,
        ..LogState::default()
    };
    state.is_consistent().then_some(state)
}

fn get_cursor(input: &mut &[u8]) -> Option<Cursor> {
    Some(Cursor {
        low_mark: get_number(input)?,
        acknowledged: Positions::decode(input)?,
        state: input.get_bytes()?.into(),
        intents: input
            .get_list(|input| get_intent(input).map(|intent| (intent.name.clone(), intent)))?,
        ..Cursor::default()
    })
}
