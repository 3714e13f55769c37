use std::fs;
use std::net::SocketAddr;

use crate::site::{SINK, SOURCE, Site, events, gzip, post};

const INDEX: &str = "data/main/idempotency-keys";

fn keyed(address: SocketAddr, key: &str, body: String) -> u16 {
    post(address, &[("Idempotency-Key", key)], body)
}

#[test]
fn a_retry_is_stored_once_across_kills_and_stops() {
    let site = Site::with_config(&format!("{SOURCE}{SINK}"));
    for life in 0..4 {
        let (mut agent, address) = site.start();
        for request in (0..=life).chain(0..=life) {
            assert_eq!(
                keyed(address, &format!("key {request}"), events(2 * request..2 * request + 2)),
                200
            );
        }
        if life % 2 == 0 { agent.kill().map(drop) } else { agent.stop() }.unwrap();
    }
    assert_eq!(site.ids("out"), Vec::from_iter(0..8));
    assert!(site.files("data", ".log").is_empty());
}

#[test]
fn retries_that_race_each_other_are_stored_once() {
    let site = Site::with_config(&format!("{SOURCE}max_wait = \"1m\"\n{SINK}"));
    let (mut agent, address) = site.start();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                (0..50).for_each(|id| {
                    assert_eq!(keyed(address, &id.to_string(), events(id..id + 1)), 200)
                })
            });
        }
    });
    agent.stop().unwrap();
    assert_eq!(site.ids("out"), Vec::from_iter(0..50));
}

#[test]
fn another_body_under_a_known_key_is_refused_and_not_swallowed() {
    let site = Site::with_config(&format!("{SOURCE}{SINK}"));
    for _ in 0..2 {
        let (mut agent, address) = site.start();
        assert_eq!(keyed(address, "k", events(0..1)), 200);
        assert_eq!(
            post(
                address,
                &[("idempotency-key", "k"), ("Content-Encoding", "gzip")],
                gzip(events(0..1))
            ),
            200
        );
        assert_eq!(keyed(address, "k", events(1..2)), 422);
        assert_eq!(keyed(address, &"k".repeat(256), events(2..3)), 400);
        agent.stop().unwrap();
    }
    assert_eq!(site.ids("out"), [0]);
}

#[test]
fn an_index_that_is_garbled_or_gone_is_rebuilt_from_the_log() {
    let garble = |site: &Site| {
        site.files(INDEX, "").iter().for_each(|file| fs::write(file, [7; 4096]).unwrap())
    };
    let remove = |site: &Site| fs::remove_dir_all(site.path(INDEX)).unwrap();
    for harm in [&garble as &dyn Fn(&Site), &remove] {
        let site = Site::with_config(&format!("{SOURCE}{SINK}"));
        // The sink cannot deliver, so the log keeps what the index has acknowledged.
        site.write("out", "");
        let (mut agent, address) = site.start();
        assert_eq!(keyed(address, "k", events(0..1)), 200);
        agent.stop().unwrap();
        harm(&site);

        fs::remove_file(site.path("out")).unwrap();
        let (mut agent, address) = site.start();
        assert_eq!(
            [keyed(address, "k", events(0..1)), keyed(address, "new", events(1..2))],
            [200, 200]
        );
        agent.stop().unwrap();
        assert_eq!(site.ids("out"), [0, 1]);
        assert!(agent.stderr().contains("rebuilt from the log"), "{}", agent.stderr());
    }
}

#[test]
fn damage_to_one_record_costs_only_its_key_and_is_reported_once() {
    let site = Site::with_config(&format!("{SOURCE}{SINK}"));
    let (mut agent, address) = site.start();
    for key in ["damaged", "intact"] {
        assert_eq!(keyed(address, key, events(0..1)), 200);
    }
    agent.stop().unwrap();
    let [file] = &site.files(INDEX, "")[..] else { panic!("no single file") };
    let mut bytes = fs::read(file).unwrap();
    bytes[20] ^= 1;
    fs::write(file, bytes).unwrap();

    for (is_reported, answer) in [(true, 200), (false, 422)] {
        let (mut agent, address) = site.start();
        let other_body = || events(1..2).repeat(1 + usize::from(is_reported));
        assert_eq!(keyed(address, "intact", other_body()), 422);
        assert_eq!(keyed(address, "damaged", other_body()), answer);
        agent.stop().unwrap();
        assert_eq!(agent.stderr().contains("has lost some"), is_reported);
    }
}

#[test]
fn a_copied_folder_knows_the_keys_of_its_own_log_and_no_later_ones() {
    let [original, copy] = [(); 2].map(|()| Site::with_config(&format!("{SOURCE}{SINK}")));
    let copy_folder = |folder: &str| {
        let mut cp = std::process::Command::new("cp");
        assert!(
            cp.arg("-aT")
                .arg(original.path(folder))
                .arg(copy.path(folder))
                .status()
                .unwrap()
                .success()
        );
    };
    // A backup of a running agent may take the index later than the log.
    for (id, folder) in [(0, "data"), (1, INDEX)] {
        let (mut agent, address) = original.start();
        assert_eq!(keyed(address, &id.to_string(), events(id..id + 1)), 200);
        agent.stop().unwrap();
        copy_folder(folder);
    }
    let (mut agent, address) = copy.start();
    for id in 0..2 {
        assert_eq!(keyed(address, &id.to_string(), events(id..id + 1)), 200);
    }
    agent.stop().unwrap();
    assert_eq!(copy.ids("out"), [1]);
}
