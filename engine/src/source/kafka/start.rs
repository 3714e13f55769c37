//! Decides where each assigned partition starts: gathers the evidence, then judges it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use logweir_sinks::BoxError;
use logweir_sinks::kafka::Complaints;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::batch::{Batch, ByPartition, each, list_of, offsets_of};
use super::mark::Mark;
use super::member::Client;
use super::{KafkaSource, StartAt, TICK};
use crate::SourceContext;

const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy)]
struct Evidence {
    /// The offset of the oldest record, and the one after the newest.
    oldest: i64,
    end: i64,
    /// The next offset by the group, and by the log.
    group: Option<i64>,
    log: Option<i64>,
    /// Whether the partition lacks the record that the log knows as its last.
    is_log_foreign: bool,
}

#[derive(Debug, PartialEq)]
struct Start {
    offset: i64,
    /// How many offsets were deleted before anyone read them.
    missed: i64,
    is_reread: bool,
}

impl Evidence {
    /// Whether going by the log would skip records on its word alone.
    fn rests_on_log(&self) -> bool {
        self.log > self.group.max(Some(self.oldest))
    }

    /// `end` stops at an open transaction, which a former reader may have passed. So a group's
    /// offset beyond it counts as wrong only once a broker has refused some offset.
    fn judge(&self, start: StartAt, was_refused: bool) -> Start {
        let group = self.group.filter(|group| *group <= self.end || !was_refused);
        let log = self.log.filter(|_| !self.is_log_foreign);
        let is_reread = (group, log) != (self.group, self.log);
        let fresh = if start == StartAt::Latest && !is_reread { self.end } else { self.oldest };
        let wanted = group.max(log).unwrap_or(fresh);
        Start { offset: wanted.max(self.oldest), missed: (self.oldest - wanted).max(0), is_reread }
    }
}

/// The partitions with their offsets. `batch` gets those that the group has yet to learn.
pub(super) fn locate(
    source: &KafkaSource,
    context: &SourceContext,
    client: &Client,
    assigned: &TopicPartitionList,
    was_refused: bool,
    batch: &mut Batch,
) -> Result<TopicPartitionList, BoxError> {
    if assigned.count() == 0 {
        return Ok(assigned.clone());
    }
    let mut starts = ByPartition::new();
    for (topic, partition, evidence) in each(&gather(source, context, client, assigned)?) {
        let Start { offset, missed, is_reread } = evidence.judge(source.options.start, was_refused);
        if is_reread {
            tracing::warn!(
                "source {}: {topic}/{partition} lacks the last record that was read from it, so it was recreated, cut back or compacted, or this is another cluster; it is read from offset {offset}",
                context.name()
            );
        }
        if missed > 0 {
            let cause = format!(
                "Kafka deleted offsets {} to {} of {topic}/{partition} before they were read, so raise the topic's retention",
                offset - missed,
                offset - 1
            );
            context.count_dropped(missed.cast_unsigned(), cause);
        }
        if evidence.group != Some(offset) {
            batch.owe(topic, partition, offset);
        }
        starts.entry(topic.into()).or_default().insert(partition, offset);
    }
    Ok(list_of(&starts)?)
}

fn gather(
    source: &KafkaSource,
    context: &SourceContext,
    client: &Client,
    assigned: &TopicPartitionList,
) -> Result<ByPartition<Evidence>, BoxError> {
    let edge = |edge| {
        let mut list = assigned.clone();
        list.set_all_offsets(edge)?;
        offsets_of(client.offsets_for_times(list, TIMEOUT)?)
    };
    let (oldest, ends) = (edge(Offset::Beginning)?, edge(Offset::End)?);
    let committed = offsets_of(client.committed_offsets(assigned.clone(), TIMEOUT)?)?;

    let (mut all, mut doubted) = (ByPartition::<Evidence>::new(), ByPartition::new());
    for element in assigned.elements() {
        let (topic, partition) = (element.topic(), element.partition());
        let find = |offsets: &ByPartition<i64>| offsets.get(topic)?.get(&partition).copied();
        let no_range = || format!("no broker tells the offsets of {topic}/{partition}");
        let (oldest, end) = find(&oldest).zip(find(&ends)).ok_or_else(no_range)?;
        let mark =
            Mark::load(context, &Mark::key(context, &source.options.group, topic, partition))?;
        let (group, log) = (find(&committed), mark.map(Mark::next_offset));
        let evidence = Evidence { oldest, end, group, log, is_log_foreign: log > Some(end) };
        if let Some(mark) = mark.filter(|_| evidence.rests_on_log() && !evidence.is_log_foreign) {
            doubted.entry(topic.to_owned()).or_default().insert(partition, mark);
        }
        all.entry(topic.into()).or_default().insert(partition, evidence);
    }
    for (topic, marks) in doubted {
        for partition in lacking(source, context, &topic, marks)? {
            let evidence = all.get_mut(&topic).and_then(|all| all.get_mut(&partition));
            evidence.into_iter().for_each(|evidence| evidence.is_log_foreign = true);
        }
    }
    Ok(all)
}

/// The partitions that do not hold their marked record. A client outside the group looks.
fn lacking(
    source: &KafkaSource,
    context: &SourceContext,
    topic: &str,
    mut marks: BTreeMap<i32, Mark>,
) -> Result<Vec<i32>, BoxError> {
    let mut config = source.config.clone();
    config.set("enable.partition.eof", "true").remove("group.instance.id");
    let client: BaseConsumer<Complaints> = config.create_with_context(Complaints::default())?;
    let wanted = marks.iter().map(|(partition, mark)| (*partition, mark.offset)).collect();
    client.assign(&list_of(&[(topic.into(), wanted)].into())?)?;

    let (deadline, mut lacking) = (Instant::now() + TIMEOUT, Vec::new());
    while !marks.is_empty() {
        if Instant::now() > deadline || context.stop.is_cancelled() {
            return Err(source.options.connection.no_answer(client.context()).into());
        }
        let (partition, found) = match client.poll(TICK) {
            Some(Ok(record)) => (record.partition(), Some(Mark::of(&record))),
            Some(Err(KafkaError::PartitionEOF(partition))) => (partition, None),
            Some(Err(error @ KafkaError::MessageConsumption(Code::AutoOffsetReset))) => {
                return Err(error.into());
            }
            _ => continue,
        };
        if let Some(mark) = marks.remove(&partition) {
            lacking.extend((found != Some(mark)).then_some(partition));
            let mut done = TopicPartitionList::new();
            done.add_partition(topic, partition);
            client.pause(&done)?;
        }
    }
    Ok(lacking)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_of_offsets_10_to_100_starts_where_nothing_is_lost() {
        use StartAt::{Earliest, Latest};
        // The group, the log, whether the log is foreign, `start`, whether an offset was refused.
        let table = [
            ((None, None, false, Earliest, false), (10, 0, false)),
            ((None, None, false, Latest, false), (100, 0, false)),
            ((Some(40), None, false, Latest, false), (40, 0, false)),
            ((Some(40), Some(50), false, Earliest, false), (50, 0, false)),
            ((Some(60), Some(50), false, Earliest, false), (60, 0, false)),
            ((Some(3), Some(4), false, Latest, false), (10, 6, false)),
            ((Some(40), Some(50), true, Earliest, false), (40, 0, true)),
            ((None, Some(50), true, Latest, false), (10, 0, true)),
            ((Some(120), None, false, Earliest, false), (120, 0, false)),
            ((Some(120), None, false, Latest, true), (10, 0, true)),
        ];
        for ((group, log, is_log_foreign, start, was_refused), (offset, missed, is_reread)) in table
        {
            let evidence = Evidence { oldest: 10, end: 100, group, log, is_log_foreign };
            let expected = Start { offset, missed, is_reread };
            assert_eq!(evidence.judge(start, was_refused), expected, "{evidence:?}");
        }
    }
}
