//! The S3 store against a server that gives scripted replies, and records the requests.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use logweir_sinks::store::{S3Options, StoreOptions};
use logweir_sinks::{AwsAccessKey, Store};

const TEMPORARY: &str = "s3://lake/t/.a.orc.tmp";
const FINAL: &str = "s3://lake/t/a.orc";

/// A status and a body. The status 0 stands for no reply at all.
type Reply = (u16, String);

fn ok(xml: &str) -> Reply {
    (200, xml.into())
}

fn refusal(status: u16, code: &str) -> Reply {
    (status, format!("<Error><Code>{code}</Code><Message>No.</Message><X>hunter2</X></Error>"))
}

fn started() -> Reply {
    ok("<InitiateMultipartUploadResult><UploadId>u1</UploadId></InitiateMultipartUploadResult>")
}

struct Request {
    /// The method, the path and the query.
    line: String,
    headers: String,
    body: Vec<u8>,
}

#[derive(Default)]
struct Script {
    replies: VecDeque<Reply>,
    requests: Vec<Request>,
}

struct Rig {
    store: Arc<dyn Store>,
    script: Arc<Mutex<Script>>,
}

impl Rig {
    fn new(replies: impl Into<VecDeque<Reply>>) -> Self {
        Self::with_timeout(replies, Duration::from_secs(30))
    }

    fn with_timeout(replies: impl Into<VecDeque<Reply>>, call_timeout: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut options = StoreOptions::default();
        options.s3.endpoint = Some(format!("http://{}", listener.local_addr().unwrap()));
        options.s3.aws.access_key = Some(AwsAccessKey { id: "id".into(), secret: "key".into() });
        options.s3.part_bytes = S3Options::PART_BYTES_MIN;
        options.s3.call_timeout = call_timeout;
        let script = Arc::new(Mutex::new(Script { replies: replies.into(), requests: vec![] }));
        let shared = script.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let script = shared.clone();
                thread::spawn(move || serve(stream, &script));
            }
        });
        Self { store: options.open(FINAL).unwrap(), script }
    }

    fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.script.lock().unwrap().requests)
    }

    fn take_lines(&self) -> Vec<String> {
        self.take_requests().into_iter().map(|request| request.line).collect()
    }

    fn put_new(&self) -> io::Result<()> {
        self.store.put_new(TEMPORARY, FINAL, b"schema")
    }
}

fn serve(stream: TcpStream, script: &Mutex<Script>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let lines = stream.by_ref().lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let Some(line) = head.first() else { return Ok(()) };
        let length = head.iter().find_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        stream.read_exact(&mut body)?;

        let mut script = script.lock().unwrap();
        let line = line.trim_end_matches(" HTTP/1.1").to_owned();
        script.requests.push(Request { line, headers: head.join("\n"), body });
        let (status, body) = script.replies.pop_front().unwrap_or(refusal(418, "Unscripted"));
        if status != 0 {
            let (length, tag) = (body.len(), script.requests.len());
            let reply = format!(
                "HTTP/1.1 {status} -\r\nContent-Length: {length}\r\nETag: tag{tag}\r\n\
                 Last-Modified: Sun, 06 Nov 1994 08:49:37 GMT\r\n\r\n{body}"
            );
            stream.get_mut().write_all(reply.as_bytes())?;
        }
    }
}

#[test]
fn a_file_is_uploaded_in_parts_and_completed_only_when_it_is_published() {
    let done = "<CompleteMultipartUploadResult><ETag>x</ETag></CompleteMultipartUploadResult>";
    let rig = Rig::new([started(), ok(""), ok(""), (404, String::new()), ok(done)]);
    let bytes = Vec::from_iter((0..S3Options::PART_BYTES_MIN + 3).map(|index| index as u8));
    let mut file = rig.store.create(TEMPORARY).unwrap();
    file.append(&bytes[..1000]).unwrap();
    file.append(&bytes[1000..]).unwrap();
    let receipt = file.stage().unwrap();

    let [start, first, second] = &rig.take_requests()[..] else { panic!("not three requests") };
    assert!(start.line.starts_with("POST /lake/t/a.orc?uploads"), "{}", start.line);
    assert_eq!(second.line, "PUT /lake/t/a.orc?partNumber=2&uploadId=u1");
    assert!(second.body.len() == 3 && [&first.body[..], &second.body].concat() == bytes);

    rig.store.publish(TEMPORARY, &receipt, FINAL).unwrap();
    let [head, complete] = &rig.take_requests()[..] else { panic!("not two requests") };
    assert_eq!(head.line, "HEAD /lake/t/a.orc");
    assert_eq!(complete.line, "POST /lake/t/a.orc?uploadId=u1");
    let parts = String::from_utf8_lossy(&complete.body);
    assert!(parts.find("tag2").unwrap() < parts.find("tag3").unwrap(), "{parts}");
}

#[test]
fn publishing_never_replaces_an_object() {
    let rig = Rig::new([ok("")]);
    let error = rig.store.publish(TEMPORARY, "u1\ntag", FINAL).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AlreadyExists);
    assert_eq!(rig.take_lines(), ["HEAD /lake/t/a.orc"]);
}

#[test]
fn removing_a_temporary_name_aborts_only_the_uploads_of_its_key() {
    let upload = |key, id| format!("<Upload><Key>{key}</Key><UploadId>{id}</UploadId></Upload>");
    let uploads = upload("t/a.orc", "ours") + &upload("t/a.orc2", "theirs");
    let page = format!("<Result><IsTruncated>false</IsTruncated>{uploads}</Result>");
    let rig = Rig::new([ok(&page), (204, String::new())]);
    rig.store.remove(TEMPORARY).unwrap();
    assert_eq!(rig.take_lines()[1..], ["DELETE /lake/t/a.orc?uploadId=ours"]);
}

#[test]
fn a_conditional_put_that_loses_says_that_the_object_exists() {
    for reply in [refusal(412, "PreconditionFailed"), refusal(409, "ConditionalRequestConflict")] {
        let rig = Rig::new([reply]);
        assert_eq!(rig.put_new().unwrap_err().kind(), ErrorKind::AlreadyExists);
        let [put] = &rig.take_requests()[..] else { panic!("not one request") };
        assert!(put.headers.contains("if-none-match: *"), "{}", put.headers);
    }
}

#[test]
fn a_refusal_has_the_kind_that_callers_act_on_and_a_remedy() {
    for (status, code, kind, said) in [
        (404, "NoSuchKey", ErrorKind::NotFound, "NoSuchKey"),
        (404, "NoSuchBucket", ErrorKind::Other, "create the bucket"),
        (403, "AccessDenied", ErrorKind::PermissionDenied, "allow s3:PutObject"),
        (403, "InvalidAccessKeyId", ErrorKind::Other, "check the credentials from the settings"),
        (403, "RequestTimeTooSkewed", ErrorKind::Other, "clock"),
        (400, "AuthorizationHeaderMalformed", ErrorKind::Other, "set its `region`"),
        (400, "EntityTooLarge", ErrorKind::InvalidData, "EntityTooLarge"),
    ] {
        let rig = Rig::new([refusal(status, code)]);
        let error = rig.put_new().unwrap_err();
        let message = error.to_string();
        assert_eq!((error.kind(), rig.take_lines().len()), (kind, 1), "{message}");
        assert!(message.contains(said) && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn an_object_is_not_called_missing_when_its_bucket_is() {
    let rig = Rig::new([(404, String::new()), refusal(404, "NoSuchBucket")]);
    assert_eq!(rig.store.len(FINAL).unwrap_err().kind(), ErrorKind::Other);
    let rig = Rig::new([(404, String::new()), ok("<ListBucketResult></ListBucketResult>")]);
    assert_eq!(rig.store.len(FINAL).unwrap(), None);
}

#[test]
fn a_transient_failure_is_retried_twice_and_then_calls_fail_fast() {
    let slow_down = || refusal(503, "SlowDown");
    Rig::new([slow_down(), slow_down(), ok("")]).put_new().unwrap();

    let rig = Rig::new([slow_down(), slow_down(), slow_down(), ok("")]);
    let [first, second] = [(); 2].map(|()| rig.put_new().unwrap_err().to_string());
    assert!(first.contains("SlowDown") && second == first, "{first}, then {second}");
    assert_eq!(rig.take_lines().len(), 3);
}

#[test]
fn the_start_of_an_upload_is_never_retried() {
    let rig = Rig::new([refusal(503, "SlowDown"), started()]);
    assert!(rig.store.create(TEMPORARY).is_err());
    assert_eq!(rig.take_lines().len(), 1);
}

#[test]
fn after_a_missed_deadline_calls_fail_fast() {
    let rig = Rig::with_timeout([(0, String::new()), ok("")], Duration::from_millis(200));
    for _ in 0..2 {
        assert_eq!(rig.put_new().unwrap_err().kind(), ErrorKind::TimedOut);
    }
    assert!(rig.take_lines().len() <= 1);
}
