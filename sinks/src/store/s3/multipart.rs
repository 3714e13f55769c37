//! A bucket's multipart uploads, from their start to their completion or abortion.
//!
//! A crash can fall between the start of an upload and any record of its id. Its key was recorded
//! before, so abandoned uploads are found by listing that key.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, ErrorKind};
use std::sync::Once;
use std::time::Duration;
use std::{fmt, thread};

use bytes::Bytes;
use object_store::PutMultipartOptions;
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path as Key;
use parking_lot::Mutex;
use serde::Deserialize;

use super::bucket::{Bucket, CallPolicy, WRITE};
use super::client::{S3Client, is_directory_bucket};
use crate::store::if_present;

const LIST_PERMISSION: &str = "s3:ListBucketMultipartUploads";
/// The time that a server gets, once it answers again, to process the requests in its queue.
const CATCH_UP: Duration = Duration::from_secs(1);
/// A completion gets one `call_timeout` for this many parts, since some servers copy them.
const PARTS_COMPLETED_PER_TIMEOUT: usize = 64;

/// All that completing an upload takes. As text, it is the id and then each ETag, a line each.
pub(super) struct UploadReceipt {
    pub upload_id: String,
    pub parts: Vec<PartId>,
}

impl UploadReceipt {
    pub(super) fn parse(text: &str) -> Self {
        let mut lines = text.lines().map(String::from);
        let upload_id = lines.next().unwrap_or_default();
        Self { upload_id, parts: lines.map(|content_id| PartId { content_id }).collect() }
    }
}

impl fmt::Display for UploadReceipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.upload_id)?;
        self.parts.iter().try_for_each(|part| write!(f, "\n{}", part.content_id))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct UploadsPage {
    is_truncated: bool,
    #[serde(default)]
    next_key_marker: String,
    #[serde(default)]
    next_upload_id_marker: String,
    #[serde(default)]
    upload: Vec<ListedUpload>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ListedUpload {
    key: String,
    upload_id: String,
}

#[derive(Debug)]
pub(super) struct Uploads {
    bucket: Bucket,
    /// The ids of this process's unfinished uploads, in case listing uploads is forbidden.
    known: Mutex<HashMap<Key, String>>,
    /// Whether the server may yet start an upload that we gave up waiting for.
    may_start_late: Mutex<bool>,
    denial_warning: Once,
}

impl Uploads {
    pub(super) fn new(bucket: Bucket) -> Self {
        Self {
            bucket,
            known: Mutex::default(),
            may_start_late: false.into(),
            denial_warning: Once::new(),
        }
    }

    pub(super) fn bucket(&self) -> &Bucket {
        &self.bucket
    }

    pub(super) fn remember(&self, key: &Key, upload_id: &str) {
        self.known.lock().insert(key.clone(), upload_id.into());
    }

    pub(super) fn start(&self, key: &Key) -> io::Result<UploadReceipt> {
        // A retry after a lost reply would start a second upload, and nobody would abort the first.
        let started = self.bucket.call(WRITE.once(), async |client| {
            let attributes = client.attributes.clone();
            let options = PutMultipartOptions { attributes, ..Default::default() };
            client.s3.create_multipart_opts(key, options).await
        });
        let upload_id = started.inspect_err(|error| {
            *self.may_start_late.lock() |= error.kind() == ErrorKind::TimedOut;
        })?;
        self.remember(key, &upload_id);
        Ok(UploadReceipt { upload_id, parts: Vec::new() })
    }

    pub(super) fn add_part(
        &self,
        key: &Key,
        to: &mut UploadReceipt,
        bytes: Bytes,
    ) -> io::Result<()> {
        let part = self.bucket.call(WRITE.sending(&bytes), async |client| {
            client.s3.put_part(key, &to.upload_id, to.parts.len(), bytes.clone().into()).await
        })?;
        to.parts.push(part);
        Ok(())
    }

    /// `NotFound` says that the upload was completed, aborted or has expired.
    pub(super) fn complete(&self, key: &Key, receipt: &UploadReceipt) -> io::Result<()> {
        let UploadReceipt { upload_id, parts } = receipt;
        let call = WRITE.once().lasting(parts.len().div_ceil(PARTS_COMPLETED_PER_TIMEOUT));
        let completed = self.bucket.call(call, async |client| {
            client.s3.complete_multipart(key, upload_id, parts.clone()).await.map(drop)
        });
        if completed.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::NotFound) {
            self.known.lock().remove(key);
        }
        completed
    }

    pub(super) fn exists(&self, key: &Key) -> io::Result<bool> {
        let Some(listed) = self.list_if_allowed(key)? else {
            return Ok(self.known.lock().contains_key(key));
        };
        if listed.is_empty() {
            self.known.lock().remove(key);
        }
        Ok(!listed.is_empty())
    }

    pub(super) fn abort_all(&self, key: &Key) -> io::Result<()> {
        self.await_late_starts(key)?;
        let mut ids = self.list_if_allowed(key)?.unwrap_or_default();
        ids.extend(self.known.lock().get(key).cloned());
        for id in &ids {
            let call = CallPolicy::needing("s3:AbortMultipartUpload");
            let abort = async |to: &S3Client| to.without_encryption.abort_multipart(key, id).await;
            if_present(self.bucket.call(call, abort))?;
        }
        self.known.lock().remove(key);
        Ok(())
    }

    /// After a start has timed out, lets the server catch up. A server that was frozen could otherwise
    /// answer the listing first, and start the upload afterwards.
    fn await_late_starts(&self, key: &Key) -> io::Result<()> {
        let mut may_start_late = self.may_start_late.lock();
        if *may_start_late {
            self.bucket.probe(key)?;
            thread::sleep(CATCH_UP);
            *may_start_late = false;
        }
        Ok(())
    }

    fn list_if_allowed(&self, key: &Key) -> io::Result<Option<BTreeSet<String>>> {
        use ErrorKind::{InvalidData, PermissionDenied, Unsupported};
        match self.list(key) {
            Err(error) if matches!(error.kind(), PermissionDenied | Unsupported | InvalidData) => {
                // If the probe fails too, the cause is not a missing permission to list uploads.
                self.bucket.probe(key)?;
                self.denial_warning.call_once(|| {
                    tracing::warn!(
                        "cannot list the unfinished uploads of s3://{}, so a crash can leave some \
                         behind until a lifecycle rule aborts them: {error}",
                        self.bucket.name()
                    );
                });
                Ok(None)
            }
            listed => listed.map(Some),
        }
    }

    /// The ids of the uploads of exactly this key. object_store has no such call.
    fn list(&self, key: &Key) -> io::Result<BTreeSet<String>> {
        let mut prefix = key.as_ref();
        // A directory bucket lists only whole folders.
        if is_directory_bucket(self.bucket.name()) {
            prefix = &prefix[..prefix.rfind('/').map_or(0, |slash| slash + 1)];
        }
        let (mut ids, mut markers) = (BTreeSet::new(), Vec::new());
        loop {
            let query = [("uploads", String::new()), ("prefix", prefix.into())];
            let query = [&query[..], &markers].concat();
            let call = CallPolicy::needing(LIST_PERMISSION);
            let page: UploadsPage =
                self.bucket.call(call, async |client| client.get(&query).await)?;
            let ours = page.upload.into_iter().filter(|upload| upload.key == key.as_ref());
            ids.extend(ours.map(|upload| upload.upload_id));
            let mut next = vec![
                ("key-marker", page.next_key_marker),
                ("upload-id-marker", page.next_upload_id_marker),
            ];
            next.retain(|(_, marker)| !marker.is_empty());
            if !page.is_truncated || next.is_empty() || next == markers {
                return Ok(ids);
            }
            markers = next;
        }
    }
}
