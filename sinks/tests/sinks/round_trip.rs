//! Whatever JSON comes, its columns and `_rescued` together hold every value that is not null.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::rig::Rig;

const KEYS: &[&str] = &["a", "A", "a_2", "b", "c", "", "a.b", "_rescued", "x`y", "é \"\n", "p"];
const TYPES: &[(&str, &str)] =
    &[("a.b", "bigint"), ("b.c.a", "string"), ("c", "array<struct<a:double>>")];
const SCALARS: &[&str] = &[
    "null",
    "true",
    "false",
    "0",
    "-7",
    "10.0",
    "2.5",
    "9007199254740993",
    "18446744073709551616",
    "0.12345678901234567890123",
    r#""""#,
    r#""7""#,
    r#""\u00e9\t""#,
    r#""2024-03-05T07:08:09Z""#,
];

fn object(value: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    let member = (prop::sample::select(KEYS), value)
        .prop_map(|(key, value)| format!("{}:{value}", serde_json::json!(key)));
    prop::collection::vec(member, 0..5).prop_map(|members| format!("{{{}}}", members.join(",")))
}

fn event() -> impl Strategy<Value = String> {
    let scalar = prop::sample::select(SCALARS).prop_map(String::from);
    object(scalar.prop_recursive(3, 12, 3, |inner| {
        let items = prop::collection::vec(inner.clone(), 0..4);
        prop_oneof![items.prop_map(|items| format!("[{}]", items.join(","))), object(inner)]
    }))
}

/// An object's members, repeated keys included.
struct Members(Vec<(String, Box<RawValue>)>);

impl<'de> Deserialize<'de> for Members {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

/// Adds `path=value` for each scalar, spelling a renamed column and its key alike.
fn add_leaves(json: &str, path: &str, leaves: &mut BTreeSet<String>) {
    match json.as_bytes()[0] {
        b'{' => {
            for (key, value) in serde_json::from_str::<Members>(json).unwrap().0 {
                let name =
                    key.to_lowercase().replace(|c: char| "_`".contains(c) || c.is_numeric(), "");
                let path = if key == "_other" { path.into() } else { format!("{path}/{name}") };
                add_leaves(value.get(), &path, leaves);
            }
        }
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(json).unwrap();
            for (index, item) in items.iter().enumerate() {
                add_leaves(item.get(), &format!("{path}/{index}"), leaves);
            }
        }
        b'n' => {}
        b'"' => {
            // A string column holds any other value as JSON.
            let text: String = serde_json::from_str(json).unwrap();
            match serde_json::from_str::<&RawValue>(&text) {
                Ok(_) => add_leaves(&text, path, leaves),
                Err(_) => _ = leaves.insert(format!("{path}={text:?}")),
            }
        }
        _ => {
            // A decimal has more zeros after its point, and a large double has an exponent.
            let plain = match json.parse::<f64>() {
                Ok(double) if json.contains('e') => &format!("{double:.0}"),
                Ok(_) if json.contains('.') => json.trim_end_matches('0').trim_end_matches('.'),
                _ => json,
            };
            leaves.insert(format!("{path}={plain}"));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 150,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn columns_and_rescued_give_back_every_value(
        events in prop::collection::vec((event(), 0..6), 1..16),
        columns_max in prop_oneof![1..16_usize, Just(1000)],
        types in prop::sample::subsequence(TYPES, 0..3),
    ) {
        let mut rig = Rig::new("out");
        rig.options.tables.columns_max = columns_max;
        rig.options.tables.types = types.iter().map(|(name, ty)| (name.to_string(), ty.to_string())).collect();
        for (event, then) in &events {
            rig.put([event]);
            match then {
                0 => rig.drain(),
                1 => rig.restart(),
                2 => _ = rig.keep_up(),
                _ => {}
            }
        }
        rig.drain();

        let lines = rig.text_in("out");
        prop_assert_eq!(lines.lines().count(), events.len());
        for (row, (event, _)) in lines.lines().zip(&events) {
            let (mut sent, mut stored) = (BTreeSet::new(), BTreeSet::new());
            add_leaves(event, "", &mut sent);
            let mut row: BTreeMap<String, &RawValue> = serde_json::from_str(row).unwrap();
            if let Some(rescued) = row.remove("_rescued") {
                add_leaves(rescued.get(), "", &mut stored);
            }
            add_leaves(&serde_json::to_string(&row).unwrap(), "", &mut stored);
            prop_assert_eq!(stored, sent, "{}", event);
        }
    }
}
