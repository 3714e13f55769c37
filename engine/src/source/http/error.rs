//! Why a request is not stored.

use hyper::StatusCode;

pub(super) struct RequestError {
    pub status: StatusCode,
    pub message: String,
}

impl RequestError {
    pub(super) fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }
}

pub(super) fn unavailable(cause: &str) -> RequestError {
    RequestError::new(StatusCode::SERVICE_UNAVAILABLE, format!("{cause}; send it again later"))
}

pub(super) fn too_large(limit: String) -> RequestError {
    let message = format!("a request may hold {limit}; nothing was stored, so send it in parts");
    RequestError::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}

pub(super) fn malformed(cause: impl std::fmt::Display) -> RequestError {
    RequestError::new(StatusCode::BAD_REQUEST, format!("{cause}; nothing was stored"))
}
