//! The settings of the built-in stores, and the choice of a store by its paths.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::{PathRules, Store, split_url};
use crate::common::Host;
use crate::{AwsOptions, Error, Result, Secret};

/// The options of the built-in stores, for paths that are URLs.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct StoreOptions {
    /// The options for `hdfs://` paths.
    pub hdfs: HdfsOptions,
    /// The options for `s3://` and `s3a://` paths.
    pub s3: S3Options,
}

/// How to reach HDFS and write to it, for `hdfs://` paths.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct HdfsOptions {
    /// The folder of `core-site.xml` and `hdfs-site.xml`. Default: `HADOOP_CONF_DIR`, or else
    /// `HADOOP_HOME/etc/hadoop`.
    pub conf_dir: Option<PathBuf>,
    /// Hadoop properties that override the site files. Default: none.
    pub properties: BTreeMap<String, Secret>,
    /// The user to act as. With Kerberos, that is a proxy user. Default: `HADOOP_USER_NAME` or
    /// `HADOOP_PROXY_USER`, or else the login.
    pub user: Option<String>,
    /// The Kerberos login. Default: the ticket cache, if the cluster wants Kerberos.
    pub kerberos: Option<KerberosLogin>,
    /// How many replicas each block has. Default: `dfs.replication`.
    pub replication: Option<u32>,
    /// While writes keep failing, files are begun with only this many replicas, and the NameNode
    /// adds the others. Default: 2.
    pub replicas_min: u32,
    /// The size of a block, in bytes. Default: `dfs.blocksize`.
    pub block_bytes: Option<u64>,
    /// How long the log keeps a published file's events, in case power loss on the DataNodes damages
    /// the file. Default: 45 seconds.
    pub settling_time: Duration,
    /// The deadline of each call. Default: 30 seconds.
    pub call_timeout: Duration,
    /// How many files are worked on at once. Default: 10.
    pub concurrency: usize,
}

/// A Kerberos principal with its keytab.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KerberosLogin {
    /// The principal. As in Hadoop, `_HOST` in it stands for this machine's full name.
    pub principal: String,
    /// The keytab file that holds the principal's keys.
    pub keytab: PathBuf,
}

impl KerberosLogin {
    /// The principal with `_HOST` filled in, so that one configuration serves every machine.
    pub(crate) fn full_principal(&self) -> String {
        let Some((name, realm)) = self.principal.split_once("/_HOST@") else {
            return self.principal.clone();
        };
        format!("{name}/{}@{realm}", Host::CanonicalName.look_up().to_lowercase())
    }

    /// The start of a message about a failed login.
    pub(crate) fn failure(login: Option<&Self>) -> String {
        match login {
            Some(Self { principal, keytab }) => {
                format!("the login as {principal} with the keytab {} failed", keytab.display())
            }
            None => {
                "no `kerberos_keytab` is set, and the login from the ticket cache failed".into()
            }
        }
    }
}

impl Default for HdfsOptions {
    fn default() -> Self {
        Self {
            conf_dir: None,
            properties: BTreeMap::new(),
            user: None,
            kerberos: None,
            replication: None,
            replicas_min: 2,
            block_bytes: None,
            // XFS commits its journal every 30 seconds, and ext4 every 5.
            settling_time: Duration::from_secs(45),
            call_timeout: Duration::from_secs(30),
            concurrency: 10,
        }
    }
}

/// How to reach S3 and write to it, for `s3://` and `s3a://` paths.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct S3Options {
    /// The URL of a server other than AWS. Default: `AWS_ENDPOINT_URL`, or else the profile's.
    pub endpoint: Option<String>,
    /// The region and the credentials. Default: those of the environment.
    pub aws: AwsOptions,
    /// Whether the bucket is named in the path and not in the host. Default: with an `endpoint`,
    /// or if its name has a dot.
    pub path_style: Option<bool>,
    /// A PEM file with the only certificate authorities to trust. Default: `AWS_CA_BUNDLE`, or else
    /// the system's.
    pub ca_file: Option<PathBuf>,
    /// The server-side encryption: `AES256`, `aws:kms` or `aws:kms:dsse`. Default: the bucket's.
    pub encryption: Option<String>,
    /// The key for KMS encryption. Setting it implies `aws:kms`. Default: none.
    pub kms_key_id: Option<String>,
    /// The storage class of files, such as `STANDARD_IA`. Default: the server's.
    pub storage_class: Option<String>,
    /// The size of each part of an upload, in bytes. A file has at most 10,000 parts. Default: 8 MiB.
    pub part_bytes: usize,
    /// Where parts wait until they are full. Default: the system's temporary folder.
    pub buffer_dir: Option<PathBuf>,
    /// The deadline of a call, or of each MiB if it sends more. Default: 30 seconds.
    pub call_timeout: Duration,
    /// How many files are worked on at once. Default: 10.
    pub concurrency: usize,
}

impl S3Options {
    /// The least `part_bytes` that S3 takes.
    pub const PART_BYTES_MIN: usize = 5 << 20;
}

impl Default for S3Options {
    fn default() -> Self {
        Self {
            endpoint: None,
            aws: AwsOptions::default(),
            path_style: None,
            ca_file: None,
            encryption: None,
            kms_key_id: None,
            storage_class: None,
            part_bytes: 8 << 20,
            buffer_dir: None,
            call_timeout: Duration::from_secs(30),
            concurrency: 10,
        }
    }
}

impl StoreOptions {
    /// The store for a URL. The store connects at its first use.
    pub fn open(&self, url: &str) -> Result<Arc<dyn Store>> {
        let found = self.open_all().into_iter().find(|store| store.holds(url));
        found.ok_or_else(|| unknown_scheme(url))
    }

    fn open_all(&self) -> Vec<Arc<dyn Store>> {
        vec![
            #[cfg(feature = "hdfs")]
            Arc::new(super::hdfs::HdfsStore::new(self.hdfs.clone())),
            #[cfg(feature = "s3")]
            Arc::new(super::s3::S3Store::new(self.s3.clone())),
        ]
    }
}

fn unknown_scheme(url: &str) -> Error {
    let problem = match url.split_once("://").map_or("", |(scheme, _)| scheme) {
        scheme @ ("hdfs" | "s3" | "s3a") => {
            format!("this build lacks the feature `{}`", scheme.trim_end_matches('a'))
        }
        scheme => {
            format!("there is no store for `{scheme}://`; give a local folder, hdfs:// or s3://")
        }
    };
    Error::setting("path", problem)
}

/// Every store that a sink can use. Its path needs only one, but an earlier path may have left
/// files to finish in another.
#[derive(Debug, Clone, Default)]
pub(crate) struct Stores(Vec<Arc<dyn Store>>);

impl Stores {
    pub(crate) fn new(own: Option<Arc<dyn Store>>, options: &StoreOptions) -> Self {
        Self(own.into_iter().chain(options.open_all()).collect())
    }

    /// The rules of the store that holds `root`. It fails if `root` is a URL that no store can use.
    pub(crate) fn path_rules(&self, root: &str) -> Result<PathRules> {
        match (split_url(root), self.holding(root)) {
            (Some(("s3://" | "s3a://", _)), _) => {
                Err(Error::setting("path", "it has no bucket; write `s3://bucket/folder`"))
            }
            (_, Ok(store)) => Ok(store.path_rules(root)),
            (Some(_), Err(_)) => Err(unknown_scheme(root)),
            (None, Err(_)) => Ok(PathRules::by_scheme(root)),
        }
    }

    pub(crate) fn with(&self, last: Arc<dyn Store>) -> Self {
        Self(self.0.iter().cloned().chain([last]).collect())
    }

    pub(crate) fn holding(&self, path: &str) -> io::Result<&Arc<dyn Store>> {
        let unknown = || {
            io::Error::other(
                "the sink no longer has that store; configure it again until its files are finished",
            )
        };
        self.0.iter().find(|store| store.holds(path)).ok_or_else(unknown)
    }
}
