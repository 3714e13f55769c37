//! Safe wrappers of the librdkafka calls that the rdkafka crate does not offer.

#![allow(unsafe_code)]

use std::ffi::CString;
use std::time::Duration;
use std::{ptr, slice};

use rdkafka::bindings as c;
use rdkafka::client::Client;
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientContext, TopicPartitionList};

/// librdkafka's value for an unknown epoch.
const NO_EPOCH: i32 = -1;

/// The epoch of the leader that stored a record.
#[inline]
pub fn epoch_of(record: &BorrowedMessage<'_>) -> Option<i32> {
    // SAFETY: the message lives as long as `record`.
    Some(unsafe { c::rd_kafka_message_leader_epoch(record.ptr()) }).filter(|epoch| *epoch >= 0)
}

fn elements(list: &TopicPartitionList) -> impl Iterator<Item = *mut c::rd_kafka_topic_partition_t> {
    // SAFETY: the list is alive, and its array has `count` elements.
    (0..list.count()).map(|index| unsafe { (*list.ptr()).elems.add(index) })
}

/// The leader epoch of each element.
pub fn epochs(list: &TopicPartitionList) -> Vec<Option<i32>> {
    // SAFETY: the elements live as long as the list, and are only read.
    let read = |element| unsafe { c::rd_kafka_topic_partition_get_leader_epoch(element) };
    elements(list).map(|element| Some(read(element.cast_const())).filter(|it| *it >= 0)).collect()
}

/// Sets the leader epoch of each element, in order.
pub fn set_epochs(list: &mut TopicPartitionList, epochs: impl Iterator<Item = Option<i32>>) {
    for (element, epoch) in elements(list).zip(epochs) {
        // SAFETY: the elements live as long as the list, which nothing else borrows.
        unsafe { c::rd_kafka_topic_partition_set_leader_epoch(element, epoch.unwrap_or(NO_EPOCH)) };
    }
}

/// Makes partitions known to a consumer, so that it can pause them before they are assigned. Asking
/// librdkafka for their current offsets has that side effect.
pub fn introduce<C: ClientContext>(client: &Client<C>, partitions: &TopicPartitionList) {
    let scratch = partitions.clone();
    // SAFETY: both are alive, and the call writes only to our own copy of the list.
    unsafe { c::rd_kafka_position(client.native_ptr(), scratch.ptr()) };
}

/// Whether the client's user may write to a topic. `None` if the brokers do not say.
pub(crate) fn may_write<C: ClientContext>(
    client: &Client<C>,
    topic: &str,
    timeout: Duration,
) -> Option<bool> {
    let (client, name) = (client.native_ptr(), CString::new(topic).ok()?);
    let timeout_millis = i32::try_from(timeout.as_millis()).ok()?;
    // SAFETY: the request copies its arguments. Each object is destroyed once, after its last use,
    // and the description is read while its event lives.
    unsafe {
        let kind = c::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;
        let options = c::rd_kafka_AdminOptions_new(client, kind);
        c::rd_kafka_AdminOptions_set_request_timeout(options, timeout_millis, ptr::null_mut(), 0);
        let error = c::rd_kafka_AdminOptions_set_include_authorized_operations(options, 1);
        c::rd_kafka_error_destroy(error);
        let topics = c::rd_kafka_TopicCollection_of_topic_names(&mut name.as_ptr(), 1);
        let queue = c::rd_kafka_queue_new(client);
        c::rd_kafka_DescribeTopics(client, topics, options, queue);
        c::rd_kafka_TopicCollection_destroy(topics);
        c::rd_kafka_AdminOptions_destroy(options);

        // The request always ends in an event, if only for its timeout.
        let event = c::rd_kafka_queue_poll(queue, -1);
        let (result, mut count) = (c::rd_kafka_event_DescribeTopics_result(event), 0);
        let mut is_allowed = None;
        if !result.is_null() {
            let described = c::rd_kafka_DescribeTopics_result_topics(result, &raw mut count);
            if count > 0 {
                let allowed =
                    c::rd_kafka_TopicDescription_authorized_operations(*described, &raw mut count);
                let write = c::rd_kafka_AclOperation_t::RD_KAFKA_ACL_OPERATION_WRITE;
                is_allowed = (!allowed.is_null())
                    .then(|| slice::from_raw_parts(allowed, count).contains(&write));
            }
        }
        c::rd_kafka_event_destroy(event);
        c::rd_kafka_queue_destroy(queue);
        is_allowed
    }
}
