//! The calls to one bucket: each has a deadline, and each failure is explained.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_lite::StreamExt;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path as Key;
use object_store::{
    Error, GetOptions, ListResult, ObjectStore, ObjectStoreExt, PutMode, PutOptions,
};
use parking_lot::Mutex;

use super::client::{Client, Connector};
use super::failure::Failure;
use crate::net::remote::{Deadline, REST, Reactor};
use crate::store::S3Options;

/// Enough to ride out a stray error. After that the sink retries, with backoff.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(400)];

/// How a request is made.
#[derive(Clone, Copy)]
pub(super) struct Call {
    permission: &'static str,
    timeouts: u32,
    is_repeatable: bool,
}

impl Call {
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

    /// A slow uplink must not look like a dead one.
    pub(super) fn sending(self, bytes: &Bytes) -> Self {
        self.lasting(bytes.len().div_ceil(1 << 20))
    }
}

pub(super) const WRITE: Call =
    Call::needing("s3:PutObject (and on a KMS key, kms:GenerateDataKey and kms:Decrypt)");
const READ: Call = Call::needing("s3:GetObject (and on a KMS key, kms:Decrypt)");
/// Without the second, S3 refuses to say that an object is missing.
const LOOK: Call = Call::needing("s3:GetObject and s3:ListBucket");
const LIST: Call = Call::needing("s3:ListBucket");

#[derive(Debug)]
enum Health {
    Unknown,
    Well,
    /// Calls fail at once for a moment, or each of a thousand files would wait for its own failure.
    Down {
        since: Instant,
        problem: String,
    },
}

#[derive(Debug)]
pub(super) struct Bucket {
    connector: Connector,
    deadline: Deadline,
    health: Mutex<Health>,
    reactor: Reactor,
}

pub(super) fn prefix_of(folder: &Key) -> String {
    if folder.as_ref().is_empty() { String::new() } else { format!("{folder}/") }
}

impl Bucket {
    pub(super) fn new(name: &str, options: Arc<S3Options>) -> io::Result<Self> {
        Ok(Self {
            deadline: Deadline::new(options.call_timeout),
            connector: Connector::new(name, options)?,
            health: Mutex::new(Health::Unknown),
            reactor: Reactor::new("logweir-s3")?,
        })
    }

    pub(super) fn name(&self) -> &str {
        self.connector.bucket()
    }

    pub(super) fn client(&self) -> io::Result<Arc<Client>> {
        self.connector.client()
    }

    pub(super) fn call<T, E: Into<Failure>>(
        &self,
        call: Call,
        request: impl AsyncFn(&Client) -> Result<T, E>,
    ) -> io::Result<T> {
        if let Health::Down { since, problem } = &*self.health.lock()
            && since.elapsed() < REST
        {
            return Err(io::Error::other(problem.clone()));
        }
        let client = self.client()?;
        let mut pauses = RETRY_PAUSES.iter().filter(|_| call.is_repeatable);
        let answer = self.wait(call, &client, async {
            // First, so that their failure is not blamed on S3.
            client.credentials.get().await.map_err(Failure::NoCredentials)?;
            loop {
                let result = request(&client).await.map_err(Into::into);
                match (&result, pauses.next()) {
                    (Err(failure), Some(pause)) if failure.may_pass() => {
                        tokio::time::sleep(*pause).await;
                    }
                    (Err(failure), _) if client.sends_checksums && failure.is_about_checksums() => {
                        return Ok(None);
                    }
                    _ => return result.map(Some),
                }
            }
        })?;
        answer.map(Ok).unwrap_or_else(|| {
            self.connector.drop_checksums();
            self.call(call, request)
        })
    }

    fn wait<T>(
        &self,
        call: Call,
        client: &Client,
        answer: impl Future<Output = Result<T, Failure>>,
    ) -> io::Result<T> {
        let answer = self.deadline.long_call(call.timeouts, &self.reactor, answer);
        answer.inspect_err(|_| *self.health.lock() = Health::Unknown)?.map_err(|failure| {
            let error = failure.explain(client, call.permission);
            let is_down = failure.is_outage() || (call.is_repeatable && failure.may_pass());
            *self.health.lock() = match is_down {
                true => Health::Down { since: Instant::now(), problem: error.to_string() },
                false => Health::Unknown,
            };
            error
        })
    }

    /// Asks only at first and after a failure.
    pub(super) fn reach(&self, key: &Key) -> io::Result<()> {
        if !matches!(*self.health.lock(), Health::Well) {
            self.probe(key)?;
            *self.health.lock() = Health::Well;
        }
        Ok(())
    }

    /// Fails unless the endpoint, the credentials and the bucket are right. It stays below `key`,
    /// since a policy may allow no more.
    pub(super) fn probe(&self, key: &Key) -> io::Result<()> {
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
        self.call(LOOK, async |client| match client.s3.head(key).await {
            Err(Error::NotFound { .. }) => Ok(None),
            found => found.map(|object| Some(object.size)),
        })
    }

    /// An object's length, or `None` if the bucket is there and the object is not.
    pub(super) fn len(&self, key: &Key) -> io::Result<Option<u64>> {
        self.head(key)?.map_or_else(|| self.probe(key).map(|()| None), |len| Ok(Some(len)))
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
        let object = self.call(LOOK, async |client| client.s3.head(key).await).ok();
        self.call(Call::needing("s3:DeleteObject"), async |client| client.s3.delete(key).await)?;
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
