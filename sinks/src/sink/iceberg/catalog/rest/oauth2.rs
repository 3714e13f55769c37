//! Bearer tokens from an OAuth2 server, by the grant of client credentials.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use reqwest::Url;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};

use super::failure::Refusal;
use super::http::{Http, Request};
use super::routes::{Properties, encode};
use super::{OAuth2Options, RestOptions};
use crate::net::http_client::{parse_url, shown};
use crate::net::lease::{Fetched, Lease};
use crate::{Error, Result, Secret};

pub(super) struct Tokens {
    client: OAuth2Options,
    url: Url,
    headers: HeaderMap,
    http: Http,
    latest: Mutex<Option<Lease<Secret>>>,
}

impl Tokens {
    /// `headers` are the catalog's. Another server does not get them, since they may be secret.
    pub(super) fn new(
        client: &OAuth2Options,
        catalog: &Url,
        headers: &HeaderMap,
        options: &Arc<RestOptions>,
    ) -> Result<Self> {
        let url = client.url.clone().unwrap_or(format!("{}/v1/oauth/tokens", shown(catalog)));
        let url = parse_url(&url).map_err(|problem| Error::setting("oauth2.url", problem))?;
        let is_catalog = url.origin() == catalog.origin();
        let mut headers = if is_catalog { headers.clone() } else { HeaderMap::new() };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
        let http = Http::new(&url, options);
        Ok(Self { client: client.clone(), url, headers, http, latest: Mutex::default() })
    }

    pub(super) fn current(&self) -> Result<Secret, String> {
        Lease::current(&mut self.latest.lock(), || {
            self.fetch().map_err(|problem| format!("no OAuth2 token came from {problem}"))
        })
    }

    /// Drops a token that was refused, unless another thread has replaced it already.
    pub(super) fn forget(&self, token: &Secret) {
        self.latest.lock().take_if(|lease| lease.outcome.as_ref() == Ok(token));
    }

    fn fetch(&self) -> Fetched<Secret> {
        let OAuth2Options { client_id, client_secret, scope, audience, resource, .. } =
            &self.client;
        let fields = [
            ("grant_type", "client_credentials"),
            ("client_id", client_id),
            ("client_secret", client_secret.expose()),
            ("scope", scope),
            ("audience", audience.as_deref().unwrap_or_default()),
            ("resource", resource.as_deref().unwrap_or_default()),
        ];
        let fields = fields.into_iter().filter(|(_, value)| !value.is_empty());
        let form = Vec::from_iter(fields.map(|(name, value)| format!("{name}={}", encode(value))));
        let (headers, body) = (self.headers.clone(), Some(form.join("&").into()));
        // The token's life may have begun at any time after this.
        let asked_at = SystemTime::now();
        let reply =
            self.http.send(Request { url: self.url.as_str(), headers, body, signer: None })?;
        if reply.status != 200 {
            let encoded = encode(client_secret.expose());
            let mut secrets = vec![client_secret.expose(), &encoded];
            secrets.extend(super::client::secrets_in(&self.headers));
            let mut refusal =
                Refusal::new(&format!("{}, which", shown(&self.url)), reply, &secrets);
            match refusal.status {
                400 | 401 | 403 => {
                    refusal.remedy = "check `client_id`, `client_secret` and `scope`"
                }
                404 | 405 | 501 => refusal.remedy = "set `oauth2.url` to the token endpoint",
                _ => {}
            }
            return Err(refusal.to_string());
        }
        let answer: Properties = serde_json::from_slice(&reply.body).unwrap_or_default();
        let token = answer.get("access_token").ok_or_else(|| {
            format!("{}: its reply has no `access_token`; check `oauth2.url`", shown(&self.url))
        })?;
        let seconds = answer.get("expires_in").and_then(|seconds| seconds.parse().ok());
        let life = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Ok((token.into(), life.and_then(|life| asked_at.checked_add(life))))
    }
}
