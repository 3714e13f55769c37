//! Puts dead letters back into the log, for their own sink only, exactly once.
//!
//! A request is a file in the log's folder that names the files to replay, so the command works
//! the same whether or not an agent holds the log. Each file's progress commits with its events.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use logweir_sinks::dead_letters::{self, Letter, LetterReader};
use logweir_sinks::internal::ONLY_FOR_HEADER;
use logweir_wal::{Channel, Disk, Error as LogError, Transaction};
use serde::{Deserialize, Serialize};

use crate::error::Context;
use crate::status::words::counted;
use crate::{Error, Result};

const REQUEST: &str = "replay-request";
const VERSION: u32 = 1;
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A transaction of this size fits even the smallest log.
const TRANSACTION_BYTES: usize = 16 << 10;

#[derive(Serialize, Deserialize)]
struct ReplayRequest {
    version: u32,
    /// Sinks, each with the name of one of its files.
    files: Vec<(String, String)>,
}

/// Asks the pipeline that runs the log in `log_dir`, now or later, to replay these files.
pub(super) fn request(
    disk: &(dyn Disk + 'static),
    log_dir: &Path,
    files: Vec<(String, String)>,
) -> Result<()> {
    let (path, temporary) = (log_dir.join(REQUEST), log_dir.join(format!("{REQUEST}.new")));
    let json = serde_json::to_vec(&ReplayRequest { version: VERSION, files })
        .expect("a request is plain data");
    // It need not be durable: a lost request leaves the dead letters where they are.
    let write = || {
        disk.remove_if_present(&temporary)?;
        disk.create(&temporary)?.write_at(0, &json)?;
        disk.remove_if_present(&path)?;
        disk.rename(&temporary, &path)
    };
    write().or_io("write", &path)
}

pub(super) fn is_requested(disk: &dyn Disk, log_dir: &Path) -> bool {
    disk.len(&log_dir.join(REQUEST)).is_ok()
}

pub(crate) fn open_letters(file: &Path) -> io::Result<LetterReader<BufReader<File>>> {
    Ok(LetterReader::new(BufReader::with_capacity(64 << 10, File::open(file)?)))
}

/// Fails if a line is not a dead letter. A file that is gone counts as empty.
pub(crate) fn count_letters(file: &Path) -> Result<u64> {
    let mut reader = match open_letters(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(0),
        reader => reader.or_io("read", file)?,
    };
    let mut count = 0;
    while reader.next_start().or_io("read", file)?.is_some() {
        count += 1;
    }
    Ok(count)
}

/// Carries out one channel's requests, without end. The future is safe to drop: each commit carries
/// its progress, so the next start resumes after it.
pub(super) async fn serve_requests(channel: Channel) {
    loop {
        if let Err(error) = serve_request(&channel).await {
            tracing::error!("cannot replay dead letters: {error}");
            let _ = channel.disk().remove(&channel.dir().join(REQUEST));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

async fn serve_request(channel: &Channel) -> Result<()> {
    let (disk, path) = (channel.disk(), channel.dir().join(REQUEST));
    let json = match disk.read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        json => json.or_io("read", &path)?,
    };
    let request = serde_json::from_slice(&json)
        .ok()
        .filter(|request: &ReplayRequest| request.version == VERSION);
    let request = request
        .ok_or_else(|| Error::Damaged(format!("{} cannot be read; ask again", path.display())))?;
    for (sink, name) in &request.files {
        let file = dead_letters::folder(channel.dir(), sink).join(name);
        if dead_letters::is_file_name(name)
            && channel.status().consumers.contains_key(sink)
            && disk.len(&file).is_ok()
        {
            replay_file(channel, sink, name, file).await?;
        }
    }
    // A newer request may have replaced the file meanwhile.
    if disk.read(&path).is_ok_and(|now| now == json) {
        disk.remove(&path).or_io("remove", &path)?;
    }
    Ok(())
}

async fn replay_file(channel: &Channel, sink: &str, name: &str, file: PathBuf) -> Result<()> {
    // If the file were removed while its intent is unresolved, the sink would write it again.
    let is_being_published = || {
        let consumer = channel.status().consumers.remove(sink);
        consumer.is_some_and(|it| it.intents.iter().any(|intent| intent.ends_with(name)))
    };
    while is_being_published() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }

    let key = format!("replay/{name}");
    let done = put_letters(channel, sink, &key, &file).await?;

    // Fsync the removal before forgetting the progress, or a power cut could replay the file twice.
    let (disk, folder) = (channel.disk(), file.parent().unwrap_or(channel.dir()));
    disk.remove_if_present(&file).and_then(|()| disk.sync_dir(folder)).or_io("remove", &file)?;
    let mut transaction = Transaction::new();
    transaction.set_progress(&key, &[]);
    channel.commit_async(&mut transaction).await?;
    tracing::info!("sink {sink}: replayed {} of {name}", counted(done, "dead letter"));
    Ok(())
}

/// Commits the letters that the progress under `key` does not cover, until the file ends or is
/// discarded. Returns how many of its letters are in the log.
async fn put_letters(channel: &Channel, sink: &str, key: &str, file: &Path) -> Result<u64> {
    let progress = channel.progress(key).and_then(|bytes| bytes.try_into().ok());
    let mut done = progress.map_or(0, u64::from_le_bytes);
    let (path, sink) = (file.to_owned(), sink.to_owned());
    let opened = tokio::task::spawn_blocking(move || LetterBatcher::open(&path, sink, done));
    let Some(mut batcher) = opened.await.or_io("read", file)?? else { return Ok(done) };
    loop {
        let read = tokio::task::spawn_blocking(move || (batcher.next_transaction(), batcher));
        let transaction;
        (transaction, batcher) = read.await.or_io("read", file)?;
        let Some(mut transaction) = transaction.or_io("read", file)? else { return Ok(done) };
        let total = done + transaction.len() as u64;
        transaction.set_progress(key, &total.to_le_bytes());
        // While the log is full, watch for a discard, which frees no space until the file is closed.
        while done < total {
            if channel.disk().len(file).is_err_and(|error| error.kind() == ErrorKind::NotFound) {
                return Ok(done);
            }
            match channel.commit_timeout_async(&mut transaction, POLL_INTERVAL).await {
                Ok(_) => done = total,
                Err(LogError::Full { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
}

/// Turns a file's letters into transactions, and holds only one transaction in memory.
struct LetterBatcher {
    reader: LetterReader<BufReader<File>>,
    sink: String,
    /// A letter that was read, but belongs to the next transaction.
    ahead: Option<Letter<'static>>,
}

impl LetterBatcher {
    /// `None` if the file is gone.
    fn open(file: &Path, sink: String, done: u64) -> Result<Option<Self>> {
        // Check the whole file first. The progress is a count of letters, which would be wrong if
        // someone mended a broken line after part of the file was replayed.
        count_letters(file)?;
        let mut reader = match open_letters(file) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            reader => reader.or_io("read", file)?,
        };
        for _ in 0..done {
            reader.skip_letter().or_io("read", file)?;
        }
        Ok(Some(Self { reader, sink, ahead: None }))
    }

    fn next_transaction(&mut self) -> io::Result<Option<Transaction>> {
        let (mut transaction, mut received) = (Transaction::new(), None);
        while transaction.len_bytes() < TRANSACTION_BYTES {
            let letter = match self.ahead.take() {
                None => self.reader.next_letter()?,
                ahead => ahead,
            };
            let Some(letter) = letter else { break };
            // Each event keeps its time of receipt, and a transaction can have only one.
            if *received.get_or_insert(letter.received) != letter.received {
                self.ahead = Some(letter);
                break;
            }
            let headers = letter.headers.iter().map(|(name, value)| (&**name, &**value));
            let headers = headers.filter(|(name, _)| *name != ONLY_FOR_HEADER);
            let only_for = (ONLY_FOR_HEADER, self.sink.as_str());
            transaction.push_with_headers(&letter.body, [only_for].into_iter().chain(headers));
        }
        let Some(received) = received else { return Ok(None) };
        let unix_nanos = received.as_nanosecond().clamp(i64::MIN.into(), i64::MAX.into());
        transaction.set_received(unix_nanos as i64);
        Ok(Some(transaction))
    }
}
