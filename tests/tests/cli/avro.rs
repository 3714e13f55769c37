//! The Avro source, as a sender sees it.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use logweir::sinks::net::avro_rpc::{FrameReader, FrameStep, FrameWriter, Reply, Request};
use logweir_crashtest::real::{Agent, PATIENCE, logweir_binary};

use crate::site::{SINK, Site};

pub const SOURCE: &str = "[sources.rpc]\ntype = \"avro\"\nlisten = 0\n";

pub fn start(site: &Site) -> (Agent, SocketAddr) {
    let mut agent = Agent::start(&logweir_binary().unwrap(), &site.path("agent.toml")).unwrap();
    let mut address = None;
    crate::site::eventually(|| {
        agent.check_running().unwrap();
        let messages = agent.stderr();
        let rest = messages.split_once("listening on avro://").unwrap_or_default().1;
        address = rest.split_once('\n').and_then(|(address, _)| address.parse().ok());
        address.is_some()
    });
    (agent, address.unwrap())
}

struct Sender {
    stream: TcpStream,
    writer: FrameWriter,
    reader: FrameReader,
}

impl Sender {
    fn connect(address: SocketAddr, deflate_level: Option<u32>) -> Option<Self> {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let reader = FrameReader::new(deflate_level.is_some(), 1000);
        let mut sender = Self { stream, writer: FrameWriter::new(deflate_level), reader };
        sender.writer.push(0, Request::write_handshake);
        sender.stream.write_all(&sender.writer.take().unwrap()).ok()?;
        assert_eq!(Request::check_handshake(&sender.receive()?), Ok(true));
        Some(sender)
    }

    fn receive(&mut self) -> Option<Vec<u8>> {
        loop {
            let mut byte = [0];
            self.stream.read_exact(&mut byte).ok()?;
            if let FrameStep::Frame(frame) = self.reader.read(&mut &byte[..]).unwrap() {
                return frame.payload;
            }
        }
    }

    /// Sends them all at once. Each is a count of events and their bytes.
    fn call(&mut self, batches: &[(usize, &[u8])]) -> Vec<Reply> {
        for (count, datums) in batches {
            self.writer.push(1, |out| Request::write_batch(*count, datums, out));
        }
        self.stream.write_all(&self.writer.take().unwrap()).unwrap();
        batches.iter().map(|_| Reply::read(&self.receive().unwrap()).unwrap()).collect()
    }
}

fn text_site(source_keys: &str) -> Site {
    Site::with_config(&format!("{SOURCE}{source_keys}\n{SINK}format = \"text\"\n"))
}

#[test]
fn a_bad_request_among_pipelined_ones_is_refused_whole_and_ok_survives_a_kill() {
    let site = text_site("");
    let (mut agent, address) = start(&site);
    let mut cut_off = Sender::connect(address, None).unwrap();
    cut_off.writer.push(1, |out| Request::write_batch(2, b"\0\x02x\0\x02y", out));
    let bytes = cut_off.writer.take().unwrap();
    cut_off.stream.write_all(&bytes[..bytes.len() - 2]).unwrap();
    drop(cut_off);

    let replies = Sender::connect(address, None).unwrap().call(&[
        (2, b"\0\x02a\0\x02b"),
        (2, b"\0\x02x\0\x7ey"),
        (1 << 40, b"\0\x02x"),
        (1, b"\x02\x02\xff\0\0\x02x"),
        (1, b"\0\x02c"),
    ]);
    use Reply::{Error, Ok};
    assert!(matches!(replies[..], [Ok, Error(_), Error(_), Error(_), Ok]), "{replies:?}");
    agent.kill().unwrap();
    start(&site).0.stop().unwrap();
    assert_eq!(site.lines("out"), ["a", "b", "c"]);
}

#[test]
fn a_request_that_expands_hugely_is_refused_and_the_connection_goes_on() {
    let site = text_site("compression = \"deflate\"\nmax_request_size = \"4MiB\"");
    let (mut agent, address) = start(&site);
    let empty_events = vec![0; 64 << 20];
    let replies = Sender::connect(address, Some(1)).unwrap().call(&[
        (32 << 20, &empty_events),
        (1_000_001, &empty_events[..2_000_002]),
        (1, b"\0\x02a"),
    ]);
    use Reply::{Ok, TooLarge};
    assert!(matches!(replies[..], [TooLarge(_), TooLarge(_), Ok]), "{replies:?}");
    agent.stop().unwrap();
    assert_eq!(site.lines("out"), ["a"]);
}

#[test]
fn a_full_log_answers_failed() {
    let channel = "max_wait = \"10ms\"\n[channels.main]\nmax_size = \"64KiB\"\n";
    let site =
        Site::with_config(&format!("{SOURCE}{channel}{}", SINK.replace("out", "agent.toml/x")));
    let (_agent, address) = start(&site);
    let mut sender = Sender::connect(address, None).unwrap();
    let mut replies = (0..1000).flat_map(|_| sender.call(&[(100, &b"\0\x04{}".repeat(100))]));
    assert_eq!(replies.find(|reply| *reply != Reply::Ok), Some(Reply::Failed));
    assert!(matches!(sender.call(&[(50_000, &[0; 100_000])])[..], [Reply::TooLarge(_)]));
}

#[test]
fn denied_senders_and_other_protocols_are_turned_away_with_a_reason() {
    for (keys, words) in [
        ("address_rules = [\"allow:ip:10.*\", \"deny:ip:127.0.0.0/8\"]", "`address_rules` deny it"),
        ("compression = \"deflate\"", "the same `compression`"),
    ] {
        let site = text_site(keys);
        let (mut agent, address) = start(&site);
        assert!(Sender::connect(address, None).is_none());
        agent.wait_for_words(words).unwrap();
    }
}
