//! Names columns so that no query engine confuses two of them.

use crate::table::shape::{Members, OTHERS, Shape};
use crate::table::{RESCUED, TableRules};

impl TableRules {
    /// Renames the columns that a changed path has made partition keys.
    pub(in crate::table) fn rename_partition_keys(&self, members: &mut Members) {
        for index in 0..members.len() {
            if self.is_partition_key(&members.list[index].name) {
                let name = self.free_name(&members.list[index].key.clone(), members, 0);
                members.rename(index, name);
            }
        }
    }

    /// Completes columns that are known only from files. A column that was numbered to avoid a
    /// clash gets its key back, and a struct's `_other` map is recognized as such.
    pub(in crate::table) fn adopt(&self, members: &mut Members, depth: usize) {
        for mut member in std::mem::take(members).list {
            if let Some((key, _)) = member.name.rsplit_once('_')
                && members.index_of(key.as_bytes(), 0).is_none()
                && (depth > 0 || self.partition_field_index(key.as_bytes()).is_none())
                && self.free_name(key, members, depth) == member.name
            {
                member.key = key.into();
            }
            let holds_text =
                matches!(&member.shape, Shape::Map(item) if matches!(**item, Shape::String));
            if depth > 0 && member.name == OTHERS && holds_text {
                member.key.clear();
                member.given = false;
            }
            if let Some(inner) = member.shape.members_mut() {
                self.adopt(inner, depth + 1);
            }
            members.push(member);
        }
    }

    /// A name for `key` that clashes with no other. Spark and Hive ignore letter case, and treat a
    /// partition key as a column. Java's reader cannot open a file with a back-quote in a name.
    pub(in crate::table) fn free_name(
        &self,
        key: &str,
        members: &mut Members,
        depth: usize,
    ) -> String {
        let key = key.replace('`', "_");
        let is_free = |name: &String| {
            let name = name.to_lowercase();
            let is_reserved = depth == 0 && (name == RESCUED || self.is_partition_key(&name));
            !is_reserved && !members.has_name(&name)
        };
        let mut candidates =
            std::iter::once(key.clone()).chain((2..).map(|number| format!("{key}_{number}")));
        candidates.find(is_free).unwrap_or_default()
    }
}
