//! Creates and changes a table's metadata, by the rules of Iceberg's Java library.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::iceberg::list;

/// Why a request changed nothing.
#[derive(Debug)]
pub(super) enum Refusal {
    /// A requirement does not hold.
    Conflict(String),
    Invalid(String),
}

/// A new table's metadata. A catalog may keep the field ids of the request, or give its own.
pub(super) fn create(request: &Value, uuid: String, location: String, renumbers: bool) -> Value {
    let (mut schema, mut new_ids) = (request["schema"].clone(), BTreeMap::new());
    visit_ids(&mut schema, &mut |id| {
        let new = if renumbers { new_ids.len() as i64 + 1 } else { integer(id) };
        new_ids.insert(integer(id), new);
        *id = new.into();
    });
    schema["schema-id"] = 0.into();
    let mut partition = list(&request["partition-spec"]["fields"]).to_vec();
    for (field, id) in partition.iter_mut().zip(1000..) {
        field["source-id"] = new_ids[&integer(&field["source-id"])].into();
        field["field-id"] = id.into();
    }
    let mut properties = request["properties"].as_object().cloned().unwrap_or_default();
    properties.remove("format-version");
    json!({
        "format-version": 2,
        "table-uuid": uuid,
        "location": location,
        "last-sequence-number": 0,
        "last-updated-ms": 0,
        "last-column-id": new_ids.values().max(),
        "current-schema-id": 0,
        "schemas": [schema],
        "default-spec-id": 0,
        "last-partition-id": 999 + partition.len(),
        "partition-specs": [{ "spec-id": 0, "fields": partition }],
        "default-sort-order-id": 0,
        "sort-orders": [{ "order-id": 0, "fields": [] }],
        "properties": properties,
        "current-snapshot-id": -1,
        "refs": {},
        "snapshots": [],
    })
}

/// Depth first, which is not the order in which the sink numbers fields.
fn visit_ids(value: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    for key in ["id", "element-id", "key-id", "value-id"] {
        value.get_mut(key).into_iter().for_each(&mut *visit);
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| visit_ids(item, visit)),
        Value::Object(members) => members.values_mut().for_each(|it| visit_ids(it, visit)),
        _ => {}
    }
}

/// The metadata after a request, whose updates take effect together or not at all.
pub(super) fn commit(table: &Value, request: &Value) -> Result<Value, Refusal> {
    for requirement in list(&request["requirements"]) {
        let (found, key) = match text(&requirement["type"]) {
            "assert-table-uuid" => (&table["table-uuid"], "uuid"),
            "assert-ref-snapshot-id" => {
                (&table["refs"][text(&requirement["ref"])]["snapshot-id"], "snapshot-id")
            }
            "assert-current-schema-id" => (&table["current-schema-id"], "current-schema-id"),
            "assert-last-assigned-field-id" => (&table["last-column-id"], "last-assigned-field-id"),
            "assert-default-spec-id" => (&table["default-spec-id"], "default-spec-id"),
            other => return Err(Refusal::Invalid(format!("unknown requirement {other}"))),
        };
        if *found != requirement[key] {
            return Err(Refusal::Conflict(format!("{requirement} failed: found {found}")));
        }
    }
    let mut table = table.clone();
    for update in list(&request["updates"]) {
        apply(&mut table, update).map_err(Refusal::Invalid)?;
    }
    Ok(table)
}

fn apply(table: &mut Value, update: &Value) -> Result<(), String> {
    match text(&update["action"]) {
        "add-schema" => {
            let (mut schema, mut last) =
                (update["schema"].clone(), integer(&table["last-column-id"]));
            visit_ids(&mut schema, &mut |id| last = last.max(integer(id)));
            schema["schema-id"] = (last_schema_id(table) + 1).into();
            table["last-column-id"] = last.into();
            items(table, "schemas").push(schema);
        }
        "set-current-schema" if update["schema-id"] == -1 => {
            table["current-schema-id"] = last_schema_id(table).into();
        }
        "add-snapshot" => add_snapshot(table, &update["snapshot"])?,
        "set-snapshot-ref" => {
            let (name, id) = (text(&update["ref-name"]), &update["snapshot-id"]);
            find_snapshot(table, id).ok_or_else(|| format!("there is no snapshot {id}"))?;
            table["refs"][name] = json!({ "snapshot-id": id, "type": update["type"] });
            if name == "main" {
                table["current-snapshot-id"] = id.clone();
            }
        }
        "remove-snapshot-ref" => retain(table, "refs", |name, _| update["ref-name"] != name),
        "remove-snapshots" => {
            let is_kept = |it: &Value| !list(&update["snapshot-ids"]).contains(&it["snapshot-id"]);
            items(table, "snapshots").retain(is_kept);
            retain(table, "refs", |_, reference| is_kept(reference));
        }
        "set-properties" => {
            for (key, value) in update["updates"].as_object().into_iter().flatten() {
                table["properties"][key] = value.clone();
            }
        }
        "remove-properties" => {
            retain(table, "properties", |key, _| !list(&update["removals"]).contains(&key.into()));
        }
        _ => return Err(format!("unknown update {update}")),
    }
    Ok(())
}

fn add_snapshot(table: &mut Value, snapshot: &Value) -> Result<(), String> {
    if find_snapshot(table, &snapshot["snapshot-id"]).is_some() {
        return Err("the snapshot exists".into());
    }
    let is_stale = integer(&snapshot["sequence-number"]) <= integer(&table["last-sequence-number"]);
    // Java makes this exception for a table that is replaced.
    if is_stale && !snapshot["parent-snapshot-id"].is_null() {
        return Err("the snapshot's sequence number is too low".into());
    }
    table["last-sequence-number"] = snapshot["sequence-number"].clone();
    table["last-updated-ms"] = snapshot["timestamp-ms"].clone();
    items(table, "snapshots").push(snapshot.clone());
    Ok(())
}

pub(super) fn find_snapshot<'a>(table: &'a Value, id: &Value) -> Option<&'a Value> {
    list(&table["snapshots"]).iter().find(|snapshot| snapshot["snapshot-id"] == *id)
}

fn last_schema_id(table: &Value) -> i64 {
    list(&table["schemas"]).iter().map(|schema| integer(&schema["schema-id"])).max().unwrap_or(0)
}

pub(super) fn items<'a>(object: &'a mut Value, key: &str) -> &'a mut Vec<Value> {
    if !object[key].is_array() {
        object[key] = json!([]);
    }
    object[key].as_array_mut().expect("it is an array")
}

fn retain(table: &mut Value, key: &str, keep: impl Fn(&str, &Value) -> bool) {
    if let Some(members) = table[key].as_object_mut() {
        members.retain(|name, value| keep(name, value));
    }
}

pub(super) fn integer(value: &Value) -> i64 {
    value.as_i64().unwrap_or_default()
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
