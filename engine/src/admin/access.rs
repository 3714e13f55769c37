//! Decides how much a request may see.
//!
//! Errors, paths and the names of fields can all quote an event, so they are protected like events.

use std::net::IpAddr;

use hyper::http::uri::Authority;
use hyper::{HeaderMap, header};

use super::AdminOptions;
use crate::listener::http::is_authorized;

/// Each level includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Access {
    /// Whether the agent is healthy, without the causes. Probes can rarely send a token.
    Health,
    /// Numbers, under the names that the configuration gives.
    Metrics,
    Everything,
}

impl Access {
    pub(super) fn of(headers: &HeaderMap, peer: IpAddr, options: &AdminOptions) -> Self {
        let tls = options.listener.tls.as_ref();
        match &options.token {
            Some(token) if is_authorized(headers, Some(token)) => Self::Everything,
            Some(_) => Self::Health,
            None if tls.is_some_and(|tls| tls.client_ca_file.is_some()) => Self::Everything,
            None if peer.to_canonical().is_loopback() && names_loopback(headers) => {
                Self::Everything
            }
            None => Self::Metrics,
        }
    }
}

/// Guards against DNS rebinding: a web page can point its own host name at loopback, but its
/// requests still carry that name.
fn names_loopback(headers: &HeaderMap) -> bool {
    headers.get_all(header::HOST).iter().all(|host| {
        Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
            let name = authority.host().trim_matches(['[', ']']);
            // A browser reaches loopback by the unspecified address too, and the agent may log that one.
            let is_local = |address: IpAddr| address.is_loopback() || address.is_unspecified();
            name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(is_local)
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_a_token_only_loopback_under_its_own_name_sees_everything() {
        for (peer, host, expected) in [
            ("127.0.0.1", "127.0.0.1:9640", Access::Everything),
            ("::1", "[::1]:9640", Access::Everything),
            ("::ffff:127.0.0.1", "LocalHost", Access::Everything),
            ("127.0.0.1", "localhost.example:9640", Access::Metrics),
            ("127.0.0.1", "127.0.0.1.example", Access::Metrics),
            ("127.0.0.1", "", Access::Metrics),
            ("192.0.2.7", "localhost:9640", Access::Metrics),
        ] {
            let headers = HeaderMap::from_iter([(header::HOST, host.parse().unwrap())]);
            let access = Access::of(&headers, peer.parse().unwrap(), &AdminOptions::default());
            assert_eq!(access, expected, "{peer} asking for {host}");
        }
    }
}
