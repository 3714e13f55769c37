//! Why a request is not stored.

use hyper::StatusCode;

pub(super) struct HttpError {
    pub status: StatusCode,
    pub message: String,
}

impl HttpError {
    pub(super) fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }
}

pub(super) fn unavailable(cause: &str) -> HttpError {
    HttpError::new(StatusCode::SERVICE_UNAVAILABLE, format!("{cause}; send it again later"))
}

pub(super) fn too_large(limit: String) -> HttpError {
    let message = format!("a request may hold {limit}; nothing was stored, so send it in parts");
    HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}

pub(super) fn malformed(cause: impl std::fmt::Display) -> HttpError {
    HttpError::new(StatusCode::BAD_REQUEST, format!("{cause}; nothing was stored"))
}
