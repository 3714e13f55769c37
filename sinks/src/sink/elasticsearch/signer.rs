//! Signs requests for Amazon OpenSearch Service and OpenSearch Serverless, with SigV4.

use std::sync::Arc;

use bytes::Bytes;
use object_store::aws::AwsAuthorizer;
use object_store::client::HttpRequest;
use parking_lot::Mutex;
use reqwest::{Request, Url};

use super::AwsService;
use crate::AwsOptions;
use crate::net::aws;

pub(super) struct Signer {
    options: AwsOptions,
    pub service: AwsService,
    /// Looked up at the first request, so that checking a configuration needs no credentials.
    credentials: Mutex<Option<Arc<aws::AwsCredentials>>>,
}

/// The region and the service that a name such as `search-logs.eu-west-1.es.amazonaws.com` gives.
fn named_by(endpoint: &Url) -> Option<(&str, AwsService)> {
    let (name, _) = endpoint.host_str()?.rsplit_once(".amazonaws.com")?;
    let mut labels = name.rsplit('.');
    let label = labels.next()?;
    let (_, service) = AwsService::NAMED.into_iter().find(|(name, _)| *name == label)?;
    Some((labels.next()?, service))
}

impl Signer {
    pub(super) fn new(options: &AwsOptions, service: Option<AwsService>, endpoint: &Url) -> Self {
        let (named_region, named_service) = named_by(endpoint).unzip();
        let mut options = options.clone();
        options.region = options.region.or(named_region.map(Into::into));
        let service = service.or(named_service).unwrap_or(AwsService::Domain);
        Self { options, service, credentials: Mutex::default() }
    }

    fn credentials(&self) -> Result<Arc<aws::AwsCredentials>, String> {
        let mut known = self.credentials.lock();
        if let Some(credentials) = &*known {
            return Ok(credentials.clone());
        }
        let found =
            aws::AwsCredentials::new(&self.options, None).map_err(|error| error.to_string())?;
        Ok(known.insert(found.into()).clone())
    }

    /// Call it after a refusal. If AWS's shared files have changed, the next request rereads them.
    pub(super) fn forget_if_outdated(&self) {
        self.credentials.lock().take_if(|credentials| credentials.is_outdated());
    }

    /// Advice to append to the message of a refusal.
    pub(super) fn advice(&self) -> String {
        let advice = |credentials: &Arc<aws::AwsCredentials>| {
            format!(
                "; requests are signed for `{}` in {} with credentials from {}, so check those, the clock and the access policy",
                self.service.name(),
                credentials.region(),
                credentials.source(),
            )
        };
        self.credentials.lock().as_ref().map(advice).unwrap_or_default()
    }

    /// `body` is the request's, as it is sent. A signature expires, so each attempt needs its own.
    pub(super) async fn sign(&self, request: &mut Request, body: Bytes) -> Result<(), String> {
        let credentials = self.credentials()?;
        let keys = credentials.get().await.inspect_err(|_| self.forget_if_outdated())?;
        // The signature covers the query with `*` escaped. Sending it that way leaves no ambiguity.
        let query = request.url().query().map(|query| query.replace('*', "%2A"));
        request.url_mut().set_query(query.as_deref());

        let failed = |error: &dyn std::error::Error| format!("cannot sign the request: {error}");
        let mut copy = HttpRequest::new(body.into());
        *copy.method_mut() = request.method().clone();
        *copy.uri_mut() = request.url().as_str().parse().map_err(|error| failed(&error))?;
        *copy.headers_mut() = request.headers().clone();
        AwsAuthorizer::new(&keys, self.service.name(), credentials.region())
            .try_authorize(&mut copy, None)
            .map_err(|error| failed(&error))?;
        *request.headers_mut() = copy.into_parts().0.headers;
        for value in request.headers_mut().values_mut() {
            value.set_sensitive(true);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_name_gives_what_the_settings_leave_out() {
        let cases = [
            ("search-logs-a1.eu-west-1.es.amazonaws.com", Some("eu-west-1"), AwsService::Domain),
            ("vpc-logs.cn-north-1.es.amazonaws.com.cn", Some("cn-north-1"), AwsService::Domain),
            ("a1b2.us-east-2.aoss.amazonaws.com", Some("us-east-2"), AwsService::Serverless),
            ("front.eu-west-1.elb.amazonaws.com", None, AwsService::Domain),
            ("logs.aoss.example.com", None, AwsService::Domain),
        ];
        for (host, region, service) in cases {
            let url = Url::parse(&format!("https://{host}")).unwrap();
            let signer = Signer::new(&AwsOptions::default(), None, &url);
            assert_eq!((signer.options.region.as_deref(), signer.service), (region, service));

            let set = AwsOptions { region: Some("set".into()), ..AwsOptions::default() };
            let signer = Signer::new(&set, Some(AwsService::Serverless), &url);
            assert_eq!(
                (signer.options.region, signer.service),
                (set.region, AwsService::Serverless)
            );
        }
    }
}
