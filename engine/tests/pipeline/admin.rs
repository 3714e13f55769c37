//! The admin server of a pipeline that stops.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::mpsc;

use logweir::sinks::{BoxError, Sink};
use logweir::wal::{Batch, Consumer};
use logweir::{AdminOptions, AdminServer, Pipeline};

use crate::Counter;

/// Blocks until its sender is dropped.
struct Blocked(mpsc::Receiver<()>);

impl Sink for Blocked {
    fn write(&mut self, batch: &Batch, log: &mut Consumer) -> Result<(), BoxError> {
        let _ = self.0.recv();
        Ok(log.acknowledge(&batch.positions())?)
    }
}

fn readiness(address: SocketAddr) -> String {
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    stream.write_all(b"GET /readyz HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[tokio::test(flavor = "multi_thread")]
async fn the_admin_server_is_no_source_and_answers_until_the_sinks_have_stopped() {
    let dir = tempfile::tempdir().unwrap();
    let server = AdminServer::bind("127.0.0.1:0", AdminOptions::default()).unwrap();
    let (address, (unblock, blocked)) = (server.address(), mpsc::channel());
    let builder = Pipeline::builder(dir.path()).admin(server).sink("slow", Blocked(blocked));
    let mut pipeline = builder.source("counter", Counter { below: 1 }).start().await.unwrap();
    pipeline.sources_ended().await.unwrap();
    assert!(readiness(address).ends_with("ok\n"));

    let stopping = tokio::spawn(pipeline.stop());
    while readiness(address).ends_with("ok\n") {}
    for _ in 0..3 {
        assert!(readiness(address).ends_with("not ready\n"));
    }
    drop(unblock);
    stopping.await.unwrap().unwrap();
    assert!(TcpStream::connect(address).is_err());
}
