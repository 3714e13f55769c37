//! Reads numbers for columns that are narrower than a double, and refuses any that would change.

use super::shape::Shape;
use crate::json::Value;

#[inline(always)]
pub(super) fn integer(shape: &Shape, tentative: bool, value: Value<'_>) -> Option<i64> {
    // `10.0` makes a tentative column a double, and fits a settled one as it is.
    let whole = || decimal(value.text(), 19, 0).filter(|_| !tentative)?.try_into().ok();
    let integer = value.as_integer().or_else(whole)?;
    let fits = match shape {
        Shape::Byte => i8::try_from(integer).is_ok(),
        Shape::Short => i16::try_from(integer).is_ok(),
        Shape::Int => i32::try_from(integer).is_ok(),
        _ => true,
    };
    fits.then_some(integer)
}

/// A number that a float holds, or prints back as.
pub(super) fn float(value: Value<'_>) -> Option<f64> {
    let double = value.as_double()?;
    let float = double as f32;
    (f64::from(float) == double || double.is_nan() || float.to_string().parse() == Ok(double))
        .then_some(float.into())
}

/// The number times ten to the `scale`, if that is whole and has at most `precision` digits.
pub(super) fn decimal(text: &[u8], precision: u8, scale: u8) -> Option<i128> {
    let text = str::from_utf8(text).ok()?;
    let (mantissa, exponent) =
        text.split_once(['e', 'E']).map_or(Some((text, 0)), |(mantissa, exponent)| {
            Some((mantissa, exponent.parse::<i16>().ok()?))
        })?;
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    // Digits from this index on lie beyond the scale.
    let kept = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let mut unscaled = 0_i128;
    for (digit, index) in whole.chars().chain(fraction.chars()).zip(0..) {
        match digit.to_digit(10)? {
            digit if index < kept => {
                unscaled = unscaled.checked_mul(10)?.checked_add(digit.into())?
            }
            0 => {}
            _ => return None,
        }
    }
    if unscaled != 0 {
        let zeros = (kept - (whole.len() + fraction.len()) as i64).max(0);
        unscaled = unscaled.checked_mul(10_i128.checked_pow(zeros.try_into().ok()?)?)?;
    }
    (unscaled < 10_i128.checked_pow(precision.into())?).then_some(if mantissa.starts_with('-') {
        -unscaled
    } else {
        unscaled
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_takes_exactly_what_it_can_hold() {
        let read = |text: &str| decimal(text.as_bytes(), 5, 2);
        for (text, unscaled) in [
            ("0", 0),
            ("-1.5", -150),
            ("999.99", 99999),
            ("1.2300000", 123),
            ("12e1", 12000),
            ("1234E-2", 1234),
            ("+.5", 50),
            ("007", 700),
            ("0e999", 0),
        ] {
            assert_eq!(read(text), Some(unscaled), "{text}");
        }
        for text in [
            "",
            "-",
            ".",
            "1000",
            "0.001",
            "1e3",
            "1e-3",
            "1e999",
            "1,5",
            "1.2.3",
            "NaN",
            "--1",
            &"9".repeat(50),
        ] {
            assert_eq!(read(text), None, "{text}");
        }
        assert_eq!(decimal("9".repeat(38).as_bytes(), 38, 0), Some(10_i128.pow(38) - 1));
    }
}
