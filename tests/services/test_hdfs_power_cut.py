"""The only DataNode loses power just after a publish, under Hadoop's default settings."""

import pytest
from hdfs import Cluster, HadoopError
from hdfs_delivery import logweir
from image import Image
from tools import wait_for

ROLL = 'roll = { interval = "100ms" }'


@pytest.fixture(scope="module")
def cluster_and_disk(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("power"))
    with Image(cluster.storage(0)) as disk, cluster:
        yield cluster, disk


def publish_and_cut(agent, disk, events):
    """Returns the file. The DataNode is left dead."""
    before = {file.name for file in agent.published()}
    agent.send(events, padding="x" * 2000)
    [file] = wait_for("a file", lambda: [f for f in agent.published() if f.name not in before])
    cut(agent.cluster, disk)
    return file


def cut(cluster, disk):
    disk.cut_power()
    cluster.data_nodes[0].kill()
    disk.remount()


def is_readable(agent):
    try:
        return len(agent.ids()) == agent.sent
    except HadoopError:
        return False


def test_without_settling_a_power_cut_loses_a_published_file(cluster_and_disk, delivery):
    """Shows that the other tests can fail."""
    cluster, disk = cluster_and_disk
    agent = delivery(cluster, sink=ROLL, settle="0s")
    agent.start()
    publish_and_cut(agent, disk, 10)
    cluster.heal()
    agent.stop()
    assert [file.replicas for file in agent.published()] == [[0]]
    assert not is_readable(agent)


def test_default_settings_lose_nothing_of_one_block_or_several(cluster_and_disk, delivery):
    cluster, disk = cluster_and_disk
    agent = delivery(cluster, sink=ROLL, settle=None, call_timeout=None, block_size="1MiB")
    agent.start()
    for events, blocks in [(10, 1), (1700, 4)]:
        assert len(publish_and_cut(agent, disk, events).replicas) == blocks
        cluster.heal()
    agent.finish()


def test_nothing_is_lost_if_the_agent_dies_in_the_same_power_cut(cluster_and_disk, delivery):
    cluster, disk = cluster_and_disk
    agent = delivery(cluster, sink=ROLL, settle="3s", block_size="1MiB")
    agent.start()
    publish_and_cut(agent, disk, 1700)
    agent.kill()
    agent.start()
    # The file is due while its DataNode is away, though the NameNode still lists that.
    wait_for("the agent to notice", agent.problems)
    cluster.heal()
    agent.finish()
    assert sum("ERROR" in line for line in agent.problems()) == 1


def test_every_block_of_a_settled_file_survives(cluster_and_disk, tmp_path):
    """ext4 has committed its journal by then, but not yet written bytes that were never synced."""
    cluster, disk = cluster_and_disk
    lines = b"".join(b"%0999d\n" % n for n in range(3500))
    (tmp_path / "input").write_bytes(lines)
    flags = ["--to", f"{cluster.url}/settled", "--data-dir", tmp_path / "data", "--format=text"]
    flags += ["--store=settle=8s", "--store=block_size=1MiB"]
    done = logweir(cluster, "load", tmp_path / "input", "--decode=text", *flags)
    assert done.returncode == 0, done.stderr
    cut(cluster, disk)
    cluster.heal()

    [file] = cluster.files("/settled")
    assert file.replicas == [1] * 4
    cluster.fetch("/settled", tmp_path)
    assert (tmp_path / file.name).read_bytes() == lines
