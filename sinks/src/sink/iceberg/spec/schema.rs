//! A table's schema. A field is known by its id, which outlasts any renaming.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Primitive {
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Decimal { precision: u8, scale: u8 },
    Date,
    Time,
    Timestamp,
    Timestamptz,
    String,
    Uuid,
    Fixed(u32),
    Binary,
}

const NAMED: [(&str, Primitive); 12] = [
    ("boolean", Primitive::Boolean),
    ("int", Primitive::Int),
    ("long", Primitive::Long),
    ("float", Primitive::Float),
    ("double", Primitive::Double),
    ("date", Primitive::Date),
    ("time", Primitive::Time),
    ("timestamp", Primitive::Timestamp),
    ("timestamptz", Primitive::Timestamptz),
    ("string", Primitive::String),
    ("uuid", Primitive::Uuid),
    ("binary", Primitive::Binary),
];

impl Primitive {
    /// Whether bounds are safe to record. Java's library orders UUIDs as signed numbers and other
    /// readers as bytes, so one or the other would skip files that match.
    pub(crate) fn has_agreed_order(self) -> bool {
        self != Self::Uuid
    }
}

impl fmt::Display for Primitive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(f, "decimal({precision}, {scale})"),
            Self::Fixed(length) => write!(f, "fixed[{length}]"),
            _ => f.write_str(NAMED.iter().find(|it| it.1 == *self).map_or("", |it| it.0)),
        }
    }
}

impl FromStr for Primitive {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let decimal = || {
            let (precision, scale) =
                text.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
            let (precision, scale) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
            ((1..=38).contains(&precision) && scale <= precision)
                .then_some(Self::Decimal { precision, scale })
        };
        let fixed = || {
            Some(Self::Fixed(text.strip_prefix("fixed[")?.strip_suffix(']')?.trim().parse().ok()?))
        };
        let named = NAMED.iter().find(|it| it.0 == text).map(|it| it.1);
        named
            .or_else(decimal)
            .or_else(fixed)
            .ok_or_else(|| format!("the type `{text}` is not in format version 2"))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum FieldType {
    Primitive(Primitive),
    Struct(Vec<NestedField>),
    List(Box<[NestedField; 1]>),
    /// The key and the value.
    Map(Box<[NestedField; 2]>),
}

/// A column, a struct's member, a list's element, or a map's key or value.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct NestedField {
    /// 0 until one is assigned.
    pub id: i32,
    pub name: String,
    pub is_required: bool,
    pub ty: FieldType,
    /// Whatever else the metadata says of it, such as `doc`.
    pub rest: Map<String, Value>,
}

impl NestedField {
    pub(crate) fn optional(name: &str, ty: FieldType) -> Self {
        Self { id: 0, name: name.into(), is_required: false, ty, rest: Map::new() }
    }

    pub(crate) fn children(&self) -> &[Self] {
        match &self.ty {
            FieldType::Primitive(_) => &[],
            FieldType::Struct(fields) => fields,
            FieldType::List(element) => &element[..],
            FieldType::Map(entry) => &entry[..],
        }
    }

    pub(crate) fn children_mut(&mut self) -> &mut [Self] {
        match &mut self.ty {
            FieldType::Primitive(_) => &mut [],
            FieldType::Struct(fields) => fields,
            FieldType::List(element) => &mut element[..],
            FieldType::Map(entry) => &mut entry[..],
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub(crate) struct Schema {
    pub id: i32,
    pub fields: Vec<NestedField>,
    /// Whatever else the metadata says of it, such as `identifier-field-ids`.
    pub rest: Map<String, Value>,
}

/// A primitive field that lies in no list and no map, so that each row has at most one value of it.
pub(crate) struct Leaf {
    pub id: i32,
    /// The names from the top down, with dots between them.
    pub name: String,
    /// The index of the field in each struct from the top down.
    pub path: Vec<usize>,
    pub ty: Primitive,
}

impl Schema {
    pub(crate) fn leaves(&self) -> Vec<Leaf> {
        fn add(fields: &[NestedField], parent: &str, above: &[usize], leaves: &mut Vec<Leaf>) {
            for (index, field) in fields.iter().enumerate() {
                let (name, path) = (format!("{parent}{}", field.name), [above, &[index]].concat());
                match &field.ty {
                    FieldType::Primitive(ty) => {
                        leaves.push(Leaf { id: field.id, name, path, ty: *ty })
                    }
                    FieldType::Struct(members) => add(members, &format!("{name}."), &path, leaves),
                    FieldType::List(_) | FieldType::Map(_) => {}
                }
            }
        }
        let mut leaves = Vec::new();
        add(&self.fields, "", &[], &mut leaves);
        leaves
    }

    /// The full name of every field, in lower case.
    pub(crate) fn dotted_names(&self) -> HashSet<String> {
        fn add(fields: &[NestedField], parent: &str, names: &mut HashSet<String>) {
            for field in fields {
                let name = format!("{parent}{}", field.name.to_lowercase());
                add(field.children(), &format!("{name}."), names);
                names.insert(name);
            }
        }
        let mut names = HashSet::new();
        add(&self.fields, "", &mut names);
        names
    }

    /// Numbers the fields that have no id, and returns the last id. The order is that in which Java's
    /// catalogs renumber a new table, so its ids are known before it is created.
    pub(crate) fn assign_ids(&mut self, mut last_id: i32) -> i32 {
        fn assign(fields: &mut [NestedField], last_id: &mut i32) {
            for field in fields.iter_mut().filter(|field| field.id == 0) {
                *last_id = last_id.saturating_add(1);
                field.id = *last_id;
            }
            for field in fields {
                assign(field.children_mut(), last_id);
            }
        }
        assign(&mut self.fields, &mut last_id);
        last_id
    }
}

impl TryFrom<Value> for Schema {
    type Error = String;

    fn try_from(json: Value) -> Result<Self, String> {
        let mut rest: Map<String, Value> =
            serde_json::from_value(json).map_err(|error| error.to_string())?;
        let id = take::<Option<i32>>(&mut rest, "schema-id")?.unwrap_or(0);
        let fields = read_members(&mut rest)?;
        rest.remove("type");
        Ok(Self { id, fields, rest })
    }
}

fn take<T: serde::de::DeserializeOwned>(
    object: &mut Map<String, Value>,
    key: &str,
) -> Result<T, String> {
    serde_json::from_value(object.remove(key).unwrap_or_default())
        .map_err(|error| format!("`{key}` in its schema: {error}"))
}

fn read_members(object: &mut Map<String, Value>) -> Result<Vec<NestedField>, String> {
    let read = |mut rest: Map<String, Value>| {
        Ok(NestedField {
            id: take(&mut rest, "id")?,
            name: take(&mut rest, "name")?,
            is_required: take(&mut rest, "required")?,
            ty: read_type(rest.remove("type"))?,
            rest,
        })
    };
    take::<Vec<_>>(object, "fields")?.into_iter().map(read).collect()
}

fn read_type(json: Option<Value>) -> Result<FieldType, String> {
    let mut object = match json {
        Some(Value::String(name)) => return name.parse().map(FieldType::Primitive),
        Some(Value::Object(object)) => object,
        _ => return Err("a field in its schema has no type".into()),
    };
    let kind: String = take(&mut object, "type")?;
    let mut part = |name: &str| {
        Ok::<_, String>(NestedField {
            id: take(&mut object, &format!("{name}-id"))?,
            is_required: name == "key" || take(&mut object, &format!("{name}-required"))?,
            ..NestedField::optional(name, read_type(object.remove(name))?)
        })
    };
    match &*kind {
        "list" => Ok(FieldType::List([part("element")?].into())),
        "map" => Ok(FieldType::Map([part("key")?, part("value")?].into())),
        _ => read_members(&mut object).map(FieldType::Struct),
    }
}

impl From<Schema> for Value {
    fn from(Schema { id, fields, rest }: Schema) -> Self {
        let mut json = Value::Object(rest);
        json["type"] = "struct".into();
        json["schema-id"] = id.into();
        json["fields"] = members_json(&fields);
        json
    }
}

fn members_json(fields: &[NestedField]) -> Value {
    let member = |field: &NestedField| {
        let mut json = Value::Object(field.rest.clone());
        json["id"] = field.id.into();
        json["name"] = field.name.as_str().into();
        json["required"] = field.is_required.into();
        json["type"] = type_json(field);
        json
    };
    fields.iter().map(member).collect()
}

fn type_json(field: &NestedField) -> Value {
    let mut json = match &field.ty {
        FieldType::Primitive(ty) => return ty.to_string().into(),
        FieldType::Struct(fields) => {
            return json!({ "type": "struct", "fields": members_json(fields) });
        }
        FieldType::List(_) => json!({ "type": "list" }),
        FieldType::Map(_) => json!({ "type": "map" }),
    };
    for part in field.children() {
        json[format!("{}-id", part.name)] = part.id.into();
        json[&part.name] = type_json(part);
        if part.name != "key" {
            json[format!("{}-required", part.name)] = part.is_required.into();
        }
    }
    json
}
