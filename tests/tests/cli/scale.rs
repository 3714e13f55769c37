use std::fs;
use std::process::Command;

use logweir_crashtest::real::{Agent, Client, logweir_binary};

use crate::site::{SINK, SOURCE, Site, eventually};

fn post_in_thousands(agent: &mut Agent, lines: &[u8]) {
    let mut client = Client::connect(agent.address().unwrap()).unwrap();
    let lines: Vec<_> = lines.split_inclusive(|byte| *byte == b'\n').collect();
    lines
        .chunks(1000)
        .for_each(|lines| assert_eq!(client.post(&[], lines.concat()).unwrap().status, 200));
}

#[test]
fn a_million_events_make_one_file_of_one_stripe_and_then_the_log_shrinks() {
    let site = Site::with_config(&format!("{SOURCE}{SINK}roll.count = 1000000"));
    let (mut agent, _) = site.start();
    post_in_thousands(&mut agent, &logweir_bench::standard_events(1_000_000, 1));
    eventually(|| site.files("data", ".log").len() <= 3);

    let [file] = &site.files("out", "")[..] else { panic!() };
    let bytes = fs::read(file).unwrap();
    assert!(bytes.len() <= 25_200_000, "{}", bytes.len());
    assert_eq!(logweir::orc::inspect(&bytes).unwrap().stripe_rows, [1_000_000]);
    agent.stop().unwrap();
    assert!(site.files("data", ".log").is_empty());
}

#[test]
fn five_thousand_interleaved_partitions_give_one_file_each_with_1024_descriptors() {
    let site = Site::with_config(&format!(
        "stop_timeout = \"10m\"\n{SOURCE}{}memory = \"32MiB\"",
        SINK.replace("out", "out/k=%{k}")
    ));
    let mut limited = Command::new("sh");
    limited
        .args(["-c", "ulimit -n 1024 && exec \"$0\" run agent.toml"])
        .arg(logweir_binary().unwrap());
    let mut agent = Agent::spawn(limited.current_dir(site.path(""))).unwrap();
    let lines: String =
        (0..100_000).map(|id| format!("{{\"id\":{id},\"k\":{}}}\n", id % 5000)).collect();
    post_in_thousands(&mut agent, lines.as_bytes());
    agent.stop().unwrap();

    assert_eq!(
        (fs::read_dir(site.path("out")).unwrap().count(), site.files("out", "").len()),
        (5000 + [".logweir-schema"].len(), 5000)
    );
    assert_eq!(site.ids("out"), Vec::from_iter(0..100_000));
}
