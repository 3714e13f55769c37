//! Gives a time the column `NAME_nanos` once it has digits that its table's files cannot hold.

use super::Inferrer;
use crate::event::json::Value;
use crate::table::json_keys::is_blank;
use crate::table::shape::{Member, Members, NANOS_SUFFIX, Shape};

impl Inferrer<'_> {
    pub(super) fn is_fine_time(&self, member: &Member, value: Value<'_>) -> bool {
        let time = || self.rules.read_time(value, member.given || self.is_time_field(value));
        self.holds_micros
            && member.shape.is_time()
            && time().is_some_and(|time| time.nanos % 1000 != 0)
    }

    /// Returns whether it added the column. `max_columns` does not apply if `is_required`.
    pub(super) fn add_nanos(
        &mut self,
        members: &mut Members,
        time_name: &str,
        is_required: bool,
        depth: usize,
    ) -> bool {
        let mut key = String::new();
        if members.find_nanos(time_name, &mut key).is_some() {
            return false;
        }
        if !is_required && !self.has_room(1) {
            self.hit_columns_max = true;
            return false;
        }
        self.width += 1;
        self.push(members, Member::tentative(key, Shape::Int, false), depth);
        true
    }

    /// Hands a tentative `NAME_nanos` over to the events' own field of that name, and adds another
    /// column for the time. Returns whether it did.
    pub(super) fn make_way_for_field(
        &mut self,
        members: &mut Members,
        index: usize,
        value: Value<'_>,
        depth: usize,
    ) -> bool {
        let member = &mut members.list[index];
        if !(self.is_inferred && member.tentative && member.is_for_nanos()) || is_blank(value) {
            return false;
        }
        member.shape = Shape::Long;
        let time_name = member.key[..member.key.rfind(NANOS_SUFFIX).unwrap_or(0)].to_owned();
        self.add_nanos(members, &time_name, true, depth);
        true
    }

    /// Removes each tentative `NAME_nanos` whose time has become a string, or has gone into a map.
    pub(super) fn remove_idle_nanos(&mut self, members: &mut Members) {
        let is_removable = |member: &Member| member.tentative && member.is_for_nanos();
        if !members.list.iter().any(is_removable) {
            return;
        }
        let mut is_kept: Vec<_> = members.list.iter().map(|member| !is_removable(member)).collect();
        for time in members.list.iter().filter(|member| member.shape.is_time()) {
            if let Some(index) = members.find_nanos(&time.name, &mut String::new()) {
                is_kept[index] = true;
            }
        }
        if is_kept.contains(&false) {
            self.width -= is_kept.iter().filter(|is_kept| !**is_kept).count();
            let mut is_kept = is_kept.into_iter();
            members.rearrange(|list| list.retain(|_| is_kept.next() == Some(true)));
        }
    }
}
