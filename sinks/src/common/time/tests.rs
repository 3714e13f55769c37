use super::*;

fn reader(zone: &str, format: &str) -> TimeReader {
    TimeReader::new(zone, Some(format.into()).filter(|_| !format.is_empty())).unwrap()
}

fn midnight(day: &str) -> i64 {
    parse_date(day.as_bytes()).unwrap() * 86_400 * NANOS_PER_SECOND
}

fn read(text: &str, format: Option<&str>) -> Option<i64> {
    reader("Asia/Tokyo", format.unwrap_or_default()).unix_nanos_as_of(text, midnight("2026-06-01"))
}

/// The time in UTC, or why there is none.
fn received_on(day: &str, reader: &TimeReader, text: &str) -> String {
    match reader.unix_nanos_as_of(text, midnight(day)) {
        Some(nanos) => jiff::Timestamp::from_nanosecond(nanos.into()).unwrap().to_string(),
        None => reader.explain(text.as_bytes(), midnight(day)),
    }
}

#[test]
fn every_spelling_of_one_moment_reads_the_same() {
    let spellings = [
        "2024-03-05T07:08:09.5Z",
        "2024-03-05t07:08:09.500z",
        "2024-03-05 08:38:09.5+01:30",
        "2024-03-05T02:08:09.5-0500",
        "2024-03-05 07:08:09.5 UTC",
        "2024-03-05 16:08:09,5",
        "1709622489.5",
        "1709622489500",
        "1709622489500000",
        "1709622489500000000",
    ];
    for text in spellings {
        assert_eq!(read(text, None), Some(1_709_622_489_500_000_000), "{text}");
    }
    assert_eq!(
        read("05/Mar/2024:08:08:09 +0100", Some("%d/%b/%Y:%H:%M:%S %z")),
        Some(1_709_622_489_000_000_000)
    );
    assert_eq!(read("20240305", Some("%Y%m%d")), read("2024-03-05", None));
    assert_eq!(read("7", Some("%s")), Some(7_000_000_000));
    assert_eq!(read("1969-12-31T23:59:58.25Z", None), Some(-1_750_000_000));
    assert_eq!(read("1970-01-01 08:59:58.25", None), Some(-1_750_000_000));
}

#[test]
fn ambiguous_and_impossible_times_are_refused() {
    for text in [
        "",
        "0",
        "20240305",
        "202403050708",
        "20240305070809",
        "01/02/2024",
        "2024-02-30T00:00:00Z",
        "0001-01-01T00:00:00Z",
    ] {
        assert_eq!(read(text, None), None, "{text}");
    }
}

#[test]
fn an_offset_is_inferred_however_it_is_spelled() {
    let moment = Timestamp { seconds: 1_709_622_489, nanos: 0 };
    for text in
        ["2024-03-05T09:08:09+02:00", "2024-03-05T09:08:09.000+0200", "2024-03-05 02:08:09-05"]
    {
        assert_eq!(parse_rfc3339(text.as_bytes()), Some(moment), "{text}");
    }
}

#[test]
fn only_unaltered_rfc3339_is_inferred() {
    for text in [
        "2024-03-05",
        "2024-03-05T07:08:09",
        "2016-12-31T23:59:60Z",
        "2024-03-05T07:08:09.1234567891Z",
        "2024-03-05T07:08:09.Z",
    ] {
        assert_eq!(parse_rfc3339(text.as_bytes()), None, "{text}");
    }
}

#[test]
fn a_time_without_a_year_gets_the_latest_that_fits_its_receipt() {
    let syslog = "%b %e %H:%M:%S";
    for (day, format, text, expected) in [
        ("2026-06-01", syslog, "Apr  7 13:06:56", "2026-04-07T13:06:56Z"),
        ("2026-06-01", syslog, "Oct 17 13:06:56", "2025-10-17T13:06:56Z"),
        ("2027-01-01", syslog, "Dec 31 23:59:59", "2026-12-31T23:59:59Z"),
        ("2026-12-31", syslog, "Jan  1 00:00:01", "2027-01-01T00:00:01Z"),
        ("2028-03-01", syslog, "Feb 29 01:00:00", "2028-02-29T01:00:00Z"),
        ("2027-06-01", syslog, "Feb 29 01:00:00", "2024-02-29T01:00:00Z"),
        ("2026-06-01", "%m%d %H:%M:%S%.f", "0407 13:06:56.123456", "2026-04-07T13:06:56.123456Z"),
        ("2026-06-01", "%a %b %e %T", "Tue Mar  5 07:08:09", "2024-03-05T07:08:09Z"),
        ("2026-06-01", "%G-W%V-%u", "2020-W01-1", "2019-12-30T00:00:00Z"),
    ] {
        assert_eq!(received_on(day, &reader("UTC", format), text), expected);
    }
}

#[test]
fn a_zone_is_read_by_name_unless_that_is_ambiguous() {
    for (zone, format, text, expected) in [
        ("Asia/Tokyo", "%F %R %Z", "2024-03-05 07:08 UTC", "2024-03-05T07:08:00Z"),
        ("Asia/Tokyo", "%R %Z %F", "07:08 GMT 2024-03-05", "2024-03-05T07:08:00Z"),
        ("UTC", "%F %R %Z", "2024-07-05 09:08 CEST", "2024-07-05T07:08:00Z"),
        ("UTC", "%F %R %Z", "2024-07-05 09:08 Europe/Paris", "2024-07-05T07:08:00Z"),
        ("UTC", "%F %R %Z%z", "2024-03-05 08:08 GMT+0100", "2024-03-05T07:08:00Z"),
        ("UTC", "%F %R %z %Z", "2024-03-05 15:08 +0800 CST", "2024-03-05T07:08:00Z"),
        ("Asia/Shanghai", "%F %R %Z", "2024-03-05 15:08 CST", "2024-03-05T07:08:00Z"),
        ("America/Chicago", "%F %R %Z", "2024-11-03 01:30 CST", "2024-11-03T07:30:00Z"),
        ("UTC", "%F %%Z", "2024-03-05 %Z", "2024-03-05T00:00:00Z"),
        ("UTC", "%F %R %Z", "2024-03-05 15:08 CST", "\"CST\", an abbreviation that is ambiguous"),
    ] {
        let found = received_on("2026-06-01", &reader(zone, format), text);
        assert!(found.contains(expected), "{text}: {found}");
    }
}

#[test]
fn a_mismatch_shows_the_format_and_where_it_failed() {
    for (text, expected) in [
        ("05/03/2024 07:08", "format `%d/%b/%Y %H:%M`: `%b` does not match at \"03/2024 07:08\""),
        ("05/Mar/2024 07.08", "`:` does not match at \".08\""),
        ("05/Mar/2024 07:", "it ends where `%M` should follow"),
        ("05/Mar/2024 07:08:09", "\":09\" is left over"),
        ("30/Feb/2024 07:08", "is no time by the time format"),
        ("05/Mar/2324 07:08", "outside the years"),
    ] {
        let found = received_on("2026-06-01", &reader("UTC", "%d/%b/%Y %H:%M"), text);
        assert!(found.contains(expected), "{text}: {found}");
    }
}

#[test]
fn a_future_epoch_that_is_also_a_date_asks_for_a_format() {
    for (day, format, text, expected) in [
        ("2026-06-01", "", "2025113023", "time format `%Y%m%d%H`"),
        ("2026-06-01", "", "2511302359", "time format `%y%m%d%H%M`"),
        ("2026-06-01", "", "2025113023595999", "time format `%Y%m%d%H%M%S%f`"),
        ("2026-06-01", "%Y%m%d%H", "2025113023", "2025-11-30T23:00:00Z"),
        ("2026-06-01", "%s", "2025113023", "2034-03-04"),
        ("2034-03-04", "", "2025113023", "2034-03-04"),
        ("2026-06-01", "", "2025993023", "2034-03-14"),
        ("2026-06-01", "", "1711302359", "2024-03-24"),
    ] {
        let found = received_on(day, &reader("UTC", format), text);
        assert!(found.contains(expected), "{text}: {found}");
    }
}

#[test]
fn the_first_and_the_last_day_read_the_same_with_and_without_a_zone() {
    for text in ["9999-12-31 23:59:59", "0001-01-01 00:00:00"] {
        let expected = parse_rfc3339(format!("{text}+09:00").as_bytes());
        for format in ["", "%F %T"] {
            assert_eq!(reader("+09:00", format).read(text.as_bytes(), 0), expected);
        }
    }
}

#[test]
fn a_format_that_could_read_nothing_is_refused() {
    for (format, expected) in [
        ("dd/MMM/yyyy", "write `%d/%b/%Y`"),
        ("MMM d HH:mm:ss.SSS", "write `%b %d %H:%M:%S.%f`"),
        ("yyyy-MM-dd'T'HH:mm:ssXXX", "write `%Y-%m-%dT%H:%M:%S%:z`"),
        ("2006-01-02", "it has no `%`"),
        ("%Y-MM-dd", "such as"),
        ("%H:%M", "such as"),
        ("%c", "such as"),
        ("%F %", "such as"),
    ] {
        let error = TimeReader::new("UTC", Some(format.into())).unwrap_err().to_string();
        assert!(error.contains(expected), "{format}: {error}");
    }
}
