//! Guards the events of a log that has no rules on record, such as one of version 1.
//!
//! The first rules apply to those events too, so they must be the ones that were in force. The log
//! cannot prove that they are, but it often shows when they are not.

use std::collections::BTreeMap;

use logweir_wal::{Channel, Consumer, Event, Position};

use super::{Filter, ONLY_FOR_HEADER, Routes};
use crate::event::json::Parser;
use crate::{Error, Result};

/// How many waiting events are looked at for each sink.
const EVENTS_MAX: usize = 1 << 16;

/// Refuses a filter that would drop an event which its sink had kept, or one of a renamed source.
pub(super) fn check_filters(
    channel: &Channel,
    routes: &Routes,
    consumers: &BTreeMap<String, String>,
) -> Result<()> {
    let known = channel.status().consumers;
    for (name, route) in routes.sinks.iter().filter(|it| known.contains_key(&consumers[it.0])) {
        let Some(filter) = &route.filter else { continue };
        let mut log = channel.consumer(&consumers[name])?;
        // A member of a group skips events without looking at them.
        let seen_below = if route.group.is_some() { 0 } else { seen_below(&log)? };
        let (mut parser, mut events_left) = (Parser::default(), EVENTS_MAX);
        while events_left > 0
            && let Some(batch) = log.try_take(events_left)?
        {
            events_left -= batch.len();
            let mut is_dropped = |event: Event<'_>| {
                let was_kept = event.position() < seen_below;
                !matches!(event.headers().next(), Some((ONLY_FOR_HEADER, _)))
                    && ((was_kept && !filter.passes(&event, parser.fields_of(event.body())))
                        || is_of_renamed_source(&event, filter, routes))
            };
            if batch.iter().any(&mut is_dropped) {
                return Err(Error::FilterUnrecorded {
                    dir: channel.dir().into(),
                    sink: name.clone(),
                });
            }
        }
    }
    Ok(())
}

/// The position after the sink's last acknowledgement. A sink acknowledged at once what its filter
/// refused, so every event that still waits below this position had passed the filter.
fn seen_below(log: &Consumer) -> Result<Position> {
    let (mut waiting, status) = (log.untaken()?, log.channel().status());
    waiting.add(&status.lost);
    let last_run = waiting.runs_from(0).last().filter(|run| run.end == status.kept.end);
    Ok(last_run.map_or(status.kept.end, |run| run.start))
}

fn is_of_renamed_source(event: &Event<'_>, filter: &Filter, routes: &Routes) -> bool {
    let is_gone = |source: &str| !routes.sources.is_empty() && !routes.sources.contains_key(source);
    event.source().is_some_and(|source| is_gone(source) && !filter.admits_source(source))
}
