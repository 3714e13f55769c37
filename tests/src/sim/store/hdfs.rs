//! A NameNode, whose names are durable at once, and DataNodes, whose blocks become durable later.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::time::Duration;

use super::{Mishap, Server};

#[derive(Default)]
pub(super) struct Hdfs {
    files: BTreeMap<String, File>,
    files_made: u64,
    data_nodes_back_in: Duration,
}

#[derive(Default)]
struct File {
    number: u64,
    bytes: Vec<u8>,
    /// `None` while its writer, alive or dead, holds the lease.
    finished_at: Option<Duration>,
    is_damaged: bool,
    failed_reading_back: bool,
}

impl File {
    fn is_served(&self, data_nodes_back_in: Duration) -> bool {
        self.bytes.is_empty() || (!self.is_damaged && data_nodes_back_in.is_zero())
    }
}

impl Hdfs {
    /// A lease follows a file through a rename, and ends with its removal.
    fn edit(&mut self, number: u64, change: impl FnOnce(&mut File)) -> io::Result<()> {
        let file = self.files.values_mut().find(|file| file.number == number);
        let file = file.ok_or_else(|| io::Error::other("the lease has ended"))?;
        change(file);
        file.is_damaged = !file.is_served(self.data_nodes_back_in);
        if file.is_damaged { Err(io::Error::other("the pipeline has failed")) } else { Ok(()) }
    }
}

impl Server for Hdfs {
    fn create(&mut self, path: &str) -> io::Result<u64> {
        if self.files.contains_key(path) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        self.files_made += 1;
        self.files.insert(path.into(), File { number: self.files_made, ..File::default() });
        Ok(self.files_made)
    }

    fn append(&mut self, file: u64, bytes: &[u8]) -> io::Result<()> {
        self.edit(file, |file| file.bytes.extend(bytes))
    }

    fn finish(&mut self, file: u64, now: Duration) -> io::Result<()> {
        self.edit(file, |file| file.finished_at = Some(now))
    }

    fn stage(&mut self, file: u64, now: Duration) -> io::Result<String> {
        self.finish(file, now).map(|()| String::new())
    }

    fn publish(&mut self, temporary: &str, _: &str, path: &str) -> io::Result<()> {
        if self.files.contains_key(temporary) && self.files.contains_key(path) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        let file = self.files.remove(temporary).ok_or(ErrorKind::NotFound)?;
        self.files.insert(path.into(), file);
        Ok(())
    }

    fn remove(&mut self, path: &str) {
        self.files.remove(path);
    }

    fn len(&self, path: &str) -> Option<u64> {
        self.files.get(path).map(|file| file.finished_at.map_or(0, |_| file.bytes.len() as u64))
    }

    fn read(&self, path: &str) -> io::Result<Option<Vec<u8>>> {
        let Some(file) = self.files.get(path) else { return Ok(None) };
        if !file.is_served(self.data_nodes_back_in) {
            return Err(io::Error::other("no DataNode serves its block"));
        }
        Ok(Some(file.bytes.clone()))
    }

    fn reads_back(&mut self, path: &str, is_verdict: bool) -> bool {
        let Some(file) = self.files.get_mut(path) else { return true };
        let is_served = file.is_served(self.data_nodes_back_in);
        if is_verdict {
            file.failed_reading_back = !is_served;
        }
        is_served
    }

    fn files(&self) -> Vec<(String, Option<&[u8]>)> {
        // An open file's bytes count too, so that it is reported as partial if its name is visible.
        let is_reliable = |file: &File| !file.is_damaged && !file.failed_reading_back;
        let files = self.files.iter();
        files
            .map(|(path, file)| (path.clone(), is_reliable(file).then(|| &file.bytes[..])))
            .collect()
    }

    fn apply_mishap(&mut self, mishap: Mishap, now: Duration) {
        match mishap {
            Mishap::DataNodesDown(time) => self.data_nodes_back_in = time,
            Mishap::DataNodePowerCut(reach) => {
                for file in self.files.values_mut().filter(|file| !file.bytes.is_empty()) {
                    file.is_damaged |= file.finished_at.is_none_or(|at| now - at <= reach);
                }
            }
            _ => {}
        }
    }

    fn pass_time(&mut self, by: Duration) {
        self.data_nodes_back_in = self.data_nodes_back_in.saturating_sub(by);
    }
}
