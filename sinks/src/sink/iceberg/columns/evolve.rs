//! Adds our new columns to a table's schema.

use std::collections::HashSet;

use logweir_orc::{Field, Type};

use super::{ColumnNotes, field_type_of, shape_of};
use crate::sink::iceberg::spec::{FieldType, NestedField, PartitionSpec, Schema};

/// Spark or Trino adds these columns to every table, and cannot read one that has them already.
const RESERVED_NAMES: [&str; 9] = [
    "_deleted",
    "_file",
    "_last_updated_sequence_number",
    "_partition",
    "_pos",
    "_row_id",
    "_spec_id",
    "$file_modified_time",
    "$path",
];

/// Appends, at every level, those of `fields` that the schema lacks, and leaves them without ids.
/// Returns `None` unless `fields` start with all of the schema's columns.
pub(crate) fn evolve(schema: &Schema, spec: &PartitionSpec, fields: &[Field]) -> Option<Schema> {
    let mut taken = schema.dotted_names();
    taken.extend(spec.fields.iter().map(|field| field.name.to_lowercase()));
    taken.extend(RESERVED_NAMES.map(String::from));
    let mut schema = schema.clone();
    extend_struct(&mut schema.fields, fields)?;
    rename_clashes(&mut schema.fields, "", &mut taken);
    Some(schema)
}

fn extend_struct(members: &mut Vec<NestedField>, wanted: &[Field]) -> Option<()> {
    let (known, new) = wanted.split_at_checked(members.len())?;
    for (member, field) in members.iter_mut().zip(known) {
        extend(&mut member.ty, (member.name == field.name).then_some(&field.ty)?)?;
    }
    members.extend(
        new.iter().map(|field| NestedField::optional(&field.name, field_type_of(&field.ty))),
    );
    Some(())
}

fn extend(ty: &mut FieldType, wanted: &Type) -> Option<()> {
    match (ty, wanted) {
        (FieldType::Struct(members), Type::Struct(wanted)) => extend_struct(members, wanted),
        (FieldType::List(element), Type::List(item)) => extend(&mut element[0].ty, item),
        (FieldType::Map(entry), Type::Map(key, value)) => {
            extend(&mut entry[0].ty, key).and(extend(&mut entry[1].ty, value))
        }
        (ty, _) => (shape_of(ty, &ColumnNotes::default()).ty() == *wanted).then_some(()),
    }
}

/// Java's library refuses a table in which a column has the name of a partition field, or in which
/// `a.b` is both a column and a member of `a`.
fn rename_clashes(fields: &mut [NestedField], parent: &str, taken: &mut HashSet<String>) {
    for field in fields {
        let name = field.name.clone();
        if field.id == 0 {
            // The parts of a list or a map cannot be renamed, so their names must be free too.
            let parts = if let FieldType::Struct(_) = field.ty { &[] } else { field.children() };
            let suffixes = Vec::from_iter(
                parts.iter().map(|part| format!(".{}", part.name)).chain([String::new()]),
            );
            let is_free = |name: &String| {
                !suffixes
                    .iter()
                    .any(|suffix| taken.contains(&format!("{parent}{name}{suffix}").to_lowercase()))
            };
            let mut names =
                std::iter::once(name.clone()).chain((2..).map(|number| format!("{name}_{number}")));
            field.name = names.find(is_free).unwrap_or_default();
            taken.insert(format!("{parent}{}", field.name).to_lowercase());
        }
        let path = format!("{parent}{}.", field.name);
        rename_clashes(field.children_mut(), &path, taken);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sink::iceberg::columns::file_columns;
    use crate::sink::iceberg::spec::PartitionField;

    fn fields(text: &str) -> Vec<Field> {
        let Ok(Type::Struct(fields)) = text.parse() else { panic!("{text}") };
        fields
    }

    fn table(text: &str) -> Schema {
        let mut schema =
            evolve(&Schema::default(), &PartitionSpec::default(), &fields(text)).unwrap();
        schema.assign_ids(0);
        schema
    }

    #[test]
    fn new_columns_get_new_ids_at_every_level() {
        let wanted = fields("struct<a:array<struct<x:int,y:string>>,b:bigint,c:date>");
        let mut schema = evolve(
            &table("struct<a:array<struct<x:int>>,b:bigint>"),
            &PartitionSpec::default(),
            &wanted,
        )
        .unwrap();
        assert_eq!(schema.assign_ids(9), 11);
        let (columns, tags) = file_columns(&schema);
        assert_eq!(columns, wanted);
        assert_eq!(Vec::from_iter(tags.iter().map(|tag| tag.field_id)), [1, 3, 4, 11, 2, 10]);
    }

    #[test]
    fn columns_that_differ_from_the_tables_do_not_extend_it() {
        for other in ["struct<a:int>", "struct<a:int,c:int>", "struct<a:bigint,b:int>"] {
            assert_eq!(
                evolve(&table("struct<a:int,b:int>"), &PartitionSpec::default(), &fields(other)),
                None,
                "{other}"
            );
        }
    }

    #[test]
    fn a_new_column_avoids_the_names_of_partitions_and_of_nested_columns() {
        let field = PartitionField {
            source_id: 1,
            field_id: 1000,
            name: "ts_day".into(),
            transform: "day".into(),
        };
        let spec = PartitionSpec { spec_id: 0, fields: vec![field] };
        let wanted =
            fields("struct<a:struct<b:int>,`a.b`:int,TS_day:int,`l.element`:int,l:array<int>>");
        let schema = evolve(&table("struct<a:struct<b:int>>"), &spec, &wanted).unwrap();
        assert_eq!(
            Vec::from_iter(schema.fields.iter().map(|it| &it.name)),
            ["a", "a.b_2", "TS_day_2", "l.element", "l_2"]
        );
    }

    #[test]
    fn a_new_column_avoids_the_names_that_engines_reserve() {
        let expected = table("struct<_file_2:int,`$path_2`:int,a:struct<_file:int>>");
        assert_eq!(table("struct<_file:int,`$path`:int,a:struct<_file:int>>"), expected);
    }
}
