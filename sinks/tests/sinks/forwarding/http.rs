//! What the HTTP sink sends, and what it makes of each status.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Read, Write};
use std::sync::{Arc, Mutex};

use logweir_sinks::http::{HttpSink, HttpSinkOptions, RequestFormat, StatusOutcome};

use super::{Forwarding, listen};

/// Each request's headers and body.
type Requests = Arc<Mutex<Vec<(BTreeMap<String, String>, String)>>>;

/// The script gets a request's number and body, and gives a status. 0 hangs up.
fn server(
    script: impl Fn(usize, &str) -> u16 + Send + Sync + 'static,
) -> (HttpSinkOptions, Requests) {
    let shared = Requests::default();
    let requests = shared.clone();
    let address = listen(move |stream| {
        let mut stream = BufReader::new(stream);
        while !stream.fill_buf()?.is_empty() {
            let lines = stream.by_ref().lines().map_while(Result::ok);
            let head = lines.take_while(|line| !line.is_empty());
            let headers: BTreeMap<String, String> = head
                .filter_map(|line| line.split_once(": ").map(|(a, b)| (a.into(), b.into())))
                .collect();
            let length = headers.get("content-length").map_or(0, |text| text.parse().unwrap());
            let body = std::io::read_to_string(stream.by_ref().take(length))?;
            let mut requests = requests.lock().unwrap();
            let status = script(requests.len(), &body);
            requests.push((headers, body));
            if status == 0 {
                break;
            }
            let answer = format!("HTTP/1.1 {status} -\r\nContent-Length: 3\r\n\r\nwhy");
            stream.get_mut().write_all(answer.as_bytes())?;
        }
        Ok(())
    });
    (HttpSinkOptions::new(format!("http://ada:hunter2@{address}/hunter2")), shared)
}

fn start(options: HttpSinkOptions) -> Forwarding {
    Forwarding::new(HttpSink::new(options).unwrap())
}

fn bodies(requests: &Requests) -> Vec<String> {
    requests.lock().unwrap().iter().map(|(_, body)| body.clone()).collect()
}

#[test]
fn a_retry_keeps_its_place_and_its_key() {
    let (mut options, requests) = server(|number, _| [200, 0, 503, 401, 202, 200][number]);
    options.concurrency = 1;
    options.headers.push(("X-Token".into(), "t".into()));
    let mut rig = start(options);
    rig.log.put(["a", "b\nb", "a"]);
    rig.until_delivered();
    assert_eq!(bodies(&requests), ["a", "b\nb", "b\nb", "b\nb", "b\nb", "a"]);
    let requests = requests.lock().unwrap();
    let keys = BTreeSet::from_iter(requests.iter().map(|(headers, _)| &headers["idempotency-key"]));
    assert_eq!(keys.len(), 3);
    let sent = ["content-type", "x-token", "authorization"].map(|name| &requests[0].0[name]);
    assert_eq!(sent, ["text/plain", "t", "Basic YWRhOmh1bnRlcjI="]);
}

#[test]
fn a_status_outranks_its_class_which_outranks_the_default() {
    let (mut options, _) = server(|_, body| body.parse().unwrap());
    options.on_status.insert("4XX".into(), StatusOutcome::Acknowledge);
    options.on_status.insert("404".into(), StatusOutcome::DeadLetter);
    let mut rig = start(options);
    rig.log.put(["500", "400", "404", "200", "409", "201"]);
    rig.until(|rig| rig.backlog() == 1);
    rig.until_trouble("answers 500 Internal Server Error: \"why\"");
    assert!(!rig.trouble().contains("hunter2"));
    assert!(matches!(&rig.dead_letters()[..], [(2, reason)] if reason.contains("404")));
}

#[test]
fn only_the_bad_line_of_a_refused_batch_is_a_dead_letter() {
    let is_bad = |body: &str| body.lines().any(|line| line == "77");
    let (mut options, requests) = server(move |_, body| if is_bad(body) { 400 } else { 200 });
    (options.format, options.request_bytes_max) = (RequestFormat::Lines, 1000);
    let mut rig = start(options);
    rig.put(0..1000);
    rig.log.put(["two\nlines", "{\"a\":\n1}\n", &"x".repeat(2000)]);
    rig.until_delivered();

    let mut dead = Vec::from_iter(rig.dead_letters().into_iter().map(|(position, _)| position));
    dead.sort();
    assert_eq!(dead, [77, 1000]);
    let accepted = Vec::from_iter(bodies(&requests).into_iter().filter(|body| !is_bad(body)));
    assert!(accepted.len() < 250 && accepted.iter().all(|it| it.len() <= 1000 || it.len() == 2001));
    let all = accepted.concat();
    let lines = BTreeSet::from_iter(all.lines());
    assert!(all.lines().count() == 1001 && lines.len() == 1001 && lines.contains("{\"a\": 1}"));
}
