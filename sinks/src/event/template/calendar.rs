//! Time escapes, which follow Flume's and not `strftime`'s, with their time zone and rounding.

use std::fmt::Write;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

use crate::common::time::NANOS_PER_SECOND;
use crate::{Error, Result};

const MINUTE: i64 = 60;
const HOUR: i64 = 3600;
const DAY: i64 = 86_400;

/// An escape's `strftime` pattern, and how many seconds its text stays the same for.
fn meaning(escape: char) -> Option<(&'static str, i64)> {
    Some(match escape {
        'Y' => ("%Y", DAY),
        'y' => ("%y", DAY),
        'm' => ("%m", DAY),
        'n' => ("%-m", DAY),
        'd' => ("%d", DAY),
        'e' => ("%-d", DAY),
        'j' => ("%j", DAY),
        'a' => ("%a", DAY),
        'A' => ("%A", DAY),
        'b' => ("%b", DAY),
        'B' => ("%B", DAY),
        'z' => ("%z", DAY),
        'H' => ("%H", HOUR),
        'k' => ("%-H", HOUR),
        'I' => ("%I", HOUR),
        'l' => ("%-I", HOUR),
        'p' => ("%p", HOUR),
        'M' => ("%M", MINUTE),
        'S' => ("%S", 1),
        's' | 't' => ("%s", 1),
        'c' => ("%a %b %-d %H:%M:%S %Y", 1),
        _ => return None,
    })
}

pub(super) fn is_escape(escape: char) -> bool {
    meaning(escape).is_some()
}

#[derive(Debug)]
pub(super) struct Calendar {
    zone: TimeZone,
    /// In seconds: the step, and the minute, hour or day within which steps are counted.
    round: Option<(i64, i64)>,
    /// All times in one slot of this many seconds, in local time, give the same text.
    slot_seconds: i64,
    uses_millis: bool,
}

impl Calendar {
    /// `None` if there are no escapes.
    pub(super) fn new(
        escapes: &[char],
        zone: TimeZone,
        round: Option<Duration>,
    ) -> Result<Option<Self>> {
        let round = round.map(rounding).transpose()?;
        let uses_millis = escapes.contains(&'t');
        let slots = escapes.iter().filter_map(|escape| Some(meaning(*escape)?.1));
        Ok(slots.min().map(|slot_seconds| Self { zone, round, slot_seconds, uses_millis }))
    }

    /// The rounded wall-clock time, as seconds since 1970 in that zone, and the zone's offset.
    #[inline]
    fn local(&self, unix_nanos: i64) -> (i64, Offset) {
        let seconds = unix_nanos.div_euclid(NANOS_PER_SECOND);
        let offset = self.zone.to_offset(instant(seconds));
        let local = seconds + i64::from(offset.seconds());
        (local - self.round.map_or(0, |(step, period)| local.rem_euclid(period) % step), offset)
    }

    #[inline]
    pub(super) fn write_key(&self, unix_nanos: i64, key: &mut Vec<u8>) {
        let (local, offset) = self.local(unix_nanos);
        let slot = if self.uses_millis {
            unix_nanos.div_euclid(1_000_000)
        } else {
            local.div_euclid(self.slot_seconds)
        };
        key.extend_from_slice(&slot.to_le_bytes());
        key.extend_from_slice(&offset.seconds().to_le_bytes());
    }

    /// The first moment after `unix_nanos` at which any of these escapes gives other text.
    pub(super) fn next_change(&self, escapes: &[char], unix_nanos: i64) -> i64 {
        let text = |seconds: i64| {
            let mut text = String::new();
            for escape in escapes {
                self.write(*escape, seconds.saturating_mul(NANOS_PER_SECOND), &mut text);
            }
            text
        };
        let start = unix_nanos.div_euclid(NANOS_PER_SECOND);
        let now = text(start);
        // Find a later time with other text by doubling, and then bisect. Doubling cannot skip a
        // change and land on the same text again, since every escape keeps its text for at most
        // half of its cycle. Only `%z` may never change.
        let mut later = (0..26).map(|power| start + (1 << power));
        let Some(mut other) = later.find(|time| text(*time) != now) else { return i64::MAX };
        let mut same = start;
        while other - same > 1 {
            let middle = same.midpoint(other);
            if text(middle) == now { same = middle } else { other = middle }
        }
        other.saturating_mul(NANOS_PER_SECOND)
    }

    pub(super) fn write(&self, escape: char, unix_nanos: i64, name: &mut String) {
        let (local, offset) = self.local(unix_nanos);
        let time =
            instant(local - i64::from(offset.seconds())).to_zoned_datetime(offset.to_time_zone());
        let pattern = meaning(escape).map_or("", |(pattern, _)| pattern);
        let _ = match escape {
            't' => write!(name, "{}", unix_nanos.div_euclid(1_000_000)),
            'y' => write!(name, "{:02}", time.year() % 100),
            _ => write!(name, "{}", time.strftime(pattern)),
        };
    }
}

/// Nanoseconds in 64 bits always lie within jiff's range.
#[inline]
fn instant(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap_or_default()
}

fn rounding(step: Duration) -> Result<(i64, i64)> {
    let seconds = i64::try_from(step.as_secs()).unwrap_or(i64::MAX);
    let fits = |(unit, period): &(i64, i64)| {
        step.subsec_nanos() == 0 && seconds % unit == 0 && (1..=*period).contains(&seconds)
    };
    let Some((_, period)) = [(1, MINUTE), (MINUTE, HOUR), (HOUR, DAY)].into_iter().find(fits)
    else {
        let problem = "give 1 to 60 whole seconds, 1 to 60 whole minutes, or 1 to 24 whole hours";
        return Err(Error::setting("round", problem));
    };
    Ok((seconds, period))
}
