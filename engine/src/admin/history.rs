//! The last ten minutes of a few counts, so that the page's charts do not start empty.

use std::collections::VecDeque;
use std::time::Duration;

use serde::Serialize;

use crate::Status;

pub(super) const INTERVAL: Duration = Duration::from_secs(2);
const SAMPLES_MAX: usize = 300;

/// Oldest first.
#[derive(Default, Serialize)]
pub(super) struct History(VecDeque<Sample>);

/// Spelled as a [`Status`] is, so that the page treats both alike.
#[derive(Serialize)]
struct Sample {
    time: i64,
    sources: Vec<Intake>,
    channels: Vec<Intake>,
    sinks: Vec<Outflow>,
}

#[derive(Serialize)]
struct Intake {
    name: String,
    accepted: u64,
}

#[derive(Serialize)]
struct Outflow {
    name: String,
    delivered: u64,
    waiting: u64,
}

impl History {
    pub(super) fn add(&mut self, Status { time, sources, channels, sinks, .. }: &Status) {
        if self.0.len() == SAMPLES_MAX {
            self.0.pop_front();
        }
        let intake = |name: &str, accepted| Intake { name: name.into(), accepted };
        self.0.push_back(Sample {
            time: *time,
            sources: sources.iter().map(|source| intake(&source.name, source.accepted)).collect(),
            channels: channels.iter().map(|log| intake(&log.name, log.accepted)).collect(),
            sinks: Vec::from_iter(sinks.iter().map(|sink| Outflow {
                name: sink.name.clone(),
                delivered: sink.delivered,
                waiting: sink.waiting,
            })),
        });
    }
}
