//! Sends events by Avro RPC as Flume's client does: a batch at a time on each connection.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use logweir_sinks::net::avro_rpc::{
    FlumeEvent, FrameReader, FrameStep, FrameWriter, Reply, Request,
};
use logweir_wal::Transaction;

use crate::client::{CONNECTIONS, EVENTS_PER_BATCH};

const REPLY_TIMEOUT: Duration = Duration::from_secs(120);
const REPLY_BYTES_MAX: usize = 1 << 20;

/// Builds whole requests, so that sending them costs next to nothing.
pub fn batches(lines: &[&[u8]]) -> Result<Vec<Vec<u8>>> {
    let batch = |lines: &[&[u8]]| {
        let (mut events, mut datums) = (Transaction::new(), Vec::new());
        for line in lines {
            events.push(line.trim_ascii_end());
        }
        for event in events.events() {
            FlumeEvent::encode(&event, &mut datums);
        }
        frame(|out| Request::write_batch(lines.len(), &datums, out))
    };
    lines.chunks(EVENTS_PER_BATCH).map(batch).collect()
}

/// Returns once each request is answered with `OK`.
pub fn send_all(address: SocketAddr, requests: &[Vec<u8>]) -> Result<()> {
    let send = |first| {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(REPLY_TIMEOUT))?;
        let mut stream = BufReader::new(stream);
        Request::check_handshake(&call(&mut stream, &frame(Request::write_handshake)?)?)?;
        for request in requests.iter().skip(first).step_by(CONNECTIONS) {
            let reply = Reply::read(&call(&mut stream, request)?)?;
            ensure!(reply == Reply::Ok, "a batch was answered with {reply:?}");
        }
        Ok(())
    };
    thread::scope(|scope| {
        let senders: Vec<_> = (0..CONNECTIONS).map(|n| scope.spawn(move || send(n))).collect();
        senders.into_iter().try_for_each(|sender| sender.join().expect("a sender panicked"))
    })
}

fn frame(write: impl FnOnce(&mut Vec<u8>)) -> Result<Vec<u8>> {
    let mut frames = FrameWriter::new(None);
    frames.push(0, write);
    Ok(frames.take()?)
}

fn call(stream: &mut BufReader<TcpStream>, request: &[u8]) -> Result<Vec<u8>> {
    stream.get_mut().write_all(request)?;
    let mut frames = FrameReader::new(false, REPLY_BYTES_MAX);
    loop {
        let mut input = stream.fill_buf()?;
        let length = input.len();
        ensure!(length > 0, "the connection was closed");
        let progress = frames.read(&mut input)?;
        stream.consume(length);
        if let FrameStep::Frame(frame) = progress {
            return frame.payload.context("a reply is too large");
        }
    }
}
