//! The setting `types`, which gives some fields their types and leaves the others to inference.

use logweir_orc::Type;

use super::definition::COPY_REMEDY;
use super::infer::DEPTH_MAX;
use super::json_keys::has_valid_length;
use super::shape::{Members, Shape};
use super::{RESCUED, TableRules, TableSetup};
use crate::{Decode, Error, Result};

/// The shapes by their fields' dotted names, each before any that lies inside it.
#[derive(Debug, Default)]
pub(crate) struct FieldTypes(Vec<(String, Shape)>);

/// Where a dotted name leads, among the members of one struct.
pub(super) enum PathMatch<'p> {
    Column(usize),
    /// Into this member's struct, with the rest of the name.
    Inside(usize, &'p str),
    /// Into this member, which has no struct.
    Blocked(usize),
    Nothing,
}

/// The member with this key, or else with this key in another letter case.
pub(super) fn find_key(members: &Members, key: &str) -> Option<usize> {
    let in_any_case =
        || members.list.iter().position(|member| member.key.eq_ignore_ascii_case(key));
    members.index_of(key.as_bytes(), 0).or_else(in_any_case)
}

/// Follows a dotted name. As in a template, a key that contains the dots is preferred to nesting.
pub(super) fn find<'p>(members: &Members, path: &'p str) -> PathMatch<'p> {
    if let Some(index) = find_key(members, path) {
        return PathMatch::Column(index);
    }
    let mut found = PathMatch::Nothing;
    for (dot, _) in path.rmatch_indices('.') {
        match find_key(members, &path[..dot]).filter(|_| dot > 0 && dot + 1 < path.len()) {
            Some(index) if members.list[index].shape.members().is_some() => {
                return PathMatch::Inside(index, &path[dot + 1..]);
            }
            Some(index) => found = PathMatch::Blocked(index),
            None => {}
        }
    }
    found
}

impl FieldTypes {
    pub(crate) fn new(setup: &TableSetup<'_>) -> Result<Self> {
        let options = setup.tables;
        let has_columns = setup.format.is_columnar() && setup.decoding.decode != Decode::Text;
        let refuse = |problem: &str| Error::setting("types", problem);
        if !options.types.is_empty() && !has_columns {
            return Err(refuse(
                "no field becomes a column with this format and `decode`; leave it out, or decode JSON into ORC",
            ));
        }
        if !options.types.is_empty() && options.schema.is_some() {
            return Err(refuse("`schema` gives every column its type already; remove one of them"));
        }
        let mut shapes = Vec::new();
        for (path, text) in &options.types {
            let shape = parse(path, text).map_err(|it| refuse(&format!("`{path}`: {it}")))?;
            shapes.push((path.clone(), shape));
        }
        Ok(Self(shapes))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &Shape)> {
        self.0.iter().map(|(path, shape)| (path.as_str(), shape))
    }

    /// The shape of the field with this dotted name, in another letter case too if `may_differ`.
    pub(super) fn shape_of(
        &self,
        path: &[u8],
        may_differ: impl FnOnce() -> bool,
    ) -> Option<&Shape> {
        let exact = self.iter().find(|(name, _)| name.as_bytes() == path);
        let in_any_case =
            || self.iter().find(|(name, _)| name.as_bytes().eq_ignore_ascii_case(path));
        exact.or_else(|| in_any_case().filter(|_| may_differ())).map(|(_, shape)| shape)
    }

    /// Whether it names a field inside the one with this dotted name.
    pub(super) fn has_any_inside(&self, path: &[u8]) -> bool {
        self.iter()
            .filter_map(|(name, _)| name.as_bytes().split_at_checked(path.len()))
            .any(|(start, rest)| rest.starts_with(b".") && start.eq_ignore_ascii_case(path))
    }

    pub(super) fn has_more_than(&self, members: &Members) -> bool {
        !self.iter().all(|(path, shape)| has(members, path, shape))
    }

    /// Marks the columns that `types` names as given, so that they read values as declared columns
    /// do. Fails if one of them has another type.
    pub(super) fn check(&self, members: &mut Members) -> Result<(), String> {
        self.iter().try_for_each(|(path, shape)| {
            check_at(members, path, path, shape).map_err(|(column, ty)| {
                format!(
                    "`types` makes `{path}` {}, but the table's column `{column}` is {ty}; remove that entry, or {COPY_REMEDY}",
                    shape.ty()
                )
            })
        })
    }
}

fn parse(path: &str, text: &str) -> Result<Shape, String> {
    let is_valid = |key: &str| key.is_empty() || has_valid_length(key.as_bytes());
    if path.is_empty() || !path.split('.').all(is_valid) {
        return Err("a field's name has 1 to 255 bytes".into());
    }
    let shape = Shape::given(&text.parse::<Type>().map_err(|error| error.to_string())?);
    shape.check_map_keys()?;
    if path.matches('.').count() + depth(&shape) > DEPTH_MAX {
        let advice = "make a part of it a string";
        return Err(format!("it nests more than {DEPTH_MAX} levels deep; {advice}"));
    }
    Ok(shape)
}

fn depth(shape: &Shape) -> usize {
    match shape {
        Shape::List(inner) | Shape::Map(inner) => 1 + depth(inner),
        Shape::Struct(members) => {
            1 + members.list.iter().map(|member| depth(&member.shape)).max().unwrap_or(0)
        }
        _ => 0,
    }
}

fn has(members: &Members, path: &str, wanted: &Shape) -> bool {
    let inside = |index: usize| members.list[index].shape.members();
    match find(members, path) {
        PathMatch::Column(index) => {
            inside(index).zip(wanted.members()).is_none_or(|(inner, wanted)| {
                wanted.list.iter().all(|member| has(inner, &member.key, &member.shape))
            })
        }
        PathMatch::Inside(index, rest) => {
            inside(index).is_some_and(|inner| has(inner, rest, wanted))
        }
        PathMatch::Blocked(_) | PathMatch::Nothing => false,
    }
}

/// `rest` is the end of `path`. The error has the column that is in the way, and its type.
fn check_at(
    members: &mut Members,
    path: &str,
    rest: &str,
    wanted: &Shape,
) -> Result<(), (String, Type)> {
    let index = match find(members, rest) {
        PathMatch::Column(index) if agree(&mut members.list[index].shape, wanted) => {
            members.mark_given(index);
            return Ok(());
        }
        PathMatch::Column(index) | PathMatch::Blocked(index) => index,
        PathMatch::Inside(index, rest) => {
            let inner = members.list[index].shape.members_mut();
            return inner.map_or(Ok(()), |inner| check_at(inner, path, rest, wanted));
        }
        PathMatch::Nothing => return Ok(()),
    };
    let (outer, member) = (&path[..path.len() - rest.len()], &members.list[index]);
    Err((format!("{outer}{}", member.name), member.shape.ty()))
}

/// Whether two shapes have the same type. For structs, only the members that both have are
/// compared, and those are marked as given.
fn agree(shape: &mut Shape, wanted: &Shape) -> bool {
    match (shape, wanted) {
        (Shape::List(inner), Shape::List(wanted)) | (Shape::Map(inner), Shape::Map(wanted)) => {
            agree(inner, wanted)
        }
        (Shape::Struct(members), Shape::Struct(wanted)) => wanted.list.iter().all(|wanted| {
            find_key(members, &wanted.key).is_none_or(|index| {
                members.mark_given(index);
                agree(&mut members.list[index].shape, &wanted.shape)
            })
        }),
        (shape, _) => shape.ty() == wanted.ty(),
    }
}

impl TableRules {
    /// Refuses `types` that no table could follow.
    pub(super) fn check_types(&self) -> Result<()> {
        for (path, _) in self.types.iter() {
            let is_partition =
                self.partition_fields.iter().any(|field| field.eq_ignore_ascii_case(path));
            let problem = if is_partition {
                "is a partition key of the path, so it is a string and has no column"
            } else if path.eq_ignore_ascii_case(RESCUED) {
                "holds what fits no other column"
            } else {
                continue;
            };
            return Err(Error::setting("types", format!("`{path}` {problem}; leave it out")));
        }
        let mut members = Members::default();
        self.add_typed(&mut members);
        self.types.iter().try_for_each(|(path, shape)| {
            check_at(&mut members, path, path, shape).map_err(|(_, other)| {
                let problem =
                    format!("`{path}` is both {} and {other}; give it one type", shape.ty());
                Error::setting("types", problem)
            })
        })
    }
}
