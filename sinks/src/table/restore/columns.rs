//! Maps each column of a file back to the field that filled it.
//!
//! Types come from the file, since the files of an old table may disagree. Keys come from the
//! table's definition or, if it has none, are guessed from the columns' names.

use foldhash::HashMap;
use logweir_orc::{Field, Type};

use crate::format::TimeUnit;
use crate::table::shape::{Members, Shape};
use crate::table::{Definition, RESCUED};

/// As much of a type as restoring needs.
#[derive(Debug)]
pub(super) enum ColumnKind {
    Float,
    /// A decimal, which is printed with all the digits of its scale.
    Fraction,
    Time,
    List(Box<ColumnKind>),
    Map(Box<ColumnKind>),
    Struct(FileColumns),
    Other,
}

#[derive(Debug, PartialEq)]
pub(super) enum ColumnRole {
    /// The column holds the field with its key.
    Field,
    /// The column holds the last three digits of the time in the column of this name.
    Nanos(String),
    /// The column is `_other`, the map of the fields that have no member in its struct.
    Others,
}

#[derive(Debug)]
pub(super) struct FileColumn {
    pub name: String,
    pub key: String,
    pub kind: ColumnKind,
    pub role: ColumnRole,
    takes_any_case: bool,
}

/// The columns of a file or a struct.
#[derive(Debug)]
pub(super) struct FileColumns {
    list: Vec<FileColumn>,
    by_name: HashMap<String, usize>,
    by_lowercase_key: HashMap<String, Vec<usize>>,
}

impl FileColumns {
    pub(super) fn of_file(fields: &[Field], table: Option<&Definition>) -> Self {
        let unit = table.map_or(TimeUnit::Nanos, |table| table.time_unit);
        Self::new(fields, table.map(|table| &table.columns), unit, true)
    }

    fn new(fields: &[Field], recorded: Option<&Members>, unit: TimeUnit, is_root: bool) -> Self {
        let members = recorded.iter().flat_map(|members| &members.list);
        let members: HashMap<_, _> = members.map(|member| (&member.name, member)).collect();
        let mut columns = Self {
            list: Vec::new(),
            by_name: fields.iter().map(|field| field.name.clone()).zip(0..).collect(),
            by_lowercase_key: HashMap::default(),
        };
        for Field { name, ty } in fields {
            let member = members.get(name).copied();
            let key = member.map_or_else(|| columns.likely_key(name, is_root), |it| &it.key);
            let same_key = columns.by_lowercase_key.entry(key.to_lowercase()).or_default();
            same_key.push(columns.list.len());
            let is_for_others = member.is_some_and(|member| member.is_for_others());
            columns.list.push(FileColumn {
                name: name.clone(),
                key: key.into(),
                kind: ColumnKind::of(ty, member.map(|member| &member.shape), unit),
                role: if is_for_others { ColumnRole::Others } else { ColumnRole::Field },
                takes_any_case: member.is_none_or(|member| member.given),
            });
        }
        if let Some(members) = recorded.filter(|_| unit == TimeUnit::Micros) {
            for time in members.list.iter().filter(|member| member.shape.is_time()) {
                if let Some(nanos) = members.find_nanos(&time.name, &mut String::new())
                    && let Some(at) = columns.by_name.get(&members.list[nanos].name)
                {
                    columns.list[*at].role = ColumnRole::Nanos(time.name.clone());
                }
            }
        }
        columns
    }

    /// Guesses a column's key, by removing a number that was added to avoid a clash of names.
    fn likely_key<'a>(&self, name: &'a str, is_root: bool) -> &'a str {
        let Some((key, number)) = name.rsplit_once('_') else { return name };
        let same_in_any_case = self.by_lowercase_key.get(&key.to_lowercase());
        let clashes = (is_root && key.eq_ignore_ascii_case(RESCUED))
            || same_in_any_case.is_some_and(|all| all.iter().all(|at| self.list[*at].key != key));
        if clashes && number.parse().is_ok_and(|number: u32| number >= 2) { key } else { name }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub(super) fn named(&self, name: &str) -> Option<&FileColumn> {
        self.by_name.get(name).map(|at| &self.list[*at])
    }

    /// The column that an event's key goes into.
    pub(super) fn fed_by(&self, key: &str) -> Option<&FileColumn> {
        let alike = self.by_lowercase_key.get(&key.to_lowercase())?;
        let alike = || {
            alike.iter().map(|at| &self.list[*at]).filter(|column| column.role == ColumnRole::Field)
        };
        alike().find(|column| column.key == key).or_else(|| alike().find(|it| it.takes_any_case))
    }

    /// Frees a key for a partition folder. The column that had it is printed under its numbered
    /// name.
    pub(super) fn give_up_key(&mut self, key: &str) {
        for column in self.list.iter_mut().filter(|column| column.key.eq_ignore_ascii_case(key)) {
            column.key.clone_from(&column.name);
        }
    }
}

impl ColumnKind {
    fn of(ty: &Type, recorded: Option<&Shape>, unit: TimeUnit) -> Self {
        let inner = |ty| match recorded {
            Some(Shape::List(shape) | Shape::Map(shape)) => Self::of(ty, Some(shape), unit),
            _ => Self::of(ty, None, unit),
        };
        match (ty, recorded) {
            (Type::Float | Type::Double, _) => Self::Float,
            (Type::Decimal { scale: 1.., .. }, _) => Self::Fraction,
            (Type::Timestamp | Type::TimestampInstant, _) => Self::Time,
            (Type::List(item), _) => Self::List(inner(item).into()),
            (Type::Map(_, value), _) => Self::Map(inner(value).into()),
            (Type::Struct(fields), Some(Shape::Struct(members))) => {
                Self::Struct(FileColumns::new(fields, Some(members), unit, false))
            }
            (Type::Struct(fields), _) => Self::Struct(FileColumns::new(fields, None, unit, false)),
            _ => Self::Other,
        }
    }
}
