//! Widens one column until it holds a value.

use super::{Learner, Lesson, maps};
use crate::event::json::{Kind, Value};
use crate::table::json_keys::is_blank;
use crate::table::number::RuledOut;
use crate::table::shape::{Member, Shape};

/// A member's state, which the shapes inside its lists and maps share.
struct Standing {
    is_open: bool,
    ruled_out: RuledOut,
}

impl Learner<'_> {
    /// Counts a new member, and widens it for its first value. Returns `false` if it is an empty
    /// struct, which cannot be a column.
    pub(super) fn grow_new(&mut self, member: &mut Member, value: Value<'_>, depth: usize) -> bool {
        self.width += member.shape.width();
        self.grow(member, value, depth);
        let is_hollow = member.shape.members().is_some_and(|inner| inner.len() == 0);
        if is_hollow {
            self.width -= member.shape.width();
        }
        !is_hollow
    }

    /// Widens a member for a value, and returns whether it changed.
    pub(super) fn grow(&mut self, member: &mut Member, value: Value<'_>, depth: usize) -> bool {
        let show = |learner: &mut Self, member: &mut Member| {
            let mut column =
                Standing { is_open: member.is_open(), ruled_out: member.evidence.ruled_out };
            let lesson = learner.widen(&mut member.shape, &mut column, value, depth);
            member.evidence.ruled_out = column.ruled_out;
            lesson
        };
        let lesson = show(self, member);
        let varies = lesson.changed && member.shape.members().is_some_and(maps::has_varying_keys);
        if (varies || lesson.needs_map) && self.give_map(member, varies || !self.has_room(2)) {
            show(self, member);
            return true;
        }
        lesson.changed
    }

    fn widen(
        &mut self,
        shape: &mut Shape,
        column: &mut Standing,
        value: Value<'_>,
        depth: usize,
    ) -> Lesson {
        let nothing = Lesson::default();
        let wider = match (&mut *shape, value.kind()) {
            (Shape::Struct(members), Kind::Object) => {
                self.path.push(b'.');
                let lesson = self.learn_members(members, value, depth + 1);
                self.path.pop();
                return lesson;
            }
            (Shape::Map(item), Kind::Object) if column.is_open => {
                // An inferred map holds numbers or text, since its values have nothing else in common.
                let is_number =
                    |child: Value<'_>| matches!(child.kind(), Kind::Number | Kind::Null);
                if !matches!(**item, Shape::String) && !value.children().all(is_number) {
                    Shape::Map(Shape::String.into())
                } else {
                    return self.widen_items(item, column, value, depth);
                }
            }
            (Shape::List(item), Kind::Array) | (Shape::Map(item), Kind::Object) => {
                return self.widen_items(item, column, value, depth);
            }
            _ if !column.is_open => return nothing,
            // A folded value is too large for its column, whatever the type.
            (Shape::String, _) | (Shape::Boolean, Kind::Boolean) | (_, Kind::Folded) => {
                return nothing;
            }
            (Shape::Long | Shape::Double | Shape::Decimal { .. }, Kind::Number) => {
                let ruled_out = column.ruled_out.with(value);
                if std::mem::replace(&mut column.ruled_out, ruled_out) == ruled_out {
                    return nothing;
                }
                ruled_out.best()
            }
            (Shape::Timestamp, Kind::String) if self.rules.read_time(value, false).is_some() => {
                return nothing;
            }
            (shape, _) if is_blank(value) || shape.has_given() => return nothing,
            _ => Shape::String,
        };
        self.replace(shape, wider);
        Lesson { changed: true, ..nothing }
    }

    fn widen_items(
        &mut self,
        item: &mut Shape,
        column: &mut Standing,
        value: Value<'_>,
        depth: usize,
    ) -> Lesson {
        let lessons = value.children().map(|child| self.widen(item, column, child, depth + 1));
        lessons.fold(Lesson::default(), |all, lesson| all | lesson)
    }

    pub(super) fn replace(&mut self, shape: &mut Shape, new: Shape) {
        self.width = self.width + new.width() - shape.width();
        *shape = new;
    }
}
