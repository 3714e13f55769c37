//! Signs requests to a service of AWS, with SigV4.

use std::sync::Arc;

use bytes::Bytes;
use object_store::aws::AwsAuthorizer;
use object_store::client::HttpRequest;
use parking_lot::Mutex;
use reqwest::Request;

use super::{AwsCredentials, AwsOptions};

pub(crate) struct Signer {
    pub options: AwsOptions,
    pub service: String,
    /// Looked up at the first request, so that checking a configuration needs no credentials.
    credentials: Mutex<Option<Arc<AwsCredentials>>>,
}

impl Signer {
    /// `named_region` is the one in the server's name. It applies unless `options` has a region.
    pub(crate) fn new(options: &AwsOptions, service: &str, named_region: Option<&str>) -> Self {
        let mut options = options.clone();
        options.region = options.region.or(named_region.map(Into::into));
        Self { options, service: service.into(), credentials: Mutex::default() }
    }

    fn credentials(&self) -> Result<Arc<AwsCredentials>, String> {
        let mut known = self.credentials.lock();
        if let Some(credentials) = &*known {
            return Ok(credentials.clone());
        }
        let found = AwsCredentials::new(&self.options, None).map_err(|error| error.to_string())?;
        Ok(known.insert(found.into()).clone())
    }

    fn forget_if_outdated(&self) {
        self.credentials.lock().take_if(|credentials| credentials.is_outdated());
    }

    /// The `reason` of a refusal as it may be shown, with advice. If AWS's shared files have changed,
    /// the next request rereads them.
    pub(crate) fn explain_refusal(&self, reason: &str) -> String {
        // An error about a signature quotes the request, including its session token.
        let shown = reason.split("x-amz-security-token").next().unwrap_or_default();
        let advice = |credentials: &Arc<AwsCredentials>| {
            format!(
                "; requests are signed for `{}` in {} with credentials from {}, so check those, the clock and the access policy",
                self.service,
                credentials.region(),
                credentials.source(),
            )
        };
        let advice = self.credentials.lock().as_ref().map(advice).unwrap_or_default();
        self.forget_if_outdated();
        format!("{}{advice}", shown.trim_end_matches('.'))
    }

    /// `body` is the request's, as it is sent. A signature expires, so each attempt needs its own.
    pub(crate) async fn sign(&self, request: &mut Request, body: Bytes) -> Result<(), String> {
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
        AwsAuthorizer::new(&keys, &self.service, credentials.region())
            .try_authorize(&mut copy, None)
            .map_err(|error| failed(&error))?;
        *request.headers_mut() = copy.into_parts().0.headers;
        for value in request.headers_mut().values_mut() {
            value.set_sensitive(true);
        }
        Ok(())
    }
}
