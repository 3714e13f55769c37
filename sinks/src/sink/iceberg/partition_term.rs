//! The setting `partition`, which says how a new table is partitioned.

use super::spec::{PartitionField, PartitionSpec, Schema, Transform};

const FIRST_FIELD_ID: i32 = 1000;

/// One entry of `partition`, such as `day(ts)`.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct PartitionTerm {
    pub transform: Transform,
    /// A dotted name.
    pub column: String,
}

impl PartitionTerm {
    pub(super) fn parse_all(texts: &[String]) -> Result<Vec<Self>, String> {
        let mut terms = Vec::<Self>::new();
        for text in texts {
            let term = Self::parse(text.trim()).ok_or_else(|| format!("`{text}` is not understood; write a column's name, `year(ts)`, `month(ts)`, `day(ts)`, `hour(ts)`, `bucket(16, id)` or `truncate(4, name)`"))?;
            let repeats = |other: &Self| {
                other.column.eq_ignore_ascii_case(&term.column)
                    && (other.transform == term.transform
                        || (other.is_by_time() && term.is_by_time()))
            };
            if terms.iter().any(repeats) {
                return Err(format!(
                    "`{text}` partitions its column a second time; keep only the finer of the two"
                ));
            }
            terms.push(term);
        }
        Ok(terms)
    }

    /// It takes the spellings of both Spark and Trino.
    fn parse(text: &str) -> Option<Self> {
        let (name, arguments) = match text.split_once('(') {
            Some((name, rest)) => (name.trim().to_lowercase(), rest.strip_suffix(')')?),
            None => ("identity".into(), text),
        };
        let (transform, column) = match arguments.split_once(',') {
            Some((number, column)) if number.trim().parse::<u32>().is_ok() => {
                (format!("{name}[{}]", number.trim()), column)
            }
            Some((column, number)) => (format!("{name}[{}]", number.trim()), column),
            None => (name.trim_end_matches('s').into(), arguments),
        };
        let transform = transform.parse().ok().filter(|it| *it != Transform::Void)?;
        let column = column.trim();
        (!column.is_empty() && !column.contains(['(', ')', '%']))
            .then(|| Self { transform, column: column.into() })
    }

    fn is_by_time(&self) -> bool {
        matches!(
            self.transform,
            Transform::Year | Transform::Month | Transform::Day | Transform::Hour
        )
    }
}

/// The spec of a new table, or why the terms do not fit its columns.
pub(super) fn spec_of(terms: &[PartitionTerm], schema: &Schema) -> Result<PartitionSpec, String> {
    let (leaves, mut taken, mut spec) =
        (schema.leaves(), schema.dotted_names(), PartitionSpec::default());
    for (PartitionTerm { transform, column }, field_id) in terms.iter().zip(FIRST_FIELD_ID..) {
        let exact = leaves.iter().find(|leaf| leaf.name == *column);
        let source =
            exact.or_else(|| leaves.iter().find(|leaf| leaf.name.eq_ignore_ascii_case(column)));
        let source = source.ok_or_else(|| format!("no event has given it the column `{column}` to partition by; correct `partition`, or add the column with `types`"))?;
        let mut name = source.name.clone();
        if *transform != Transform::Identity {
            name =
                format!("{name}_{}", transform.to_string().split('[').next().unwrap_or_default());
            while !taken.insert(name.to_lowercase()) {
                name.push('_');
            }
        }
        spec.fields.push(PartitionField {
            source_id: source.id,
            field_id,
            name,
            transform: transform.to_string(),
        });
    }
    spec.bind(schema)?;
    Ok(spec)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spellings_of_spark_and_trino_are_understood() {
        for (text, transform, column) in [
            ("service", Transform::Identity, "service"),
            (" DAYS( a.ts ) ", Transform::Day, "a.ts"),
            ("hour(ts)", Transform::Hour, "ts"),
            ("bucket(16, id)", Transform::Bucket(16), "id"),
            ("Truncate(name,4)", Transform::Truncate(4), "name"),
        ] {
            assert_eq!(
                PartitionTerm::parse_all(&[text.into()]),
                Ok(vec![PartitionTerm { transform, column: column.into() }])
            );
        }
    }

    #[test]
    fn a_term_that_cannot_work_is_refused() {
        for texts in [
            &["week(ts)"][..],
            &["bucket(id)"],
            &["bucket(0, id)"],
            &["day(ts"],
            &[""],
            &["a, b"],
            &["dt=%Y"],
            &["day(ts)", "hour(TS)"],
        ] {
            assert!(
                PartitionTerm::parse_all(&Vec::from_iter(texts.iter().map(|it| it.to_string())))
                    .is_err(),
                "{texts:?}"
            );
        }
    }
}
