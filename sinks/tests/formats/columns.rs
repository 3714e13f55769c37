//! Random types, and random columns of them that favour extremes.

use logweir_orc::{Column, Field, Timestamp, Type, Values};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::Dice;

/// Cuts off the digits of every time below the microsecond.
pub(crate) fn cut_times(column: &mut Column) {
    match &mut column.values {
        Values::Timestamp(times) => {
            times.iter_mut().for_each(|time| time.nanos -= time.nanos % 1000)
        }
        Values::Struct(members) => members.iter_mut().for_each(cut_times),
        Values::List { items, .. } => cut_times(items),
        Values::Map { keys, values, .. } => [&mut **keys, values].into_iter().for_each(cut_times),
        _ => {}
    }
}

pub(crate) fn any_fields() -> impl Strategy<Value = Vec<Field>> {
    use Type::*;
    let plain = vec![Boolean, Byte, Short, Int, Long, Float, Double, String, Binary, Date];
    let scalar = prop_oneof![
        6 => select([plain, vec![Timestamp, TimestampInstant, Char(3), Varchar(5)]].concat()),
        1 => (1..=38u8, 0..=38u8)
            .prop_map(|(precision, scale)| Decimal { precision, scale: scale % (precision + 1) }),
    ];
    let ty = scalar.clone().prop_recursive(5, 20, 3, move |inner| {
        prop_oneof![
            inner.clone().prop_map(|item| List(item.into())),
            (scalar.clone(), inner.clone()).prop_map(|(key, value)| Map(key.into(), value.into())),
            vec(inner, 1..4).prop_map(|types| Struct(named(types))),
        ]
    });
    vec(ty, 1..5).prop_map(named)
}

fn named(types: Vec<Type>) -> Vec<Field> {
    let field = |(index, ty)| Field { name: format!("F.{index} é"), ty };
    types.into_iter().enumerate().map(field).collect()
}

impl Dice {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.next() as usize % choices.len()]
    }

    /// Some end early, as columns may whose last rows are null.
    pub(crate) fn columns(&mut self, fields: &[Field], rows: usize) -> Vec<Column> {
        let column = |field: &Field| {
            let rows = self.pick(&[rows, rows, rows, rows / 2]);
            self.column(&field.ty, rows, true)
        };
        fields.iter().map(column).collect()
    }

    fn column(&mut self, ty: &Type, rows: usize, has_nulls: bool) -> Column {
        let null_percent = if has_nulls { self.pick(&[0, 0, 20, 20, 60, 100]) } else { 0 };
        let present: Vec<_> = (0..rows).map(|_| self.next() % 100 >= null_percent).collect();
        let mut column = Column { present, ..Column::new(ty) };
        for &is_present in &column.present {
            self.push(ty, &mut column.values, is_present);
        }
        let total = |ends: &[u32]| ends.last().map_or(0, |end| *end as usize);
        match (ty, &mut column.values) {
            (Type::List(item), Values::List { ends, items }) => {
                **items = self.column(item, total(ends), true);
            }
            (Type::Map(key, value), Values::Map { ends, keys, values }) => {
                **keys = self.column(key, total(ends), false);
                **values = self.column(value, total(ends), true);
            }
            (Type::Struct(fields), Values::Struct(members)) => {
                *members = self.columns(fields, rows)
            }
            _ => {}
        }
        column
    }

    fn push(&mut self, ty: &Type, values: &mut Values, is_present: bool) {
        let any = self.next() as i64;
        match values {
            Values::Boolean(slots) => slots.push(any < 0),
            Values::Integer(slots) => {
                let unused_bits = match ty {
                    Type::Byte => 56,
                    Type::Short => 48,
                    Type::Int | Type::Date => 32,
                    _ => 0,
                };
                slots.push(self.pick(&[any, any, 0, -1, i64::MIN, i64::MAX]) >> unused_bits);
            }
            Values::Float(slots) => {
                slots.push(self.pick(&[any as f64 / 7.0, 0.1, -0.0, f64::NAN, f64::NEG_INFINITY]));
            }
            Values::Decimal(slots) => {
                let Type::Decimal { precision, .. } = ty else { unreachable!() };
                let limit = 10i128.pow((*precision).into());
                slots.push(self.pick(&[i128::from(any) % limit, 0, -1, limit - 1, 1 - limit]));
            }
            Values::Timestamp(slots) => slots.push(Timestamp {
                seconds: self.pick(&[any >> 26, any >> 32, 0, -86_401]),
                nanos: self.pick(&[0, 1, 120_000_000, 999_999_999]),
            }),
            Values::Bytes { ends, data } => {
                let texts = ["abc", "é\"😀", "", "\n\0 \\x"];
                let choices = if matches!(ty, Type::Char(_)) { &texts[..2] } else { &texts };
                if is_present {
                    data.extend(self.pick(choices).bytes());
                    data.extend(self.bytes(if *ty == Type::Binary { 2 } else { 0 }));
                }
                ends.push(data.len() as u32);
            }
            Values::List { ends, .. } | Values::Map { ends, .. } => {
                let count = if is_present { self.pick(&[0, 1, 1, 3]) } else { 0 };
                ends.push(ends.last().unwrap_or(&0) + count);
            }
            Values::Struct(_) => {}
        }
    }
}
