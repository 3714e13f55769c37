//! The URLs of a catalog's namespaces and tables, as its answer to `/v1/config` shapes them.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use reqwest::Url;
use serde::Deserialize;
use serde_json::Value;

use crate::net::http_client::{parse_url, shown};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// A prefix and a separator come encoded, and a prefix may have several segments.
const NOT_IN_PATH: &AsciiSet = &RESERVED.remove(b'%').remove(b'/').remove(b':');

/// Settings from a catalog. They should be strings, but some servers send other values.
#[derive(Clone, Default, Deserialize)]
pub(super) struct Properties(Option<BTreeMap<String, Value>>);

impl Properties {
    /// An empty value counts as none.
    pub(super) fn get(&self, key: &str) -> Option<String> {
        match self.0.as_ref()?.get(key)? {
            Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
            value @ (Value::Number(_) | Value::Bool(_)) => Some(value.to_string()),
            _ => None,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct CatalogConfig {
    pub defaults: Properties,
    pub overrides: Properties,
}

/// A table's name, split at its dots.
pub(super) struct TableName<'a> {
    pub namespace: Vec<&'a str>,
    pub name: &'a str,
}

impl<'a> TableName<'a> {
    pub(super) fn parse(table: &'a str) -> Result<Self, String> {
        let mut namespace = Vec::from_iter(table.split('.'));
        match namespace.pop() {
            Some(name) if !name.is_empty() && !namespace.is_empty() && !namespace.contains(&"") => {
                Ok(Self { namespace, name })
            }
            _ => Err("its name needs a namespace and no empty part, as in `logs.web`".into()),
        }
    }
}

pub(super) fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

pub(super) struct Routes {
    /// The URL up to and with the prefix.
    root: String,
    /// What stands between a namespace's levels, encoded.
    separator: String,
    pub config: CatalogConfig,
}

impl Routes {
    pub(super) fn new(catalog: &Url, prefix: Option<&str>, config: CatalogConfig) -> Self {
        let CatalogConfig { defaults, overrides } = &config;
        let setting = |key, own: Option<&str>| {
            let text = overrides.get(key).or(own.map(Into::into)).or_else(|| defaults.get(key))?;
            Some(utf8_percent_encode(text.trim_matches('/'), NOT_IN_PATH).to_string())
        };
        let mut base = shown(catalog);
        if let Some(uri) = overrides.get("uri").and_then(|uri| parse_url(&uri).ok()) {
            // Like a redirect, another server would get our credentials.
            if uri.origin() == catalog.origin() {
                base = shown(&uri);
            } else {
                tracing::debug!("{base} calls itself {}, which is ignored", shown(&uri));
            }
        }
        let prefix = setting("prefix", prefix).filter(|prefix| !prefix.is_empty());
        Self {
            root: format!("{base}/v1{}", prefix.map(|it| format!("/{it}")).unwrap_or_default()),
            separator: setting("namespace-separator", None)
                .filter(|separator| !separator.is_empty())
                .unwrap_or_else(|| "%1F".into()),
            config,
        }
    }

    pub(super) fn namespaces(&self) -> String {
        format!("{}/namespaces", self.root)
    }

    pub(super) fn namespace(&self, levels: &[&str]) -> Result<String, String> {
        let separator = percent_decode_str(&self.separator).decode_utf8_lossy();
        // The server would take it for another namespace.
        if levels.iter().any(|level| level.contains(&*separator)) {
            return Err(format!(
                "the catalog separates a namespace's levels with {separator:?}; use a name without that"
            ));
        }
        let levels = Vec::from_iter(levels.iter().map(|level| encode(level)));
        Ok(format!("{}/{}", self.namespaces(), levels.join(&self.separator)))
    }

    pub(super) fn tables(&self, namespace: &[&str]) -> Result<String, String> {
        Ok(format!("{}/tables", self.namespace(namespace)?))
    }

    pub(super) fn table(&self, table: &TableName<'_>) -> Result<String, String> {
        Ok(format!("{}/{}", self.tables(&table.namespace)?, encode(table.name)))
    }
}
