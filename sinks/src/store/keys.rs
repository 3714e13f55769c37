//! The tables `hdfs` and `s3` of a file sink, and the same keys from a command line.

use std::path::PathBuf;

use super::{HdfsOptions, KerberosLogin, S3Options, StoreOptions};
use crate::Result;
use crate::net::aws;
use crate::settings::{Section, pairs, values};

pub(crate) fn read(sink: &mut Section<'_>) -> Result<StoreOptions> {
    let mut options = StoreOptions::default();
    if let Some(mut table) = sink.table("hdfs")? {
        hdfs(&mut table, &mut options.hdfs)?;
    }
    if let Some(mut table) = sink.table("s3")? {
        s3(&mut table, &mut options.s3)?;
    }
    Ok(options)
}

/// Reads `KEY=VALUE` settings for the store that holds `url`.
pub fn store_options(url: &str, settings: &[String]) -> Result<StoreOptions> {
    let header = match url.split_once("://").map(|(scheme, _)| scheme.to_lowercase()).as_deref() {
        _ if settings.is_empty() => "",
        Some("hdfs") => "[hdfs]",
        Some("s3" | "s3a") => "[s3]",
        _ => return Err(pairs::refuse("it is for destinations that are URLs; leave it out")),
    };
    pairs::read(header, settings, read)
}

fn hdfs(table: &mut Section<'_>, options: &mut HdfsOptions) -> Result<()> {
    let path = values::path(table.base_dir());
    table.set("conf_dir", &mut options.conf_dir, path)?;
    if let Some(properties) = table.table("properties")? {
        let entries = properties.entries()?.into_iter();
        options.properties = entries.map(|(key, value)| (key, value.into())).collect();
    }
    let (user, proxy_user) =
        (table.value("user", values::text)?, table.value("proxy_user", values::text)?);
    let login = LoginKeys::read(table)?;
    table.set("replication", &mut options.replication, values::positive::<u32>)?;
    table.set("min_replicas", &mut options.replicas_min, values::positive::<u32>)?;
    table.set("block_size", &mut options.block_bytes, |text| {
        let bytes = values::size_from::<u64>(text, 512)?;
        let problem = "give a multiple of 512 bytes, such as \"128MiB\"";
        if bytes.is_multiple_of(512) { Ok(bytes) } else { Err(problem.into()) }
    })?;
    table.set("settle", &mut options.settling_time, values::duration)?;
    table.set("call_timeout", &mut options.call_timeout, values::timeout)?;
    table.set("concurrency", &mut options.concurrency, values::positive::<usize>)?;
    table.finish()?;

    if user.is_some() && (login.principal.is_some() || proxy_user.is_some()) {
        let problem = "it is for simple authentication; with Kerberos, give only `proxy_user`";
        return Err(table.error("user", problem));
    }
    options.user = proxy_user.or(user);
    options.kerberos = login.finish(table)?;
    Ok(())
}

/// The two keys of a Kerberos login.
pub(crate) struct LoginKeys {
    principal: Option<String>,
    keytab: Option<PathBuf>,
}

impl LoginKeys {
    pub(crate) fn read(table: &mut Section<'_>) -> Result<Self> {
        let principal = table.value("kerberos_principal", values::text)?;
        let keytab = table.value("kerberos_keytab", values::path(table.base_dir()))?;
        Ok(Self { principal, keytab })
    }

    /// Fails if only one of them is given. Call it after [`Section::finish`].
    pub(crate) fn finish(self, table: &Section<'_>) -> Result<Option<KerberosLogin>> {
        let Self { principal, keytab } = self;
        if principal.is_none() && keytab.is_none() {
            return Ok(None);
        }
        let example = "\"logweir/host@EXAMPLE.COM\"";
        Ok(Some(KerberosLogin {
            principal: table.require("kerberos_principal", principal, example)?,
            keytab: table.require("kerberos_keytab", keytab, "\"/etc/logweir/logweir.keytab\"")?,
        }))
    }
}

fn s3(table: &mut Section<'_>, options: &mut S3Options) -> Result<()> {
    let path = values::path(table.base_dir());
    table.set("endpoint", &mut options.endpoint, |text| {
        let is_url = text.starts_with("http://") || text.starts_with("https://");
        let problem = "give a URL, as in \"https://HOST:9000\"";
        if is_url { Ok(text.to_owned()) } else { Err(problem.into()) }
    })?;
    table.set("path_style", &mut options.path_style, values::boolean)?;
    table.set("ca_file", &mut options.ca_file, path)?;
    table.set("encryption", &mut options.encryption, |text| {
        let choices = ["AES256", "aws:kms", "aws:kms:dsse"].map(|name| (name, name));
        values::choice(text, &choices).map(String::from)
    })?;
    table.set("kms_key_id", &mut options.kms_key_id, values::text)?;
    table.set("storage_class", &mut options.storage_class, values::text)?;
    table.set("part_size", &mut options.part_bytes, |text| {
        let bytes = values::size_from::<usize>(text, S3Options::PART_BYTES_MIN as u64)?;
        if bytes as u64 <= 5 << 30 { Ok(bytes) } else { Err("give at most \"5GiB\"".into()) }
    })?;
    table.set("buffer_dir", &mut options.buffer_dir, path)?;
    table.set("call_timeout", &mut options.call_timeout, values::timeout)?;
    table.set("concurrency", &mut options.concurrency, values::positive::<usize>)?;
    options.aws = aws::keys::read_and_finish(table)?;

    if options.kms_key_id.is_some() && options.encryption.as_deref() == Some("AES256") {
        return Err(table.error("kms_key_id", "it is for `encryption = \"aws:kms\"`; leave it out"));
    }
    Ok(())
}
