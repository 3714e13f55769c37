//! The columns of a table or a struct, and how a JSON key finds its column.

use std::fmt::Write;

use foldhash::{HashMap, HashSet};
use logweir_orc::Field;
use serde::{Deserialize, Serialize};

use super::Shape;
use crate::event::json::Value;
use crate::table::number::RuledOut;

/// The suffix of the column that holds a time's digits beyond the microsecond.
pub(crate) const NANOS_SUFFIX: &str = "_nanos";
/// The name of the map that takes a struct's further keys.
pub(crate) const OTHERS: &str = "_other";

/// What inference remembers of a tentative column's values, beside its type.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct InferenceState {
    pub ruled_out: RuledOut,
    /// How many keys the object had in which the column's key was first seen.
    pub siblings: u16,
    /// Whether the settings name the column, and it has had no value. The first value replaces it.
    pub is_placeholder: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Member {
    pub key: String,
    /// The column's name. It differs from the key where that would clash.
    pub name: String,
    #[serde(rename = "type")]
    pub shape: Shape,
    /// Whether the type was declared or adopted. Such a type says how to read a value, whereas an
    /// inferred one takes only its own kind.
    #[serde(default)]
    pub given: bool,
    #[serde(skip)]
    pub tentative: bool,
    #[serde(skip)]
    pub inference: InferenceState,
}

impl Member {
    pub(crate) fn tentative(key: String, shape: Shape, given: bool) -> Self {
        Self {
            name: key.clone(),
            key,
            shape,
            given,
            tentative: true,
            inference: InferenceState::default(),
        }
    }

    /// Whether inference may still change the column's type.
    #[inline(always)]
    pub(crate) fn may_widen(&self) -> bool {
        self.tentative && !self.given
    }

    /// Whether this is a `NAME_nanos` column. Inference makes no other `int` column.
    pub(crate) fn is_for_nanos(&self) -> bool {
        matches!(self.shape, Shape::Int) && !self.given
    }

    /// Whether this is `_other`, the map for keys that have no member in the struct. No other
    /// inferred column has an empty key.
    pub(crate) fn is_for_others(&self) -> bool {
        self.key.is_empty() && !self.given
    }
}

/// The columns of a table or a struct.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "Vec<Member>")]
pub(crate) struct Members {
    pub list: Vec<Member>,
    by_key: HashMap<Box<[u8]>, usize>,
    /// A cache of the first `lowercased_count` names in lower case, filled only when columns are
    /// added.
    lowercase_names: HashSet<String>,
    lowercased_count: usize,
    /// No member from this index on is given.
    given_end: usize,
    /// The index of the member that [is for others](Member::is_for_others).
    pub others_at: Option<usize>,
}

impl Members {
    pub(crate) fn given(fields: &[Field]) -> Self {
        let member = |Field { name, ty }: &Field| Member {
            tentative: false,
            ..Member::tentative(name.clone(), Shape::given(ty), true)
        };
        fields.iter().map(member).collect::<Vec<_>>().into()
    }

    pub(crate) fn len(&self) -> usize {
        self.list.len()
    }

    pub(crate) fn push(&mut self, member: Member) {
        self.by_key.insert(member.key.as_bytes().into(), self.list.len());
        if member.given {
            self.given_end = self.list.len() + 1;
        } else if member.is_for_others() {
            self.others_at = Some(self.list.len());
        }
        self.list.push(member);
    }

    /// Removes or moves tentative members, and rebuilds the indexes.
    pub(crate) fn rearrange(&mut self, change: impl FnOnce(&mut Vec<Member>)) {
        let mut list = std::mem::take(&mut self.list);
        change(&mut list);
        *self = list.into();
    }

    pub(crate) fn mark_given(&mut self, index: usize) {
        self.list[index].given = true;
        self.given_end = self.given_end.max(index + 1);
    }

    /// Finds the `NAME_nanos` column of the time `name`. It leaves in `key` that column's key or,
    /// if there is no such column, the key that a new one should get.
    pub(crate) fn find_nanos(&self, name: &str, key: &mut String) -> Option<usize> {
        name.clone_into(key);
        key.push_str(NANOS_SUFFIX);
        for number in 2.. {
            let index = *self.by_key.get(key.as_bytes())?;
            if self.list[index].is_for_nanos() {
                return Some(index);
            }
            // The events have a field of that name themselves.
            key.truncate(name.len() + NANOS_SUFFIX.len());
            let _ = write!(key, "_{number}");
        }
        None
    }

    /// Whether a column has this name, which must be in lower case, in any letter case.
    pub(crate) fn has_name(&mut self, lowercase: &str) -> bool {
        let added = &self.list[self.lowercased_count..];
        self.lowercase_names.extend(added.iter().map(|member| member.name.to_lowercase()));
        self.lowercased_count = self.list.len();
        self.lowercase_names.contains(lowercase)
    }

    pub(crate) fn rename(&mut self, index: usize, name: String) {
        self.lowercase_names.insert(name.to_lowercase());
        self.list[index].name = name;
    }

    /// Finds a member by its key. Events mostly keep their keys in one order, so the index
    /// `expected` is tried first, to avoid hashing.
    #[inline(always)]
    pub(crate) fn index_of(&self, key: &[u8], expected: usize) -> Option<usize> {
        match self.list.get(expected) {
            Some(member) if logweir_orc::short::are_equal(member.key.as_bytes(), key) => {
                Some(expected)
            }
            _ => self.by_key.get(key).copied(),
        }
    }

    /// Hive writes every name in lower case, so a given name matches a key in any case, unless
    /// `object` also has it as it is spelled.
    pub(crate) fn index_in_other_case(
        &self,
        object: Value<'_>,
        key: &[u8],
        searches_left: &mut usize,
    ) -> Option<usize> {
        let is_match =
            |member: &Member| member.given && member.key.as_bytes().eq_ignore_ascii_case(key);
        let index = self.list[..self.given_end].iter().position(is_match)?;
        // Only repeated keys can use up the searches. Without the limit they would take quadratic
        // time.
        *searches_left = searches_left.checked_sub(1)?;
        let exact_key = self.list[index].key.as_bytes();
        object.children().all(|sibling| sibling.key() != exact_key).then_some(index)
    }

    pub(crate) fn fields(&self) -> Vec<Field> {
        self.list.iter().map(|it| Field { name: it.name.clone(), ty: it.shape.ty() }).collect()
    }

    pub(crate) fn width(&self) -> usize {
        self.list.iter().map(|member| member.shape.width()).sum()
    }

    /// About what the columns take in memory, together with the fields that are made of them.
    pub(crate) fn memory_bytes(&self) -> usize {
        let bytes = |member: &Member| {
            2 * (member.key.len() + member.name.len()) + member.shape.memory_bytes()
        };
        self.list.iter().map(bytes).sum()
    }

    pub(crate) fn finalize(&mut self) {
        for member in &mut self.list {
            member.tentative = false;
            member.inference = InferenceState::default();
            if let Some(inner) = member.shape.members_mut() {
                inner.finalize();
            }
        }
    }
}

impl Serialize for Members {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.list.serialize(serializer)
    }
}

impl From<Vec<Member>> for Members {
    fn from(list: Vec<Member>) -> Self {
        let mut members = Self::default();
        for member in list {
            members.push(member);
        }
        members
    }
}
