//! Cursors in partitions, maps by partition, and their conversion to and from librdkafka's lists.

use std::collections::BTreeMap;

use logweir_sinks::net::kafka::raw;
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};

/// An offset and a leader epoch. The offset alone is ambiguous: a truncated partition reuses offsets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct PartitionCursor {
    pub offset: i64,
    /// The epoch of a leader whose log reached this offset. It rises with each change of leader.
    /// Old brokers have no epochs, and many tools commit offsets without one.
    pub epoch: Option<i32>,
}

/// A value for each topic and partition.
pub(super) type ByPartition<T> = BTreeMap<String, BTreeMap<i32, T>>;

pub(super) fn each<T: Copy>(map: &ByPartition<T>) -> impl Iterator<Item = (&str, i32, T)> {
    map.iter().flat_map(|(topic, values)| {
        values.iter().map(|(partition, value)| (topic.as_str(), *partition, *value))
    })
}

pub(super) fn find<T: Copy>(map: &ByPartition<T>, topic: &str, partition: i32) -> Option<T> {
    map.get(topic)?.get(&partition).copied()
}

/// Returns the value that it replaces.
pub(super) fn put<T>(map: &mut ByPartition<T>, topic: &str, partition: i32, value: T) -> Option<T> {
    match map.get_mut(topic) {
        Some(values) => values.insert(partition, value),
        None => map.entry(topic.into()).or_default().insert(partition, value),
    }
}

/// Also removes a topic with its last partition, so that a map without partitions is empty.
pub(super) fn remove<T>(map: &mut ByPartition<T>, topic: &str, partition: i32) {
    if let Some(values) = map.get_mut(topic) {
        values.remove(&partition);
        if values.is_empty() {
            map.remove(topic);
        }
    }
}

pub(super) fn partitions_of<T: Copy>(map: &ByPartition<T>) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for (topic, partition, _) in each(map) {
        list.add_partition(topic, partition);
    }
    list
}

pub(super) fn list_of(cursors: &ByPartition<PartitionCursor>) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (topic, partition, cursor) in each(cursors) {
        list.add_partition(topic, partition).set_offset(Offset::Offset(cursor.offset))?;
    }
    raw::set_epochs(&mut list, each(cursors).map(|(.., cursor)| cursor.epoch));
    Ok(list)
}

/// Leaves out the partitions that have no offset.
pub(super) fn cursors_of(list: TopicPartitionList) -> KafkaResult<ByPartition<PartitionCursor>> {
    let (epochs, mut cursors) = (raw::epochs(&list), ByPartition::new());
    for (element, epoch) in list.elements().iter().zip(epochs) {
        element.error()?;
        if let Offset::Offset(offset) = element.offset() {
            put(
                &mut cursors,
                element.topic(),
                element.partition(),
                PartitionCursor { offset, epoch },
            );
        }
    }
    Ok(cursors)
}
