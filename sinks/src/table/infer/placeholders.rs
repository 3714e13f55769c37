//! Placeholders: columns that `types`, a header or a pattern names, and that have had no value yet.
//!
//! They are removed while inference runs, and added back afterwards. So the events decide the order
//! of the columns, and whether a dot in a name leads into an object.

use super::Inferrer;
use crate::table::TableRules;
use crate::table::json_keys::has_valid_length;
use crate::table::shape::{Member, Members, Shape};
use crate::table::types::{PathMatch, find, find_key};

pub(super) fn remove(members: &mut Members) {
    if members.list.iter().any(|member| member.inference.is_placeholder) {
        members.rearrange(|list| list.retain(|member| !member.inference.is_placeholder));
    }
    for inner in members.list.iter_mut().filter_map(|member| member.shape.members_mut()) {
        remove(inner);
    }
}

fn placeholder(key: &str, shape: Shape, given: bool) -> Member {
    let mut member = Member::tentative(key.into(), shape, given);
    member.inference.is_placeholder = true;
    member
}

impl TableRules {
    /// The names in the header or the pattern that have no column.
    fn missing_names<'a>(&'a self, members: &'a Members) -> impl Iterator<Item = &'a str> {
        self.decoder.names().filter(|name| {
            members.index_of(name.as_bytes(), 0).is_none()
                && has_valid_length(name.as_bytes())
                && self.partition_field_index(name.as_bytes()).is_none()
                && !find_key(members, name).is_some_and(|index| members.list[index].given)
        })
    }

    /// Whether the settings name a column that is not among these.
    pub(in crate::table) fn names_more_than(&self, members: &Members) -> bool {
        self.types.has_more_than(members) || self.missing_names(members).next().is_some()
    }

    /// Adds the columns of `types` that are missing.
    pub(in crate::table) fn add_typed(&self, members: &mut Members) {
        for (path, shape) in self.types.iter() {
            self.add_at(members, path, shape, 0);
        }
    }

    fn add_at(&self, members: &mut Members, path: &str, shape: &Shape, depth: usize) {
        let mut member = match (find(members, path), path.split_once('.')) {
            (PathMatch::Column(index), _) => {
                return self.extend(&mut members.list[index].shape, shape);
            }
            (PathMatch::Inside(index, rest), _) => {
                let Some(inner) = members.list[index].shape.members_mut() else { return };
                return self.add_at(inner, rest, shape, depth + 1);
            }
            (PathMatch::Nothing, Some((key, rest))) if !key.is_empty() && !rest.is_empty() => {
                let mut inner = Members::default();
                self.add_at(&mut inner, rest, shape, depth + 1);
                placeholder(key, Shape::Struct(inner), true)
            }
            _ => placeholder(path, shape.clone(), true),
        };
        member.name = self.free_name(&member.key, members, depth);
        members.push(member);
    }

    /// Gives a struct the members that it lacks of those in `wanted`.
    fn extend(&self, shape: &mut Shape, wanted: &Shape) {
        let (Some(members), Some(wanted)) = (shape.members_mut(), wanted.members()) else { return };
        for Member { key, shape, .. } in &wanted.list {
            match find_key(members, key) {
                Some(index) => self.extend(&mut members.list[index].shape, shape),
                None => {
                    let mut member = Member::tentative(key.clone(), shape.clone(), true);
                    member.name = self.free_name(key, members, 1);
                    members.push(member);
                }
            }
        }
    }
}

impl Inferrer<'_> {
    /// Ends inference, and returns the table's columns with the placeholders added back.
    pub(in crate::table) fn finish(mut self) -> Members {
        let (rules, mut members) = (self.rules, std::mem::take(&mut self.members));
        if !self.is_inferred {
            return members;
        }
        // The names in a header or a pattern are never nested, even if they have dots.
        for name in rules.decoder.names() {
            if let Some(shape) = rules.types.shape_of(name.as_bytes(), || true)
                && find_key(&members, name).is_none()
            {
                self.push(&mut members, placeholder(name, shape.clone(), true), 0);
            }
        }
        rules.add_typed(&mut members);
        let room = self.columns_max.saturating_sub(members.width());
        let names: Vec<_> = rules.missing_names(&members).take(room).map(String::from).collect();
        for name in names {
            if members.index_of(name.as_bytes(), 0).is_none() {
                self.push(&mut members, placeholder(&name, Shape::String, false), 0);
            }
        }
        if rules.decoder.names().next().is_some() {
            let place = |member: &Member| {
                rules.decoder.names().position(|name| name == member.key).unwrap_or(usize::MAX)
            };
            let last_final = members.list.iter().rposition(|member| !member.tentative);
            let first = last_final.map_or(0, |last| last + 1);
            members.rearrange(|list| list[first..].sort_by_cached_key(place));
        }
        members
    }
}
