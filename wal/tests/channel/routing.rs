//! Routings, and the groups of consumers that they name.

use std::sync::Arc;

use logweir_wal::sim::Call;
use logweir_wal::{Channel, Error, Position, Rerouting, Routing};

use crate::fixture::*;

/// Adds a routing from the end of the log on, in which these consumers are a group.
fn route(channel: &Channel, rules: &str, group: &[&str]) {
    let groups = vec![Vec::from_iter(group.iter().map(|name| name.to_string()))];
    let consumers = groups[0].iter().map(|name| (name.clone(), 0)).collect();
    let mut routings = channel.routings().to_vec();
    let rerouted = channel.reroute(|from| {
        routings.push(Routing { from, groups, rules: rules.as_bytes().into() });
        Rerouting { routings, consumers, ..Rerouting::default() }
    });
    rerouted.unwrap();
}

fn starts(channel: &Channel) -> Vec<Position> {
    channel.routings().iter().map(|routing| routing.from).collect()
}

#[test]
fn a_member_acknowledges_for_the_group_that_it_had_when_the_event_came() {
    let folder = Folder::new();
    let channel = folder.open();
    let mut other = channel.consumer("other").unwrap();
    route(&channel, "apart", &["sink"]);
    put(&channel, 2);
    route(&channel, "together", &["sink", "other"]);
    put(&channel, 3);
    route(&channel, "apart", &["sink"]);
    put(&channel, 1);

    other.record(intend("file", [1, 2, 5])).unwrap();
    other.acknowledge(&[0, 3].into_iter().collect()).unwrap();
    assert_eq!(pending(&folder.copy().open()), [0, 1, 2, 4, 5]);
    other.record(fulfil("file")).unwrap();
    assert_eq!(pending(&folder.copy().open()), [0, 1, 4, 5]);
    assert_eq!(channel.consumer("sink").unwrap().acknowledged().by_group, 2);
}

#[test]
fn a_routing_is_forgotten_once_no_event_under_it_waits() {
    let folder = Folder::new();
    let channel = folder.open();
    for rules in ["first", "second", "third"] {
        route(&channel, rules, &["sink"]);
        put(&channel, 2);
    }
    let mut sink = channel.consumer("sink").unwrap();
    sink.acknowledge(&(1..4).into()).unwrap();
    assert_eq!(starts(&folder.copy().open()), [0, 2, 4]);
    sink.acknowledge(&(0..1).into()).unwrap();
    assert_eq!((starts(&channel), starts(&folder.copy().open())), (vec![4], vec![4]));
    assert_eq!(channel.routings()[0].rules, Arc::from(&b"third"[..]));
}

#[test]
fn a_consumer_that_is_removed_and_made_anew_is_in_no_group() {
    let folder = Folder::new();
    let channel = folder.open();
    route(&channel, "", &["sink", "other"]);
    put(&channel, 2);
    channel.remove_consumer("other").unwrap();
    drain(&mut channel.consumer("other").unwrap());
    assert_eq!(pending(&folder.copy().open()), [0, 1]);
}

#[test]
fn no_event_is_committed_while_the_routing_changes() {
    let folder = Folder::new();
    let channel = folder.open();
    put(&channel, 1);
    folder.disk.hold_next(Call::Sync, CHECKPOINT);
    std::thread::scope(|scope| {
        scope.spawn(|| route(&channel, "new", &[]));
        folder.disk.wait_until_held();
        let commit = spawn_until_blocked(scope, || {
            put(&channel, 1);
            starts(&channel)
        });
        folder.disk.release();
        assert_eq!(commit.join().unwrap(), [1]);
    });
}

#[test]
fn a_rerouting_takes_effect_whole_or_not_at_all() {
    let folder = Folder::new();
    let channel = folder.open();
    let mut put = transaction(0..3);
    put.set_progress("old", b"3");
    channel.commit(&mut put).unwrap();
    let rerouting = |from| Rerouting {
        routings: vec![Routing { from, ..Routing::default() }],
        consumers: [("sink".into(), 2)].into(),
        progress: [("old".into(), Vec::new()), ("new".into(), b"3".into())].into(),
    };
    assert!(matches!(channel.reroute(|end| rerouting(end + 1)), Err(Error::Invalid(_))));
    assert!(channel.status().consumers.is_empty() && channel.progress("new").is_none());

    channel.reroute(rerouting).unwrap();
    for channel in [folder.copy().open(), channel] {
        assert_eq!(channel.progress_under(""), [("new".into(), b"3".into())]);
        assert_eq!(channel.status().consumers["sink"].low_mark, 2);
    }
}
