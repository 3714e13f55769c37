use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};

use flate2::Compression;
use flate2::bufread::{DeflateEncoder, ZlibEncoder};
use logweir_crashtest::real::Client;

use crate::site::{SINK, SOURCE, Site, events, eventually, gzip, post};

const GZIP: &[(&str, &str)] = &[("Content-Encoding", "gzip")];
const JSON: &[(&str, &str)] = &[("Content-Type", "application/json; charset=utf-8")];

fn raw(address: SocketAddr, request: &str) -> String {
    let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
    stream.write_all(request.as_bytes()).unwrap();
    if !request.contains("Connection: close") {
        stream.shutdown(Shutdown::Write).unwrap();
    }
    let _ = stream.read_to_string(&mut reply);
    reply
}

#[test]
fn lines_objects_and_arrays_are_events_compressed_or_not() {
    let site = Site::with_config(&format!("{SOURCE}{SINK}format = \"text\""));
    let (mut agent, address) = site.start();
    assert_eq!(post(address, &[], "\u{feff}one\r\n\r\n[two] x\n"), 200);
    assert_eq!(post(address, &[], "[3] not an array"), 200);
    assert_eq!(post(address, JSON, "{\n  \"a\": 4\n}\n"), 200);
    assert_eq!(post(address, GZIP, gzip("[{\"a\": 5},\n 6]")), 200);
    assert_eq!(
        post(address, &[("Content-Encoding", "zstd")], zstd::encode_all(&b"seven"[..], 0).unwrap()),
        200
    );
    assert_eq!([post(address, JSON, "[]"), post(address, &[], "")], [200, 200]);
    let chunked = "PUT /any/path HTTP/1.1\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nei\r\n3\r\nght\r\n0\r\n\r\n";
    assert!(raw(address, chunked).ends_with("{\"accepted\":1}\n"));
    agent.stop().unwrap();
    assert_eq!(
        site.lines("out"),
        ["one", "[two] x", "[3] not an array", "{\"a\": 4}", "{\"a\": 5}", "6", "seven", "eight"]
    );
}

#[test]
fn a_bad_request_is_refused_whole() {
    let site = Site::with_config(&format!("{SOURCE}max_request_size = \"4MiB\"\n{SINK}"));
    let (mut agent, address) = site.start();
    let (large, zipped) = (events(0..500_000), gzip(events(0..1000)));
    assert_eq!(post(address, &[], &large), 413);
    assert_eq!(post(address, GZIP, gzip(&large)), 413);
    assert_eq!(post(address, &[], "1\n".repeat(1_000_001)), 413);
    assert_eq!(post(address, GZIP, &zipped[..zipped.len() / 2]), 400);
    assert_eq!(post(address, &[], &zipped), 400);
    assert_eq!(post(address, JSON, "[{\"id\":1},{\"id\""), 400);
    assert_eq!(post(address, &[("Content-Encoding", "br")], events(0..1)), 415);
    assert!(
        raw(address, "GET / HTTP/1.1\r\nConnection: close\r\n\r\n").starts_with("HTTP/1.1 405")
    );
    assert!(
        !raw(address, "POST / HTTP/1.1\r\nContent-Length: 99\r\n\r\n{\"id\":1}\n")
            .contains(" 200 ")
    );

    assert_eq!(post(address, &[], events(7..8)), 200);
    agent.stop().unwrap();
    assert_eq!(site.ids("out"), [7]);
}

#[test]
fn deflate_is_taken_in_both_forms_and_only_whole() {
    let site = Site::with_config(&format!("{SOURCE}max_request_size = \"1MiB\"\n{SINK}"));
    let (mut agent, address) = site.start();
    for (is_raw, ids) in [(false, 0..1000), (true, 1000..2000)] {
        let deflate = |text: String| {
            let (text, level, mut packed) = (text.as_bytes(), Compression::fast(), Vec::new());
            match is_raw {
                true => DeflateEncoder::new(text, level).read_to_end(&mut packed).unwrap(),
                false => ZlibEncoder::new(text, level).read_to_end(&mut packed).unwrap(),
            };
            packed
        };
        let send = |body: &[u8]| post(address, &[("Content-Encoding", "deflate")], body);
        let whole = deflate(events(ids));
        assert_eq!(send(&whole[..whole.len() - 1]), 400);
        assert_eq!(send(&whole.repeat(2)), 400);
        assert_eq!(send(&deflate("\n".repeat(2 << 20))), 413);
        assert_eq!(send(&whole), 200);
    }
    agent.stop().unwrap();
    assert_eq!(site.ids("out"), Vec::from_iter(0..2000));
}

#[test]
fn objects_without_a_line_end_between_them_are_separate_events() {
    let site = Site::with_config(&format!("{SOURCE}{SINK}"));
    let (mut agent, address) = site.start();
    assert_eq!(post(address, JSON, events(0..100_000).replace('\n', "")), 200);
    agent.stop().unwrap();
    assert_eq!(site.ids("out"), Vec::from_iter(0..100_000));
}

#[test]
fn another_protocol_is_refused_by_name_unless_the_handler_takes_blobs() {
    let protobuf = ("Content-Type", "application/x-protobuf");
    let logs = b"\x0a\x0a\x12\x08\x12\x06\x2a\x04\x0a\x02hi";
    let requests: [(&[_], &[u8], _); 5] = [
        (&[protobuf], logs, "protobuf"),
        (&[protobuf, GZIP[0]], &gzip(logs), "protobuf"),
        (&[("Content-Type", "application/msgpack")], b"\x81\xa2id\x0a", "MessagePack"),
        (&[], b"\x81\xa2id\x0a", "MessagePack"),
        (JSON, b"{\"index\":{\"_index\":\"a\"}}\n{\"id\":1}\n", "Elasticsearch's bulk API"),
    ];
    let site = Site::with_config(&format!("{SOURCE}{SINK}"));
    let (mut agent, address) = site.start();
    let blobs = Site::with_config(&format!("{SOURCE}handler = \"blob\"\n{SINK}format = \"avro\""));
    let (_blob_agent, blob_address) = blobs.start();
    for (headers, body, name) in requests {
        let reply = Client::connect(address).unwrap().post(headers, body).unwrap();
        assert_eq!(reply.status, 415);
        assert!(reply.body.contains(&format!("does not speak {name}")), "{}", reply.body);
        assert_eq!(post(blob_address, headers, body), 200);
    }
    let head = "POST /api/v1/write HTTP/1.1\r\nConnection: close\r\nContent-Encoding: snappy";
    let request = format!("{head}\r\nContent-Type: application/x-protobuf\r\n\r\n");
    assert!(raw(address, &request).contains("does not speak Prometheus remote write"));
    assert_eq!(post(address, &[protobuf], events(7..8)), 200);
    agent.stop().unwrap();
    assert_eq!(site.ids("out"), [7]);
    assert!(site.files("data", ".jsonl").is_empty());
    assert_eq!(agent.stderr().matches("is refused: this source does not speak").count(), 1);
}

#[test]
fn a_sink_that_waits_for_retry_after_says_so_and_holds_up_no_reload_or_stop() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = server.local_addr().unwrap();
    let config =
        format!("stop_timeout = \"1h\"\n{SOURCE}[sinks.hook]\ntype = \"http\"\nurl = \"{url}\"\n");
    let site = Site::with_config(&config);
    let (mut agent, address) = site.start();
    assert_eq!(post(address, &[], "!"), 200);
    let throttle = |seconds: u32| {
        let (mut stream, _) = server.accept().unwrap();
        BufReader::new(&stream).skip_until(b'!').unwrap();
        let head = "HTTP/1.1 429 -\r\nConnection: close\r\nContent-Length: 0";
        write!(stream, "{head}\r\nRetry-After: {seconds}\r\n\r\n").unwrap();
        let words = format!("the sink waits {seconds}s for its `Retry-After`");
        eventually(|| site.run("status agent.toml").out.contains(&words));
        site.run("status agent.toml").says(4, &words);
    };
    throttle(290);
    site.write("agent.toml", config + "concurrency = 1\n");
    assert!(agent.reload().unwrap().contains("reloaded"));
    throttle(280);
    agent.stop().unwrap();
    assert!(agent.stderr().contains("1 event stays in the log"), "{}", agent.stderr());
}

#[test]
fn a_full_log_answers_503_until_its_sink_delivers() {
    let site = Site::with_config(&format!(
        "[channels.main]\nmax_size = \"64KiB\"\n{SOURCE}max_wait = \"50ms\"\n{SINK}"
    ));
    site.write("out", "a file in the folder's place");
    let (mut agent, address) = site.start();
    let mut client = Client::connect(address).unwrap();
    let mut send =
        |request: u64| client.post(&[], events(100 * request..100 * request + 100)).unwrap();
    let refused = (0..100).find(|request| send(*request).status != 200).unwrap();
    let reply = send(refused);
    assert_eq!((reply.status, reply.header("retry-after")), (503, Some("1")));
    // The crash harness knows by these words that nothing was stored.
    assert!(reply.body.contains("the log is full"));
    assert_eq!(post(address, &[], events(0..10_000)), 413);

    std::fs::remove_file(site.path("out")).unwrap();
    eventually(|| send(refused).status == 200);
    agent.stop().unwrap();
    assert_eq!(site.ids("out"), Vec::from_iter(0..100 * refused + 100));
    assert_eq!(agent.stderr().matches("it keeps trying").count(), 1, "{}", agent.stderr());
}
