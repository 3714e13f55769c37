//! Turns a failed request into an error with a cause and a remedy.
//!
//! Of a reply, only the code and the message are kept, since the rest can echo a session token.
//! The URL is left out too, since a signed one holds the token.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::{fmt, iter};

use object_store::client::{HttpError, HttpErrorKind};
use serde::Deserialize;

use super::client::S3Client;
use crate::common::error::root_cause;
use crate::net::http_client;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct ErrorReply {
    code: String,
    message: String,
}

#[derive(Debug)]
pub(super) enum S3Failure {
    Refused { status: u16, reply: ErrorReply },
    Unreachable(String),
    Interrupted(String),
    Unreadable(String),
    NoCredentials(String),
}

impl From<object_store::Error> for S3Failure {
    fn from(error: object_store::Error) -> Self {
        let cause = root_cause(&error).to_string();
        let mut causes = iter::successors(error.source(), |error| (*error).source());
        if let Some(http) = causes.find_map(|cause| cause.downcast_ref::<HttpError>()) {
            return match http.kind() {
                HttpErrorKind::Connect => Self::Unreachable(cause),
                _ => Self::Interrupted(cause),
            };
        }
        // object_store gives the status and the reply only as text.
        let status = || cause.split_once("status code: ")?.1.get(..3)?.parse().ok();
        match status() {
            Some(status) => Self::refusal(status, &cause),
            None if cause.contains("<Error") => Self::refusal(200, &cause),
            None if cause.contains("redirect") => Self::refusal(301, ""),
            None => Self::Unreadable(cause),
        }
    }
}

impl From<reqwest::Error> for S3Failure {
    fn from(error: reqwest::Error) -> Self {
        let kind = if error.is_connect() { Self::Unreachable } else { Self::Interrupted };
        kind(http_client::describe(&error))
    }
}

impl S3Failure {
    pub(super) fn refusal(status: u16, body: &str) -> Self {
        let start = body.find("<Error>").or_else(|| body.find("<Error "));
        let reply = start.and_then(|start| quick_xml::de::from_str(&body[start..]).ok());
        Self::Refused { status, reply: reply.unwrap_or_default() }
    }

    /// Whether the same request may work a moment later.
    pub(super) fn is_transient(&self) -> bool {
        match self {
            Self::Refused { status, reply } => {
                matches!(status, 408 | 429 | 500 | 502..=504)
                    || reply.code == "RequestTimeout"
                    || reply.code.contains("Throttl")
            }
            other => matches!(other, Self::Interrupted(_)),
        }
    }

    /// Whether the server does not know checksums, as opposed to finding one wrong or missing.
    pub(super) fn is_about_checksums(&self) -> bool {
        let Self::Refused { status, reply: ErrorReply { code, message } } = self else {
            return false;
        };
        (*status == 501 || code == "InvalidArgument") && message.to_lowercase().contains("checksum")
    }

    /// Whether any other request would fail in the same way.
    pub(super) fn is_outage(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::NoCredentials(_))
    }

    /// `NotFound` is only for a missing key or upload, `PermissionDenied` only for a policy, and
    /// `InvalidData` only for a request or an object that is at fault itself. Callers carry on after
    /// those kinds, so a wrong bucket or wrong credentials must have another kind.
    pub(super) fn explain(&self, client: &S3Client, permission: &str) -> io::Error {
        let (endpoint, credentials) = (&client.endpoint, &client.credentials);
        let (region, source) = (credentials.region(), credentials.source());
        let Self::Refused { status, reply } = self else {
            return io::Error::other(match self {
                Self::NoCredentials(problem) => problem.clone(),
                _ if self.to_string().contains("certificate") => {
                    format!("{endpoint}: {self}; name a private authority in `ca_file`")
                }
                _ => format!("{endpoint}: {self}; check the server and the `endpoint`"),
            });
        };
        let advise = |remedy: String| (ErrorKind::Other, format!("; {remedy}"));
        let invalid = |remedy: &str| (ErrorKind::InvalidData, remedy.to_owned());
        let (kind, remedy) = match (status, reply.code.as_str()) {
            (_, "NoSuchKey" | "NoSuchUpload") => (ErrorKind::NotFound, String::new()),
            (_, "NoSuchBucket") => advise("create the bucket, or correct the path".into()),
            (301 | 307, _)
            | (_, "AuthorizationHeaderMalformed" | "IllegalLocationConstraintException") => {
                advise(format!("the bucket is not in {region}, so set its `region`"))
            }
            (_, "RequestTimeTooSkewed") => advise("correct this machine's clock".into()),
            (_, "InvalidObjectState") => invalid("; it is archived, so restore it to read it"),
            (_, code) if code.starts_with("KMS.") && !self.is_transient() => (
                ErrorKind::PermissionDenied,
                format!("; check the KMS key, and that the credentials from {source} may use it"),
            ),
            (403, "AccessDenied" | "") => (
                ErrorKind::PermissionDenied,
                format!("; allow {permission} for the credentials from {source}"),
            ),
            (401 | 403, _) | (_, "ExpiredToken" | "InvalidToken" | "TokenRefreshRequired") => {
                advise(format!("check the credentials from {source}"))
            }
            (304 | 412, _) | (409, "ConditionalRequestConflict") => {
                (ErrorKind::AlreadyExists, String::new())
            }
            (501, _) | (_, "MethodNotAllowed") => (ErrorKind::Unsupported, String::new()),
            _ if self.is_transient() => (ErrorKind::Other, String::new()),
            // The reply to a HEAD has no code. One cause is encryption with a customer's own key.
            (400, "") => invalid(
                "; check the credentials, the object's encryption, and that the `endpoint` is an \
                 S3 server",
            ),
            (400, _) if reply.message.contains("Object Lock") && !client.sends_checksums => {
                advise("it needs checksums, so unset AWS_REQUEST_CHECKSUM_CALCULATION".into())
            }
            // S3 may send the status 200 for a completion, and then an error in the body.
            (400, _) | (200, "InvalidPart" | "InvalidPartOrder" | "EntityTooSmall") => invalid(""),
            (400..=499, "") => advise("check that the `endpoint` is an S3 server".into()),
            _ => (ErrorKind::Other, String::new()),
        };
        io::Error::new(kind, format!("{endpoint} answered {self}{remedy}"))
    }
}

impl fmt::Display for S3Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused { status, reply } if reply.code.is_empty() => write!(f, "HTTP {status}"),
            Self::Refused { reply: ErrorReply { code, message }, .. } => {
                write!(f, "{code} ({})", message.trim_end_matches('.'))
            }
            Self::Unreachable(cause) | Self::Interrupted(cause) | Self::NoCredentials(cause) => {
                f.write_str(cause)
            }
            Self::Unreadable(cause) => write!(f, "the reply cannot be read: {cause}"),
        }
    }
}
