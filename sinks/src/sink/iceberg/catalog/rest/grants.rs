//! The credentials that a catalog has vended, by table, and the table that a path belongs to.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde::Deserialize;

use super::TableReply;
use super::routes::{CatalogConfig, Properties};
use crate::AwsAccessKey;
use crate::net::aws::IssuedKeys;
use crate::net::lease::{Fetched, Lease};
use crate::sink::iceberg::spec::TableMetadata;

/// Assumed for keys that come without an expiry. It is the shortest session that AWS issues.
const UNSTATED_LIFETIME: Duration = Duration::from_secs(15 * 60);

#[derive(Deserialize)]
pub(super) struct StorageCredential {
    prefix: String,
    #[serde(default)]
    config: Properties,
}

/// Where a grant's keys are valid.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Scope {
    /// The start of the paths, which is empty for all of the table's.
    prefix: String,
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub path_style: Option<bool>,
}

pub(super) struct Grant {
    pub scope: Scope,
    pub keys: IssuedKeys,
    expiry: SystemTime,
}

/// What the catalog has said about a table's files on S3. It is empty for a missing table.
#[derive(Default)]
pub(super) struct TableAccess {
    folders: Vec<String>,
    grants: Vec<Grant>,
}

/// An S3 path in one spelling, and with a slash at its end. `None` for any other path.
fn normalized(path: &str) -> Option<String> {
    let path = path.strip_prefix("s3://").or_else(|| path.strip_prefix("s3a://"))?;
    Some(format!("s3://{}/", path.trim_end_matches('/')))
}

impl Grant {
    /// Earlier `layers` override later ones.
    fn new(prefix: &str, layers: &[&Properties]) -> Option<Self> {
        let setting = |keys: &[&str]| {
            layers.iter().find_map(|layer| keys.iter().find_map(|key| layer.get(key)))
        };
        // All from one layer, so that a token from one place never joins a key from another.
        let (id, layer) = layers.iter().find_map(|it| Some((it.get("s3.access-key-id")?, it)))?;
        let secret = layer.get("s3.secret-access-key")?.into();
        let session_token = layer.get("s3.session-token").map(Into::into);
        let expiry = ["s3.session-token-expires-at-ms", "expiration-time"].iter().find_map(|key| {
            SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(layer.get(key)?.parse().ok()?))
        });
        Some(Self {
            scope: Scope {
                prefix: prefix.replacen("s3a:", "s3:", 1),
                endpoint: setting(&["s3.endpoint"]),
                region: setting(&["s3.region", "client.region"]),
                path_style: setting(&["s3.path-style-access"])
                    .map(|text| text.eq_ignore_ascii_case("true")),
            },
            keys: IssuedKeys { access_key: AwsAccessKey { id: id.into(), secret }, session_token },
            expiry: expiry.unwrap_or_else(|| SystemTime::now() + UNSTATED_LIFETIME),
        })
    }
}

impl TableAccess {
    pub(super) fn new(table: &TableMetadata, reply: &TableReply, catalog: &CatalogConfig) -> Self {
        let elsewhere = ["write.data.path", "write.metadata.path"];
        let elsewhere = elsewhere.iter().filter_map(|key| table.properties.get(*key));
        let folders = elsewhere.chain([&table.location]).filter_map(|folder| normalized(folder));
        let general = [&reply.config, &catalog.overrides, &catalog.defaults];
        let specific = reply.storage_credentials.iter().flatten().filter_map(|credential| {
            Grant::new(&credential.prefix, &[&[&credential.config][..], &general].concat())
        });
        let grants = Grant::new("", &general).into_iter().chain(specific);
        Self { folders: folders.collect(), grants: grants.collect() }
    }

    /// The grant with the longest prefix of `path`.
    pub(super) fn grant_for(&self, path: &str) -> Option<&Grant> {
        let path = normalized(path)?;
        let fitting = self.grants.iter().filter(|grant| path.starts_with(&grant.scope.prefix));
        fitting.max_by_key(|grant| grant.scope.prefix.len())
    }

    /// Whether the table is still where `path` is.
    pub(super) fn covers(&self, path: &str) -> bool {
        normalized(path).is_some_and(|path| self.folders.iter().any(|it| path.starts_with(it)))
    }

    pub(super) fn with_expiry(self) -> Fetched<Arc<Self>> {
        let expiry = self.grants.iter().map(|grant| grant.expiry).min();
        Ok((self.into(), expiry))
    }
}

/// A table's latest access. It is locked while it is renewed.
pub(super) type AccessLease = Arc<Mutex<Option<Lease<Arc<TableAccess>>>>>;

/// It knows only tables that have had files on S3.
#[derive(Default)]
pub(super) struct Grants {
    /// Each table's name by its folders, also those that it had earlier.
    owners: Mutex<HashMap<String, String>>,
    leases: Mutex<HashMap<String, AccessLease>>,
}

impl Grants {
    pub(super) fn note(&self, table: &str, folder: &str) {
        if let Some(folder) = normalized(folder) {
            self.leases.lock().entry(table.into()).or_default();
            self.owners.lock().insert(folder, table.into());
        }
    }

    pub(super) fn record(&self, table: &str, access: TableAccess) {
        for folder in &access.folders {
            self.note(table, folder);
        }
        let lease = self.leases.lock().get(table).cloned();
        if let Some(lease) = lease {
            *lease.lock() = Some(Lease::after(None, access.with_expiry(), SystemTime::now()));
        }
    }

    /// The table with the innermost folder around `path`.
    pub(super) fn owner_of(&self, path: &str) -> Option<(String, AccessLease)> {
        let path = normalized(path)?;
        let owners = self.owners.lock();
        let table = path.rmatch_indices('/').find_map(|(end, _)| owners.get(&path[..=end]))?;
        Some((table.clone(), self.leases.lock().get(table)?.clone()))
    }
}
