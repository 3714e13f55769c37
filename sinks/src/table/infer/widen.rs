//! Widens one column until it holds a value.

use super::{InferenceEffect, Inferrer, maps};
use crate::event::json::{Value, ValueKind};
use crate::table::json_keys::is_blank;
use crate::table::number::RuledOut;
use crate::table::shape::{Member, Shape};

/// A member's state, which the shapes inside its lists and maps share.
struct ColumnState {
    may_widen: bool,
    ruled_out: RuledOut,
}

impl Inferrer<'_> {
    /// Counts a new member, and widens it for its first value. Returns `false` if it is an empty
    /// struct, which cannot be a column.
    pub(super) fn grow_new(&mut self, member: &mut Member, value: Value<'_>, depth: usize) -> bool {
        self.width += member.shape.width();
        self.grow(member, value, depth);
        let is_empty_struct = member.shape.members().is_some_and(|inner| inner.len() == 0);
        if is_empty_struct {
            self.width -= member.shape.width();
        }
        !is_empty_struct
    }

    /// Widens a member for a value, and returns whether it changed.
    pub(super) fn grow(&mut self, member: &mut Member, value: Value<'_>, depth: usize) -> bool {
        let show = |inferrer: &mut Self, member: &mut Member| {
            let mut column = ColumnState {
                may_widen: member.may_widen(),
                ruled_out: member.inference.ruled_out,
            };
            let effect = inferrer.widen(&mut member.shape, &mut column, value, depth);
            member.inference.ruled_out = column.ruled_out;
            effect
        };
        let effect = show(self, member);
        let varies = effect.changed && member.shape.members().is_some_and(maps::has_varying_keys);
        if (varies || effect.needs_map) && self.add_map(member, varies || !self.has_room(2)) {
            show(self, member);
            return true;
        }
        effect.changed
    }

    fn widen(
        &mut self,
        shape: &mut Shape,
        column: &mut ColumnState,
        value: Value<'_>,
        depth: usize,
    ) -> InferenceEffect {
        let nothing = InferenceEffect::default();
        let wider = match (&mut *shape, value.kind()) {
            (Shape::Struct(members), ValueKind::Object) => {
                self.path.push(b'.');
                let effect = self.infer_members(members, value, depth + 1);
                self.path.pop();
                return effect;
            }
            (Shape::Map(item), ValueKind::Object) if column.may_widen => {
                // An inferred map holds numbers or text, since its values may be unrelated.
                let is_number =
                    |child: Value<'_>| matches!(child.kind(), ValueKind::Number | ValueKind::Null);
                if !matches!(**item, Shape::String) && !value.children().all(is_number) {
                    Shape::Map(Shape::String.into())
                } else {
                    return self.widen_items(item, column, value, depth);
                }
            }
            (Shape::List(item), ValueKind::Array) | (Shape::Map(item), ValueKind::Object) => {
                return self.widen_items(item, column, value, depth);
            }
            _ if !column.may_widen => return nothing,
            // A folded value is too large for its column, whatever the type.
            (Shape::String, _) | (Shape::Boolean, ValueKind::Boolean) | (_, ValueKind::Folded) => {
                return nothing;
            }
            (Shape::Long | Shape::Double | Shape::Decimal { .. }, ValueKind::Number) => {
                let ruled_out = column.ruled_out.with(value);
                if std::mem::replace(&mut column.ruled_out, ruled_out) == ruled_out {
                    return nothing;
                }
                ruled_out.best()
            }
            (Shape::Timestamp, ValueKind::String)
                if self.rules.read_time(value, false).is_some() =>
            {
                return nothing;
            }
            (shape, _) if is_blank(value) || shape.has_given() => return nothing,
            _ => Shape::String,
        };
        self.replace(shape, wider);
        InferenceEffect { changed: true, ..nothing }
    }

    fn widen_items(
        &mut self,
        item: &mut Shape,
        column: &mut ColumnState,
        value: Value<'_>,
        depth: usize,
    ) -> InferenceEffect {
        let effects = value.children().map(|child| self.widen(item, column, child, depth + 1));
        effects.fold(InferenceEffect::default(), InferenceEffect::merge)
    }

    pub(super) fn replace(&mut self, shape: &mut Shape, new: Shape) {
        self.width = self.width + new.width() - shape.width();
        *shape = new;
    }
}
