//! A clean-up job that removes a log's files.

use std::fs;

use logweir_crashtest::real::Client;

use crate::reload::status;
use crate::site::{SINK, SOURCE, Site, events, eventually, post};

/// The agent went on answering 200, and every one of those events was lost.
#[test]
fn the_agent_acknowledges_no_more_and_publishes_what_it_holds() {
    let harms: [fn(&Site); 2] = [
        |site| site.files("data", ".log").iter().for_each(|file| fs::remove_file(file).unwrap()),
        |site| fs::remove_dir_all(site.path("data")).unwrap(),
    ];
    for harm in harms {
        // The filter's count shows that the sink has taken the others.
        let config = format!("{SOURCE}{SINK}filter.differs.id = 3\n");
        let site = Site::with_config(&config);
        let (mut agent, address) = site.start();
        let mut client = Client::connect(address).unwrap();
        assert_eq!(client.post(&[], events(0..4)).unwrap().status, 200);
        eventually(|| status(&site, &config).sinks[0].filtered == 1);
        harm(&site);
        assert!(!client.post(&[], events(4..5)).is_ok_and(|reply| reply.status == 200));
        assert_eq!(agent.wait().unwrap().code(), Some(1));
        assert!(agent.stderr().contains("was removed or replaced"), "{}", agent.stderr());

        let (mut agent, address) = site.start();
        assert_eq!(post(address, &[], events(5..6)), 200);
        assert_eq!(status(&site, &config).channels[0].lost, 0);
        agent.stop().unwrap();
        assert_eq!(site.ids("out"), [0, 1, 2, 5]);
    }
}

#[test]
fn an_idle_agent_notices_and_the_next_start_counts_the_loss_for_the_sink() {
    let broken = SINK.replace("out", "agent.toml/out");
    let config = format!("{SOURCE}{broken}[channels.main]\nsegment_size = '8KiB'\n");
    let site = Site::with_config(&config);
    let (mut agent, address) = site.start();
    for ids in [0..1000, 1000..2000] {
        assert_eq!(post(address, &[], events(ids)), 200);
    }
    fs::remove_file(&site.files("data", ".log")[0]).unwrap();
    assert_eq!(agent.wait().unwrap().code(), Some(1));

    let _agent = site.start();
    eventually(|| status(&site, &config).sinks[0].lost == 1000);
    let sink = status(&site, &config).sinks.remove(0);
    assert_eq!((sink.accepted, sink.waiting), (2000, 1000));
}
