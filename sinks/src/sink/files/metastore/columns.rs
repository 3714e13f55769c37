//! Works out the columns that the metastore's table needs in order to show the files' columns.

use std::collections::HashMap;
use std::sync::LazyLock;

use logweir_orc::{Field, Type};
use regex::Regex;

use super::objects::Column;
use crate::table::hive::{is_hive_column, is_hive_member, spell_type, with_hash};

/// The longest name that the metastore's database holds.
const NAME_BYTES_MAX: usize = 767;

/// The files' columns as every version of Hive can declare them. A name that it cannot spell is
/// replaced, which keeps the later ones in their positions.
pub(super) fn declarable(fields: &[Field], warnings: &mut Vec<String>) -> Vec<Field> {
    let is_column = |name: &str| is_hive_column(name) && (1..=NAME_BYTES_MAX).contains(&name.len());
    declarable_fields(fields, is_column, warnings)
}

fn declarable_fields(
    fields: &[Field],
    is_allowed: fn(&str) -> bool,
    warnings: &mut Vec<String>,
) -> Vec<Field> {
    let declare = |Field { name, ty }: &Field| {
        let ty = declarable_type(ty, warnings);
        if is_allowed(name) {
            return Field { name: name.clone(), ty };
        }
        let other = with_hash("column", name);
        warnings.push(format!(
            "Hive cannot spell the name {name:?}, so it is declared as `{other}`, which is null for engines that read by name"
        ));
        Field { name: other, ty }
    };
    fields.iter().map(declare).collect()
}

fn declarable_type(ty: &Type, warnings: &mut Vec<String>) -> Type {
    let mut inner = |ty: &Type| Box::new(declarable_type(ty, warnings));
    match ty {
        // Hive 2 lacks it, and so does Spark's client, which then cannot open the table.
        Type::TimestampInstant => Type::Timestamp,
        Type::List(item) => Type::List(inner(item)),
        Type::Map(key, value) => Type::Map(inner(key), inner(value)),
        Type::Struct(fields) => Type::Struct(declarable_fields(fields, is_hive_member, warnings)),
        plain => plain.clone(),
    }
}

fn spell(ty: &Type) -> String {
    spell_type(ty, str::to_owned)
}

fn parse(ty: &str) -> Option<Type> {
    static MEMBER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("([<,])([^<>,:`]+):").expect("it is valid"));
    MEMBER.replace_all(ty, "$1`$2`:").parse().ok()
}

/// `theirs`, followed by those of `ours` that it lacks. A struct gains members in the same way.
/// Any other type stays as it is, with a warning if it differs from ours.
pub(super) fn merge(theirs: &[Column], ours: &[Field], warnings: &mut Vec<String>) -> Vec<Column> {
    let mut merged = theirs.to_vec();
    let indexes: HashMap<_, _> =
        theirs.iter().map(|it| it.name().to_lowercase()).zip(0..).collect();
    let mut is_in_order = true;
    for (position, Field { name, ty }) in ours.iter().enumerate() {
        let index = indexes.get(&name.to_lowercase()).copied().unwrap_or(merged.len());
        is_in_order &= index == position;
        let Some(column) = theirs.get(index) else {
            merged.push(Column::new(name, &spell(ty)));
            continue;
        };
        let declared = parse(column.ty());
        match declared.as_ref().and_then(|declared| union(declared, ty)) {
            Some(both) if Some(&both) == declared.as_ref() => {}
            Some(both) => merged[index] = column.with_type(&spell(&both)),
            None => warnings.push(format!(
                "its column {name:?} stays {}, although the files have {}; if queries on it fail, change its type there",
                column.ty(),
                spell(ty)
            )),
        }
    }
    if !is_in_order {
        warnings.push("its columns are not in the order of the files' columns, so engines must read them by name; in Trino, set `hive.orc.use-column-names=true`".into());
    }
    merged
}

/// `theirs` with the members that `ours` adds. `None` if they differ in any other way.
fn union(theirs: &Type, ours: &Type) -> Option<Type> {
    Some(match (theirs, ours) {
        (Type::List(theirs), Type::List(ours)) => Type::List(union(theirs, ours)?.into()),
        (Type::Map(key, value), Type::Map(our_key, our_value)) => {
            Type::Map(union(key, our_key)?.into(), union(value, our_value)?.into())
        }
        (Type::Struct(theirs), Type::Struct(ours)) => {
            let mut members = theirs.clone();
            let indexes: HashMap<_, usize> =
                theirs.iter().map(|it| it.name.to_lowercase()).zip(0..).collect();
            for member in ours {
                match indexes.get(&member.name.to_lowercase()) {
                    Some(&index) => members[index].ty = union(&theirs[index].ty, &member.ty)?,
                    None => members.push(member.clone()),
                }
            }
            Type::Struct(members)
        }
        (Type::TimestampInstant, Type::Timestamp) => Type::TimestampInstant,
        _ => (theirs == ours).then(|| theirs.clone())?,
    })
}
