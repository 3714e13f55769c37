//! The options of a metastore, and their keys.

use std::time::Duration;

use crate::Result;
use crate::settings::{Section, pairs, values};
use crate::store::KerberosLogin;
use crate::store::keys::LoginKeys;

/// The table in a Hive Metastore that shows a file sink's files.
///
/// Hive 3 and older cannot read zstd, so choose another codec for them:
///
/// ```
/// use logweir_sinks::format::Orc;
/// use logweir_sinks::{FileSink, FileSinkOptions, MetastoreOptions};
///
/// let mut orc = Orc::default();
/// orc.0.compression = logweir_orc::Compression::Zlib;
/// let mut options = FileSinkOptions::new("/lake/web/dt=%Y-%m-%d");
/// options.format = std::sync::Arc::new(orc);
/// options.metastore = Some(MetastoreOptions::new(["thrift://hms:9083"], "logs.web"));
/// FileSink::new(options)?;
/// # Ok::<(), logweir_sinks::Error>(())
/// ```
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct MetastoreOptions {
    /// The servers, as `thrift://HOST:PORT`. The sink uses one until it fails, and then the next.
    pub uris: Vec<String>,
    /// The database and the table, as in `logs.web`.
    pub table: String,
    /// Without Kerberos, the user to act as. Default: the user for HDFS, or else the login.
    pub user: Option<String>,
    /// The servers' Kerberos principal, in which `_HOST` stands for the host of each URI. Setting it
    /// turns Kerberos on. Default: none.
    pub service_principal: Option<String>,
    /// The Kerberos login. Default: the login for HDFS, or else the ticket cache.
    pub kerberos: Option<KerberosLogin>,
    /// How long one server may take to accept a connection, or to answer while logging in. Default:
    /// 10 seconds.
    pub connect_timeout: Duration,
    /// The deadline of each call. Adding a column rewrites every partition. Default: 2 minutes.
    pub call_timeout: Duration,
}

impl MetastoreOptions {
    /// The defaults, for `table` on these servers.
    pub fn new(
        uris: impl IntoIterator<Item = impl Into<String>>,
        table: impl Into<String>,
    ) -> Self {
        Self {
            uris: uris.into_iter().map(Into::into).collect(),
            table: table.into(),
            user: None,
            service_principal: None,
            kerberos: None,
            connect_timeout: Duration::from_secs(10),
            call_timeout: Duration::from_secs(120),
        }
    }

    /// Reads a sink's table `metastore`, if it has one.
    pub(crate) fn read(sink: &mut Section<'_>) -> Result<Option<Self>> {
        let Some(mut keys) = sink.table("metastore")? else { return Ok(None) };
        // As in `hive.metastore.uris`, one value may hold several.
        let uris = keys.list("uris")?;
        let mut options = Self::new(uris.iter().flat_map(|it| it.split(',')).map(str::trim), "");
        let table = keys.value("table", values::text)?;
        keys.set("user", &mut options.user, values::text)?;
        keys.set("service_principal", &mut options.service_principal, values::text)?;
        let login = LoginKeys::read(&mut keys)?;
        keys.set("connect_timeout", &mut options.connect_timeout, values::timeout)?;
        keys.set("call_timeout", &mut options.call_timeout, values::timeout)?;
        keys.finish()?;
        options.table = keys.require("table", table, "\"logs.web\"")?;
        options.kerberos = login.finish(&keys)?;
        Ok(Some(options))
    }

    /// Reads `KEY=VALUE` settings from a command line. `None` if there are none.
    #[doc(hidden)]
    pub fn from_pairs(settings: &[String]) -> Result<Option<Self>> {
        let header = if settings.is_empty() { "" } else { "[metastore]" };
        pairs::read_flag("metastore", header, settings, Self::read)
    }
}
