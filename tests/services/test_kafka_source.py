"""The Kafka source against a real broker, with one agent."""

import subprocess

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AclOperation, ResourceType
from kafka_agent import QUICK_GROUP, Readers
from kafka_broker import PASSWORD, USER, Topic
from tools import BINARIES, logweir, wait_for

EVENTS = {"format": "avro"}
FLUME_EVENT = b"\x04\x08host\x04h1\x0atopic\x06own\x00\x08body"


def test_kills_leave_each_record_in_orc_exactly_once(topic: Topic, readers: Readers):
    topic.create().send(1)
    config = readers.new(source={"batch_delay": "0"}, sink={"roll": {"interval": "200ms"}}).config
    command = [BINARIES / "logweir-crashtest", "kill", "--kills", "15", "--config", config]
    run = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    print(run.stdout)
    assert run.returncode == 0, run.stderr
    assert (len(topic.records()), topic.group_offsets()) == (1, [])
    assert not any("crashtest" in name for name in topic.broker.admin.list_topics().topics)


def test_the_logs_offsets_prevent_a_second_copy(topic: Topic, readers: Readers):
    topic.create(2).send(100)
    reader = readers.read(100)
    # As after a crash between the log's commit and the group's.
    topic.set_group_offsets([10, 49])
    readers.read(100, reader)
    topic.set_group_offsets([0, 0])
    topic.send(10)
    readers.read(110, reader)
    assert readers.ids() == list(range(110))


def test_the_groups_offsets_are_taken_over_and_never_lowered(topic: Topic, readers: Readers):
    topic.create().send(30)
    topic.set_group_offsets([20])
    reader = readers.read(30)
    topic.send(30)
    topic.set_group_offsets([50])
    readers.read(60, reader)
    assert readers.ids() == [*range(20, 30), *range(50, 60)]


def test_latest_skips_only_what_came_before_the_first_start(topic: Topic, readers: Readers):
    topic.create().send(5)
    reader = readers.read(5, source={"start": "latest"})
    topic.send(5)
    readers.read(10, reader)
    assert readers.ids() == list(range(5, 10))


@pytest.mark.parametrize("new_count", [5, 50])
def test_a_recreated_topic_is_read_from_its_start(topic: Topic, readers: Readers, new_count):
    topic.create().send(20)
    reader = readers.read(20)
    topic.delete()
    topic.create().send(new_count)
    readers.read(new_count, reader)
    assert readers.ids() == list(range(20 + new_count))
    assert "it was recreated" in reader.messages()


def test_a_topic_may_be_missing_or_recreated_while_it_is_read(topic: Topic, readers: Readers):
    reader = readers.new(
        source={"properties": QUICK_GROUP | {"topic.metadata.refresh.interval.ms": 500}}
    )
    assert "does not exist" in logweir("check", "--connect", reader.config).stderr
    reader.start().wait_for_words(topic.name + ": Broker: Unknown topic")
    topic.create().send(20)
    topic.wait_until_read(20)
    topic.delete()
    topic.create().send(50)
    topic.wait_until_read(50)
    reader.stop()
    assert readers.ids() == list(range(70))


def test_records_that_kafka_deleted_unread_are_reported(topic: Topic, readers: Readers):
    topic.create().send(10)
    reader = readers.read(10)
    topic.send(30)
    [deleted] = topic.broker.admin.delete_records([TopicPartition(topic.name, 0, 25)]).values()
    deleted.result()
    readers.read(40, reader)
    assert readers.ids() == [*range(10), *range(25, 40)]
    assert f"deleted offsets 10 to 24 of {topic.name}/0" in reader.messages()


def test_a_group_offset_beyond_the_end_rereads_the_partition(topic: Topic, readers: Readers):
    topic.create().send(10)
    topic.set_group_offsets([500])
    readers.read(10)
    assert readers.ids() == list(range(10))


def test_aborted_transactions_and_tombstones_are_left_out(topic: Topic, readers: Readers):
    topic.create().send(1)
    topic.transact((99, False), (1, True))
    wait_for("the commit's marker", lambda: len(topic.records()) == 2)
    topic.produce(None, key=b"gone")
    readers.read(6, sink=EVENTS)
    assert [event["body"] for event in readers.events()] == ['{"id": 0}', '{"id": 1}']


def test_the_lag_of_a_transactional_topic_reaches_zero(topic: Topic, readers: Readers):
    def wait_for_no_lag(end: int):
        topic.wait_until_read(end)
        wait_for("no lag", lambda: reader.status()["sources"][0]["lag"] == 0)

    reader = readers.new()
    topic.create().transact((0, True))
    reader.start()
    wait_for_no_lag(2)
    topic.transact((99, False))
    wait_for_no_lag(4)
    reader.stop()
    [deleted] = topic.broker.admin.delete_records([TopicPartition(topic.name, 0, 4)]).values()
    deleted.result()
    topic.transact((1, True))
    readers.read(6, reader)
    assert readers.ids() == [0, 1]
    assert "WARN" not in reader.messages()


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_patterns_leave_out_internal_topics(topic: Topic, readers: Readers, protocol):
    topic.create().transact((0, True))
    unwanted = Topic(topic.broker).create()
    unwanted.send(1)
    properties = {"group.protocol": protocol}
    source = {"topics": None, "topic_pattern": f"__.*|{topic.name}", "properties": properties}
    if protocol == "classic":
        properties["topic.blacklist"] = unwanted.name
        source["topic_pattern"] += f"|{unwanted.name}"
    reader = readers.read(2, source=source, sink=EVENTS)
    assert [event["headers"]["topic"] for event in readers.events()] == [topic.name]
    assert "takes 1 partitions" in reader.messages()
    assert reader.check() == ""
    internal = readers.new(source={"topics": None, "topic_pattern": "__.*"})
    assert "no topic that this user may see matches __.*" in internal.check()


def test_a_check_names_each_missing_permission_and_commits_nothing(topic: Topic, readers: Readers):
    broker = topic.create(2).broker
    topic.send(1)
    login = {"user": USER, "password": PASSWORD}
    reader = readers.new(source={"brokers": f"127.0.0.1:{broker.ports['SASL_PLAINTEXT']}"} | login)
    broker.allow(ResourceType.TOPIC, topic.name, AclOperation.DESCRIBE)
    steps = [
        (ResourceType.GROUP, AclOperation.ALTER_CONFIGS, "may not join the group"),
        (ResourceType.GROUP, AclOperation.DESCRIBE, "may not join the group"),
        (ResourceType.GROUP, AclOperation.READ, "may not read the topic"),
    ]
    for kind, operation, objection in steps:
        broker.allow(kind, topic.name, operation)
        wait_for(objection, lambda objection=objection: objection in reader.check(), 30)
    broker.allow(ResourceType.TOPIC, topic.name, AclOperation.READ)
    wait_for("the check to pass", lambda: reader.check() == "", 30)
    assert topic.name not in [
        it.group_id for it in broker.admin.list_consumer_groups().result().valid
    ]
    readers.read(1, reader)


def test_headers_say_where_a_record_came_from(topic: Topic, readers: Readers):
    headers = [("trace", b"old"), ("trace", b"t1"), ("other", b"x"), ("logweir-only-for", b"x")]
    topic.create(2).produce(b"one", key=b"k", partition=1, timestamp=1234, headers=headers)
    topic.produce(None, partition=1, timestamp=5678)
    source = {
        "topics": None,
        "topic_pattern": topic.name[:-1] + r"\w",
        "headers": {"topic": "from", "partition": "partition", "offset": "offset", "key": "key"},
        "copy_headers": {"span": "trace", "logweir-only-for": "logweir-only-for"},
        "tombstones": "keep",
    }
    readers.read(2, source=source, sink=EVENTS)
    place = {"from": topic.name, "partition": "1"}
    first = {"offset": "0", "timestamp": "1234", "key": "k", "span": "t1"}
    assert readers.events() == [
        {"headers": place | first, "body": "one"},
        {"headers": place | {"offset": "1", "timestamp": "5678"}, "body": ""},
    ]


def test_flume_events_are_unwrapped_and_other_values_kept(topic: Topic, readers: Readers):
    topic.create().produce(FLUME_EVENT)
    topic.produce(b"plain text")
    source = {"format": "flume", "headers": {"timestamp": "off"}}
    reader = readers.read(2, source=source, sink=EVENTS)
    assert readers.events() == [
        {"headers": {"host": "h1", "topic": "own"}, "body": "body"},
        {"headers": {"topic": topic.name}, "body": "plain text"},
    ]
    assert "is no Flume event" in reader.messages()


def test_a_full_log_pauses_reading_without_leaving_the_group(topic: Topic, readers: Readers):
    topic.create(2).send(5000, padding="x" * 100)
    readers.table.write_text("in the way")
    impatient = QUICK_GROUP | {"session.timeout.ms": 3000, "max.poll.interval.ms": 3000}
    source = {"properties": impatient, "batch_size": "16KiB"}
    reader = readers.new(source=source, channel={"max_size": "128KiB"})
    reader.start().wait_for_words("the events stay in the log")
    with pytest.raises(TimeoutError):
        wait_for("the impossible", lambda: sum(topic.group_offsets()) == 5000, seconds=5)
    readers.table.unlink()
    topic.wait_until_read(5000)
    reader.stop()
    assert readers.ids() == list(range(5000))
    assert reader.messages().count("takes 2 partitions") == 1


def test_batches_shrink_to_fit_a_small_log(topic: Topic, readers: Readers):
    topic.create().send(2000, padding="x" * 100)
    readers.read(2000, channel={"max_size": "128KiB"})
    assert readers.ids() == list(range(2000))


@pytest.mark.parametrize(
    ("listener", "sasl"),
    [
        ("SSL", None),
        ("SASL_PLAINTEXT", "plain"),
        ("SASL_PLAINTEXT", "scram-sha-256"),
        ("SASL_SSL", "scram-sha-512"),
    ],
)
def test_tls_and_sasl(topic: Topic, readers: Readers, listener, sasl):
    topic.create().send(3)
    authority = topic.broker.authority
    source = {"brokers": f"127.0.0.1:{topic.broker.ports[listener]}"}
    if "SSL" in listener:
        source["ca_file"] = authority.certificate
    if sasl:
        source |= {"sasl": sasl, "user": USER, "password": PASSWORD}
    else:
        source["cert_file"], source["key_file"] = authority.issue("client")
    reader = readers.read(3, source=source)
    assert readers.ids() == [0, 1, 2]
    assert logweir("check", "--connect", reader.config).returncode == 0


def test_a_wrong_password_or_an_untrusted_broker_is_named(topic: Topic, readers: Readers):
    ports = topic.broker.ports
    login = {"user": USER, "password": "not-the-password"}
    wrong = readers.new(source={"brokers": f"127.0.0.1:{ports['SASL_PLAINTEXT']}"} | login).start()
    untrusted = readers.new(source={"brokers": f"127.0.0.1:{ports['SSL']}", "tls": True}).start()
    untrusted.wait_for_words("certificate verify failed")
    wrong.wait_for_words("Invalid username or password")
    checked = logweir("check", "--connect", wrong.config)
    assert checked.returncode != 0 and "Invalid username or password" in checked.stderr
    assert "not-the-password" not in wrong.messages() + checked.stdout + checked.stderr
