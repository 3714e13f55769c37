//! What the HTTP sink sends, and what it makes of each status.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Read, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use logweir_sinks::http::{HttpSink, HttpSinkOptions, RequestFormat, StatusOutcome};
use logweir_sinks::{Due, Sink};

use super::{Forwarding, listen};
use crate::rig::Rig;

/// Each request's headers and body.
type Requests = Arc<Mutex<Vec<(BTreeMap<String, String>, String)>>>;

/// The script gets a request's number and body, and gives a status. 0 hangs up.
fn server(
    script: impl Fn(usize, &str) -> u16 + Send + Sync + 'static,
) -> (HttpSinkOptions, Requests) {
    server_with_headers("", script)
}

/// Each answer has these lines in its head.
fn server_with_headers(
    lines: &'static str,
    script: impl Fn(usize, &str) -> u16 + Send + Sync + 'static,
) -> (HttpSinkOptions, Requests) {
    let shared = Requests::default();
    let requests = shared.clone();
    let address = listen(move |stream| {
        let mut stream = BufReader::new(stream);
        while !stream.fill_buf()?.is_empty() {
            let head = stream.by_ref().lines().map_while(Result::ok);
            let head = head.take_while(|line| !line.is_empty());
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
            let answer = format!("HTTP/1.1 {status} -\r\n{lines}Content-Length: 3\r\n\r\nwhy");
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
    options.limits.concurrency = Some(1);
    options.headers.insert("X-Token".into(), "t".into());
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
    (options.format, options.limits.bytes_max) = (RequestFormat::Lines, 1000);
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

#[test]
fn nothing_is_sent_until_retry_after_is_over() {
    let by_date =
        "Date: Sun, 06 Nov 1994 08:49:00 GMT\r\nRetry-After: Sun, 06 Nov 1994 08:50:30 GMT\r\n";
    for (lines, seconds) in
        [("Retry-After: 40\r\n", 40), (by_date, 90), ("Retry-After: 86400\r\n", 300)]
    {
        let (options, requests) =
            server_with_headers(lines, |number, _| if number == 0 { 429 } else { 200 });
        let mut rig = start(options);
        let now = |rig: &Forwarding| rig.log.channel.clock().elapsed();
        rig.put(0..1);
        rig.until_trouble(&format!("the sink waits {seconds}s for its `Retry-After`"));
        // The rig's clock moves on by up to a second after each step.
        let asked_at = now(&rig) - Duration::from_secs(1);
        rig.put(1..3);
        rig.until(|rig| now(rig) >= asked_at + Duration::from_secs(seconds - 1));
        assert_eq!(bodies(&requests), ["0"]);
        rig.until_delivered();
        assert!(now(&rig) < asked_at + Duration::from_secs(seconds + 30));
        rig.until(|rig| rig.trouble().is_empty());
    }
}

#[test]
fn retries_follow_the_backoff_and_it_starts_again_after_a_success() {
    let (mut options, requests) = server(|number, _| if number % 4 == 3 { 200 } else { 503 });
    options.backoff.delay = Duration::from_secs(20);
    options.backoff.delay_max = Duration::from_secs(50);
    let (rig, mut sink) = (Rig::new("unused"), HttpSink::new(options).unwrap());
    let mut log = rig.channel.consumer("out").unwrap();
    sink.start(&mut log).unwrap();
    for body in ["a", "b"] {
        rig.put([body]);
        let batch = log.take(1).unwrap();
        sink.write(&batch, &mut log).unwrap();
        for seconds in [20, 40, 50] {
            let pause = sink.flush(Due::All, &mut log).unwrap().flush_in.unwrap();
            assert_eq!(pause, Duration::from_secs(seconds));
            rig.clock.advance(pause);
        }
        assert!(sink.flush(Due::All, &mut log).unwrap().stalled.is_none());
    }
    assert_eq!((bodies(&requests).concat(), log.backlog()), ("aaaabbbb".into(), 0));
}

/// As it does in a group, at each outage.
#[test]
fn a_sink_that_starts_over_still_waits_for_retry_after() {
    let (options, requests) = server_with_headers("Retry-After: 60\r\n", |_, _| 503);
    let (rig, mut sink) = (Rig::new("unused"), HttpSink::new(options).unwrap());
    rig.put(["a"]);
    for _ in 0..3 {
        let mut log = rig.channel.consumer("out").unwrap();
        sink.start(&mut log).unwrap();
        let batch = log.take(1).unwrap();
        sink.write(&batch, &mut log).unwrap();
        let stalled = sink.flush(Due::All, &mut log).unwrap().stalled.unwrap();
        assert!(stalled.to_string().contains("`Retry-After`"), "{stalled}");
        rig.clock.advance(Duration::from_secs(15));
    }
    assert_eq!(bodies(&requests), ["a"]);
}

#[test]
fn a_check_sends_no_event_and_claims_only_what_it_saw() {
    let unproven = Ok("only an event can show");
    for (format, status, expected) in [
        (RequestFormat::Lines, 200, Ok("answers 200 OK to a POST without events")),
        (RequestFormat::Lines, 400, unproven),
        (RequestFormat::Lines, 302, Err("redirects are not followed")),
        (RequestFormat::Lines, 403, Err("check the credentials")),
        (RequestFormat::Lines, 404, Err("check the path")),
        (RequestFormat::Body, 200, Ok("to a HEAD; only an event can show")),
        (RequestFormat::Body, 404, unproven),
        (RequestFormat::Body, 401, Err("check the credentials")),
        (RequestFormat::Body, 503, Err("takes nothing just now")),
    ] {
        let (mut options, requests) = server(move |_, _| status);
        options.format = format;
        let tried = HttpSink::new(options).unwrap().check();
        assert_eq!(tried.is_ok(), expected.is_ok(), "{tried:?}");
        let said = tried.unwrap_or_else(|error| error.to_string());
        let (Ok(words) | Err(words)) = expected;
        assert!(said.contains(words) && !said.contains("hunter2"), "{said}");
        assert_eq!(bodies(&requests), [""]);
    }
}
