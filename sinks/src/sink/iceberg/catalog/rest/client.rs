//! Authenticated requests to a catalog.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::failure::{Failure, Refusal};
use super::http::{Http, Reply, Request};
use super::oauth2::Tokens;
use super::{RestCredentials, RestOptions};
use crate::net::aws::Signer;
use crate::net::http_client::{add_headers, header_value};
use crate::sink::shared::require;
use crate::{AwsOptions, Error, Result};

const WRONG_URL: &str = "check `warehouse`, and that `catalog` is the server's URL up to `/v1`";

pub(super) struct Client {
    http: Http,
    /// Those of every request, with any fixed `Authorization`.
    headers: HeaderMap,
    tokens: Option<Tokens>,
    pub signer: Option<Signer>,
}

/// The service and the region in a name such as `glue.eu-west-1.amazonaws.com`.
pub(super) fn aws_service_of(url: &Url) -> Option<(&str, &str)> {
    let domains = [".amazonaws.com", ".amazonaws.com.cn", ".amazonaws.eu", ".api.aws"];
    let name = domains.iter().find_map(|domain| url.host_str()?.strip_suffix(domain))?;
    let (name, region) = name.trim_end_matches(".vpce").rsplit_once('.')?;
    let service = name.rsplit('.').next()?.trim_end_matches("-fips");
    ["glue", "s3tables", "execute-api"].contains(&service).then_some((service, region))
}

/// The values of the headers that may be secret, without a scheme such as `Bearer`.
pub(super) fn secrets_in(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let secret = headers.values().filter(|value| value.is_sensitive());
    secret.filter_map(|value| value.to_str().ok()?.rsplit(' ').next())
}

impl Client {
    pub(super) fn new(url: &Url, options: &Arc<RestOptions>) -> Result<Self> {
        let mut headers = HeaderMap::new();
        for name in [ACCEPT, CONTENT_TYPE] {
            headers.insert(name, HeaderValue::from_static("application/json"));
        }
        if options.uses_vended_credentials {
            let wish = HeaderValue::from_static("vended-credentials");
            headers.insert("x-iceberg-access-delegation", wish);
        }
        add_headers(&mut headers, &options.headers)?;
        if !url.username().is_empty() || url.password().is_some() {
            let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let pair = BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&pair)));
            let basic = header_value("catalog", &format!("Basic {pair}"))?;
            let problem = "give either a user in it, or an `Authorization` header";
            require(headers.insert(AUTHORIZATION, basic).is_none(), "catalog", problem)?;
        }

        let (named_service, named_region) = aws_service_of(url).unzip();
        let (mut tokens, mut signer) = (None, None);
        match &options.credentials {
            Some(credentials) if headers.contains_key(AUTHORIZATION) => {
                let problem = "give either it, or an `Authorization` header or a user in the URL";
                return Err(Error::setting(credentials.key(), problem));
            }
            Some(RestCredentials::Token(token)) => {
                let bearer = format!("Bearer {}", token.expose().trim());
                headers.insert(AUTHORIZATION, header_value("token", &bearer)?);
            }
            Some(RestCredentials::OAuth2(client)) => {
                tokens = Some(Tokens::new(client, url, &headers, options)?);
            }
            Some(RestCredentials::Aws(aws, service)) => {
                let service = service.as_deref().or(named_service).unwrap_or("execute-api");
                signer = Some(Signer::new(aws, service, named_region));
            }
            // These two take nothing but signed requests.
            None => {
                let service = named_service.filter(|name| ["glue", "s3tables"].contains(name));
                signer = service.map(|it| Signer::new(&AwsOptions::default(), it, named_region));
            }
        }
        Ok(Self { http: Http::new(url, options), headers, tokens, signer })
    }

    /// POSTs `body`, or GETs if there is none.
    pub(super) fn call<T: DeserializeOwned>(
        &self,
        url: &str,
        body: Option<&Value>,
    ) -> Result<T, Failure> {
        let body = body.map(|body| Bytes::from(body.to_string()));
        let reply = match self.send(url, body.clone()) {
            // The token may have been revoked, or have expired on its way.
            Err(Failure::Refused(Refusal { status: 401 | 419, .. })) if self.tokens.is_some() => {
                self.send(url, body)
            }
            sent => sent,
        }?;
        // The parser's own message could quote vended credentials.
        serde_json::from_slice(&reply.body).map_err(|_| self.unreadable())
    }

    pub(super) fn unreadable(&self) -> Failure {
        format!("{} does not answer as an Iceberg catalog does; {WRONG_URL}", self.http.server)
            .into()
    }

    fn send(&self, url: &str, body: Option<Bytes>) -> Result<Reply, Failure> {
        let mut headers = self.headers.clone();
        let token = self.tokens.as_ref().map(Tokens::current).transpose()?;
        if let Some(token) = &token {
            let bearer = header_value("the OAuth2 token", &format!("Bearer {}", token.expose()));
            headers.insert(AUTHORIZATION, bearer.map_err(|error| error.to_string())?);
        }
        let signer = self.signer.as_ref();
        let reply = self.http.send(Request { url, headers: headers.clone(), body, signer })?;
        if (200..300).contains(&reply.status) {
            return Ok(reply);
        }
        let secrets = Vec::from_iter(secrets_in(&headers));
        let mut refusal = Refusal::new(&self.http.server, reply, &secrets);
        // Some servers answer 403 to an expired token.
        if let (401 | 403 | 419, Some(tokens), Some(token)) = (refusal.status, &self.tokens, &token)
        {
            tokens.forget(token);
        }
        refusal.remedy = match (refusal.status, signer) {
            (401 | 403, Some(signer)) => {
                refusal.message = signer.explain_refusal(&refusal.message);
                ""
            }
            (401 | 403, _) if !headers.contains_key(AUTHORIZATION) => {
                "give `token`, `oauth2` or `aws`"
            }
            (401 | 419, _) if token.is_some() => "check `oauth2.scope` and `oauth2.audience`",
            (401 | 419, _) => "check the credentials, which may have expired",
            (400 | 403, _) if refusal.mentions("delegation") || refusal.mentions("vend") => {
                "allow that, or set `vended_credentials = false` and give keys in `s3`"
            }
            (403, _) => "check the credentials, and grant them this in the catalog",
            (404 | 405, _) if !refusal.is_absence() => WRONG_URL,
            (400, _) if refusal.mentions("warehouse") => "check `warehouse`",
            (400, _) if refusal.mentions("timestamp") => "check the clocks of the table's writers",
            _ => refusal.remedy,
        };
        Err(Failure::Refused(refusal))
    }
}
