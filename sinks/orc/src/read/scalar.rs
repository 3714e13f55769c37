//! How single values are spelled in JSON.

use std::io::{self, Write};

use base64::prelude::BASE64_STANDARD;
use base64::write::EncoderWriter;
use chrono::{Datelike, NaiveDate};
use serde::Serialize;

use crate::timestamp::NANOS_PER_SECOND;

const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND as i128;
/// The calendar repeats every 400 years.
const DAYS_PER_ERA: i64 = 146_097;
const EPOCH_JULIAN_DAY: i128 = 2_440_588;

pub(super) fn plain<T: Serialize>(value: T, out: &mut Vec<u8>) -> io::Result<()> {
    Ok(serde_json::to_writer(out, &value)?)
}

pub(super) fn float<T: Serialize + Copy + Into<f64>>(
    value: T,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    match value.into() {
        f64::INFINITY => plain("Infinity", out),
        f64::NEG_INFINITY => plain("-Infinity", out),
        wide if wide.is_nan() => plain("NaN", out),
        _ => plain(value, out),
    }
}

pub(super) fn binary(value: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    out.push(b'"');
    let mut encoder = EncoderWriter::new(out, &BASE64_STANDARD);
    encoder.write_all(value)?;
    encoder.finish()?.write_all(b"\"")
}

pub(super) fn uuid(value: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    out.push(b'"');
    for (index, byte) in value.iter().enumerate() {
        write!(out, "{}{byte:02x}", if matches!(index, 4 | 6 | 8 | 10) { "-" } else { "" })?;
    }
    out.write_all(b"\"")
}

/// Parquet's months, days and milliseconds, as a duration of ISO 8601.
pub(super) fn interval(value: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    let [months, days, millis] = words(value)?;
    write!(out, "\"P{months}M{days}DT{}.{:03}S\"", millis / 1000, millis % 1000)
}

/// Parquet's nanoseconds into a day, and that Julian day.
pub(super) fn int96(value: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    let [low, high, day] = words(value)?;
    let nanos = i64::from(high) << 32 | i64::from(low);
    timestamp((i128::from(day as i32) - EPOCH_JULIAN_DAY) * NANOS_PER_DAY + i128::from(nanos), out)
}

fn words(value: &[u8]) -> io::Result<[u32; 3]> {
    match value.as_chunks() {
        (&[first, second, third], []) => Ok([first, second, third].map(u32::from_le_bytes)),
        _ => Err(io::Error::other("a time does not have twelve bytes")),
    }
}

pub(super) fn date(days: i32, out: &mut Vec<u8>) -> io::Result<()> {
    out.push(b'"');
    calendar_day(days.into(), out)?;
    out.write_all(b"\"")
}

pub(super) fn time_of_day(nanos: i128, out: &mut Vec<u8>) -> io::Result<()> {
    // The end of a day, 24:00:00, is a time to some writers.
    if !(0..=NANOS_PER_DAY).contains(&nanos) {
        return Err(io::Error::other("a time of day lies outside the day"));
    }
    out.push(b'"');
    clock(nanos as u64, out);
    out.write_all(b"\"")
}

pub(super) fn timestamp(nanos: i128, out: &mut Vec<u8>) -> io::Result<()> {
    out.push(b'"');
    calendar_day(nanos.div_euclid(NANOS_PER_DAY) as i64, out)?;
    out.push(b'T');
    clock(nanos.rem_euclid(NANOS_PER_DAY) as u64, out);
    out.write_all(b"Z\"")
}

/// Years outside 0 to 9999 get a sign, as in ISO 8601.
fn calendar_day(days: i64, out: &mut Vec<u8>) -> io::Result<()> {
    let date = NaiveDate::default() + chrono::Days::new(days.rem_euclid(DAYS_PER_ERA) as u64);
    match i64::from(date.year()) + days.div_euclid(DAYS_PER_ERA) * 400 {
        year @ 0..=9999 => out.extend(digits::<4>(year as u32)),
        year => write!(out, "{year:+05}")?,
    }
    for part in [date.month(), date.day()] {
        out.push(b'-');
        out.extend(digits::<2>(part));
    }
    Ok(())
}

fn clock(nanos: u64, out: &mut Vec<u8>) {
    let per_second = u64::from(NANOS_PER_SECOND);
    let (seconds, fraction) = ((nanos / per_second) as u32, (nanos % per_second) as u32);
    out.extend(digits::<2>(seconds / 3600));
    for part in [seconds / 60 % 60, seconds % 60] {
        out.push(b':');
        out.extend(digits::<2>(part));
    }
    if fraction > 0 {
        out.push(b'.');
        out.extend(digits::<9>(fraction));
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

fn digits<const N: usize>(mut value: u32) -> [u8; N] {
    let mut digits = [b'0'; N];
    for digit in digits.iter_mut().rev() {
        *digit += (value % 10) as u8;
        value /= 10;
    }
    digits
}
