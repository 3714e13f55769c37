//! Why a request failed, and what a catalog's refusal means.

use std::fmt;

use serde_json::Value;

use super::http::Reply;

const MESSAGE_CHARS_MAX: usize = 400;
/// A shorter text is too likely to be part of an ordinary word.
const SECRET_BYTES_MIN: usize = 6;

/// The types of error with which catalogs say that a table or a namespace is not there. A plain
/// `NotFoundException` is not among them: it can mean that a table's metadata file is missing.
const ABSENCES: [&str; 5] =
    ["nosuchtable", "nosuchnamespace", "tablenotfound", "namespacenotfound", "entitynotfound"];

pub(super) enum Failure {
    /// The catalog answered this very request.
    Refused(Refusal),
    Other(String),
}

pub(super) struct Refusal {
    pub status: u16,
    server: String,
    /// The error's type, such as `NoSuchTableException`. It is empty if the reply has none.
    kind: String,
    pub message: String,
    pub remedy: &'static str,
}

impl Refusal {
    /// A server may echo the request, so `secrets` are taken out of what it says.
    pub(super) fn new(server: &str, Reply { status, body }: Reply, secrets: &[&str]) -> Self {
        let json: Value = serde_json::from_slice(&body).unwrap_or_default();
        let find = |pointers: &[&str]| pointers.iter().find_map(|it| json.pointer(it)?.as_str());
        let clean = |text: &str| {
            let secrets = secrets.iter().filter(|secret| secret.len() >= SECRET_BYTES_MIN);
            let text = secrets.fold(text.to_owned(), |text, it| text.replace(it, "<secret>"));
            let words = text.split(|it: char| it.is_whitespace() || it.is_control());
            let line = Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ");
            String::from_iter(line.chars().take(MESSAGE_CHARS_MAX))
        };
        // The forms of Iceberg, of OAuth2 and of AWS.
        let kind = find(&["/error/type", "/error"]);
        let message = find(&["/error/message", "/error_description", "/message", "/Message"]);
        let page = String::from_utf8_lossy(&body);
        let title = || Some(page.split_once("<title>")?.1.split_once('<')?.0);
        let message = message.or_else(title).unwrap_or(if kind.is_some() { "" } else { &page });
        Self {
            status,
            server: server.into(),
            kind: clean(kind.unwrap_or_default()),
            message: clean(message),
            remedy: match status {
                300..400 => "redirects are not followed, so give the final URL",
                _ => "",
            },
        }
    }

    /// Whether the catalog itself says that the table or its namespace is not there. A proxy's 404
    /// must not count, or committed events would be written again.
    pub(super) fn is_absence(&self) -> bool {
        let kind = self.kind.rsplit('.').next().unwrap_or_default().replace('_', "").to_lowercase();
        let kind = kind.trim_end_matches("exception").trim_end_matches("error");
        self.status == 404 && ABSENCES.contains(&kind)
    }

    /// Whether a commit was built on a table that has changed since.
    pub(super) fn is_conflict(&self) -> bool {
        // Iceberg's Java server answers 400 if the table has changed but `main` has not moved.
        let stale = ["older than last sequence number", "snapshot already exists"];
        self.status == 409 || (self.status == 400 && stale.iter().any(|it| self.mentions(it)))
    }

    pub(super) fn mentions(&self, words: &str) -> bool {
        self.message.to_lowercase().contains(words)
    }
}

impl From<String> for Failure {
    fn from(problem: String) -> Self {
        Self::Other(problem)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} answered {}", self.server, self.status)?;
        let parts =
            [(" ", &*self.kind), (": ", self.message.trim_end_matches('.')), ("; ", self.remedy)];
        let mut parts = parts.into_iter().filter(|(_, text)| !text.is_empty());
        parts.try_for_each(|(before, text)| write!(f, "{before}{text}"))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(refusal) => refusal.fmt(f),
            Self::Other(problem) => f.write_str(problem),
        }
    }
}
