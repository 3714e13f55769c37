//! Schemas that the settings declare.

use std::sync::Arc;

use logweir_orc::{Field, Type};

use super::shape::Members;
use super::{Origin, RESCUED, Rules, Table};
use crate::{Error, Result};

impl Rules {
    pub(super) fn declare(&self, key: &str, schema: &str, origin: Origin) -> Result<Arc<Table>> {
        let problem = |text: String| Error::setting(key, text);
        let Type::Struct(mut fields) =
            schema.parse().map_err(|error| Error::setting(key, error))?
        else {
            return Err(problem(
                "a schema is a struct, such as `struct<id:bigint,path:string>`".into(),
            ));
        };
        let is_partition_key = |field: &&Field| self.is_partition_key(&field.name);
        if let Some(Field { name, .. }) = fields.iter().find(is_partition_key) {
            return Err(problem(format!(
                "`{name}` is both a column and a partition key of the path, and readers would fail or ignore the column; leave the column out, or rename the key"
            )));
        }
        let rescued_at = fields.iter().position(|field| field.name.eq_ignore_ascii_case(RESCUED));
        if rescued_at.is_some_and(|index| fields.remove(index).ty != Type::String) {
            return Err(problem(format!(
                "`{RESCUED}` holds what fits no other column; make it a string, or leave it out"
            )));
        }
        let members = Members::given(&fields);
        if let Some(ty) = members.list.iter().find_map(|member| member.shape.find_foreign()) {
            return Err(problem(format!(
                "JSON keys are strings, so `{ty}` needs `string` as its key type"
            )));
        }
        Ok(Table::new(origin, members, rescued_at, self.time_unit, self.on_mismatch).into())
    }
}
