//! The tables `hdfs` and `s3` of a file sink, and the same keys from a command line.

use std::path::Path;

use logweir_sinks::Error as SinkError;
use logweir_sinks::store::{HdfsOptions, S3Options, StoreOptions};

use super::section::{Document, Section};
use super::values;
use crate::{Error, Result};

pub(super) fn read(sink: &mut Section<'_>, base_dir: &Path) -> Result<StoreOptions> {
    let mut options = StoreOptions::default();
    if let Some(mut table) = sink.table("hdfs")? {
        hdfs(&mut table, &mut options.hdfs, base_dir)?;
    }
    if let Some(mut table) = sink.table("s3")? {
        s3(&mut table, &mut options.s3)?;
    }
    Ok(options)
}

/// Reads `KEY=VALUE` settings for the store that holds `url`.
pub fn store_options(url: &str, settings: &[String]) -> Result<StoreOptions> {
    let refuse = |problem: String| Error::Sink(SinkError::Setting { key: "store".into(), problem });
    let mut text = match url.split_once("://").map(|(scheme, _)| scheme.to_lowercase()).as_deref() {
        _ if settings.is_empty() => String::new(),
        Some("hdfs") => "[hdfs]\n".into(),
        Some("s3" | "s3a") => "[s3]\n".into(),
        _ => return Err(refuse("it is for hdfs:// and s3:// paths; leave it out".into())),
    };
    for setting in settings {
        let (key, value) =
            setting.split_once('=').ok_or_else(|| refuse("give KEY=VALUE".into()))?;
        // A JSON string is also a TOML string.
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let key: Vec<_> = key.trim().splitn(2, '.').map(quoted).collect();
        text += &format!("{} = {}\n", key.join("."), quoted(&value.replace("${", "$${")));
    }
    let here = Path::new("");
    let options = Document::parse(&text, here).and_then(|document| read(&mut document.top(), here));
    options.map_err(|error| match error {
        Error::Config { problem, .. } => refuse(problem),
        other => other,
    })
}

fn hdfs(table: &mut Section<'_>, options: &mut HdfsOptions, base_dir: &Path) -> Result<()> {
    let path = |text: &str| values::text(text).map(|text| base_dir.join(text));
    table.set("conf_dir", &mut options.conf_dir, path)?;
    if let Some(properties) = table.table("properties")? {
        let entries = properties.entries()?.into_iter();
        options.properties = entries.map(|(key, value)| (key, value.into())).collect();
    }
    let (user, proxy_user) =
        (table.value("user", values::text)?, table.value("proxy_user", values::text)?);
    let principal = table.value("kerberos_principal", values::text)?;
    let keytab = table.value("kerberos_keytab", path)?;
    table.set("replication", &mut options.replication, values::positive::<u32>)?;
    table.set("min_replicas", &mut options.replicas_min, values::positive::<u32>)?;
    table.set("block_size", &mut options.block_bytes, |text| {
        let bytes = values::size_from::<u64>(text, 512)?;
        let is_whole = bytes.is_multiple_of(512);
        is_whole.then_some(bytes).ok_or("give a multiple of 512 bytes, such as \"128MiB\"".into())
    })?;
    table.set("settle", &mut options.settling_time, values::duration)?;
    table.set("call_timeout", &mut options.call_timeout, values::timeout)?;
    table.set("concurrency", &mut options.concurrency, values::positive::<usize>)?;
    table.finish()?;

    if user.is_some() && (principal.is_some() || proxy_user.is_some()) {
        let problem = "it is for simple authentication; with Kerberos, give only `proxy_user`";
        return Err(table.error("user", problem));
    }
    options.user = proxy_user.or(user);
    if principal.is_some() || keytab.is_some() {
        options.kerberos = Some((
            table.require("kerberos_principal", principal, "\"logweir/host@EXAMPLE.COM\"")?,
            table.require("kerberos_keytab", keytab, "\"/etc/logweir/logweir.keytab\"")?,
        ));
    }
    Ok(())
}

fn s3(table: &mut Section<'_>, options: &mut S3Options) -> Result<()> {
    table.set("call_timeout", &mut options.call_timeout, values::timeout)?;
    table.set("concurrency", &mut options.concurrency, values::positive::<usize>)?;
    table.finish()
}
