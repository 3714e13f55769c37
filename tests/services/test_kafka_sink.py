"""The Kafka sink against a real broker."""

import json

import pytest
from agent import Agent
from confluent_kafka.admin import AclOperation, ResourceType
from kafka_agent import Readers, kafka_sink, toml
from kafka_broker import PASSWORD, USER, Topic
from tools import logweir, wait_for


@pytest.fixture
def writer(topic: Topic, tmp_path):
    made = []

    def start(**keys) -> Agent:
        keys = {"brokers": topic.broker.address, "topic": topic.name} | keys
        made.append(Agent(tmp_path / "writer", toml(keys), kind="kafka"))
        made[-1].start()
        return made[-1]

    yield start
    for agent in made:
        agent.kill()
        print(agent.messages())


def ids(topic: Topic) -> list[int]:
    return [json.loads(record.value())["id"] for record in topic.records()]


def dead_letters(config) -> list[dict]:
    files = config.parent.glob("data/main/dead-letters/lake/[!.]*")
    return [json.loads(line) for file in files for line in logweir("cat", file).stdout.splitlines()]


def test_templates_choose_topic_and_key_over_tls_and_sasl(topic: Topic, writer):
    topic.create(4)
    agent = writer(
        brokers=f"127.0.0.1:{topic.broker.ports['SASL_SSL']}",
        ca_file=topic.broker.authority.certificate,
        sasl="scram-sha-512",
        user=USER,
        password=PASSWORD,
        topic="%{to}",
        key="%{user}",
        properties={"topic.metadata.propagation.max.ms": 500},
    )
    assert "so none was tried" in logweir("check", "--connect", agent.config).stdout
    agent.send(1, to="no-such-topic", user="a")
    agent.send(1, to="no topic", user="a")
    agent.send(1, to=topic.name)
    agent.send(100, to=topic.name, user="foobar")
    agent.stop()
    assert ids(topic) == list(range(3, 103))
    # The Java client's murmur2 of this key is -790332482.
    assert {(record.key(), record.partition()) for record in topic.records()} == {(b"foobar", 2)}
    assert len(dead_letters(agent.config)) == 3


@pytest.mark.parametrize("format", ["body", "flume"])
def test_headers_steer_records_and_our_own_stay_behind(topic: Topic, readers: Readers, format):
    target = Topic(topic.broker).create(3)
    headers = {"to": target.name, "part": "2", "at": "1234", "k": "key"}
    own = {"logweir-mine": "x", "idempotency-mine": "x"}
    topic.create().produce(b"body", headers=headers | own)
    topic.produce(b"no such partition", headers=headers | {"part": "7"})
    topic.produce(b"no number", headers=headers | {"at": "noon"})
    sink = kafka_sink(target) | {"topic": "unused"}
    sink |= {"topic_header": "to", "partition_header": "part", "timestamp_header": "at"}
    sink |= {"key_header": "k", "copy_headers": True, "format": format}
    source = {"copy_headers": True, "headers": {"topic": "off", "timestamp": "off"}}
    reader = readers.read(3, source=source, sink=sink)
    [record] = target.records()
    assert (record.partition(), record.timestamp()[1], record.key()) == (2, 1234, b"key")
    assert {name: value.decode() for name, value in record.headers()} == headers
    entries = b"\x02k\x06key\x04at\x081234\x08part\x022\x04to\x12" + target.name.encode()
    datum = b"\x08" + entries + b"\x00\x08body"
    assert record.value() == (datum if format == "flume" else b"body")
    assert len(dead_letters(reader.config)) == 2


# Keys and values. The first two keys read alike as text.
RECORDS = [
    (b"\x00\xff", b"one"),
    (b"\x00\xfe", None),
    (b"text", b""),
    (b"", None),
    (None, b"\xff"),
]


def produce_records(topic: Topic, **more):
    topic.create()
    for key, value in RECORDS:
        topic.produce(value, key=key, **more)


def copies(topic: Topic):
    return [(record.key(), record.value()) for record in topic.records()]


def test_keys_and_tombstones_reach_kafka_by_default_and_no_other_sink(
    topic: Topic, readers: Readers
):
    produce_records(topic)
    target = Topic(topic.broker).create()
    files = {"type": "files", "path": readers.table, "format": "avro"}
    readers.read(len(RECORDS), sink=kafka_sink(target), other=files)
    assert copies(target) == RECORDS
    assert all(record.headers() is None for record in target.records())
    assert [sorted(event["headers"]) for event in readers.events()] == [["timestamp", "topic"]] * 3


@pytest.mark.parametrize(
    ("source", "sink", "expected"),
    [
        ({"headers": {"key": "k"}}, {"key_header": "k"}, RECORDS),
        ({"tombstones": "keep"}, {}, RECORDS),
        ({"tombstones": "skip"}, {}, [it for it in RECORDS if it[1] is not None]),
        ({}, {"key": "off"}, [(None, value) for _, value in RECORDS]),
        ({}, {"key": "fixed"}, [(b"fixed", value) for _, value in RECORDS]),
    ],
)
def test_settings_choose_keys_and_tombstones(
    topic: Topic, readers: Readers, source, sink, expected
):
    produce_records(topic)
    target = Topic(topic.broker).create()
    readers.read(len(RECORDS), source=source, sink=kafka_sink(target, **sink))
    assert copies(target) == expected


def test_records_keep_their_bytes_through_interceptors_and_dead_letters(
    topic: Topic, readers: Readers
):
    kept = [("binary", b"\x80\x01"), ("empty", b""), ("none", None)]
    forged = [("logweir-record-tombstone", b"kafka"), ("logweir-record-key", b"forged")]
    produce_records(topic, headers=[*kept, ("changed", b"\x80"), *forged])
    target = Topic(topic.broker).create()
    interceptors = [
        {"type": "remove_header", "pattern": "logweir.*|topic|timestamp|changed"},
        {"type": "static", "header": "changed", "value": "new"},
        {"type": "static", "header": "logweir-record-key", "value": "forged"},
    ]
    source = {"copy_headers": True, "interceptors": interceptors}
    sink = kafka_sink(target, copy_headers=True) | {"topic": "%{missing}"}
    reader = readers.read(len(RECORDS), source=source, sink=sink)
    assert len(dead_letters(reader.config)) == len(RECORDS)

    reader.config.write_text(reader.config.read_text().replace("%{missing}", target.name))
    assert logweir("dead-letters", "replay", reader.config).returncode == 0
    reader.start()
    wait_for("the replay", lambda: len(target.records()) == len(RECORDS))
    assert copies(target) == RECORDS
    for record in target.records():
        assert dict(record.headers()) == dict(kept) | {"changed": b"new"}


def test_a_check_finds_what_would_hold_up_delivery(topic: Topic, readers: Readers):
    source = Topic(topic.broker).create()
    login = {"user": USER, "password": PASSWORD}
    login["brokers"] = f"127.0.0.1:{topic.broker.ports['SASL_PLAINTEXT']}"

    def check(**keys):
        sink = kafka_sink(topic, **login, **keys)
        return readers.new(source={"topics": source.name}, sink=sink).check()

    assert f"the topic {topic.name} does not exist" in check()
    topic.create(2)
    assert "has no partition 2; give a `partition` below 2" in check(partition=2)
    topic.broker.allow(ResourceType.TOPIC, topic.name, AclOperation.READ)
    wait_for("the objection", lambda: "may not write to the topic" in check(), 30)
    topic.broker.allow(ResourceType.TOPIC, topic.name, AclOperation.WRITE)
    wait_for("the check to pass", lambda: check(partition=1) == "", 30)
    assert topic.records() == []


def test_only_the_records_that_are_too_large_become_dead_letters(topic: Topic, writer):
    topic.create(settings={"max.message.bytes": "4000"})
    agent = writer(compression="none", max_record_size="100KB")
    sizes = {50: 5000, 120: 200_000}
    events = [{"id": id, "padding": "x" * sizes.get(id, 50)} for id in range(300)]
    agent.post("\n".join(map(json.dumps, events)).encode())
    agent.stop()
    assert sorted(ids(topic)) == [id for id in range(300) if id not in sizes]
    reasons = [letter["reason"] for letter in dead_letters(agent.config)]
    assert len(reasons) == 2
    assert "max_record_size" in str(reasons) and "MessageSizeTooLarge" in str(reasons)


def test_an_invalid_record_does_not_take_its_batch_along(topic: Topic, readers: Readers):
    compacted = Topic(topic.broker).create(settings={"cleanup.policy": "compact"})
    topic.create()
    for id in range(20):
        topic.produce(b'{"id": %d}' % id, key=None if id == 7 else str(id))
    sink = kafka_sink(compacted, key_header="key")
    reader = readers.read(20, source={"headers": {"key": "key"}}, sink=sink)
    assert sorted(ids(compacted)) == [id for id in range(20) if id != 7]
    assert len(dead_letters(reader.config)) == 1


def test_events_wait_for_a_configured_topic_that_is_missing(topic: Topic, writer):
    quick = {"topic.metadata.propagation.max.ms": 200, "topic.metadata.refresh.interval.ms": 500}
    agent = writer(properties=quick)
    agent.send(100)
    wait_for("the error", lambda: "Unknown topic" in agent.messages())
    topic.create()
    wait_for("the sink to recover", lambda: "delivers again" in agent.messages())
    agent.stop()
    assert ids(topic) == list(range(100))


def test_kills_lose_nothing(topic: Topic, writer):
    topic.create(3)
    agent = writer()
    for _ in range(8):
        agent.send(3000)
        agent.kill()
        agent.start()
    agent.stop()
    assert set(ids(topic)) == set(range(agent.sent))


def test_an_outage_is_one_line_on_each_side_and_repeats_nothing(
    topic: Topic, readers: Readers, writer
):
    topic.create()
    agent = writer(memory="64KiB", properties={"reconnect.backoff.max.ms": 500})
    agent.send(1000)
    running = readers.new().start()
    topic.wait_until_read(1000)
    topic.broker.daemon.kill()
    agent.send(20_000)
    late = readers.new().start()
    for side in (agent, running, late):
        wait_for("the error", lambda side=side: "does not answer" in side.messages(), 30)
    topic.broker.heal()
    topic.wait_until_read(21_000)
    for side in (agent, running, late):
        side.stop()
        assert side.messages().count("ERROR") == 1
    assert ids(topic) == list(range(21_000))
    assert readers.ids() == list(range(21_000))
