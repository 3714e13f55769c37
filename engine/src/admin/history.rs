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

/// Has the field names of a [`Status`], so that the page treats both alike.
#[derive(Serialize)]
struct Sample {
    time: i64,
    sources: Vec<AcceptedSample>,
    channels: Vec<AcceptedSample>,
    sinks: Vec<DeliveredSample>,
}

#[derive(Serialize)]
struct AcceptedSample {
    name: String,
    accepted: u64,
}

#[derive(Serialize)]
struct DeliveredSample {
    name: String,
    delivered: u64,
    waiting: u64,
}

impl History {
    pub(super) fn add(&mut self, Status { time, sources, channels, sinks, .. }: &Status) {
        if self.0.len() == SAMPLES_MAX {
            self.0.pop_front();
        }
        let accepted_by = |name: &str, accepted| AcceptedSample { name: name.into(), accepted };
        self.0.push_back(Sample {
            time: *time,
            sources: sources
                .iter()
                .map(|source| accepted_by(&source.name, source.accepted))
                .collect(),
            channels: channels.iter().map(|log| accepted_by(&log.name, log.accepted)).collect(),
            sinks: Vec::from_iter(sinks.iter().map(|sink| DeliveredSample {
                name: sink.name.clone(),
                delivered: sink.delivered,
                waiting: sink.waiting,
            })),
        });
    }
}
