//! Today's code must open the data folders of every earlier format version, and lose nothing.
//!
//! `tests/fixtures/README.md` says what they hold and how to add a version.

mod fixtures {
    mod configurations;
    mod routed;
    pub mod site;
    pub mod write;
}

use std::fs;
use std::io::Write;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use fixtures::site::{Site, WRITTEN_AT, schema_of};
use fixtures::write::{self, EVENTS, FIRST_BODY, LAST_BODY};
use logweir::load::Skipped;
use logweir::sinks::dead_letters::Letter;
use logweir::wal::{Inspection, Options};

const VERSIONS: [&str; 2] = ["v1", "v2"];
const AGENT: &str = "crashed-agent.tar.zst";
const LOAD: &str = "stalled-load.tar.zst";

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures")
}

fn each_version(archive: &str) -> impl Iterator<Item = Site> {
    VERSIONS.iter().map(move |version| {
        println!("opening {version}/{archive}");
        Site::unpack(&fs::read(folder().join(version).join(archive)).unwrap())
    })
}

#[test]
fn a_crashed_log_shows_no_damage() {
    for site in each_version(AGENT) {
        let is_segment = |file: &&PathBuf| file.extension().is_some_and(|end| end == "log");
        assert!(site.files("data/main").iter().filter(is_segment).count() >= 3);
        let inspection = Inspection::new(site.path("data/main"), Options::default()).unwrap();
        assert!(!inspection.lacks_checkpoint());
        assert_eq!(inspection.torn_write(), None);
        assert_eq!(inspection.scan(0, |_| ControlFlow::Continue(())).unwrap(), []);
    }
}

#[test]
fn a_crashed_log_keeps_its_events_progress_and_acknowledgements() {
    for site in each_version(AGENT) {
        let channel = site.channel(site.disk());
        assert_eq!(channel.status().kept, 1..12);
        assert_eq!(
            ["finished", "forgotten", "tail"].map(|key| channel.progress(key)),
            [Some(b"1".to_vec()), None, Some(b"12".to_vec())]
        );
        let awaited = [
            ("lake", vec![5, 8, 9, 10, 11]),
            ("audit", vec![2, 5, 6, 8, 9, 10, 11]),
            ("newcomer", Vec::from_iter(1..12)),
        ];
        for (name, positions) in awaited {
            let (mut consumer, mut taken) = (channel.consumer(name).unwrap(), Vec::new());
            while let Some(batch) = consumer.try_take(100).unwrap() {
                for event in batch.iter() {
                    let found = (&*Vec::from_iter(event.headers()), event.body());
                    assert_eq!(found, EVENTS[event.position() as usize]);
                    assert_eq!(event.received_unix_nanos(), WRITTEN_AT);
                    taken.push(event.position());
                }
            }
            assert_eq!(taken, positions, "{name}");
        }
        let intents = channel.consumer("lake").unwrap().intents();
        let intended = intents.iter().map(|intent| Vec::from_iter(intent.positions.iter()));
        assert_eq!(Vec::from_iter(intended), [[4, 7]]);
    }
}

#[test]
fn a_crashed_agent_publishes_each_event_once_under_its_settled_schema() {
    for site in each_version(AGENT) {
        let [intended] = &site.files("out/p=intended")[..] else { panic!("no single file") };
        let intended_bytes = fs::read(intended).unwrap();
        assert_eq!(site.files("out/p=unfinished")[0].extension().unwrap(), "tmp");

        assert_eq!(site.run_agent(&[]).1, [2, 5, 6, 8, 9, 10, 11]);

        assert_eq!(
            site.rows("out/p=a"),
            [
                r#"{"id":0}"#,
                r#"{"id":1,"ID_2":true,"price":2.5,"at":"2024-03-05T07:08:09.5Z","user":{"tags":["x"]}}"#,
                r#"{"id":6}"#,
                r#"{"id":8,"price":3.0}"#,
                r#"{"_rescued":"{\"id\":9.5,\"at\":\"soon\"}"}"#,
                r#"{"id":10,"new":"x"}"#,
                r#"{"id":11}"#,
            ]
        );
        assert_eq!(
            schema_of(site.files("out/p=a").last().unwrap()),
            "struct<id:bigint,_rescued:string,ID_2:boolean,price:double,at:timestamp,\
             user:struct<tags:array<string>>,new:string>"
        );
        assert_eq!(site.rows("out/p=unfinished"), [r#"{"id":5}"#]);
        assert_eq!(site.rows("out/p=intended"), [r#"{"id":4}"#, r#"{"id":7}"#]);
        // It was renamed, and not written again.
        let published = &site.files("out/p=intended")[0];
        let hidden_name = format!(".{}.tmp", published.file_name().unwrap().display());
        assert_eq!(&published.with_file_name(hidden_name), intended);
        assert_eq!(fs::read(published).unwrap(), intended_bytes);
    }
}

#[test]
fn dead_letters_keep_their_events() {
    for site in each_version(AGENT) {
        let [file] = &site.files("data/main/dead-letters/lake")[..] else {
            panic!("no single file")
        };
        let letters = Letter::parse_all(&fs::read(file).unwrap()).unwrap();
        assert_eq!(Vec::from_iter(letters.iter().map(|letter| letter.position)), [2, 3]);
        for letter in letters {
            let headers = letter.headers.iter().map(|(name, value)| (&**name, &**value));
            assert_eq!(
                (&*Vec::from_iter(headers), &*letter.body),
                EVENTS[letter.position as usize]
            );
            assert_eq!(letter.received.as_nanosecond(), i128::from(WRITTEN_AT));
            assert!(!letter.reason.is_empty());
        }
    }
}

#[test]
fn idempotency_keys_are_known_from_the_index_and_from_the_log() {
    for site in each_version(AGENT) {
        let (statuses, audited) = site.run_agent(&[
            ("indexed", LAST_BODY),
            ("indexed", FIRST_BODY),
            ("logged", FIRST_BODY),
            ("logged", LAST_BODY),
            ("new", LAST_BODY),
        ]);
        assert_eq!(statuses, [422, 200, 422, 200, 200]);
        assert_eq!(audited, [2, 5, 6, 8, 9, 10, 11, 12]);
    }
}

#[test]
fn a_load_skips_its_finished_input_and_resumes_the_other() {
    for site in each_version(LOAD) {
        fs::write(site.path("new.jsonl"), r#"{"id":4.5,"p":"a"}"#).unwrap();
        let (load, _entered) = site.load(&["finished.jsonl", "unfinished.jsonl", "new.jsonl"]);
        let report = load.run(|_| {}).unwrap();
        let skipped =
            Skipped::Loaded { path: "finished.jsonl".into(), events: 2, files_missing: 0 };
        assert_eq!(report.skipped, [skipped]);
        assert_eq!(report.resumed, [Path::new("unfinished.jsonl")]);
        assert_eq!((report.dead_letters, report.errors.len()), (1, 0));
        assert_eq!(site.rows("out/p=intended"), [r#"{"id":2}"#]);
        assert_eq!(
            site.rows("out/p=a"),
            [r#"{"id":0}"#, r#"{"id":1}"#, r#"{"id":3}"#, r#"{"_rescued":"{\"id\":4.5}"}"#]
        );
    }
}

#[test]
#[ignore = "writes the fixtures of a new version into the folder that LOGWEIR_WRITE_FIXTURES names"]
fn write_fixtures() {
    let Some(name) = std::env::var_os("LOGWEIR_WRITE_FIXTURES") else { return };
    let (folder, archives) =
        (folder().join(name), [(AGENT, write::crashed_agent()), (LOAD, write::stalled_load())]);
    fs::create_dir(&folder).expect("a fixture is never overwritten, so name a new folder");
    for (name, bytes) in archives {
        fs::File::create_new(folder.join(name)).unwrap().write_all(&bytes).unwrap();
    }
}
