//! Creates a table, with what a catalog may demand first: its namespace, and a location.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::failure::Failure;
use super::routes::{Properties, Routes, TableName, encode};
use super::{RestCatalog, TableReply};
use crate::sink::iceberg::spec::NewTable;
use crate::store::split_url;
use crate::{Error, Result};

#[derive(Deserialize)]
struct NamespaceReply {
    #[serde(default)]
    properties: Properties,
}

/// The key `location` as a URL.
pub(super) fn parse_location(location: &str) -> Result<String> {
    match location.trim_end_matches('/') {
        path if path.starts_with('/') => Ok(format!("file://{path}")),
        url if split_url(url).is_some() || url.starts_with("file:/") => Ok(url.into()),
        _ => Err(Error::setting(
            "location",
            "give a URL such as \"s3://lake/tables\", or an absolute path",
        )),
    }
}

/// A name from an event must stay one folder, so each is encoded.
fn below(folder: &str, names: &[&str]) -> Value {
    let names = Vec::from_iter(names.iter().map(|name| encode(name)));
    format!("{}/{}", folder.trim_end_matches('/'), names.join("/")).into()
}

impl RestCatalog {
    /// `None` if the table is there already.
    pub(super) fn create_table(
        &self,
        routes: &Routes,
        table: &TableName<'_>,
        new: &NewTable,
    ) -> Result<Option<TableReply>, Failure> {
        let url = routes.tables(&table.namespace)?;
        let mut body = json!(new);
        body["name"] = table.name.into();
        body["stage-create"] = false.into();
        body["properties"]["format-version"] = "2".into();
        if let Some(folder) = &self.location {
            body["location"] = below(folder, &[&table.namespace[..], &[table.name]].concat());
        }
        let mut has_made_namespace = false;
        loop {
            let mut refusal = match self.client.call(&url, Some(&body)) {
                Err(Failure::Refused(refusal)) => refusal,
                created => return created.map(Some),
            };
            let needs_location = refusal.status == 400 && refusal.mentions("location");
            if refusal.is_absence() && !has_made_namespace {
                self.create_namespace(routes, &table.namespace)?;
                has_made_namespace = true;
            } else if needs_location && body.get("location").is_none() {
                // Glue chooses none. Its other clients take the namespace's.
                let Some(folder) = self.namespace_location(routes, &table.namespace)? else {
                    refusal.remedy = "set `location` to the folder for new tables";
                    return Err(Failure::Refused(refusal));
                };
                body["location"] = below(&folder, &[table.name]);
            } else if refusal.status == 409 && !refusal.mentions("view with same name") {
                return Ok(None);
            } else {
                return Err(Failure::Refused(refusal));
            }
        }
    }

    fn create_namespace(&self, routes: &Routes, levels: &[&str]) -> Result<(), Failure> {
        for depth in 1..=levels.len() {
            let body = json!({ "namespace": levels[..depth], "properties": {} });
            match self.client.call::<IgnoredAny>(&routes.namespaces(), Some(&body)) {
                // An outer namespace may be there although we are not allowed to create it.
                Err(Failure::Refused(refusal)) if refusal.status == 409 || depth < levels.len() => {
                }
                created => drop(created?),
            }
        }
        Ok(())
    }

    fn namespace_location(
        &self,
        routes: &Routes,
        levels: &[&str],
    ) -> Result<Option<String>, Failure> {
        match self.client.call::<NamespaceReply>(&routes.namespace(levels)?, None) {
            Err(Failure::Refused(refusal)) if refusal.is_absence() => Ok(None),
            reply => Ok(reply?.properties.get("location")),
        }
    }
}
