//! Who may connect, in the notation of Flume's `ipFilterRules`.

use std::net::IpAddr;
use std::str::FromStr;

use glob::Pattern;

use crate::source::shared::lines::SenderLookup;
use crate::{Error, Result};

/// Allows or denies senders. Parse it from text such as `allow:ip:10.1.*`, `allow:ip:10.1.0.0/16` or
/// `deny:name:*.example`.
#[derive(Debug, Clone)]
pub struct AddressRule {
    allows: bool,
    senders: AddressPattern,
}

#[derive(Debug, Clone)]
enum AddressPattern {
    Network(IpAddr, u32),
    Ip(Pattern),
    Name(Pattern),
}

impl FromStr for AddressRule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let problem = r#"write each rule like "allow:ip:10.1.*", "allow:ip:10.1.0.0/16" or "deny:name:*.example""#;
        parse_rule(&text.to_ascii_lowercase())
            .ok_or_else(|| Error::setting("address_rules", problem))
    }
}

fn parse_rule(text: &str) -> Option<AddressRule> {
    let mut parts = text.splitn(3, ':').map(str::trim);
    let action = parts.next().filter(|action| matches!(*action, "allow" | "deny"))?;
    let (kind, pattern) = (parts.next()?, parts.next().filter(|pattern| !pattern.is_empty())?);
    let senders = match (kind, pattern.split_once('/')) {
        ("ip", Some((network, bits))) => {
            let network = network.parse().ok()?;
            AddressPattern::Network(
                network,
                bits.parse().ok().filter(|bits| *bits <= to_bits(network).1)?,
            )
        }
        ("ip", None) if pattern.contains(['*', '?']) => {
            AddressPattern::Ip(Pattern::new(pattern).ok()?)
        }
        ("ip", None) => {
            pattern.parse().map(|ip| AddressPattern::Network(ip, to_bits(ip).1)).ok()?
        }
        ("name", None) => AddressPattern::Name(Pattern::new(pattern).ok()?),
        _ => return None,
    };
    Some(AddressRule { allows: action == "allow", senders })
}

/// The address as a number, and how many bits that has.
fn to_bits(ip: IpAddr) -> (u128, u32) {
    match ip {
        IpAddr::V4(ip) => (ip.to_bits().into(), 32),
        IpAddr::V6(ip) => (ip.to_bits(), 128),
    }
}

pub(super) async fn allow(rules: &[AddressRule], ip: IpAddr, senders: &SenderLookup) -> bool {
    let ip = ip.to_canonical();
    for rule in rules {
        let matches = match &rule.senders {
            AddressPattern::Network(network, bits) => {
                let ((network, width), (ip, ip_width)) = (to_bits(*network), to_bits(ip));
                width == ip_width && (network ^ ip).unbounded_shr(width - bits) == 0
            }
            AddressPattern::Ip(pattern) => pattern.matches(&ip.to_string()),
            AddressPattern::Name(pattern) if pattern.as_str() == "localhost" => ip.is_loopback(),
            AddressPattern::Name(pattern) => {
                let name = senders.name_of(ip).await.to_ascii_lowercase();
                pattern.matches(&name) && (!rule.allows || resolves_to(&name, ip).await)
            }
        };
        if matches {
            return rule.allows;
        }
    }
    true
}

/// The owner of an address can give it any reverse DNS name, so a forward lookup must confirm it.
async fn resolves_to(name: &str, ip: IpAddr) -> bool {
    let found = tokio::net::lookup_host((name, 0)).await;
    found.is_ok_and(|mut addresses| addresses.any(|address| address.ip().to_canonical() == ip))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_first_rule_that_matches_decides() {
        let senders = SenderLookup::new(Default::default());
        for (rules, ip, expected) in [
            ("deny:ip:10.*", "192.0.2.1", true),
            ("allow:ip:10.1.0.0/16, deny:ip:*", "10.1.255.3", true),
            ("allow:ip:10.1.0.0/16, deny:ip:*", "10.2.0.3", false),
            ("allow:ip:10.1.0.0/16, deny:ip:*", "::ffff:10.1.0.3", true),
            ("deny:ip:::/0", "2001:db8::1", false),
            ("deny:ip:::/0", "10.0.0.1", true),
            ("deny:ip:2001:DB8:0:0:0:0:0:1", "2001:db8::1", false),
            ("deny:ip:10.0.0.?", "10.0.0.17", true),
            ("allow:name:localhost, deny:ip:*", "::1", true),
            ("allow:name:localhost, deny:ip:*", "10.0.0.1", false),
            ("allow:name:*, deny:ip:*", "127.0.0.1", true),
        ] {
            let parsed: Vec<_> = rules.split(',').map(|rule| rule.parse().unwrap()).collect();
            let is_allowed = allow(&parsed, ip.parse().unwrap(), &senders).await;
            assert_eq!(is_allowed, expected, "{rules} {ip}");
        }
        for wrong in ["allow:10.*", "permit:ip:*", "deny:ip:", "deny:ip:10.0.0.0/33", "deny:ip:web"]
        {
            assert!(wrong.parse::<AddressRule>().is_err(), "{wrong}");
        }
    }
}
