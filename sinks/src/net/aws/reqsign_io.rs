//! The files, the network and the programs through which reqsign gets credentials.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt, fs, io};

use bytes::Bytes;
use parking_lot::Mutex;
use reqsign_core::{CommandExecute, CommandOutput, Error, FileRead, HttpSend, Result};
use reqwest::Url;

use super::{domain_of, variable};
use crate::TlsOptions;
use crate::net::http_client;

/// Outside AWS, the instance metadata service may never answer.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const PROCESS_TIMEOUT: Duration = Duration::from_secs(20);

/// One of the two files that AWS's tools share, as it was at one moment.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct SharedFile {
    pub variable: &'static str,
    pub path: String,
    text: std::result::Result<String, io::ErrorKind>,
}

impl SharedFile {
    pub(super) fn read_both() -> [Self; 2] {
        [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")].map(
            |(name, file)| {
                let path = variable(name).unwrap_or(format!("~/.aws/{file}"));
                let in_home = path.strip_prefix("~/").zip(env::home_dir());
                let path = in_home.map_or(PathBuf::from(&path), |(rest, home)| home.join(rest));
                // AWS's command line takes indented keys, and reqsign would refuse the whole file.
                let unindent = |bytes: Vec<u8>| {
                    let text = String::from_utf8_lossy(&bytes);
                    text.lines().map(str::trim_start).collect::<Vec<_>>().join("\n")
                };
                let text = fs::read(&path).map(unindent).map_err(|error| error.kind());
                Self { variable: name, path: path.display().to_string(), text }
            },
        )
    }
}

impl fmt::Display for SharedFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.path)?;
        self.text.as_ref().err().map_or(Ok(()), |problem| write!(f, " ({problem})"))
    }
}

#[derive(Clone)]
pub(super) struct ReqsignIo {
    /// A snapshot, since reqsign reads these many times. If it read one that was half replaced, it
    /// would find no profile and use another identity.
    pub files: [SharedFile; 2],
    tls: TlsOptions,
    /// reqsign leaves the cause out of most of its errors.
    failure: Arc<Mutex<Option<String>>>,
}

impl fmt::Debug for ReqsignIo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReqsignIo").finish_non_exhaustive()
    }
}

impl ReqsignIo {
    pub(super) fn new(ca_file: Option<PathBuf>) -> Self {
        let tls = TlsOptions { ca_file, ..Default::default() };
        Self { files: SharedFile::read_both(), tls, failure: Arc::default() }
    }

    /// The latest failure of a read, a request or a program.
    pub(super) fn take_failure(&self) -> Option<String> {
        self.failure.lock().take()
    }

    fn fail(&self, subject: &str, problem: impl fmt::Display) -> Error {
        Error::unexpected(self.failure.lock().insert(format!("{subject}: {problem}")).clone())
    }
}

impl FileRead for ReqsignIo {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        match self.files.iter().find(|file| file.path == path) {
            Some(file) => Ok(file.text.clone().unwrap_or_default().into()),
            None => fs::read(path).map_err(|error| self.fail(path, error)),
        }
    }
}

/// The URL to ask in place of `uri`. reqsign mostly ignores `AWS_ENDPOINT_URL_STS` and the like, and
/// looks for single sign-on only in AWS's main partition.
fn address_for(uri: &http::Uri) -> String {
    let (host, rest) = (uri.host().unwrap_or_default(), uri.path_and_query());
    let moved = |(service, name): (&str, &str)| {
        let (region, domain) = host.strip_prefix(service)?.strip_prefix('.')?.split_once('.')?;
        let right_domain = domain_of(region);
        if domain != right_domain && domain != "amazonaws.com" {
            return None;
        }
        let own = variable(&format!("AWS_ENDPOINT_URL_{name}"));
        let server = own.unwrap_or(format!("https://{service}.{region}.{right_domain}"));
        Some(format!("{}{}", server.trim_end_matches('/'), rest?))
    };
    let services = [("sts", "STS"), ("portal.sso", "SSO"), ("oidc", "SSO_OIDC")];
    services.into_iter().find_map(moved).unwrap_or_else(|| uri.to_string())
}

impl HttpSend for ReqsignIo {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let (head, body) = request.into_parts();
        let url = Url::parse(&address_for(&head.uri));
        let url = url.map_err(|error| self.fail("its endpoint is no URL", error))?;
        let server = url.origin().ascii_serialization();
        // Credentials are fetched about once an hour, so there is no connection worth keeping.
        let uses_tls = url.scheme() == "https";
        let client =
            http_client::client_within(&self.tls, uses_tls, REQUEST_TIMEOUT, REQUEST_TIMEOUT)
                .map_err(|problem| self.fail(&server, problem))?;
        let failed = |error: reqwest::Error| self.fail(&server, http_client::describe(&error));
        let request = client.request(head.method, url).headers(head.headers).body(body);
        let answer = request.send().await.map_err(failed)?;
        let status = answer.status();
        let mut response = http::Response::new(answer.bytes().await.map_err(failed)?);
        *response.status_mut() = status;
        Ok(response)
    }
}

impl CommandExecute for ReqsignIo {
    /// What the program prints may be secret, so none of it is shown.
    async fn command_execute(&self, program: &str, arguments: &[&str]) -> Result<CommandOutput> {
        let mut command = tokio::process::Command::new(program);
        command.args(arguments).stdin(Stdio::null()).kill_on_drop(true);
        let output = tokio::time::timeout(PROCESS_TIMEOUT, command.output()).await;
        let output = output
            .map_err(|_| self.fail(program, format!("it did not end in {PROCESS_TIMEOUT:?}")))?
            .map_err(|error| self.fail(program, error))?;
        let status = output.status.code().unwrap_or(-1);
        Ok(CommandOutput { status, stdout: output.stdout, stderr: Vec::new() })
    }
}
