//! Turns a struct into a map when its keys prove to be data. A struct whose type can no longer
//! change gets the map `_other` for all further keys instead.

use super::Inferrer;
use crate::table::number::RuledOut;
use crate::table::shape::{Member, Members, OTHERS, Shape};

/// A struct counts as having varying keys only if it has more new members than this.
const MEMBERS_MIN: usize = 32;
/// It must also have more than this many new members for each key of its largest object.
const KEYS_PER_SIBLING_MAX: usize = 4;

/// Whether a struct has met many more keys than any one of its objects has.
pub(super) fn has_varying_keys(members: &Members) -> bool {
    let new = || members.list.iter().filter(|member| is_removable(member));
    let siblings_max = new().map(|member| usize::from(member.inference.siblings)).max();
    new().count() > MEMBERS_MIN.max(KEYS_PER_SIBLING_MAX * siblings_max.unwrap_or(0))
}

/// Whether the member may be removed in favour of a map.
fn is_removable(member: &Member) -> bool {
    member.may_widen()
        && !member.is_for_others()
        && !member.is_for_nanos()
        && !member.shape.has_given()
}

/// How many of the columns inside a member may be removed in favour of maps.
fn removable_inside(member: &Member) -> usize {
    let inner = member.shape.members().into_iter().flat_map(|members| &members.list);
    inner
        .map(
            |inner| if is_removable(inner) { inner.shape.width() } else { removable_inside(inner) },
        )
        .sum()
}

impl Inferrer<'_> {
    /// Turns the member's struct into a map, or else adds `_other` to it, and returns whether
    /// anything changed. With `drops_members`, a struct that gets `_other` also loses its removable
    /// members.
    pub(super) fn add_map(&mut self, member: &mut Member, drops_members: bool) -> bool {
        let is_replaceable = is_removable(member);
        let core = member.shape.core_mut();
        let Shape::Struct(members) = core else { return false };
        if is_replaceable {
            let with = |all: RuledOut, inner: &Member| {
                RuledOut::by_column(&inner.shape)?;
                Some(RuledOut(all.0 | inner.inference.ruled_out.0))
            };
            let numbers = members.list.iter().try_fold(RuledOut::default(), with);
            member.inference.ruled_out = numbers.unwrap_or_default();
            self.replace(core, Shape::Map(numbers.map_or(Shape::String, RuledOut::best).into()));
            return true;
        }
        let width_before = members.width();
        if drops_members {
            members.rearrange(|list| list.retain(|inner| !is_removable(inner)));
        }
        let freed = width_before - members.width();
        self.width -= freed;
        self.remove_idle_nanos(members);
        let mut others = Member::tentative(String::new(), Shape::Map(Shape::String.into()), false);
        if members.others_at.is_some() {
            return freed > 0;
        }
        // If members were removed, their values need the map, even beyond `max_columns`.
        if freed == 0 && !self.has_room(others.shape.width()) {
            self.hit_columns_max = true;
            return false;
        }
        self.width += others.shape.width();
        others.name = OTHERS.into();
        self.push(members, others, 1);
        true
    }

    /// Shrinks a top-level column until it is no wider than the columns left under `max_columns`.
    pub(super) fn limit_width(&mut self, member: &mut Member) {
        while !self.has_room(member.shape.width()) && removable_inside(member) > 0 {
            self.crowded.insert(member.name.clone());
            self.shrink(member);
        }
    }

    /// Turns the struct that contributes most to a member's width into a map.
    fn shrink(&mut self, member: &mut Member) {
        let removable = removable_inside(member);
        let Some(members) = member.shape.members_mut() else { return };
        let has_own = members.list.iter().any(is_removable);
        let widest = members.list.iter_mut().max_by_key(|inner| removable_inside(inner));
        match widest.filter(|inner| 4 * removable_inside(inner) > removable || !has_own) {
            Some(inner) => self.shrink(inner),
            None => _ = self.add_map(member, true),
        }
    }
}
