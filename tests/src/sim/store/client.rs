//! The [`Store`] calls of one process to a simulated store.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use logweir::sinks::store::{HdfsOptions, Store, Upload};
use logweir_wal::sim::Call;
use parking_lot::Mutex;

use super::{Flaw, Server, SimNetwork, SimStore, StoreKind};
use crate::sim::SimDisk;

#[derive(Debug, Clone)]
pub(super) struct Client {
    pub store: SimStore,
    pub process: SimDisk,
    pub flaw: Option<Flaw>,
    /// The path that this process has just failed to read, until its next call.
    pub failed_read: Arc<Mutex<Option<String>>>,
}

impl Client {
    fn call<T>(
        &self,
        call: Call,
        path: &str,
        act: impl FnOnce(&mut SimNetwork) -> io::Result<T>,
    ) -> io::Result<T> {
        *self.failed_read.lock() = None;
        let answer = |site: &mut SimNetwork| site.admit_call().and_then(|()| act(site));
        self.process.call_out(call, path, || self.store.with_site(answer))
    }

    /// A request that has timed out can still be on its way, behind later ones.
    fn call_maybe_late(
        &self,
        call: Call,
        path: &str,
        act: impl FnOnce(&mut dyn Server) -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        self.call(call, path, |site| {
            let Some(delay) = site.delays.pop_front() else { return act(&mut *site.server) };
            site.in_flight.push((site.now + delay, Box::new(|server| drop(act(server)))));
            Err(ErrorKind::TimedOut.into())
        })
    }
}

impl Store for Client {
    fn holds(&self, path: &str) -> bool {
        path.starts_with(self.store.kind.root())
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn Upload>> {
        let file = self.call(Call::Create, path, |site| site.server.create(path))?;
        Ok(Box::new(Writer { client: self.clone(), path: path.into(), file }))
    }

    fn len(&self, path: &str) -> io::Result<Option<u64>> {
        self.call(Call::Len, path, |site| Ok(site.server.len(path)))
    }

    fn list(&self, folder: &str) -> io::Result<Option<Vec<String>>> {
        self.call(Call::List, folder, |site| {
            let name_in_folder = |(path, _): (String, _)| {
                let below = path.strip_prefix(folder)?.strip_prefix('/')?;
                below.split('/').next().map(String::from)
            };
            let files = site.server.files();
            let names: BTreeSet<_> = files.into_iter().filter_map(name_in_folder).collect();
            Ok((!names.is_empty()).then(|| names.into_iter().rev().collect()))
        })
    }

    fn read_tail(&self, path: &str, bytes: usize) -> io::Result<Option<Vec<u8>>> {
        let file = self.call(Call::Read, path, |site| site.server.read(path));
        if file.is_err() {
            *self.failed_read.lock() = Some(path.into());
        }
        Ok(file?.map(|file| file[file.len().saturating_sub(bytes)..].into()))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.publish(from, "", to)
    }

    fn publish(&self, temporary: &str, receipt: &str, path: &str) -> io::Result<()> {
        let [from, receipt, to] = [temporary, receipt, path].map(String::from);
        self.call_maybe_late(Call::Rename, path, move |server| server.publish(&from, &receipt, &to))
    }

    fn put_new(&self, temporary: &str, path: &str, bytes: &[u8]) -> io::Result<()> {
        if self.store.kind == StoreKind::S3 {
            let (to, bytes) = (path.to_owned(), bytes.to_vec());
            return self.call_maybe_late(Call::Create, path, move |it| it.put_new(&to, bytes));
        }
        let mut file = self.create(temporary)?;
        file.append(bytes)?;
        self.publish(temporary, &file.stage()?, path)
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        let owned = path.to_owned();
        self.call_maybe_late(Call::Remove, path, move |server| {
            server.remove(&owned);
            Ok(())
        })
    }

    fn sync_folder(&self, _: &str) -> io::Result<()> {
        Ok(())
    }

    fn sync_ancestors(&self, _: &str, _: &mut HashSet<String>) -> io::Result<()> {
        Ok(())
    }

    fn settling_time(&self) -> Duration {
        match (self.store.kind, self.flaw) {
            (StoreKind::S3, _) | (_, Some(Flaw::NoSettling)) => Duration::ZERO,
            (StoreKind::Hdfs, _) => HdfsOptions::default().settling_time,
        }
    }

    fn reads_back(&self, path: &str) -> io::Result<bool> {
        let is_blind = self.flaw == Some(Flaw::NoReadBack);
        // Right after a failed read, the sink only wants to know the cause, and removes nothing.
        let is_verdict = self.failed_read.lock().as_deref() != Some(path);
        self.call(Call::Open, path, |site| Ok(is_blind || site.server.reads_back(path, is_verdict)))
    }
}

struct Writer {
    client: Client,
    path: String,
    file: u64,
}

impl Upload for Writer {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.client.call(Call::Write, &self.path, |site| site.server.append(self.file, bytes))
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        self.client.call(Call::Sync, &self.path, |site| site.server.finish(self.file, site.now))
    }

    fn stage(self: Box<Self>) -> io::Result<String> {
        self.client.call(Call::Sync, &self.path, |site| site.server.stage(self.file, site.now))
    }
}
