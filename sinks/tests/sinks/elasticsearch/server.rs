//! A bulk server that answers as a script says, and remembers what it got and what it applied.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Instant;

use serde_json::{Value, json};

/// An item's status and error type.
pub type Answer = (u16, &'static str);

pub const CREATED: Answer = (201, "");
/// By a pipeline.
pub const DROPPED: Answer = (200, "");
pub const CONFLICT: Answer = (409, "version_conflict_engine_exception");
pub const BLOCKED: Answer = (403, "cluster_block_exception");
pub const REJECTED: Answer = (429, "rejected_execution_exception");
pub const UNMAPPABLE: Answer = (400, "mapper_parsing_exception");

#[derive(Debug, Clone)]
pub struct Item {
    pub operation: String,
    pub head: Value,
    /// Its second line, if it has one.
    pub source: String,
}

impl Item {
    pub fn id(&self) -> &str {
        self.head["_id"].as_str().unwrap()
    }

    /// Whether it has a condition, which no document here meets.
    pub fn is_probe(&self) -> bool {
        self.head.get("if_seq_no").is_some()
    }

    /// The number by which a test knows the event.
    pub fn n(&self) -> u64 {
        let source: Value = serde_json::from_str(&self.source).unwrap();
        source.get("doc").unwrap_or(&source)["n"].as_u64().unwrap()
    }
}

#[derive(Clone)]
pub enum Reply {
    Items(Vec<Answer>),
    /// Applies the items, then hangs up halfway through the reply.
    CutOff(Vec<Answer>),
    /// Applies nothing.
    Whole(u16, String),
    /// A 429 with `Retry-After`, in seconds.
    RetryAfter(u64),
    HangUp,
}

pub fn each(items: &[Item], answer: impl FnMut(&Item) -> Answer) -> Reply {
    Reply::Items(items.iter().map(answer).collect())
}

#[derive(Default)]
pub struct Record {
    pub requests: Vec<(Instant, Vec<Item>)>,
    pub applied: Vec<Item>,
    /// Only requests to the latest address count, so that none of a dead sink's comes late.
    address_count: u32,
}

/// Gets a request's number, from 0, and its items.
pub trait Script: Fn(usize, &[Item]) -> Reply + Send + Sync + 'static {}

impl<F: Fn(usize, &[Item]) -> Reply + Send + Sync + 'static> Script for F {}

pub struct Server {
    address: SocketAddr,
    record: Arc<Mutex<Record>>,
}

impl Server {
    pub fn start(script: impl Script) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), record: Arc::default() };
        let (record, script) = (server.record.clone(), Arc::new(script));
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (record, script) = (record.clone(), script.clone());
                thread::spawn(move || serve(stream, &record, &*script));
            }
        });
        server
    }

    pub fn new_endpoint(&self) -> String {
        let mut record = self.record();
        record.address_count += 1;
        format!("http://{}/{}", self.address, record.address_count)
    }

    pub fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap()
    }

    /// The events of each request.
    pub fn requests(&self) -> Vec<Vec<u64>> {
        let numbers = |(_, items): &(_, Vec<Item>)| items.iter().map(Item::n).collect();
        self.record().requests.iter().map(numbers).collect()
    }

    pub fn applied(&self) -> Vec<Item> {
        self.record().applied.clone()
    }

    pub fn applied_numbers(&self) -> Vec<u64> {
        self.applied().iter().map(Item::n).collect()
    }
}

fn serve(stream: TcpStream, record: &Mutex<Record>, script: &impl Script) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut stream = BufReader::new(stream);
    while let Some((path, body)) = read_request(&mut stream)? {
        let reply = match path.contains("/_bulk") {
            true => answer(&path, &parse_items(&body), record, script),
            false => Reply::Whole(200, "{}".into()),
        };
        let mut head = String::new();
        let (status, body) = match &reply {
            Reply::Items(answers) | Reply::CutOff(answers) => (200, bulk_reply(answers)),
            Reply::Whole(status, body) => (*status, body.clone()),
            Reply::RetryAfter(seconds) => {
                head = format!("Retry-After: {seconds}\r\n");
                (429, "busy".into())
            }
            Reply::HangUp => break,
        };
        let text =
            format!("HTTP/1.1 {status} -\r\n{head}Content-Length: {}\r\n\r\n{body}", body.len());
        if matches!(reply, Reply::CutOff(_)) {
            return stream.get_mut().write_all(&text.as_bytes()[..text.len() - body.len() / 2]);
        }
        stream.get_mut().write_all(text.as_bytes())?;
    }
    Ok(())
}

fn answer(path: &str, items: &[Item], record: &Mutex<Record>, script: &impl Script) -> Reply {
    let number = {
        let requests = &mut record.lock().unwrap().requests;
        requests.push((Instant::now(), items.into()));
        requests.len() - 1
    };
    let mut reply = script(number, items);
    if let Reply::Items(answers) | Reply::CutOff(answers) = &mut reply {
        let probes = answers.iter_mut().zip(items).filter(|(_, item)| item.is_probe());
        probes.filter(|(it, _)| **it == CREATED).for_each(|(answer, _)| *answer = CONFLICT);
    }
    let mut record = record.lock().unwrap();
    if !path.starts_with(&format!("/{}/", record.address_count)) {
        return Reply::HangUp;
    }
    if let Reply::Items(answers) | Reply::CutOff(answers) = &reply {
        let applied = items.iter().zip(answers).filter(|(_, answer)| **answer == CREATED);
        record.applied.extend(applied.map(|(item, _)| item.clone()));
    }
    reply
}

pub fn bulk_reply(answers: &[Answer]) -> String {
    let item = |(status, error_type): &Answer| {
        let mut answer = json!({"_index": "events", "status": status});
        if (*status, *error_type) == DROPPED {
            answer["result"] = "noop".into();
        }
        if !error_type.is_empty() {
            let (error_type, reason) = error_type.split_once(": ").unwrap_or((error_type, "why"));
            answer["error"] = json!({"type": error_type, "reason": reason});
        }
        json!({"index": answer})
    };
    json!({"items": answers.iter().map(item).collect::<Value>()}).to_string()
}

fn read_request(stream: &mut impl BufRead) -> io::Result<Option<(String, String)>> {
    let lines = stream.lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(None) };
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    stream.read_exact(&mut body)?;
    Ok(Some((path.into(), String::from_utf8(body).unwrap())))
}

fn parse_items(body: &str) -> Vec<Item> {
    let lines = body.strip_suffix('\n').unwrap();
    let (mut lines, mut items) = (lines.split_terminator('\n'), Vec::new());
    while let Some(line) = lines.next() {
        let action: serde_json::Map<_, _> = serde_json::from_str(line).unwrap();
        let (operation, head) = action.into_iter().next().unwrap();
        let source = if operation == "delete" { "" } else { lines.next().unwrap() };
        items.push(Item { operation, head, source: source.into() });
    }
    items
}
