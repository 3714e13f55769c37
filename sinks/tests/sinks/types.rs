//! The setting `types`, which fixes some columns and leaves the others to inference.

use logweir_sinks::Decode;
use serde_json::json;

use crate::rig::Rig;

fn set_types(rig: &mut Rig, types: &[(&str, &str)]) {
    rig.options.tables.types =
        types.iter().map(|(name, ty)| (name.to_string(), ty.to_string())).collect();
}

fn with_types(types: &[(&str, &str)]) -> Rig {
    let mut rig = Rig::new("out");
    set_types(&mut rig, types);
    rig
}

#[test]
fn named_fields_get_their_types_in_the_order_of_the_events_and_the_rest_are_inferred() {
    let mut rig = with_types(&[
        ("a", "double"),
        ("id.port", "int"),
        ("labels.app", "string"),
        ("lines.count", "smallint"),
        ("order.price", "decimal(12,2)"),
        ("userid", "int"),
    ]);
    rig.land(&[
        r#"{"z":1,"order":{"id":1,"price":"1.50"},"a":10,"id.port":53,"lines":[{"count":1}],"userId":1,"labels":{"app":"web"}}"#,
        r#"{"a":"free"}"#,
    ]);
    assert_eq!(
        rig.schemas(),
        ["struct<z:bigint,order:struct<id:bigint,price:decimal(12,2)>,a:double,`id.port`:int,\
          lines:array<struct<count:smallint>>,userId:int,labels:struct<app:string>,_rescued:string>"]
    );
    assert_eq!(rig.rows()[1], json!({ "_rescued": r#"{"a":"free"}"# }));
}

#[test]
fn a_named_column_exists_though_no_value_came_and_also_in_a_published_table() {
    let mut rig = with_types(&[("order.price", "double")]);
    rig.land(&[r#"{"id":1}"#]);
    rig.restart();
    set_types(&mut rig, &[("order", "struct<tax:float>"), ("at", "date")]);
    rig.land(&[r#"{"id":2}"#]);
    assert_eq!(
        rig.schemas(),
        [
            "struct<id:bigint,order:struct<price:double>,_rescued:string>",
            "struct<id:bigint,order:struct<price:double,tax:float>,_rescued:string,at:date>"
        ]
    );
}

#[test]
fn an_object_with_a_named_field_stays_a_struct_whatever_else_comes() {
    let mut rig = with_types(&[("o.price", "double")]);
    for body in [r#"{"o":"none"}"#, r#"{"o":{"a-b":1}}"#, r#"{"o":{"price":1}}"#] {
        rig.put([body]);
        rig.keep_up();
    }
    rig.drain();
    assert_eq!(
        rig.rows(),
        [
            json!({ "_rescued": r#"{"o":"none"}"# }),
            json!({ "o": { "_other": { "a-b": "1" } } }),
            json!({ "o": { "price": 1.0 } })
        ]
    );
}

#[test]
fn named_columns_keep_the_order_of_a_header_and_count_towards_the_cap() {
    let mut rig = with_types(&[("a.b", "int"), ("zip", "string")]);
    (rig.options.decoding.decode, rig.options.tables.columns_max) = (Decode::Delimited, 3);
    rig.options.decoding.fields = ["zip", "n", "a.b", "m", "k"].map(Into::into).into();
    rig.land(&["1067,1,,,", "1067,1,,,"]);
    rig.land(&["1067,1,,2,3"]);
    assert_eq!(rig.schemas(), ["struct<zip:string,n:bigint,`a.b`:int,_rescued:string>"; 2]);
}

#[test]
fn types_keep_what_was_inferred_in_earlier_versions() {
    let mut rig = with_types(&[("ts", "bigint"), ("labels", "struct<app:string>")]);
    rig.options.time.field = Some("ts".into());
    rig.land(&[r#"{"ts":1709622489,"labels":{"app":"web","tier":"x"}}"#]);
    assert_eq!(
        rig.schemas(),
        ["struct<ts:bigint,labels:struct<app:string,tier:string>,_rescued:string>"]
    );
}

#[test]
fn a_type_that_contradicts_the_table_is_refused_with_the_way_to_change_it() {
    for (name, column) in [("o.price", "`o.price` is bigint"), ("labels.n", "`labels` is map<")] {
        let mut rig = Rig::new("out");
        rig.land(&[r#"{"o":{"price":10},"labels":{"n":"1"}}"#]);
        rig.restart();
        set_types(&mut rig, &[(name, "double")]);
        rig.put([r#"{"o":{"price":10.5}}"#]);
        assert!(!rig.try_drain());
        let trouble = rig.trouble();
        for words in [column, &format!("makes `{name}` double"), "logweir cat"] {
            assert!(trouble.contains(words), "{trouble}");
        }
        assert_eq!(rig.row_counts(), [1]);
    }
}

#[test]
fn types_leave_a_table_with_a_declared_schema_alone() {
    let mut rig = with_types(&[("n", "double")]);
    rig.options.path = "out/%{t}".into();
    rig.options.tables.schemas.insert("a".into(), "struct<n:int>".into());
    for _ in 0..2 {
        rig.land(&[r#"{"t":"a","n":1}"#, r#"{"t":"b","n":1}"#]);
        rig.restart();
    }
    assert_eq!(
        rig.schemas()[1..3],
        ["struct<n:int,_rescued:string>", "struct<t:string,n:double,_rescued:string>"]
    );
}

#[test]
fn types_that_no_table_could_follow_are_refused() {
    let cases: [(&[_], _); 6] = [
        (&[("n", "number")], "`n`: "),
        (&[("", "int")], "1 to 255 bytes"),
        (&[("m", "map<int,int>")], "JSON keys are strings"),
        (&[("p", "int")], "partition key"),
        (&[("_rescued", "string")], "leave it out"),
        (&[("o", "struct<a:int>"), ("o.a", "string")], "both string and int"),
    ];
    for (types, words) in cases {
        let mut rig = with_types(types);
        rig.options.path = "out/p=%{p}".into();
        assert!(rig.refusal().starts_with("types: ") && rig.refusal().contains(words), "{words}");
    }
    let mut rig = with_types(&[("n", "int")]);
    rig.options.tables.schema = Some("struct<n:int>".into());
    assert!(rig.refusal().contains("remove one of them"));
}
