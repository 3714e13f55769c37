//! What the sinks that speak HTTP share: TLS settings, addresses, pauses and error messages.

#[cfg(feature = "http")]
use std::collections::BTreeMap;
use std::error::Error as _;
use std::fs;
use std::time::Duration;

#[cfg(feature = "http")]
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, Identity, Url};

use super::tls::pem;
use crate::common::error::root_cause;
use crate::{BoxError, TlsIdentity, TlsOptions};
#[cfg(feature = "http")]
use crate::{Error, Secret};

#[cfg(any(feature = "elasticsearch", feature = "s3"))]
pub(crate) fn client(
    tls: &TlsOptions,
    uses_tls: bool,
    timeout: Duration,
) -> Result<Client, String> {
    client_within(tls, uses_tls, Duration::from_secs(5), timeout)
}

/// The client follows no redirect, since one could take credentials or events elsewhere.
pub(crate) fn client_within(
    tls: &TlsOptions,
    uses_tls: bool,
    connect_timeout: Duration,
    timeout: Duration,
) -> Result<Client, String> {
    let mut builder = Client::builder()
        .user_agent(concat!("logweir/", env!("CARGO_PKG_VERSION")))
        .redirect(Policy::none())
        .connect_timeout(connect_timeout.min(timeout))
        .timeout(timeout);
    if let Some(path) = &tls.ca_file {
        let authorities = pem::authorities(path).map_err(|error| error.to_string())?.certificates;
        let authorities: Result<Vec<_>, _> =
            authorities.iter().map(|der| Certificate::from_der(der)).collect();
        builder = builder.tls_certs_only(authorities.map_err(|error| describe(&error))?);
    } else if !uses_tls {
        // A minimal container has no system authorities, and loading them would fail.
        builder = builder.tls_certs_only([]);
    }
    if let Some(files) = &tls.identity {
        builder = builder.identity(identity(files).map_err(|error| error.to_string())?);
    }
    builder.build().map_err(|error| describe(&error))
}

fn identity(TlsIdentity { cert_file, key_file }: &TlsIdentity) -> Result<Identity, BoxError> {
    // reqwest takes only the text of both files, and its errors would not say which is wrong.
    pem::certificates(cert_file)?;
    pem::private_key(key_file)?;
    let text = [fs::read(cert_file)?, fs::read(key_file)?].join(&b'\n');
    Ok(Identity::from_pem(&text).map_err(|error| describe(&error))?)
}

/// Reads `host:port` as `http://host:port`. The message never repeats the text, which may hold a
/// password.
pub(crate) fn parse_url(text: &str) -> Result<Url, String> {
    let text = text.trim();
    let url =
        Url::parse(&if text.contains("://") { text.into() } else { format!("http://{text}") });
    // After a raw `/` in a password, the rest of it would be taken for the path, and shown.
    let is_address = |url: &Url| {
        matches!(url.scheme(), "http" | "https") && url.has_host() && !url.path().contains('@')
    };
    let advice = if text.contains('@') { ", and percent-encode a password in it" } else { "" };
    url.ok()
        .filter(is_address)
        .ok_or_else(|| format!("give an address such as \"https://host:9200\"{advice}"))
}

/// The URL without its user, password and query, which may be secret.
#[cfg(any(feature = "elasticsearch", feature = "s3"))]
pub(crate) fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}

/// The value of the setting `key` as that of a header. It may be a secret.
#[cfg(feature = "http")]
pub(crate) fn header_value(key: &str, text: &str) -> crate::Result<HeaderValue> {
    let mut value = HeaderValue::from_str(text)
        .map_err(|_| Error::setting(key, "give one line, without control characters"))?;
    value.set_sensitive(true);
    Ok(value)
}

/// Adds those of a sink's table `headers`, each in place of any that has its name.
#[cfg(feature = "http")]
pub(crate) fn add_headers(
    headers: &mut HeaderMap,
    given: &BTreeMap<String, Secret>,
) -> crate::Result<()> {
    for (name, text) in given {
        let key = format!("headers.{name}");
        let name = HeaderName::try_from(name)
            .map_err(|_| Error::setting(&key, "no header can have this name"))?;
        if ["content-length", "transfer-encoding", "idempotency-key"].contains(&name.as_str()) {
            return Err(Error::setting(&key, "it differs for each request; leave it out"));
        }
        let value = header_value(&key, text.expose())?;
        headers.try_insert(name, value).map_err(|error| Error::setting(&key, error))?;
    }
    Ok(())
}

/// The longest pause that a server can ask for, so that one wrong answer cannot stop a sink for days.
#[cfg(feature = "http")]
pub(crate) const RETRY_AFTER_MAX: Duration = Duration::from_secs(300);

/// The pause that an answer asks for with `Retry-After`, up to [`RETRY_AFTER_MAX`].
#[cfg(feature = "http")]
pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let date = |text| {
        ["%a, %d %b %Y %T GMT", "%A, %d-%b-%y %T GMT", "%a %b %e %T %Y"]
            .into_iter()
            .find_map(|format| jiff::civil::DateTime::strptime(format, text).ok())
            .and_then(|time| jiff::tz::Offset::UTC.to_timestamp(time).ok())
    };
    let asked = text("retry-after")?;
    let seconds = asked.parse::<f64>().ok().or_else(|| {
        // Count from the server's `Date` if there is one, since our clock may differ.
        let now = text("date").and_then(date).unwrap_or_else(jiff::Timestamp::now);
        Some(date(asked)?.duration_since(now).as_secs_f64().ceil())
    })?;
    (seconds > 0.0).then(|| Duration::from_secs_f64(seconds.min(RETRY_AFTER_MAX.as_secs_f64())))
}

/// The root cause of a failed request, which says the most and holds no URL, or else its remedy.
pub(crate) fn describe(error: &reqwest::Error) -> String {
    if error.is_timeout() {
        return "no answer in time".into();
    }
    let Some(source) = error.source() else { return "the request failed".into() };
    let cause = root_cause(source).to_string();
    let remedies = [
        (
            "UnknownIssuer",
            "its certificate has an unknown issuer; set `ca_file` to that authority's",
        ),
        ("CertificateRequired", "it wants a client certificate; set `cert_file` and `key_file`"),
        ("InvalidContentType", "it does not speak TLS; try http://"),
        ("close_notify", "it closed the connection before its answer was complete"),
    ];
    let remedy = remedies.into_iter().find(|(sign, _)| cause.contains(sign));
    remedy.map_or(cause, |(_, remedy)| remedy.into())
}

#[cfg(all(test, feature = "http"))]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_in_any_form_of_http() {
        let seconds = |asked: &str, date: &str| {
            let headers = [("retry-after", asked), ("date", date)];
            let headers = headers.map(|(name, it)| (name.parse().unwrap(), it.parse().unwrap()));
            retry_after(&headers.into_iter().collect()).map(|pause| pause.as_secs_f64())
        };
        for (asked, expected) in [
            ("120", Some(120.0)),
            ("1.5", Some(1.5)),
            ("99999999999999999999999", Some(300.0)),
            ("Sun, 06 Nov 1994 08:49:37 GMT", Some(37.0)),
            ("Sunday, 06-Nov-94 08:49:37 GMT", Some(37.0)),
            ("Sun Nov  6 08:49:37 1994", Some(37.0)),
            ("Sun, 06 Nov 1994 08:48:00 GMT", None),
            ("0", None),
            ("-5", None),
            ("NaN", None),
            ("soon", None),
        ] {
            assert_eq!(seconds(asked, "Sun, 06 Nov 1994 08:49:00 GMT"), expected, "{asked}");
        }
        assert_eq!(seconds("Sun, 06 Nov 1994 08:49:37 GMT", ""), None);
        assert_eq!(seconds("Fri, 01 Jan 2100 00:00:00 GMT", ""), Some(300.0));
    }
}
