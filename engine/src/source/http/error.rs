//! Why a request is not stored.

use hyper::StatusCode;

pub(super) struct Refusal(pub StatusCode, pub String);

pub(super) fn unavailable(cause: &str) -> Refusal {
    Refusal(StatusCode::SERVICE_UNAVAILABLE, format!("{cause}; send it again later"))
}

pub(super) fn too_large(limit: String) -> Refusal {
    Refusal(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("a request may hold {limit}; nothing was stored, so send it in parts"),
    )
}

pub(super) fn malformed(cause: String) -> Refusal {
    Refusal(StatusCode::BAD_REQUEST, format!("{cause}; nothing was stored"))
}
