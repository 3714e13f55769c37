//! The AWS credentials with which an Elasticsearch sink signs its requests.

use std::net::TcpListener;
use std::process::Command;

use logweir_crashtest::real::{Agent, logweir_binary};

use crate::site::{SOURCE, Site, events, eventually, post};

/// A member of a group starts again at each outage, and used to fetch new credentials each time.
#[test]
fn credentials_are_fetched_once_however_often_the_sink_starts_again() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let address = server.local_addr().unwrap();
    // With this backoff, each start makes one request. The other member can never start.
    let site = Site::with_config(&format!(
        "{SOURCE}[sinks.search]\ntype = 'elasticsearch'\nendpoints = '{address}'\nindex = 'events'\n\
         group = 'g'\nflush.interval = '0'\nbackoff.delay = '1h'\naws.profile = 'test'\n\
         [sinks.broken]\ntype = 'http'\nurl = '{address}'\nca_file = 'none'\ngroup = 'g'\n"
    ));
    let keys = r#"{"Version": 1, "AccessKeyId": "id", "SecretAccessKey": "secret"}"#;
    site.write("fetch.sh", format!("echo fetched >> fetches\necho '{keys}'\n"));
    site.write("aws", "[profile test]\ncredential_process = /bin/sh fetch.sh\n");
    let mut command = Command::new(logweir_binary().unwrap());
    command.args(["run", "agent.toml"]).current_dir(site.path(""));
    command.env("AWS_CONFIG_FILE", site.path("aws"));
    command.env("AWS_SHARED_CREDENTIALS_FILE", site.path("none"));
    let mut agent = Agent::spawn(&mut command).unwrap();

    assert_eq!(post(agent.address().unwrap(), &[], events(0..1)), 200);
    for _ in 0..3 {
        eventually(|| server.accept().is_ok());
    }
    assert_eq!(std::fs::read_to_string(site.path("fetches")).unwrap(), "fetched\n");
}
