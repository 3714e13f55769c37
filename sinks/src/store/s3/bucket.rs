//! The calls to one bucket: each has a deadline, and each failure is explained.

use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use futures_lite::StreamExt;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path as Key;
use object_store::{
    Error, GetOptions, ListResult, ObjectStore, ObjectStoreExt, PutMode, PutOptions,
};

use super::client::{Connector, S3Client, is_table_bucket};
use super::failure::S3Failure;
use crate::net::remote::{CircuitBreaker, Deadline, FAIL_FAST_TIME, Reactor};
use crate::store::S3Options;

/// The pauses before retries of a transient failure. After the last, the sink retries, with backoff.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(400)];

/// The permission that a request needs, its deadline, and whether it may be retried.
#[derive(Clone, Copy)]
pub(super) struct CallPolicy {
    permission: &'static str,
    timeouts: u32,
    is_repeatable: bool,
}

impl CallPolicy {
    pub(super) const fn needing(permission: &'static str) -> Self {
        Self { permission, timeouts: 1, is_repeatable: true }
    }

    pub(super) fn once(self) -> Self {
        Self { is_repeatable: false, ..self }
    }

    /// Allows this many times the `call_timeout`.
    pub(super) fn lasting(self, timeouts: usize) -> Self {
        Self { timeouts: timeouts.max(1).try_into().unwrap_or(u32::MAX), ..self }
    }

    /// Allows one `call_timeout` for each MiB, so that a slow network does not look like an outage.
    pub(super) fn sending(self, bytes: &Bytes) -> Self {
        self.lasting(bytes.len().div_ceil(1 << 20))
    }
}

pub(super) const WRITE: CallPolicy =
    CallPolicy::needing("s3:PutObject (and on a KMS key, kms:GenerateDataKey and kms:Decrypt)");
const READ: CallPolicy = CallPolicy::needing("s3:GetObject (and on a KMS key, kms:Decrypt)");
/// Without `s3:ListBucket`, S3 refuses to say that an object is missing.
const HEAD: CallPolicy = CallPolicy::needing("s3:GetObject and s3:ListBucket");
const LIST: CallPolicy = CallPolicy::needing("s3:ListBucket");

#[derive(Debug)]
pub(super) struct Bucket {
    connector: Connector,
    deadline: Deadline,
    breaker: CircuitBreaker,
    is_reached: AtomicBool,
    reactor: Arc<Reactor>,
}

pub(super) fn prefix_of(folder: &Key) -> String {
    if folder.as_ref().is_empty() { String::new() } else { format!("{folder}/") }
}

impl Bucket {
    pub(super) fn new(
        name: &str,
        options: Arc<S3Options>,
        reactor: Arc<Reactor>,
    ) -> io::Result<Self> {
        Ok(Self {
            deadline: Deadline::new(options.call_timeout),
            connector: Connector::new(name, options)?,
            breaker: CircuitBreaker::new(FAIL_FAST_TIME),
            is_reached: false.into(),
            reactor,
        })
    }

    pub(super) fn name(&self) -> &str {
        self.connector.bucket()
    }

    pub(super) fn client(&self) -> io::Result<Arc<S3Client>> {
        self.connector.client()
    }

    pub(super) fn call<T, E: Into<S3Failure>>(
        &self,
        call: CallPolicy,
        request: impl AsyncFn(&S3Client) -> Result<T, E>,
    ) -> io::Result<T> {
        self.breaker.check()?;
        let client = self.client()?;
        let mut pauses = RETRY_PAUSES.iter().filter(|_| call.is_repeatable);
        let answer = self.wait(call, &client, async {
            // Get the credentials first, so that a failure to get them is not blamed on S3.
            client.credentials.get().await.map_err(S3Failure::NoCredentials)?;
            loop {
                let result = request(&client).await.map_err(Into::into);
                match (&result, pauses.next()) {
                    (Err(failure), Some(pause)) if failure.is_transient() => {
                        tokio::time::sleep(*pause).await;
                    }
                    (Err(failure), _) if client.sends_checksums && failure.is_about_checksums() => {
                        return Ok(None);
                    }
                    _ => return result.map(Some),
                }
            }
        })?;
        if let Some(answer) = answer {
            return Ok(answer);
        }
        self.connector.drop_checksums();
        self.call(call, request)
    }

    fn wait<T>(
        &self,
        call: CallPolicy,
        client: &S3Client,
        answer: impl Future<Output = Result<T, S3Failure>>,
    ) -> io::Result<T> {
        let error = match self.deadline.call(call.timeouts, &self.reactor, answer) {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(failure)) => {
                let error = failure.explain(client, call.permission);
                // A transient failure that outlasted its retries counts as an outage too.
                if failure.is_outage() || (call.is_repeatable && failure.is_transient()) {
                    self.breaker.trip(ErrorKind::Other, error.to_string());
                }
                error
            }
            Err(error) => error,
        };
        self.is_reached.store(false, Relaxed);
        Err(error)
    }

    /// Probes the bucket, unless a probe has worked since the last failure.
    pub(super) fn reach(&self, key: &Key) -> io::Result<()> {
        if !self.is_reached.load(Relaxed) {
            self.probe(key)?;
            self.is_reached.store(true, Relaxed);
        }
        Ok(())
    }

    /// Fails unless the endpoint, the credentials and the bucket are right. It lists only under `key`,
    /// since a policy may forbid the rest of the bucket.
    pub(super) fn probe(&self, key: &Key) -> io::Result<()> {
        if is_table_bucket(self.name()) {
            return self.head(&format!("{}_SUCCESS", prefix_of(key)).into()).map(drop);
        }
        let options = PaginatedListOptions { max_keys: Some(1), ..Default::default() };
        self.list_page(key, options).map(drop)
    }

    /// Gives `visit` each page of what lies in `folder`, at any depth unless there is a delimiter.
    pub(super) fn list(
        &self,
        folder: &Key,
        delimiter: Option<&'static str>,
        mut visit: impl FnMut(ListResult),
    ) -> io::Result<()> {
        let mut options =
            PaginatedListOptions { delimiter: delimiter.map(Into::into), ..Default::default() };
        loop {
            let (page, next) = self.list_page(folder, options.clone())?;
            visit(page);
            options.page_token = next.filter(|token| !token.is_empty());
            if options.page_token.is_none() {
                return Ok(());
            }
        }
    }

    fn list_page(
        &self,
        folder: &Key,
        options: PaginatedListOptions,
    ) -> io::Result<(ListResult, Option<String>)> {
        let prefix = prefix_of(folder);
        let page = self.call(LIST, async |client| {
            client.s3.list_paginated(Some(&prefix), options.clone()).await
        })?;
        Ok((page.result, page.page_token))
    }

    /// An object's length. `None` may also mean that the bucket is missing.
    pub(super) fn head(&self, key: &Key) -> io::Result<Option<u64>> {
        self.call(HEAD, async |client| match client.s3.head(key).await {
            Err(Error::NotFound { .. }) => Ok(None),
            found => found.map(|object| Some(object.size)),
        })
    }

    /// An object's length, or `None` if the bucket is there and the object is not.
    pub(super) fn len(&self, key: &Key) -> io::Result<Option<u64>> {
        let len = self.head(key)?;
        if len.is_none() {
            self.probe(key)?;
        }
        Ok(len)
    }

    /// The deadline is for each piece that arrives, so an object may be of any size.
    pub(super) fn copy(
        &self,
        key: &Key,
        range: Option<Range<u64>>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let options = GetOptions { range: range.map(Into::into), ..Default::default() };
        let object = self.call(READ, async |client| client.s3.get_opts(key, options.clone()).await);
        let (mut pieces, client) = (object?.into_stream(), self.client()?);
        while let Some(piece) = self.wait(READ, &client, async { Ok(pieces.try_next().await?) })? {
            out.write_all(&piece)?;
        }
        Ok(())
    }

    /// For markers and schemas. They get the default storage class, so that they can always be read.
    pub(super) fn put(&self, key: &Key, bytes: Bytes, mode: PutMode) -> io::Result<()> {
        self.call(WRITE.sending(&bytes), async |client| {
            let options = PutOptions::from(mode.clone());
            client.s3.put_opts(key, bytes.clone().into(), options).await.map(drop)
        })
    }

    pub(super) fn delete(&self, key: &Key) -> io::Result<()> {
        let object = self.call(HEAD, async |client| client.s3.head(key).await).ok();
        self.call(CallPolicy::needing("s3:DeleteObject"), async |client| {
            client.s3.delete(key).await
        })?;
        if object.and_then(|object| object.version).is_some_and(|version| version != "null") {
            tracing::warn!(
                "the bucket keeps versions, so one of s3://{}/{key} stays behind a delete marker, \
                 where no query reads it; a lifecycle rule can expire it once no lock holds it",
                self.name()
            );
        }
        Ok(())
    }
}
