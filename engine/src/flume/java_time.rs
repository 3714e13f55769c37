//! Java's time zones and date patterns.

use jiff::tz::TimeZone;
pub(super) use logweir_sinks::common::time::java::{escapes, strptime};

use super::agent::Agent;
use super::property::Property;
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

/// The zone that a property names, or else the JVM's.
pub(super) fn zone(agent: &Agent, property: Option<Property<'_>>) -> Item {
    let (name, location, what) = match (&property, agent.launch.property("user.timezone")) {
        (Some(property), _) => {
            (property.resolved().unwrap_or("UTC".into()), property.location, "it")
        }
        (None, Some(name)) => (name.into(), &agent.start, "-Duser.timezone"),
        (None, None) => return system_zone().into(),
    };
    let known = zone_named(&name).unwrap_or_else(|| {
        agent.warn(location, format!("{what} names no time zone, so times are in UTC, as in Flume; give a name such as `Asia/Shanghai` or `GMT+08:00`"));
        "UTC".into()
    });
    Item::from(known).at(location)
}

fn system_zone() -> String {
    let zone = TimeZone::system();
    // If /etc/localtime is a copy and not a link, the zone has no name, so its offset is used.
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

#[cfg(test)]
mod tests {
    use super::*;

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
