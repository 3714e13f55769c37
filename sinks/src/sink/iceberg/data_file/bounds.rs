//! The lowest and the highest value of one column in one data file.

use logweir_orc::{Column, Values};

use crate::format::span;
use crate::sink::iceberg::spec::{Literal, Primitive, micros, truncated};

#[derive(Clone, Default)]
pub(super) struct Bounds {
    /// How many values are not null.
    pub count: i64,
    pub nans: i64,
    range: Option<(Literal<'static>, Literal<'static>)>,
}

impl Bounds {
    /// Bounds of text and bytes will be cut to `width` characters.
    pub(super) fn add(&mut self, column: &Column, selected: &[u32], width: usize) {
        let rows = selected
            .iter()
            .map(|row| *row as usize)
            .filter(|row| column.present.get(*row) == Some(&true));
        self.count += rows.clone().count() as i64;
        let integer = |(lower, upper): (i64, i64)| {
            (Literal::Integer(lower.into()), Literal::Integer(upper.into()))
        };
        let range = match &column.values {
            Values::Boolean(values) => range_of(rows.map(|row| values[row].into())).map(integer),
            Values::Integer(values) => range_of(rows.map(|row| values[row])).map(integer),
            Values::Timestamp(values) => range_of(rows.map(|row| micros(values[row]))).map(integer),
            Values::Decimal(values) => range_of(rows.map(|row| values[row]))
                .map(|(lower, upper)| (Literal::Integer(lower), Literal::Integer(upper))),
            Values::Float(values) => {
                let floats = rows.map(|row| values[row]);
                self.nans += floats.clone().filter(|it| it.is_nan()).count() as i64;
                let numbers = floats.filter(|it| !it.is_nan());
                numbers
                    .clone()
                    .min_by(f64::total_cmp)
                    .map(Literal::Float)
                    .zip(numbers.max_by(f64::total_cmp).map(Literal::Float))
            }
            Values::Bytes { ends, data } => {
                // This keeps more than `width` characters, so that a longer value still shows as such.
                let kept = |bytes: &[u8]| {
                    Literal::Bytes(
                        bytes[..bytes.len().min(width.saturating_mul(4).saturating_add(1))]
                            .to_vec()
                            .into(),
                    )
                };
                let values = rows
                    .map(|row| span(ends, row))
                    .map(|span| (prefix(data, span.start, span.len()), &data[span]));
                range_of(values).map(|(lower, upper)| (kept(lower.1), kept(upper.1)))
            }
            Values::List { .. } | Values::Map { .. } | Values::Struct(_) => None,
        };
        match (&mut self.range, range) {
            (Some((lower, upper)), Some((low, high))) => {
                if low.compare(lower).is_lt() {
                    *lower = low;
                }
                if high.compare(upper).is_gt() {
                    *upper = high;
                }
            }
            (known @ None, range) => *known = range,
            (_, None) => {}
        }
    }

    /// The lower and the upper bound in their binary form, as far as there are any.
    pub(super) fn finish(&self, ty: Primitive, width: usize) -> (Option<Vec<u8>>, Option<Vec<u8>>) {
        match (&self.range, ty) {
            (None, _) => (None, None),
            (
                Some((Literal::Bytes(lower), Literal::Bytes(upper))),
                Primitive::String | Primitive::Binary,
            ) => {
                let start = truncated(ty, upper, width);
                let upper = if start.len() < upper.len() {
                    rounded_up(ty, start)
                } else {
                    Some(start.into())
                };
                (Some(truncated(ty, lower, width).into()), upper)
            }
            (Some((lower, upper)), _) => (Some(lower.to_bytes(ty)), Some(upper.to_bytes(ty))),
        }
    }
}

/// A value's first eight bytes, which mostly decide its order without a call to compare memory.
#[inline]
fn prefix(data: &[u8], start: usize, len: usize) -> u64 {
    let bytes = data[start..].first_chunk().copied().unwrap_or_else(|| {
        std::array::from_fn(|index| data.get(start + index).copied().unwrap_or(0))
    });
    u64::from_be_bytes(bytes) & !u64::MAX.checked_shr(8 * len.min(8) as u32).unwrap_or(0)
}

#[inline]
fn range_of<T: Ord + Copy>(mut values: impl Iterator<Item = T>) -> Option<(T, T)> {
    let first = values.next()?;
    Some(values.fold((first, first), |(lower, upper), value| (lower.min(value), upper.max(value))))
}

/// A value that is no longer than `start`, and is above every value that starts with it.
fn rounded_up(ty: Primitive, start: &[u8]) -> Option<Vec<u8>> {
    if ty != Primitive::String {
        let last = start.iter().rposition(|byte| *byte < u8::MAX)?;
        return Some([&start[..last], &[start[last] + 1]].concat());
    }
    let text = str::from_utf8(start).ok()?;
    let (index, next) =
        text.char_indices().rev().find_map(|(index, c)| Some((index, (c..=char::MAX).nth(1)?)))?;
    Some(format!("{}{next}", &text[..index]).into())
}

#[cfg(test)]
mod tests {
    use logweir_orc::Type;
    use proptest::prelude::*;

    use super::*;

    fn text_bounds(texts: &[String], width: usize) -> (Option<Vec<u8>>, Option<Vec<u8>>) {
        let mut bounds = Bounds::default();
        for part in texts.chunks(3) {
            let mut column = Column::new(&Type::String);
            let Values::Bytes { ends, data } = &mut column.values else { unreachable!() };
            for text in part {
                data.extend(text.bytes());
                ends.push(data.len() as u32);
                column.present.push(true);
            }
            bounds.add(&column, &[0, 1, 2], width);
        }
        bounds.finish(Primitive::String, width)
    }

    #[test]
    fn a_cut_upper_bound_is_rounded_up() {
        let upper =
            |text: &str| text_bounds(&[text.into()], 2).1.map(|it| String::from_utf8(it).unwrap());
        assert_eq!(upper("ab").unwrap(), "ab");
        assert_eq!(upper("abc").unwrap(), "ac");
        assert_eq!(upper("a\u{d7ff}c").unwrap(), "a\u{e000}");
        assert_eq!(upper("a\u{10ffff}c").unwrap(), "b");
        assert_eq!(upper("\u{10ffff}\u{10ffff}c"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_text_lies_within_its_bounds(texts in prop::collection::vec("[\0abé😀]{0,12}", 1..9), width in 1..14_usize) {
            let (Some(lower), Some(upper)) = text_bounds(&texts, width) else { panic!("no bounds") };
            let (lower, upper) = (String::from_utf8(lower).unwrap(), String::from_utf8(upper).unwrap());
            prop_assert_eq!(lower, String::from_iter(texts.iter().min().unwrap().chars().take(width)));
            prop_assert!(upper >= *texts.iter().max().unwrap() && upper.chars().count() <= width);
        }
    }
}
