//! The valid log that every input starts from, as a killed process leaves it.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use logweir::wal::{Channel, Event, Intent, Position, Rerouting, Routing, Transaction, Update};
use logweir_fuzz::{Files, SimDisk, files_under, log_options};

pub const DIR: &str = "/log";
pub const SEGMENT_BYTES: u64 = 512;
/// How much is kept of the zeros at a checkpoint's end. Edits would be wasted on the rest.
const ZERO_BYTES: usize = 64;

/// The time received, the headers and the body of each event.
pub type Events = BTreeMap<Position, (i64, Vec<(String, String)>, Vec<u8>)>;

pub struct Sample {
    pub files: Files,
    pub events: Events,
}

pub static SAMPLE: LazyLock<Sample> = LazyLock::new(write);

pub fn note(events: &mut Events, event: Event<'_>) {
    let last = events.last_key_value().map(|(position, _)| *position);
    assert!(last < Some(event.position()), "{event:?} comes after {last:?}");
    let headers = event.headers().map(|(name, value)| (name.into(), value.into())).collect();
    events.insert(event.position(), (event.received_unix_nanos(), headers, event.body().into()));
}

fn write() -> Sample {
    let disk = SimDisk::new(0);
    let channel = Channel::open(DIR, log_options(&disk, SEGMENT_BYTES)).unwrap();
    let [mut a, mut b] = ["a", "b"].map(|name| channel.consumer(name).unwrap());
    let mut events = Events::new();
    let mut commit = |number: u8| {
        let (mut put, body) = (Transaction::new(), vec![b'a' + number; 2 * usize::from(number)]);
        let header = ("n".to_owned(), number.to_string());
        (0..number % 4).for_each(|_| put.push_with_headers(&body, [(&*header.0, &*header.1)]));
        if number.is_multiple_of(2) {
            put.set_progress("source", &[number]);
        }
        put.set_received(number.into());
        for position in channel.try_commit(&mut put).unwrap() {
            events.insert(position, (number.into(), vec![header.clone()], body.clone()));
        }
    };

    // This leaves a released segment, and frames in two segments that no checkpoint has seen.
    (0..14).for_each(&mut commit);
    a.acknowledge(&(0..9).chain([11, 15]).collect()).unwrap();
    let intent = Intent { name: "file".into(), positions: (12..15).into(), note: b"note".into() };
    let update = Update {
        acknowledge: (0..10).chain([17]).collect(),
        intend: vec![Arc::new(intent)],
        state: Some(b"state"[..].into()),
        memos: [("key".into(), b"memo"[..].into())].into(),
        ..Update::default()
    };
    b.record(update).unwrap();
    let groups = vec![vec!["a".into(), "b".into()]];
    let routings =
        vec![Routing::default(), Routing { from: 16, groups, rules: b"rules"[..].into() }];
    channel.reroute(|_| Rerouting { routings, ..Rerouting::default() }).unwrap();
    (14..20).for_each(&mut commit);

    let mut files = files_under(&disk, DIR);
    for (_, bytes) in files.iter_mut().filter(|(path, _)| path.extension().is_none()) {
        bytes.truncate(bytes.iter().rposition(|byte| *byte != 0).unwrap() + ZERO_BYTES);
        bytes.shrink_to_fit();
    }
    Sample { files, events }
}
