//! The names of this machine, for templates. Each is looked up at its first use, so that checking a
//! configuration makes no DNS query.

use std::net::IpAddr;
use std::sync::LazyLock;

static NAME: LazyLock<String> =
    LazyLock::new(|| dns_lookup::get_hostname().unwrap_or("localhost".into()));

static ADDRESS: LazyLock<IpAddr> = LazyLock::new(|| {
    let found = dns_lookup::lookup_host(&NAME).into_iter().flatten().min_by_key(IpAddr::is_ipv6);
    found.unwrap_or([127, 0, 0, 1].into())
});

static CANONICAL_NAME: LazyLock<String> =
    LazyLock::new(|| dns_lookup::lookup_addr(&ADDRESS).unwrap_or_else(|_| NAME.clone()));

/// A way to name this machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Host {
    /// The machine's host name.
    Name,
    /// The address that the host name resolves to, preferring IPv4.
    Address,
    /// The name that the machine's address resolves to.
    CanonicalName,
}

impl Host {
    pub(crate) fn in_escape(word: &str) -> Option<Self> {
        let all = [Self::Name, Self::Address, Self::CanonicalName];
        all.into_iter().find(|host| host.word().eq_ignore_ascii_case(word))
    }

    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Name => "localhost",
            Self::Address => "IP",
            Self::CanonicalName => "FQDN",
        }
    }

    /// The name or the address, which is cached after the first call.
    pub fn look_up(self) -> String {
        match self {
            Self::Name => NAME.clone(),
            Self::Address => ADDRESS.to_string(),
            Self::CanonicalName => CANONICAL_NAME.clone(),
        }
    }
}
