//! Objects whose keys are data, and the share of a table's columns that one field may take.

use serde_json::{Map, Value, json};

use crate::rig::Rig;

fn schema_of(bodies: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut rig = Rig::new("out");
    rig.put(bodies);
    rig.drain();
    assert_eq!(rig.tally().mismatches, [].into());
    rig.schemas().remove(0).replace(",_rescued:string", "")
}

fn object(keys: impl Iterator<Item = String>) -> Value {
    keys.map(|key| (key, json!(1))).collect::<Map<_, _>>().into()
}

#[test]
fn an_object_is_a_map_by_its_name_or_by_a_key_that_no_struct_can_have() {
    for (body, ty) in [
        (r#"{"labels":{"app":1}}"#, "labels:map<string,string>"),
        (r#"{"requestHeaders":{"Accept":["a"]}}"#, "requestHeaders:map<string,string>"),
        (r#"{"headers":[{"name":"a"}]}"#, "headers:array<struct<name:string>>"),
        (r#"{"o":{"id":1,"user-agent":"curl"}}"#, "o:map<string,string>"),
        (r#"{"o":{"cpu.load":1,"free":0.5}}"#, "o:map<string,double>"),
        (r#"{"o":{"200":7}}"#, "o:map<string,bigint>"),
        (r#"{"o":{"a/b":"2024-03-05T07:08:09Z"}}"#, "o:map<string,string>"),
        (r#"{"o":{"f:spec":{}}}"#, "o:map<string,string>"),
        (r#"{"o":[{"":1}]}"#, "o:array<map<string,bigint>>"),
        (r#"{"o":{"2fa":true,"größe":1}}"#, "o:struct<2fa:boolean,`größe`:bigint>"),
        (r#"{"id.orig_h":1}"#, "`id.orig_h`:bigint"),
    ] {
        assert_eq!(schema_of([body]), format!("struct<{ty}>"));
    }
}

#[test]
fn keys_that_keep_varying_make_a_map_and_leave_room_for_other_fields() {
    let bodies = (0..1000).map(|id| format!(r#"{{"o":{{"n":1,"by":{{"u{id}":"x"}}}}}}"#));
    assert_eq!(
        schema_of(bodies.chain([r#"{"level":"error"}"#.into()])),
        "struct<o:struct<n:bigint,by:map<string,string>>,level:string>"
    );
}

#[test]
fn a_wide_object_with_the_same_keys_stays_a_struct() {
    let wide = json!({ "o": object((0..300).map(|index| format!("c{index}"))) }).to_string();
    let schema = schema_of([&wide, r#"{"o":{"rare":1}}"#]);
    assert!(schema.starts_with("struct<o:struct<c0:bigint,") && schema.contains("rare:bigint"));
}

#[test]
fn the_object_that_makes_a_field_too_wide_becomes_a_map_and_not_those_around_it() {
    for count in [600, 5000] {
        let many = object((0..count).map(|index| format!("k{index}")));
        let body = json!({ "a": { "id": 1, "many": many, "peer": { "port": 1 } }, "b": 1 });
        assert_eq!(
            schema_of([body.to_string()]),
            "struct<a:struct<id:bigint,many:map<string,bigint>,peer:struct<port:bigint>>,b:bigint>"
        );
    }
}

#[test]
fn a_published_struct_whose_keys_start_to_vary_gains_a_map_for_them() {
    let odd = vec![r#"{"o":{"id":2,"a-b":[1],"":{"c":1}}}"#.to_owned()];
    let many = (0..100).map(|id| format!(r#"{{"o":{{"id":2,"u{id}":[1]}}}}"#)).collect();
    for bodies in [odd, many] {
        let mut rig = Rig::new("out");
        rig.land(&[r#"{"o":{"id":1}}"#]);
        rig.put(&bodies);
        rig.drain();
        rig.restart();
        rig.land(&[r#"{"o":{"later":"x","id":3},"level":"error"}"#]);
        assert_eq!(
            rig.schemas()[2],
            "struct<o:struct<id:bigint,_other:map<string,string>>,_rescued:string,level:string>"
        );
        let rows = rig.rows();
        assert!(rows.iter().all(|row| row["_rescued"].is_null()));
        assert!(rows[1]["o"]["_other"].as_object().unwrap().values().any(|text| text == "[1]"));
        assert_eq!(rows.last().unwrap()["o"], json!({ "id": 3, "_other": { "later": "x" } }));
    }
}

#[test]
fn a_new_key_in_every_file_cannot_use_up_the_columns_either() {
    let mut rig = Rig::new("out");
    rig.options.tables.columns_max = 20;
    for id in 0..25 {
        rig.land(&[&format!(r#"{{"by":{{"u{id}":1}}}}"#)]);
    }
    rig.land(&[r#"{"level":"error"}"#]);
    let last = [json!({ "by": { "_other": { "u24": "1" } } }), json!({ "level": "error" })];
    assert_eq!(rig.rows()[24..], last);
}

#[test]
fn a_map_never_has_a_key_twice() {
    let mut rig = Rig::new("out");
    rig.land(&[r#"{"o":{"id":1}}"#]);
    rig.land(&[r#"{"headers":{"a":"1","b":"2","a":"3"},"o":{"x-y":"1","x-y":"2"}}"#]);
    let rescued = r#"{"headers":{"a":"1","b":"2","a":"3"},"o":{"x-y":"2"}}"#;
    assert_eq!(
        rig.rows()[1],
        json!({ "headers": { "a": "1", "b": "2" }, "o": { "_other": { "x-y": "1" } }, "_rescued": rescued })
    );
}

#[test]
fn fields_beyond_the_cap_on_columns_are_rescued_and_the_cap_is_named() {
    let mut rig = Rig::new("out");
    rig.options.tables.columns_max = 2;
    rig.put((0..50).map(|id| format!(r#"{{"u{id}":1}}"#)));
    rig.drain();
    assert_eq!(rig.schemas(), ["struct<u0:bigint,u1:bigint,_rescued:string>"]);
    assert_eq!(rig.rows()[49]["_rescued"], r#"{"u49":1}"#);
    assert!(rig.tally().remedies[0].contains("has reached `max_columns` (2)"));
}
