"""Brokers of a cluster die, and partitions lose their leaders or their newest records."""

import os
import signal
from contextlib import ExitStack

import pytest
from kafka_agent import QUICK_GROUP, Readers, kafka_sink
from kafka_broker import Cluster, Topic
from tools import wait_for

# A frozen agent stays in its group.
PATIENT = {"properties": QUICK_GROUP | {"session.timeout.ms": 120_000}}
REPLICATED, UNREPLICATED = 100, 50
# What the agent does while the partition is cut back, and how many records come before it goes on.
CASES = {
    "stopped": 80,
    "stopped, with fewer new records than were lost": 10,
    "stopped, and another agent takes over": 80,
    "stopped, and the only replica loses its tail": 80,
    "frozen": 80,
    "frozen, and the only replica loses its tail": 80,
    "running": 0,
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


def test_a_partition_without_a_leader_holds_up_no_other(cluster: Cluster, tmp_path):
    cluster.heal()
    topic = Topic(cluster).create_on([1], [2])
    topic.send(200)
    strict = Topic(cluster).create_on([1, 2], settings={"min.insync.replicas": "2"})
    idle = Topic(cluster).create_on([2])
    objection = f"no leader for {topic.name}/1"
    with Readers(topic, tmp_path) as readers, Readers(idle, tmp_path / "early") as early_readers:
        early = early_readers.new().start()
        wait_for("the early agent to start", idle.group_offsets)
        cluster.kill(2)
        first = readers.new().start()
        topic.wait_until_read(100)
        first.wait_for_words(objection)
        assert objection in str(first.status()["problems"])
        assert objection in first.check()
        early.wait_for_words(f"no leader for {idle.name}/0")
        writer = readers.new(source={"topics": strict.name}, sink=kafka_sink(strict))
        assert "has 1 of the 2 replicas in sync" in writer.check()

        # One rebalance as the second comes, and one as it goes.
        second = readers.new().start().wait_for_words("takes 1 partitions")
        first.wait_for_words("takes 1 partitions")
        second.stop()
        topic.produce(b'{"id": 200}', partition=0)
        topic.wait_until_read(101)
        wait_for("the problem", lambda: objection in str(first.status()["problems"]))

        cluster.start(2)
        topic.wait_until_read(201)
        for agent in (first, early):
            wait_for("good health", lambda agent=agent: agent.status()["problems"] == [])
            agent.stop()
        assert readers.ids() == list(range(201))
        assert (first.messages().count(" takes "), early.messages().count(" takes ")) == (3, 1)


@pytest.fixture(scope="module")
def cut_back(cluster: Cluster, tmp_path_factory):
    """Each case's topic and agents. Brokers are slow to restart, so all share one outage."""
    cluster.heal()
    with ExitStack() as stack:
        topics, readers, agents, sizes = {}, {}, {}, {}
        for case in CASES:
            replicas = [2] if "only replica" in case else [2, 3]
            unclean = {"unclean.leader.election.enable": "true"}
            topics[case] = topic = Topic(cluster).create_on(replicas, settings=unclean)
            topic.send(REPLICATED)
            sizes[case] = cluster.segment(2, topic.name).stat().st_size
            readers[case] = stack.enter_context(Readers(topic, tmp_path_factory.mktemp("cut")))
            agents[case] = readers[case].new(source=PATIENT).start()

        cluster.kill(3)
        for topic in topics.values():
            topic.send(UNREPLICATED)
        for case, topic in topics.items():
            topic.wait_until_read(REPLICATED + UNREPLICATED)
            if "stopped" in case:
                agents[case].stop()
            if "frozen" in case:
                agents[case].signal(signal.SIGSTOP)

        cluster.kill(2)
        cluster.start(3)
        for case, topic in topics.items():
            if "only replica" in case:
                os.truncate(cluster.segment(2, topic.name), sizes[case])
            else:
                wait_for("the election", lambda topic=topic: len(topic.records()) == REPLICATED)
        cluster.start(2)
        yield {case: (topics[case], readers[case], agents[case]) for case in CASES}


@pytest.mark.parametrize("case", CASES)
def test_a_partition_that_was_cut_back_is_read_from_where_the_logs_part(cut_back, case):
    topic, readers, agent = cut_back[case]
    topic.connect().send(CASES[case])
    if "another agent" in case:
        agent = readers.new()
    if "stopped" in case:
        agent.start()
    if "frozen" in case:
        agent.signal(signal.SIGCONT)
    agent.wait_for_words(f"{topic.name}/0 was cut back from offset 150 to 100")
    topic.send(10)
    topic.wait_until_read(topic.sent - UNREPLICATED)
    agent.stop()
    assert readers.ids() == list(range(topic.sent))

    topic.send(1)
    readers.read(topic.sent - UNREPLICATED, agent)
    assert readers.ids() == list(range(topic.sent))
    assert "WARN" not in agent.messages()
