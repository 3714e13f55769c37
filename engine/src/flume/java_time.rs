//! Java's time zones and date patterns.

use jiff::tz::TimeZone;

use super::agent::Agent;
use super::setting::Setting;
use super::table::Item;

/// Those of Java's three-letter names that the zone database lacks.
const SHORT_ZONES: [(&str, &str); 12] = [
    ("AET", "Australia/Sydney"),
    ("AST", "America/Anchorage"),
    ("BET", "America/Sao_Paulo"),
    ("BST", "Asia/Dhaka"),
    ("CAT", "Africa/Harare"),
    ("CST", "America/Chicago"),
    ("CTT", "Asia/Shanghai"),
    ("EAT", "Africa/Addis_Ababa"),
    ("ECT", "Europe/Paris"),
    ("IST", "Asia/Kolkata"),
    ("JST", "Asia/Tokyo"),
    ("PST", "America/Los_Angeles"),
];

/// The zone that a key names, or else the JVM's.
pub(super) fn zone(agent: &Agent, setting: Option<Setting<'_>>) -> Item {
    let (name, place, what) = match (&setting, agent.launch.property("user.timezone")) {
        (Some(setting), _) => (setting.resolved().unwrap_or("UTC".into()), setting.place, "it"),
        (None, Some(name)) => (name.into(), &agent.start, "-Duser.timezone"),
        (None, None) => return system_zone().into(),
    };
    let known = zone_named(&name).unwrap_or_else(|| {
        agent.warn(place, format!("{what} names no time zone, so times are in UTC, as in Flume; give a name such as `Asia/Shanghai` or `GMT+08:00`"));
        "UTC".into()
    });
    Item::from(known).at(place)
}

fn system_zone() -> String {
    let zone = TimeZone::system();
    // A zone file that was copied has no name.
    let offset =
        || jiff::Timestamp::now().to_zoned_datetime(zone.clone()).strftime("%:z").to_string();
    zone.iana_name().map_or_else(offset, String::from)
}

fn zone_named(name: &str) -> Option<String> {
    if let Some((sign @ ("+" | "-"), clock)) =
        name.strip_prefix("GMT").and_then(|offset| offset.split_at_checked(1))
    {
        let packed = || clock.split_at_checked(clock.len().checked_sub(2).filter(|at| *at > 0)?);
        let (hours, minutes) = clock.split_once(':').or_else(packed).unwrap_or((clock, "0"));
        let below = |limit, digits: &str| digits.parse::<u8>().ok().filter(|it| *it < limit);
        return Some(format!("{sign}{:02}:{:02}", below(24, hours)?, below(60, minutes)?));
    }
    let name = SHORT_ZONES.iter().find(|(short, _)| *short == name).map_or(name, |(_, long)| long);
    TimeZone::get(name).ok()?.iana_name().map(String::from)
}

/// A Joda or `SimpleDateFormat` pattern, for reading times.
pub(super) fn strptime(java: &str) -> Result<String, String> {
    let pattern = rewrite(java, |letter, count| match (letter, count) {
        ('S', _) => Some("%f"),
        ('Z', 1) | ('X', ..3) => Some("%z"),
        ('Z', 2) | ('X', 3) => Some("%:z"),
        _ => field(letter, count),
    })?;
    let has_date = ["%Y", "%y"].iter().any(|year| pattern.contains(year))
        && ["%d", "%j"].iter().any(|day| pattern.contains(day));
    has_date.then_some(pattern).ok_or("a time needs its year and its day; add them".into())
}

/// The same as the time escapes of a template, for writing times.
pub(super) fn escapes(java: &str) -> Result<String, String> {
    rewrite(java, |letter, count| match (letter, count) {
        ('M', 1) => Some("%n"),
        ('d', 1) => Some("%e"),
        ('H', 1) => Some("%k"),
        ('h', 1) => Some("%l"),
        ('Z', 1) => Some("%z"),
        ('m' | 's', 1) | ('D', ..3) => None,
        _ => field(letter, count),
    })
}

fn field(letter: char, count: usize) -> Option<&'static str> {
    Some(match (letter, count) {
        ('y' | 'Y', 2) => "%y",
        ('y' | 'Y', _) => "%Y",
        ('M', ..3) => "%m",
        ('M', 3) => "%b",
        ('M', _) => "%B",
        ('d', _) => "%d",
        ('D', _) => "%j",
        ('E', ..4) => "%a",
        ('E', _) => "%A",
        ('H', _) => "%H",
        ('h', _) => "%I",
        ('a', _) => "%p",
        ('m', _) => "%M",
        ('s', _) => "%S",
        _ => return None,
    })
}

fn rewrite(java: &str, field: fn(char, usize) -> Option<&'static str>) -> Result<String, String> {
    let (mut ours, mut characters, mut is_quoted) = (String::new(), java.chars().peekable(), false);
    while let Some(character) = characters.next() {
        match character {
            '\'' if characters.next_if_eq(&'\'').is_some() => ours.push('\''),
            '\'' => is_quoted = !is_quoted,
            '%' => ours.push_str("%%"),
            letter if letter.is_ascii_alphabetic() && !is_quoted => {
                let count = 1 + std::iter::from_fn(|| characters.next_if_eq(&letter)).count();
                ours += field(letter, count).ok_or_else(|| {
                    format!("the date pattern's `{letter}` is not supported; use yyyy, MM, dd, HH, mm, ss and the like")
                })?;
            }
            other => ours.push(other),
        }
    }
    Ok(ours)
}

#[cfg(test)]
mod tests {
    use logweir_sinks::TimeReader;

    use super::*;

    #[test]
    fn a_pattern_reads_what_it_reads_in_java() {
        for (java, text, millis) in [
            ("dd/MMM/yyyy:HH:mm:ss Z", "05/Mar/2024:09:08:09 +0200", 1_709_622_489_000),
            ("yyyy.MM.dd'T'HH:mm:ss,SSSZZ", "2024.03.05T08:08:09,250+01:00", 1_709_622_489_250),
            ("EEE, d MMMM yy h:mm a", "Tue, 5 March 24 7:08 AM", 1_709_622_480_000),
            ("yyyyMMddHH 'o''clock'", "2024030507 o'clock", 1_709_622_000_000),
        ] {
            let reader = TimeReader::new("UTC", Some(strptime(java).unwrap())).unwrap();
            assert_eq!(reader.unix_nanos(text), Some(millis * 1_000_000), "{java}");
        }
        assert!(strptime("MMM d HH:mm").unwrap_err().contains("year"));
        assert!(strptime("yyyy-MM-dd zzz").unwrap_err().contains("`z`"));
    }

    #[test]
    fn zones_are_named_as_in_java() {
        for (java, ours) in [
            ("GMT+8", Some("+08:00")),
            ("GMT-0330", Some("-03:30")),
            ("GMT+5:45", Some("+05:45")),
            ("PST", Some("America/Los_Angeles")),
            ("Asia/Shanghai", Some("Asia/Shanghai")),
            ("UTC+8", None),
        ] {
            assert_eq!(zone_named(java).as_deref(), ours);
        }
    }
}
