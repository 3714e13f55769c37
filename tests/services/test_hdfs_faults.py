"""Each event lands once through faults of a real HDFS, with no restart of the agent."""

import operator
import os
import time
from pathlib import Path

import pytest
from hdfs import Cluster
from relay import Relay
from tools import wait_for

SMALL_BLOCKS = "128KiB"
WRITERS = 12
# A thousand events with this are more than the text format buffers.
PADDING = "x" * 4400


@pytest.fixture(scope="module")
def large_cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("ha"), name_nodes=2, data_nodes=3) as cluster:
        yield cluster


@pytest.fixture
def ha(large_cluster):
    """A name service with three DataNodes, whatever the last test did to them."""
    large_cluster.heal()
    return large_cluster


@pytest.mark.parametrize(("replication", "replicas"), [(2, 2), (None, 3)])
def test_replication_and_block_size_are_applied(ha, delivery, replication, replicas):
    agent = delivery(ha, replication=replication, block_size="64KiB")
    agent.start()
    agent.send(100, padding="x" * 2000)
    agent.finish()
    [file] = agent.published()
    assert (file.replication, file.block_size) == (replicas, 64 << 10)
    wait_for("all replicas", lambda: agent.published()[0].replicas == [replicas] * 4)


@pytest.mark.parametrize("replication", [2, 3])
@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_delivery_goes_on_without_one_data_node(ha, delivery, fault, replication):
    """The NameNode goes on offering it for ten minutes."""
    agent = delivery(ha, replication=replication, block_size=SMALL_BLOCKS)
    agent.start()
    with agent.under_load():
        agent.wait_for_files()
        getattr(ha.data_nodes[0], fault)()
        agent.wait_for_files(4)
        ha.heal()
    agent.finish()
    assert {file.replication for file in agent.published()} == {replication}


def test_delivery_follows_a_failover_and_a_handover_back(ha, delivery):
    agent = delivery(ha, block_size=SMALL_BLOCKS)
    agent.start()
    first = ha.active()
    with agent.under_load():
        agent.wait_for_files()
        ha.name_nodes[first].kill()
        ha.run("haadmin", "-transitionToActive", "--forceactive", f"nn{1 - first}")
        agent.wait_for_files()
        ha.heal()
        ha.run("haadmin", "-transitionToStandby", f"nn{1 - first}")
        ha.run("haadmin", "-transitionToActive", f"nn{first}")
        agent.wait_for_files()
    agent.finish()


def test_a_frozen_standby_does_not_hold_up_delivery(ha, delivery):
    """Clients try the NameNodes in order, so the first is the one to freeze."""
    ha.run("haadmin", "-transitionToStandby", "nn0")
    ha.run("haadmin", "-transitionToActive", "nn1")
    ha.name_nodes[0].freeze()
    agent = delivery(ha)
    agent.start()
    agent.send(10)
    wait_for("a file", lambda: ha.files(f"hdfs://127.0.0.1:{ha.name_nodes[1].port}{agent.folder}"))
    ha.heal()
    agent.finish()


@pytest.mark.parametrize("fault", ["kill", "freeze"])
@pytest.mark.parametrize("role", ["name_nodes", "data_nodes"])
def test_delivery_resumes_when_the_only_node_is_back(hdfs, delivery, role, fault):
    agent = delivery(hdfs, block_size=SMALL_BLOCKS)
    agent.start()
    with agent.under_load():
        agent.wait_for_files()
        getattr(getattr(hdfs, role)[0], fault)()
        wait_for("the agent to notice", agent.problems)
        hdfs.heal()
        agent.wait_for_files()
    agent.finish()


@pytest.mark.parametrize(
    ("begin", "end", "message"),
    [
        ("-safemode enter", "-safemode leave", "safe mode"),
        ("-setQuota 1 {}", "-clrQuota {}", "quota"),
        ("-setSpaceQuota 1 {}", "-clrSpaceQuota {}", "quota"),
    ],
    ids=["safe-mode", "name-quota", "space-quota"],
)
def test_delivery_resumes_when_a_refusal_ends(hdfs, delivery, begin, end, message):
    agent = delivery(hdfs, block_size=SMALL_BLOCKS)
    agent.start()
    with agent.under_load():
        agent.wait_for_files()
        hdfs.run("dfsadmin", *begin.format(agent.folder).split())
        try:
            agent.wait_for_problem(message)
        finally:
            hdfs.run("dfsadmin", *end.format(agent.folder).split())
        agent.wait_for_files()
    agent.finish()


def test_a_call_whose_reply_the_network_drops_takes_effect_once(hdfs, delivery):
    with Relay(hdfs.name_nodes[0].port) as relay:
        agent = delivery(hdfs, url=f"hdfs://127.0.0.1:{relay.port}", block_size=SMALL_BLOCKS)
        agent.start()
        with agent.under_load():
            for call in [b"create", b"addBlock", b"fsync", b"complete", b"rename2"] * 2:
                relay.doomed = call
                wait_for(f"a call of {call}", lambda: relay.doomed is None)
                agent.wait_for_files(1)
        agent.finish()


def test_an_agent_starts_and_accepts_while_hdfs_is_down_and_says_so_once(hdfs, delivery):
    hdfs.name_nodes[0].kill()
    agent = delivery(hdfs)
    agent.start()
    with agent.under_load():
        agent.wait_for_problem(hdfs.url.removeprefix("hdfs://"))
        wait_for("several rolls", lambda: agent.sent > 1500)
        assert len(agent.problems()) == 1
        hdfs.heal()
    agent.finish()


def begin_a_file(hdfs, delivery):
    """Returns an agent that has sent half of a file to the DataNode, and that file."""
    agent = delivery(hdfs, sink="roll = { count = 2000 }")
    agent.start()
    agent.send(1000, padding=PADDING)
    [file] = wait_for("a block", lambda: [f for f in hdfs.files(agent.folder) if f.replicas])
    assert file.is_open and file.is_hidden
    return agent, f"{agent.folder}/{file.name}"


def test_a_file_may_idle_for_longer_than_data_nodes_wait(tmp_path, delivery):
    with Cluster(tmp_path / "hdfs", site={"dfs.client.socket-timeout": "3000"}) as hdfs:
        agent, _ = begin_a_file(hdfs, delivery)
        time.sleep(7)
        agent.send(1000)
        agent.finish()
        assert hdfs.calls("create", agent.folder) == 1


def test_a_dead_writers_lease_is_not_waited_for(hdfs, delivery):
    agent, _ = begin_a_file(hdfs, delivery)
    agent.kill()
    agent.start()
    agent.send(1000)
    wait_for("a file, well within the lease's minute", agent.published, seconds=20)
    agent.finish()


def test_a_lease_recovery_that_hangs_is_not_waited_for(hdfs, delivery):
    agent, file = begin_a_file(hdfs, delivery)
    agent.kill()
    hdfs.data_nodes[0].freeze()
    assert not hdfs.recover_lease(file)
    agent.start()
    agent.send(1000)
    wait_for("its removal", lambda: not hdfs.files(file), seconds=20)
    hdfs.heal()
    agent.finish()


def test_a_file_whose_lease_is_taken_away_is_written_again(hdfs, delivery):
    agent, file = begin_a_file(hdfs, delivery)
    hdfs.recover_lease(file)
    wait_for("the recovery", lambda: not any(file.is_open for file in hdfs.files(file)))
    agent.send(1000)
    agent.finish()


def test_abandoned_writers_leave_no_socket_or_thread(hdfs, delivery):
    sink = 'file_prefix = "%{file}"\nroll = { count = 1001, idle = "10s" }'
    agent = delivery(hdfs, sink=sink, call_timeout="1s")
    agent.start()
    process = Path(f"/proc/{agent.process.pid}")

    def held():
        return [len(os.listdir(process / kind)) for kind in ("fd", "task")]

    agent.send(1001, file="first")
    agent.wait_until_delivered()
    idle = held()
    allowed = [count + 3 for count in idle]
    for file in range(WRITERS):
        agent.send(1000, file=file, padding=PADDING)
    wait_for("a socket for each file", lambda: held()[0] >= idle[0] + WRITERS)

    hdfs.data_nodes[0].freeze()
    for file in range(WRITERS):
        agent.send(1, file=file)
    wait_for("many failures", lambda: hdfs.calls("delete", agent.folder) >= 3 * WRITERS)
    hdfs.heal()
    agent.wait_until_delivered()
    wait_for(f"at most {allowed}", lambda: all(map(operator.le, held(), allowed)), seconds=20)
    agent.finish()
