"""Data folders that are copied, restored, or left by the first release."""

import json
import os
import shutil
import signal
import subprocess
import tarfile

import pyarrow
import pyarrow.orc
import pytest
from tools import BINARIES, ROOT, wait_for


@pytest.mark.parametrize("action", ["index", "create"])
def test_clones_and_a_restored_backup_overwrite_nothing(index, action):
    image = index.agent(action=action)
    image.stop()
    clones = [index.configure(action=action) for _ in range(2)]
    # The third life is the first clone's again, after its folder was restored.
    for life, clone in enumerate([*clones, clones[0]]):
        data = clone.config.parent / "data"
        shutil.rmtree(data, ignore_errors=True)
        shutil.copytree(image.config.parent / "data", data)
        clone.start()
        clone.sent = life * 1000
        clone.send(1000)
        clone.stop()
    assert index.ids() == list(range(3000))


def test_the_first_releases_agent_goes_on_with_its_offsets_and_its_ids(index, topic, tmp_path):
    archive = pyarrow.input_stream(ROOT / "tests/fixtures/v1/routed-agent.tar.zst")
    with tarfile.open(fileobj=archive, mode="r|") as unpacker:
        unpacker.extractall(tmp_path, filter="data")
    config = tmp_path / "agent.toml"
    # At another path, `tail` would take it for a new file.
    (tmp_path / "app.log").unlink()
    config.write_text(config.read_text().replace('index = "fixture"', f'index = "{index.name}"'))

    # The first ten records are those that it had read. The group has no offsets here.
    topic.name = "fixture"
    topic.create(2)
    for id in range(200, 214):
        level = ["info", "warn", "error"][id % 3]
        event = {"id": id, "level": level, "message": "an event of the fixture"}
        value = json.dumps(event, separators=(",", ":")).encode()
        topic.produce(value, partition=id % 2, timestamp=1_798_848_000_000 + id)

    ports = {"KAFKA_PORT": topic.broker.ports["PLAINTEXT"], "SEARCH_PORT": index.server.port}
    env = os.environ | {name: str(port) for name, port in ports.items()}
    command = [BINARIES / "logweir", "run", "/proc/self/cwd/agent.toml"]
    expected = [*range(30), *range(100, 130), *range(200, 214)]
    with subprocess.Popen(command, cwd=tmp_path, env=env) as agent:
        try:
            topic.wait_until_read(14)
            wait_for("the documents", lambda: index.count() > len(expected))
        finally:
            agent.send_signal(signal.SIGTERM)
    assert agent.returncode == 0

    # One event is no JSON, and is indexed as text.
    documents = index.documents()
    assert sorted(document.get("id", -1) for document in documents.values()) == [-1, *expected]
    sent = json.loads((tmp_path / "search-ids.json").read_text())
    assert all(documents[name]["id"] == int(id) for id, name in sent.items())
    tables = [pyarrow.orc.read_table(file) for file in tmp_path.glob("out/shared/*/*.orc")]
    assert sorted(id for table in tables for id in table["id"].to_pylist()) == expected
