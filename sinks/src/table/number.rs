//! Chooses a type for numbers, reads them for their columns, and refuses any that would change.

use super::shape::{Member, Shape};
use crate::event::json::Value;

const LONG: u8 = 1;
const DIGITS_20: u8 = 2;
const DIGITS_38: u8 = 4;
const DOUBLE: u8 = 8;
const PLACES_18: u8 = 16;
const INTEGERS: u8 = LONG | DIGITS_20 | DIGITS_38;
/// The types that inference gives numbers, best first.
const CANDIDATES: [(u8, Shape); 5] = [
    (LONG, Shape::Long),
    (DIGITS_20, Shape::Decimal { precision: 20, scale: 0 }),
    (DIGITS_38, Shape::Decimal { precision: 38, scale: 0 }),
    (DOUBLE, Shape::Double),
    (PLACES_18, Shape::Decimal { precision: 38, scale: 18 }),
];

/// A bit set of the candidates that cannot hold some value of a column. Bits are only ever added,
/// so the type that is left does not depend on the order of the values.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct RuledOut(pub u8);

impl RuledOut {
    /// What the values in a column of this type may rule out. `None` if the type is not numeric.
    pub(super) fn by_column(shape: &Shape) -> Option<Self> {
        Some(Self(match shape {
            Shape::Byte | Shape::Short | Shape::Int | Shape::Long => 0,
            Shape::Float | Shape::Double => INTEGERS,
            Shape::Decimal { scale: 0, .. } => LONG | DOUBLE,
            Shape::Decimal { .. } => INTEGERS | DOUBLE,
            _ => return None,
        }))
    }

    /// Adds what this number rules out.
    #[inline(never)]
    pub(super) fn with(self, number: Value<'_>) -> Self {
        let text = number.text();
        let digits = text.strip_prefix(b"-").unwrap_or(text);
        let is_integer = digits.iter().all(u8::is_ascii_digit);
        let holds = |candidate| match candidate {
            LONG => number.as_integer().is_some(),
            DIGITS_20 => is_integer && digits.len() <= 20,
            DIGITS_38 => is_integer && digits.len() <= 38,
            DOUBLE => number.as_double().is_some(),
            _ => (is_integer && digits.len() <= 20) || decimal(text, 38, 18).is_some(),
        };
        let rule_out = |out: u8, (candidate, _): &(u8, Shape)| {
            if out & candidate != 0 || holds(*candidate) { out } else { out | candidate }
        };
        Self(CANDIDATES.iter().fold(self.0, rule_out))
    }

    /// The best type that is left. A string holds any number as it was written.
    pub(super) fn best(self) -> Shape {
        let left = CANDIDATES.iter().find(|(candidate, _)| self.0 & candidate == 0);
        left.map_or(Shape::String, |(_, shape)| shape.clone())
    }
}

/// Whether this number rules out another type, so that inference must see it even if it fits.
#[inline(always)]
pub(super) fn needs_inference(member: &Member, number: Value<'_>) -> bool {
    member.may_widen() && member.inference.ruled_out.with(number) != member.inference.ruled_out
}

#[inline(always)]
pub(super) fn double(member: &Member, value: Value<'_>) -> Option<f64> {
    let (double, text) = (value.as_double()?, value.text());
    let has_exponent = || text.iter().any(|byte| matches!(byte, b'e' | b'E'));
    let is_plain =
        || text.len() < 20 && double.abs() < 1e19 && (double.abs() >= 0.01 || !has_exponent());
    let is_known = !member.tentative || member.inference.ruled_out.0 & PLACES_18 != 0 || is_plain();
    (is_known || !needs_inference(member, value)).then_some(double)
}

#[inline(always)]
pub(super) fn integer(shape: &Shape, member: &Member, value: Value<'_>) -> Option<i64> {
    // `10.0` widens a tentative column to a double, and fits an integer column whose type is fixed.
    let whole = || decimal(value.text(), 19, 0).filter(|_| !member.may_widen())?.try_into().ok();
    let integer = value.as_integer().or_else(whole)?;
    let fits = match shape {
        Shape::Byte => i8::try_from(integer).is_ok(),
        Shape::Short => i16::try_from(integer).is_ok(),
        // An `int` that was not given is a `NAME_nanos` column, which no field may fill.
        Shape::Int => member.given && i32::try_from(integer).is_ok(),
        _ => {
            integer.unsigned_abs() <= 1 << 53
                || member.inference.ruled_out.0 & DOUBLE != 0
                || !needs_inference(member, value)
        }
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
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let exponent: i16 = exponent.parse().ok()?;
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
    let fits = unscaled < 10_i128.checked_pow(precision.into())?;
    fits.then_some(if mantissa.starts_with('-') { -unscaled } else { unscaled })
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
        let refused =
            ["", "-", ".", "1000", "0.001", "1e3", "1e-3", "1e999", "1,5", "1.2.3", "NaN", "--1"];
        for text in refused.into_iter().chain([&*"9".repeat(50)]) {
            assert_eq!(read(text), None, "{text}");
        }
        assert_eq!(decimal("9".repeat(38).as_bytes(), 38, 0), Some(10_i128.pow(38) - 1));
    }
}
