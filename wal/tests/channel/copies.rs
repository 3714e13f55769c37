//! A log that is copied, or restored from a backup.

use std::sync::Arc;
use std::time::Duration;

use logweir_wal::{Channel, Clock, Position};

use crate::fixture::*;

#[derive(Debug)]
struct Frozen;

impl Clock for Frozen {
    fn unix_nanos(&self) -> i64 {
        0
    }

    fn elapsed(&self) -> Duration {
        Duration::ZERO
    }
}

fn names(channel: &Channel) -> Vec<(u128, Position)> {
    let (mut consumer, mut names) = (channel.consumer("sink").unwrap(), Vec::new());
    while let Some(batch) = consumer.try_take(10).unwrap() {
        names.extend(batch.iter().map(|event| (event.commit_id(), event.position())));
    }
    names
}

/// Not even the clock or the bodies tell these copies apart.
#[test]
fn copies_agree_on_the_events_that_they_share_and_on_no_other() {
    let mut original = Folder::new();
    original.options.clock = Arc::new(Frozen);
    put(&original.open(), 1);
    let copy = original.copy();
    let [of_original, of_copy] = [&original, &copy].map(|folder| {
        put(&folder.open(), 1);
        names(&folder.open())
    });
    assert_eq!(of_original[0], of_copy[0]);
    assert_ne!(of_original[1], of_copy[1]);

    CHECKPOINTS.iter().for_each(|name| edit(&copy.path(name), Vec::clear));
    assert_eq!(names(&copy.open()), of_copy);
}
