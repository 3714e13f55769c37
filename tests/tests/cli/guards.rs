//! The limits of listeners, and tokens. TLS is tested against OpenSSL, in tests/services.

use std::io::{Read, Write};
use std::time::Duration;

use logweir_crashtest::real::{Client, Memory};

use crate::lines::{address, bodies, connect, send, site_with, start};
use crate::site::post;

#[test]
fn a_request_needs_the_token_which_is_never_logged() {
    let site = site_with("http", "token = \"open-sesame\"");
    let (mut agent, address) = site.start();
    let reply = Client::connect(address).unwrap().post(&[], "none").unwrap();
    assert_eq!((reply.status, reply.header("www-authenticate")), (401, Some("Bearer")));
    for wrong in ["Bearer ", "Bearer open", "Bearer open-sesameopen-sesame", "Digest open-sesame"] {
        assert_eq!(post(address, &[("Authorization", wrong)], "wrong"), 401, "{wrong}");
    }
    assert_eq!(post(address, &[("Authorization", "bearer open-sesame")], "right"), 200);
    agent.stop().unwrap();
    assert_eq!(bodies(&site), ["right"]);
    assert!(!(agent.stderr() + &site.run("check agent.toml").out).contains("sesame"));
}

#[test]
fn a_connection_over_the_limit_waits_for_a_place() {
    let site = site_with("tcp", "acknowledge = true\nmax_connections = 1");
    let mut agent = start(&site);
    let address = address(&agent, "tcp", 0);
    let (mut first, mut second) = (connect(address), connect(address));
    second.write_all(b"second\n").unwrap();
    second.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
    assert!(second.read(&mut [0; 3]).is_err());
    first.write_all(b"first\n").unwrap();
    drop((first, second));
    assert_eq!(send(address, "third\n"), "OK\n");
    agent.stop().unwrap();
    assert_eq!(bodies(&site), ["first", "second", "third"]);
    assert_eq!(agent.stderr().matches("limit of connections").count(), 1);
}

#[test]
fn a_silent_connection_is_closed() {
    let last_words = |address, sent: &str| {
        let (mut stream, mut answer) = (connect(address), String::new());
        stream.write_all(sent.as_bytes()).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        answer
    };
    let site = site_with("tcp", "idle_timeout = \"500ms\"");
    let mut agent = start(&site);
    assert_eq!(last_words(address(&agent, "tcp", 0), "no line end"), "");
    agent.stop().unwrap();
    assert_eq!(bodies(&site), ["no line end"]);

    let site = site_with("http", "idle_timeout = \"500ms\"");
    let (_agent, address) = site.start();
    assert_eq!(last_words(address, ""), "");
    let answer = last_words(address, "POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nhalf");
    assert!(answer.starts_with("HTTP/1.1 408"), "{answer}");
}

#[test]
fn many_large_requests_get_through_a_small_budget_in_bounded_memory() {
    const SENDERS: usize = 48;
    const BODY_BYTES: usize = 4 << 20;
    let site = site_with("http", "max_in_flight = \"1MiB\"");
    let (agent, address) = site.start();
    // Blank lines, so that only the listener takes memory.
    let body = [vec![b' '; BODY_BYTES - 1], vec![b'\n']].concat();
    let request = Client::encode_post("/", &[], &body);
    let head = &request[..request.len() - BODY_BYTES];
    std::thread::scope(|scope| {
        for _ in 0..SENDERS {
            scope.spawn(|| {
                let mut client = Client::connect(address).unwrap();
                client.send(head).unwrap();
                for part in body.chunks(BODY_BYTES / 4) {
                    client.send(part).unwrap();
                    std::thread::sleep(Duration::from_millis(5));
                }
                assert_eq!(client.receive().unwrap().status, 200);
            });
        }
    });
    let peak_bytes = agent.memory(Memory::ResidentPeak).unwrap() as usize;
    assert!(peak_bytes < SENDERS * BODY_BYTES / 2, "{peak_bytes}");
}

#[test]
fn a_stalled_sender_holds_up_no_small_request_and_yields_to_a_large_one() {
    let site = site_with("http", "max_in_flight = \"64KiB\"");
    let (mut agent, address) = site.start();
    let mut stalled = connect(address);
    write!(stalled, "POST / HTTP/1.1\r\nContent-Length: 999999\r\n\r\n{}", "x".repeat(500_000))
        .unwrap();
    assert_eq!(post(address, &[], "small"), 200);
    stalled.set_nonblocking(true).unwrap();
    let mut status = [0; 12];
    assert!(stalled.read(&mut status).is_err());
    // The first large request may get in before the stalled one.
    crate::site::eventually(|| {
        assert_eq!(post(address, &[], " ".repeat(500_000)), 200);
        stalled.read(&mut status).is_ok()
    });
    assert_eq!(&status, b"HTTP/1.1 408");
    agent.stop().unwrap();
    assert_eq!(bodies(&site), ["small"]);
}
