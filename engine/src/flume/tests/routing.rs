//! Channels, selectors and groups.

use super::{gives, refuses};

const SECOND: &str =
    "a1.channels = c c2\na1.sinks = k k2\nc2.type = file\nk2.type = logger\nk2.channel = c2\n";

#[test]
fn channels_are_one_log_only_if_they_share_a_source() {
    gives(&format!("{SECOND}r.channels = c c2"), &["!channels.c2", "!filter", "!group"]);
    let other = format!("{SECOND}a1.sources = r r2\nr2.type = seq\nr2.channels = c2\n");
    gives(&other, &["[channels.c2]", "channel = \"c2\"", "!filter"]);
    gives(
        &format!("{other}r.channels = c c2"),
        &["!channels.c2", "filter = { source = [\"r\"] }\n\n[sinks.k2]", "!\"r2\""],
    );
}

#[test]
fn a_multiplexing_selector_becomes_filters() {
    let selector = format!(
        "{SECOND}r.channels = c c2\nr.selector.type = Multiplexing\nr.selector.header = state\n\
         r.selector.mapping.CZ = c\nr.selector.mapping.US = c c2\nr.selector.optional.CA = c\n"
    );
    gives(
        &format!("{selector}r.selector.default = c2"),
        &[
            r#"filter = { equals = { "header:state" = ["CA", "CZ", "US"] } }"#,
            r#"filter = { differs = { "header:state" = ["CZ"] } }"#,
        ],
    );
    refuses(&format!("{selector}r.selector.default = c3"), &["`c3` is not among"]);
    refuses(&format!("{selector}a1.sinks = k"), &["would be dropped"]);
    gives(&format!("{selector}a1.sinks = k2"), &["no sink reads this channel"]);
    refuses("a1.sinks =", &["no sink would get this source's events"]);
}

#[test]
fn sinks_that_compete_form_a_group() {
    let shared = format!("{SECOND}k2.channel = c\n");
    gives(&shared, &["group = \"c\"\n\n[sinks.k2]", "just one of them", "!priority"]);
    gives(
        &format!(
            "{shared}a1.sinkgroups = g\ng.sinks = k k2\ng.processor.type = failover\n\
             g.processor.priority.k = 5\ng.processor.priority.k2 = 10\ng.processor.maxpenalty = 1"
        ),
        &["priority = -5\n\n[sinks.k2]", "!just one of them", "here: g.processor.maxpenalty"],
    );
    let balanced = format!("{SECOND}r.channels = c c2\nr.selector.type = load_balancing\n");
    gives(&balanced, &["group = \"c\"\n\n[sinks.k2]", "!filter"]);
    let other = "a1.sources = r r2\nr2.type = seq\nr2.channels = c2";
    refuses(&format!("{balanced}{other}"), &["another source uses"]);
}

#[cfg(feature = "kafka")]
#[test]
fn a_kafka_channel_becomes_a_sink_or_a_source_or_both() {
    let channel = "c.type = org.apache.flume.channel.kafka.KafkaChannel\nc.brokerList = b:9092\n";
    gives(
        &format!("{channel}a1.sinks =\nc.parseAsFlumeEvent = false"),
        &["[sinks.c]", "topic = \"flume-channel\"", "![sources.c]", "!format"],
    );
    gives(
        &format!("{channel}a1.sources =\nc.kafka.consumer.group.id = g"),
        &["[sources.c]", "group = \"g\"", "start = \"earliest\"", "\"flume\"", "![sinks.c]"],
    );
    gives(channel, &["[sources.c]", "[sinks.c]", "channel = \"c-out\"\n\n[sinks.c]"]);
}
