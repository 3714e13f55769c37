//! Resolves an `hdfs.path` to a store and its keys, which may depend on Hadoop's `core-site.xml`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use logweir_sinks::internal::HadoopSite;
use percent_encoding::percent_decode_str;

use super::Launch;
use super::properties::Properties;
use super::property::Property;
use super::substitute::literal;
use super::table::Table;

const HDFS_KEYS: &[&str] = &[
    "kerberosPrincipal",
    "kerberosKeytab",
    "proxyUser",
    "callTimeout",
    "threadsPoolSize",
    "minBlockReplicas",
];

#[derive(Default)]
pub(super) struct Hadoop {
    conf_dir: Option<PathBuf>,
    properties: BTreeMap<String, String>,
    /// Why the site files could not be read.
    problem: Option<String>,
}

impl Hadoop {
    pub(super) fn find(launch: &Launch) -> Self {
        let mut dirs = launch.hadoop_dirs.iter().map(|dir| launch.working_dir.join(dir));
        let Some(dir) = dirs.find(|dir| dir.join("core-site.xml").exists()) else {
            return Self::default();
        };
        // The environment may hold secrets, which must not end up in a converted file.
        let site = HadoopSite::read(&dir).map(|site| site.properties(|_| None));
        let problem = site.as_ref().err().map(ToString::to_string);
        Self { conf_dir: Some(dir), properties: site.unwrap_or_default(), problem }
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.properties.get(name).map(String::as_str)
    }

    /// Makes a path a URL, or else an absolute local path.
    pub(super) fn locate<'a>(&self, props: &Properties<'_>, path: Property<'a>) -> Property<'a> {
        if let Some(problem) = &self.problem {
            path.error(problem);
        }
        let seen = path.peek().unwrap_or(path.text.clone());
        let default = self.get("fs.defaultFS");
        let default = default.filter(|url| url.contains("://") && !url.starts_with("file:"));
        let text = match (scheme(&seen), default) {
            (Some(scheme), _) => {
                let rest = path.text.strip_prefix(&seen[..=scheme.len()]);
                match (scheme.as_str(), rest) {
                    ("s3n", Some(rest)) => format!("s3a:{rest}"),
                    ("file", Some(rest)) if rest.starts_with('/') => {
                        format!("/{}", rest.trim_start_matches('/'))
                    }
                    ("hdfs", Some(rest)) if !rest.starts_with("//") => format!("hdfs://{rest}"),
                    _ => path.text.clone(),
                }
            }
            _ if seen.starts_with("${") => {
                path.warn("its variable must then hold a URL, or a path on the local disk");
                path.text.clone()
            }
            (None, Some(url)) => {
                let mut root = as_value(url.trim_end_matches('/'));
                if !seen.starts_with('/') {
                    root += &format!("/user/{}/", user(props));
                }
                root + &path.text
            }
            (None, None) => {
                if self.conf_dir.is_none() {
                    path.warn("it has no scheme and no core-site.xml was found, so it is on the local disk; for HDFS, set HADOOP_CONF_DIR or write `hdfs://HOST/...`, and otherwise `file://...`");
                }
                path.absolute()
            }
        };
        path.with_text(text)
    }

    /// Adds the keys of the store that holds `url`. Credentials move from the URL into those keys.
    pub(super) fn add_store(
        &self,
        props: &Properties<'_>,
        url: &mut Property<'_>,
        table: &mut Table,
    ) {
        let seen = url.peek().unwrap_or(url.text.clone());
        match scheme(&seen).as_deref() {
            Some("s3" | "s3a") => self.add_s3(url, table),
            None if !seen.starts_with("${") => {}
            _ => return self.add_hdfs(props, url, table),
        }
        props.unneeded(HDFS_KEYS);
    }

    fn add_hdfs(&self, props: &Properties<'_>, url: &Property<'_>, table: &mut Table) {
        let host = url.text.split('/').nth(2).unwrap_or_default();
        if host.ends_with(":9870") || host.ends_with(":50070") {
            url.warn("that is the usual port of the NameNode's web pages; clients use the one in `fs.defaultFS`, often 8020 or 9000");
        }
        let conf_dir = self.conf_dir.as_ref().map(|dir| literal(&dir.to_string_lossy()));
        table.set_some("hdfs.conf_dir", conf_dir);
        table.set_some("hdfs.kerberos_principal", props.text("kerberosPrincipal"));
        table.set_some("hdfs.kerberos_keytab", props.get("kerberosKeytab").map(|it| it.path()));
        table.set_some("hdfs.proxy_user", props.text("proxyUser"));
        table.set_some("hdfs.call_timeout", props.deadline("callTimeout"));
        table.set_some("hdfs.concurrency", props.number("threadsPoolSize"));
        let replicas = props.get("minBlockReplicas").filter(|count| !count.is_off());
        table.set_some("hdfs.min_replicas", replicas.and_then(|count| count.number()));
    }

    fn add_s3(&self, url: &mut Property<'_>, table: &mut Table) {
        let site = |name: &str| self.get(&format!("fs.s3a.{name}")).map(as_value);
        let mut credentials = site("access.key").zip(site("secret.key"));
        if let Some((scheme, rest)) = url.text.split_once("://")
            && let Some((login, address)) = rest.split_once('@')
            && let Some((id, secret)) = login.split_once(':').filter(|(id, _)| !id.contains('/'))
        {
            let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
            credentials = Some((decoded(id), decoded(secret)));
            url.text = format!("{scheme}://{address}");
        }
        let (id, secret) = credentials.unzip();
        table.set_some("s3.access_key_id", id);
        table.set_some("s3.secret_access_key", secret);
        let is_plain = self.get("fs.s3a.connection.ssl.enabled") == Some("false");
        let prefix = if is_plain { "http://" } else { "https://" };
        let with_scheme =
            |it: String| if it.contains("://") { it } else { format!("{prefix}{it}") };
        table.set_some("s3.endpoint", site("endpoint").map(with_scheme));
        table.set_some("s3.region", site("endpoint.region"));
        table.set_some("s3.path_style", site("path.style.access"));
        let known = "access.key secret.key endpoint endpoint.region path.style.access connection.ssl.enabled impl";
        let names = self.properties.keys().filter_map(|name| name.strip_prefix("fs.s3a."));
        for name in names.filter(|name| !known.split(' ').any(|known| known == *name)) {
            url.warn(format!("`fs.s3a.{name}` of core-site.xml is left out; to set its like, convert the file and add to the table `s3`"));
        }
    }
}

fn scheme(path: &str) -> Option<String> {
    let (scheme, _) = path.split_once(":/")?;
    let is_word = !scheme.is_empty() && scheme.chars().all(|c| c.is_ascii_alphanumeric());
    is_word.then(|| scheme.to_ascii_lowercase())
}

/// The user in whose home folder Hadoop puts a relative path.
fn user(props: &Properties<'_>) -> String {
    let named = props.get("proxyUser").or_else(|| props.get("kerberosPrincipal"));
    let short = |user: Property<'_>| user.text.split(['/', '@']).next().map(String::from);
    let launch = &props.agent.launch;
    let login = || launch.property("HADOOP_USER_NAME").or(launch.property("user.name"));
    named.and_then(short).unwrap_or_else(|| literal(login().unwrap_or("flume")))
}

/// A value of `core-site.xml` as our TOML spells it. Hadoop's `${env.NAME}` is our `${NAME}`.
fn as_value(text: &str) -> String {
    literal(text).replace("$${env.", "${")
}
