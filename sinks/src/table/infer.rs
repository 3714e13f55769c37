//! Grows a schema to fit the events that it is shown.

use super::shape::{COLUMN_BYTES, Member, Members, Shape};
use super::{RESCUED, Rules};
use crate::json::{Kind, Value};

const DEPTH_MAX: usize = 24;
const NAME_BYTES_MAX: usize = 255;

pub(super) struct Learner<'r> {
    rules: &'r Rules,
    columns_left: usize,
    /// About what the columns that it has added take in memory.
    pub added_bytes: usize,
}

impl<'r> Learner<'r> {
    pub(super) fn new(rules: &'r Rules, columns_left: usize) -> Self {
        Self { rules, columns_left, added_bytes: 0 }
    }

    /// Adds and widens columns for an event, and says whether anything changed.
    pub(super) fn learn(&mut self, members: &mut Members, event: Value<'_>) -> bool {
        self.learn_members(members, event, 0)
    }

    /// Renames the columns that a changed path has made partition keys.
    pub(super) fn rename_partition_keys(&self, members: &mut Members) {
        for index in 0..members.len() {
            if self.rules.is_partition_key(&members.list[index].name) {
                let name = self.free_name(&members.list[index].key.clone(), members, 0);
                members.rename(index, name);
            }
        }
    }

    /// Takes columns that another log wrote. One that was numbered to avoid a clash gets its key back.
    pub(super) fn adopt(&self, members: &mut Members, depth: usize) {
        for mut member in std::mem::take(members).list {
            if let Some((key, _)) = member.name.rsplit_once('_')
                && members.index_of(key.as_bytes(), 0).is_none()
                && (depth > 0 || self.rules.partition_field_index(key.as_bytes()).is_none())
                && self.free_name(key, members, depth) == member.name
            {
                member.key = key.into();
            }
            if let Some(inner) = member.shape.members_mut() {
                self.adopt(inner, depth + 1);
            }
            members.push(member);
        }
    }

    fn learn_members(&mut self, members: &mut Members, object: Value<'_>, depth: usize) -> bool {
        let (mut changed, mut expected, mut searches_left) = (false, 0, members.len());
        for value in object.children() {
            let in_other_case =
                || members.index_in_other_case(object, value.key(), &mut searches_left);
            if let Some(index) = members.index_of(value.key(), expected).or_else(in_other_case) {
                let member = &mut members.list[index];
                changed |= self.widen(&mut member.shape, member.tentative, value, depth);
                expected = index + 1;
            } else if (1..=NAME_BYTES_MAX).contains(&value.key().len())
                && (depth > 0 || self.rules.partition_field_index(value.key()).is_none())
                && let Some(shape) = self.shape_of(value, depth)
            {
                let key = String::from_utf8_lossy(value.key()).into_owned();
                self.added_bytes += 2 * COLUMN_BYTES + 4 * key.len();
                let name = self.free_name(&key, members, depth);
                members.push(Member { name, key, shape, given: false, tentative: true });
                changed = true;
            }
        }
        changed
    }

    fn widen(
        &mut self,
        shape: &mut Shape,
        tentative: bool,
        value: Value<'_>,
        depth: usize,
    ) -> bool {
        // In text, a column of anything mixed is a column of strings.
        let is_untyped = self.rules.decoder.is_untyped();
        let is_own_kind = match (&*shape, value.kind()) {
            (Shape::Long, Kind::Number) => value.as_integer().is_some(),
            (Shape::Double, Kind::Number) => value.as_double().is_some(),
            (Shape::Boolean, Kind::Boolean)
            | (Shape::Timestamp, Kind::String)
            | (_, Kind::Null) => true,
            _ => false,
        };
        *shape = match (&mut *shape, value.kind()) {
            (Shape::Long, Kind::Number)
                if tentative && !is_own_kind && value.as_double().is_some() =>
            {
                Shape::Double
            }
            (Shape::Timestamp, Kind::String)
                if tentative && self.rules.times.recognize(value.text()).is_none() =>
            {
                Shape::String
            }
            (Shape::Boolean | Shape::Long | Shape::Double | Shape::Timestamp, _)
                if tentative && is_untyped && !is_own_kind =>
            {
                Shape::String
            }
            (Shape::List(item), Kind::Array) => {
                return value.children().fold(false, |changed, child| {
                    self.widen(item, tentative, child, depth + 1) | changed
                });
            }
            (Shape::Struct(members), Kind::Object) => {
                return self.learn_members(members, value, depth + 1);
            }
            _ => return false,
        };
        true
    }

    /// `None` if the value decides nothing, or the limits leave no room for it.
    fn shape_of(&mut self, value: Value<'_>, depth: usize) -> Option<Shape> {
        self.columns_left = self.columns_left.checked_sub(1)?;
        let shape = match value.kind() {
            Kind::Boolean => Some(Shape::Boolean),
            Kind::Number if value.as_integer().is_some() => Some(Shape::Long),
            Kind::Number => value.as_double().map(|_| Shape::Double).or(self
                .rules
                .decoder
                .is_untyped()
                .then_some(Shape::String)),
            Kind::String => Some(
                self.rules
                    .times
                    .recognize(value.text())
                    .map_or(Shape::String, |_| Shape::Timestamp),
            ),
            Kind::Array if depth < DEPTH_MAX => {
                value.children().find_map(|item| self.shape_of(item, depth + 1)).map(|item| {
                    let mut list = Shape::List(item.into());
                    self.widen(&mut list, true, value, depth);
                    list
                })
            }
            Kind::Object if depth < DEPTH_MAX => {
                let mut members = Members::default();
                self.learn_members(&mut members, value, depth + 1).then_some(Shape::Struct(members))
            }
            _ => None,
        };
        self.columns_left += usize::from(shape.is_none());
        shape
    }

    /// Spark and Hive ignore letter case, and take a partition key for a column. Java's reader
    /// cannot open a file with a back-quote in a name.
    fn free_name(&self, key: &str, members: &mut Members, depth: usize) -> String {
        let key = key.replace('`', "_");
        let is_free = |name: &String| {
            let name = name.to_lowercase();
            let is_reserved = depth == 0 && (name == RESCUED || self.rules.is_partition_key(&name));
            !is_reserved && !members.has_name(&name)
        };
        let mut candidates =
            std::iter::once(key.clone()).chain((2..).map(|number| format!("{key}_{number}")));
        candidates.find(is_free).unwrap_or_default()
    }
}
