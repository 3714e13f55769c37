//! The kinds and the causes of errors.

use std::error::Error as _;
use std::io;

use logweir::wal::{Channel, Options};
use logweir::{AdminOptions, AdminServer, Config, Error, ErrorKind, Pipeline, Route};

const SINK: &str = "[sinks.out]\ntype = 'null'\n";

/// Also checks that the message holds the cause, once.
fn io_cause(error: &Error) -> io::ErrorKind {
    let cause = error.source().unwrap();
    assert_eq!(error.to_string().matches(&cause.to_string()).count(), 1, "{error}");
    cause.downcast_ref::<io::Error>().unwrap().kind()
}

#[test]
fn an_io_error_is_the_source() {
    let dir = tempfile::tempdir().unwrap();
    let missing = Config::read(dir.path().join("missing.toml")).unwrap_err();
    assert_eq!(io_cause(&missing), io::ErrorKind::NotFound);
    assert_eq!(missing.kind(), ErrorKind::InvalidInput);

    let server = AdminServer::bind("127.0.0.1:0", AdminOptions::default()).unwrap();
    let address = server.address().to_string();
    let taken = AdminServer::bind(&address, AdminOptions::default()).unwrap_err();
    assert_eq!(io_cause(&taken), io::ErrorKind::AddrInUse);
    assert_eq!(taken.kind(), ErrorKind::Unavailable);

    let file = dir.path().join("file");
    std::fs::write(&file, "").unwrap();
    let of_the_log = Channel::open(file.join("log"), Options::default()).err().unwrap();
    assert_eq!(io_cause(&of_the_log.into()), io::ErrorKind::AlreadyExists);
}

#[tokio::test]
async fn a_wrong_call_is_told_from_a_conflict_with_what_exists() {
    let dir = tempfile::tempdir().unwrap();
    let config = |text: &str| Config::parse(text, &dir.path().join("agent.toml"));
    assert_eq!(config("sink = 1").unwrap_err().kind(), ErrorKind::InvalidInput);
    let unrouted = Pipeline::builder(dir.path()).route("none", Route::default()).start().await;
    assert_eq!(unrouted.err().unwrap().kind(), ErrorKind::InvalidInput);

    let start = || config(SINK).unwrap().builder().unwrap().start();
    let mut pipeline = start().await.unwrap();
    assert_eq!(start().await.err().unwrap().kind(), ErrorKind::Conflict);
    let moved = config(&format!("data_dir = 'elsewhere'\n{SINK}")).unwrap();
    let refused = pipeline.reload(&moved).await.unwrap_err();
    assert!(matches!(&refused, Error::NeedsRestart { key } if key == "data_dir"), "{refused}");
    assert_eq!(refused.kind(), ErrorKind::Conflict);
    pipeline.stop().await.unwrap();
}
