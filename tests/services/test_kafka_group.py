"""Three agents in one group write one table, while records keep coming."""

import signal
import threading
from collections import Counter
from contextlib import contextmanager

import pytest
from kafka_agent import QUICK_GROUP, Readers
from kafka_broker import Topic
from tools import wait_for

PROTOCOLS = {
    "eager": QUICK_GROUP,
    "cooperative": QUICK_GROUP | {"partition.assignment.strategy": "cooperative-sticky"},
    "broker-side": {"group.protocol": "consumer", "fetch.wait.max.ms": 50},
}
BATCH_BYTES = 16384
PADDING = "x" * 100


@contextmanager
def load(topic: Topic):
    """Produces all the while, and sees that the group's offsets never fall."""
    is_over, seen = threading.Event(), []

    def produce():
        while not is_over.wait(0.02):
            topic.send(60, padding=PADDING)
            seen.append(topic.group_offsets())

    thread = threading.Thread(target=produce)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()
    histories = list(zip(*(offsets for offsets in seen if len(offsets) == topic.partitions)))
    assert histories and all(list(history) == sorted(history) for history in histories)


def wait_for_members(topic: Topic, count: int):
    """Until that many have partitions, and every partition has moved on since."""

    def is_shared():
        group = topic.broker.admin.describe_consumer_groups([topic.name])[topic.name].result()
        shares = [len(member.assignment.topic_partitions) for member in group.members]
        return shares == [topic.partitions // count] * count

    wait_for("the group to form", topic.group_offsets)
    wait_for(f"{count} members", is_shared)
    target = topic.sent // topic.partitions + 1
    wait_for("all partitions to move on", lambda: min(topic.group_offsets()) > target)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_clean_joins_and_leaves_duplicate_nothing(topic: Topic, readers: Readers, protocol):
    topic.create(6)
    # With so long a delay, every rebalance finds a batch open.
    source = {"properties": PROTOCOLS[protocol], "batch_delay": "500ms"}
    agents = [readers.new(source=source) for _ in range(3)]
    with load(topic):
        for count, agent in enumerate(agents, 1):
            agent.start()
            wait_for_members(topic, count)
        agents[0].stop()
        wait_for_members(topic, 2)
        agents[0].start()
        wait_for_members(topic, 3)
    for agent in agents[1:]:
        agent.stop()
    topic.wait_until_read(topic.sent)
    agents[0].stop()
    assert readers.ids() == list(range(topic.sent))
    assert len(list(readers.table.glob("*.orc"))) == 4


def test_a_kill_or_a_freeze_loses_nothing_and_repeats_one_batch_at_most(
    topic: Topic, readers: Readers
):
    topic.create(6)
    source = {"batch_size": BATCH_BYTES, "batch_delay": "0"}
    killed, frozen, _ = agents = [readers.new(source=source).start() for _ in range(3)]
    with load(topic):
        wait_for_members(topic, 3)
        killed.kill()
        frozen.signal(signal.SIGSTOP)
        wait_for_members(topic, 1)
        killed.start()
        frozen.signal(signal.SIGCONT)
        wait_for_members(topic, 3)
    topic.wait_until_read(topic.sent)
    for agent in agents:
        agent.stop()
    copies = Counter(readers.ids())
    assert sorted(copies) == list(range(topic.sent))
    duplicates = copies.total() - topic.sent
    print(f"{duplicates} duplicates among {topic.sent}")
    batch_records = BATCH_BYTES // len(PADDING) + 1
    assert duplicates <= len([killed, frozen]) * batch_records


def test_a_rebalance_with_a_full_log_hands_on_what_was_not_stored(topic: Topic, readers: Readers):
    topic.create(2).send(5000, padding=PADDING)
    obstacle = readers.table / "full"
    readers.table.mkdir()
    obstacle.write_text("in the way")
    full = readers.new(channel={"max_size": "128KiB"}, sink={"path": obstacle / "deeper"})
    full.start().wait_for_words("the events stay in the log")
    other = readers.new().start()
    wait_for("the other to read its partition", lambda: 2500 in topic.group_offsets())
    obstacle.unlink()
    topic.wait_until_read(5000)
    for agent in (full, other):
        agent.stop()
    assert readers.ids() == list(range(5000))
