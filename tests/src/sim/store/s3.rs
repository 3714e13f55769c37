//! A bucket. `FOLDER/.NAME.tmp` stands for the unfinished multipart uploads of `FOLDER/NAME`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::time::Duration;

use super::{Mishap, Server};

#[derive(Default)]
pub(super) struct S3 {
    objects: BTreeMap<String, Vec<u8>>,
    /// By upload id: the path that was created, and the bytes so far.
    uploads: BTreeMap<u64, (String, Vec<u8>)>,
    uploads_made: u64,
    /// The ids of uploads that can never be completed.
    spoiled: BTreeSet<u64>,
}

fn is_temporary(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.starts_with('.') && name.ends_with(".tmp"))
}

impl S3 {
    fn upload(&mut self, id: u64) -> io::Result<&mut Vec<u8>> {
        let upload = self.uploads.get_mut(&id).map(|(_, bytes)| bytes);
        upload.ok_or_else(|| io::Error::other("there is no such upload"))
    }

    /// Any other file is sent in one request as it finishes, so until then the bucket has nothing.
    fn multipart_uploads(&self) -> impl Iterator<Item = &String> {
        self.uploads.values().map(|(path, _)| path).filter(|path| is_temporary(path))
    }
}

impl Server for S3 {
    fn create(&mut self, path: &str) -> io::Result<u64> {
        self.uploads_made += 1;
        self.uploads.insert(self.uploads_made, (path.into(), Vec::new()));
        Ok(self.uploads_made)
    }

    fn append(&mut self, id: u64, bytes: &[u8]) -> io::Result<()> {
        self.upload(id).map(|upload| upload.extend(bytes))
    }

    fn finish(&mut self, id: u64, _: Duration) -> io::Result<()> {
        self.upload(id)?;
        self.objects.extend(self.uploads.remove(&id));
        Ok(())
    }

    fn stage(&mut self, id: u64, _: Duration) -> io::Result<String> {
        self.upload(id).map(|_| id.to_string())
    }

    fn publish(&mut self, _: &str, receipt: &str, path: &str) -> io::Result<()> {
        let id = receipt.parse().map_err(io::Error::other)?;
        if self.spoiled.contains(&id) && self.uploads.contains_key(&id) {
            return Err(io::Error::new(ErrorKind::InvalidData, "a part is missing"));
        }
        let (_, bytes) = self.uploads.remove(&id).ok_or(ErrorKind::NotFound)?;
        self.objects.insert(path.into(), bytes);
        Ok(())
    }

    fn put_new(&mut self, path: &str, bytes: Vec<u8>) -> io::Result<()> {
        if self.objects.contains_key(path) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        self.objects.insert(path.into(), bytes);
        Ok(())
    }

    fn remove(&mut self, path: &str) {
        self.uploads.retain(|_, (created, _)| created != path);
        self.objects.remove(path);
    }

    fn len(&self, path: &str) -> Option<u64> {
        let unfinished = || self.multipart_uploads().any(|created| created == path).then_some(0);
        self.objects.get(path).map(|bytes| bytes.len() as u64).or_else(unfinished)
    }

    fn read(&self, path: &str) -> io::Result<Option<Vec<u8>>> {
        Ok(self.objects.get(path).cloned())
    }

    fn reads_back(&mut self, _: &str, _: bool) -> bool {
        true
    }

    fn files(&self) -> Vec<(String, Option<&[u8]>)> {
        let objects = self.objects.iter().map(|(path, bytes)| (path.clone(), Some(&bytes[..])));
        objects.chain(self.multipart_uploads().map(|path| (path.clone(), None))).collect()
    }

    fn apply_mishap(&mut self, mishap: Mishap, _: Duration) {
        match mishap {
            Mishap::UploadsExpire => self.uploads.clear(),
            Mishap::PartsAreLost => self.spoiled.extend(self.uploads.keys()),
            _ => {}
        }
    }
}
