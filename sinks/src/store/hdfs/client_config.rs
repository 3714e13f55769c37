//! Gives hdfs-native a site's settings in the one spelling that it understands.
//!
//! It takes each value literally, and silently leaves out a NameNode whose name or address it cannot
//! find. Such a client works until the first failover.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{env, io};

use crate::store::HdfsOptions;
use crate::store::hadoop_site::HadoopSite;

const DEFAULT_PORT: &str = ":8020";
const SOCKET_TIMEOUT: &str = "dfs.client.socket-timeout";
const AUTHENTICATION: &str = "hadoop.security.authentication";
/// How often hdfs-native sends a heartbeat down a pipeline. It cannot be changed.
const HEARTBEAT: Duration = Duration::from_secs(30);

pub(super) struct ClientConfig {
    pub url: String,
    pub properties: BTreeMap<String, String>,
    /// How often an open file must be synced, if DataNodes would not wait for the next heartbeat.
    pub keepalive: Option<Duration>,
    /// A flaw of the site files that the client can work with.
    pub warning: Option<String>,
}

impl ClientConfig {
    /// `address` is `hdfs://` and what follows it before the path. `server_timeout` is how long
    /// one server may take to answer.
    pub(super) fn read(
        address: &str,
        options: &HdfsOptions,
        server_timeout: Duration,
    ) -> io::Result<Self> {
        let dir = options.conf_dir.clone().or_else(HadoopSite::default_dir);
        let mut site = dir.map_or(Ok(HadoopSite::default()), |dir| HadoopSite::read(&dir))?;
        for (name, value) in &options.properties {
            site.set(name, value.expose());
        }
        let mut properties = site.properties(environment);
        // DataNodes wait this long for a packet, and a site usually gives all machines the same files.
        let idle_millis = properties.get(SOCKET_TIMEOUT).and_then(|text| text.parse().ok());
        let keepalive = idle_millis.map(|millis| Duration::from_millis(millis) / 2);

        let millis = server_timeout.as_millis().max(1).to_string();
        let ours = [
            ("ipc.client.connect.timeout", millis.as_str()),
            ("ipc.client.rpc-timeout.ms", &millis),
            (SOCKET_TIMEOUT, &millis),
            ("dfs.client.failover.max.attempts", "5"),
            ("dfs.client.failover.sleep.base.millis", "10"),
            // Otherwise a cluster with no spare DataNode fails the write.
            ("dfs.client.block.write.replace-datanode-on-failure.best-effort", "true"),
        ];
        let kerberos = options.kerberos.as_ref().map(|_| (AUTHENTICATION, "kerberos"));
        for (name, value) in ours.into_iter().chain(kerberos) {
            if !options.properties.contains_key(name) {
                properties.insert(name.into(), value.into());
            }
        }
        properties.entry(AUTHENTICATION.into()).and_modify(|way| way.make_ascii_lowercase());
        let mut warning = None;
        Ok(Self {
            url: resolve(authority(address), &mut properties, &mut warning)?,
            warning,
            properties,
            keepalive: keepalive.filter(|period| !period.is_zero() && *period < HEARTBEAT),
        })
    }
}

/// Reads an environment variable in Hadoop's forms `NAME`, `NAME:-DEFAULT` and `NAME-DEFAULT`.
fn environment(reference: &str) -> Option<String> {
    let Some((name, default)) = reference.split_once('-') else { return env::var(reference).ok() };
    let value = match name.strip_suffix(':') {
        Some(name) => env::var(name).ok().filter(|value| !value.is_empty()),
        None => env::var(name).ok(),
    };
    Some(value.unwrap_or(default.into()))
}

/// The `HOST:PORT` of an address, which Hadoop also takes with a scheme and a path.
fn authority(address: &str) -> &str {
    let rest = address.split_once("://").map_or(address, |(_, rest)| rest);
    rest.split('/').next().unwrap_or_default()
}

fn with_port(host: &str) -> String {
    let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    [host, if has_port { "" } else { DEFAULT_PORT }].concat()
}

/// Returns the URL of a name service or of one NameNode, and normalizes the addresses of a name
/// service's NameNodes in `properties`.
fn resolve(
    named: &str,
    properties: &mut BTreeMap<String, String>,
    warning: &mut Option<String>,
) -> io::Result<String> {
    let default = properties.get("fs.defaultFS").filter(|url| url.starts_with("hdfs://"));
    let host = match (named, default) {
        ("", Some(url)) => authority(url).to_owned(),
        ("", None) => {
            let problem = "the path names no NameNode, and there is no `fs.defaultFS` on HDFS; put the NameNode in the path, or set `conf_dir`";
            return Err(io::Error::other(problem));
        }
        _ => named.to_owned(),
    };
    // Hadoop lets a name service have the default port.
    let service = host.strip_suffix(DEFAULT_PORT).unwrap_or(&host);
    let list = format!("dfs.ha.namenodes.{service}");
    let Some(ids) = properties.get(&list).cloned() else {
        return Ok(format!("hdfs://{}/", with_port(&host)));
    };
    let ids: Vec<_> = ids.split([',', '\n']).map(str::trim).filter(|id| !id.is_empty()).collect();
    let address_name = |id: &str| format!("dfs.namenode.rpc-address.{service}.{id}");
    let (known, missing): (Vec<_>, Vec<_>) =
        ids.into_iter().partition(|id| properties.contains_key(&address_name(id)));
    if let Some(name) = missing.first().map(|id| address_name(id)) {
        let problem = format!("`{list}` lists a NameNode that has no `{name}`");
        if known.is_empty() {
            return Err(io::Error::other(format!("{problem}; add it to hdfs-site.xml")));
        }
        // Hadoop's own client goes on without it.
        let advice = "so there can be no failover to it; add that to hdfs-site.xml";
        *warning = Some(format!("{problem}, {advice}"));
    }
    for id in &known {
        properties.entry(address_name(id)).and_modify(|it| *it = with_port(authority(it)));
    }
    properties.insert(list, known.join(","));
    Ok(format!("hdfs://{service}/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(address: &str, properties: &[(&str, &str)]) -> io::Result<ClientConfig> {
        let empty = tempfile::tempdir().unwrap();
        let pair = |(name, value): &(&str, &str)| (name.to_string(), value.to_string().into());
        let options = HdfsOptions {
            conf_dir: Some(empty.path().into()),
            properties: properties.iter().map(pair).collect(),
            ..HdfsOptions::default()
        };
        ClientConfig::read(address, &options, Duration::from_secs(1))
    }

    #[test]
    fn a_name_service_has_all_its_name_nodes_however_it_is_spelled() {
        let site = [
            ("fs.default.name", " hdfs://lake:8020/ "),
            ("dfs.ha.namenodes.lake", "\n  a, b\n  c,\n"),
            ("dfs.namenode.rpc-address.lake.a", " one:1 "),
            ("dfs.namenode.rpc-address.lake.b", "hdfs://two:2/"),
            ("dfs.namenode.rpc-address.lake.c", "${env.LOGWEIR_UNSET:-three}"),
        ];
        for address in ["hdfs://lake", "hdfs://lake:8020", "hdfs://"] {
            let ClientConfig { url, properties, .. } = read(address, &site).unwrap();
            let ids = properties["dfs.ha.namenodes.lake"].split(',');
            let addresses: Vec<_> =
                ids.map(|id| &properties[&format!("dfs.namenode.rpc-address.lake.{id}")]).collect();
            assert_eq!(url, "hdfs://lake/");
            assert_eq!(addresses, ["one:1", "two:2", "three:8020"]);
        }
        assert_eq!(read("hdfs://other", &site).unwrap().url, "hdfs://other:8020/");
        assert_eq!(read("hdfs://lake:9000", &site).unwrap().url, "hdfs://lake:9000/");
    }

    #[test]
    fn a_missing_setting_is_named() {
        let problem = |address, site| read(address, site).err().unwrap().to_string();
        assert!(problem("hdfs://", &[]).contains("`fs.defaultFS`"));
        let site = [("dfs.ha.namenodes.lake", "a")];
        assert!(problem("hdfs://lake", &site).contains("`dfs.namenode.rpc-address.lake.a`"));

        let site = [("dfs.ha.namenodes.lake", "a,b"), ("dfs.namenode.rpc-address.lake.a", "one")];
        let warning = read("hdfs://lake", &site).unwrap().warning.unwrap();
        assert!(warning.contains("`dfs.namenode.rpc-address.lake.b`"), "{warning}");
    }
}
