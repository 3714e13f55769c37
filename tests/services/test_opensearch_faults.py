"""A real OpenSearch that is busy, refuses, or dies."""

import base64
import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException

import pytest
from opensearch import REQUEST_BYTES_MAX, dead_letters, lines, wait_for_message
from pyarrow import orc
from relay import Relay
from tools import free_port, logweir, wait_for

AGENT_KILLS = 100
SERVER_KILLS = 5


def test_kills_of_the_agent_and_the_server_leave_one_document_per_event(index):
    index.create(number_of_shards=2)
    agent, chance, is_over = index.agent(), random.Random(1), threading.Event()
    acknowledged, unanswered = set(), set()

    def send():
        while not is_over.wait(0.02):
            ids = range(agent.sent, agent.sent + 20)
            try:
                agent.send(len(ids))
                acknowledged.update(ids)
            except (OSError, HTTPException):
                unanswered.update(ids)
                agent.sent = ids.stop

    def wait_for_delivery():
        before = index.count()
        index.wait_for_count(before + 1)

    with ThreadPoolExecutor() as pool:
        sender = pool.submit(send)
        try:
            for kill in range(AGENT_KILLS):
                if kill % (AGENT_KILLS // SERVER_KILLS) == 10:
                    wait_for_delivery()
                    index.server.daemon.kill()
                    index.server.heal()
                    wait_for_delivery()
                time.sleep(chance.uniform(0, 0.2))
                agent.kill()
                agent.start()
        finally:
            is_over.set()
        sender.result()
    index.wait_for_count(len(acknowledged))
    agent.stop()

    hits = index.hits()
    ids = {hit["_source"]["id"] for hit in hits}
    repeats = sum(hit["_version"] > 1 for hit in hits)
    print(f"{len(acknowledged)} acknowledged, {len(hits)} documents, {repeats} written again")
    assert len(ids) == len(hits)
    assert ids - unanswered == acknowledged
    assert repeats > 0, "no kill fell between a write and its acknowledgement"
    assert dead_letters(agent) == []


def test_an_asynchronous_translog_loses_a_plain_bulk_but_no_event(index):
    lazy = {"translog.durability": "async", "translog.sync_interval": "1h", "refresh_interval": -1}
    index.create(**lazy)
    plain = f"plain-{index.name}"
    index.server.call("PUT", plain, {"settings": lazy})
    agent = index.agent()
    agent.send(100)
    agent.stop()
    assert agent.messages().count("asynchronous translog") == 1
    bulk = lines([{"index": {}}, {"id": 0}] * 100)
    assert not index.server.call("POST", f"{plain}/_bulk", bulk)["errors"]

    index.server.daemon.kill()
    index.server.heal()
    index.server.call("POST", f"{plain}/_refresh")
    assert index.server.call("GET", f"{plain}/_count")["count"] < 100
    assert index.ids() == list(range(100))


def test_orc_flows_while_the_server_is_down_and_the_index_catches_up(index):
    out = index.home / "out"
    agent = index.agent(f'[sinks.orc]\ntype = "files"\npath = "{out}"\nroll.interval = "100ms"')

    def orc_ids():
        files = out.glob("[!._]*.orc")
        return sorted(id for file in files for id in orc.read_table(file)["id"].to_pylist())

    agent.send(1000)
    index.wait_for_count(1000)
    index.server.daemon.kill()
    # More than the sink holds in memory.
    for _ in range(5):
        agent.send(1000, padding=" " * 10_000)
        wait_for("the ORC files", lambda: len(orc_ids()) == agent.sent)
    wait_for_message(agent, "cannot deliver")
    index.server.heal()
    index.wait_for_count(agent.sent)
    agent.stop()
    assert index.ids() == orc_ids() == list(range(agent.sent))
    assert agent.messages().count("cannot deliver") == 1


def test_updates_of_one_id_keep_their_order_under_429s(index):
    keys, steps = 100, 20
    index.create({f"f{step}": "long" for step in range(steps + 1)}, number_of_shards=4)
    before = index.server.rejections()
    agent = index.agent(action="upsert", id="%{key}", concurrency=8)
    # Each step overwrites a field of the one before, so any swap or loss stays visible.
    agent.post(
        lines(
            {"key": key, f"f{step}": "0", f"f{step + 1}": "1"}
            for key in range(keys)
            for step in range(steps)
        )
    )
    wait_for("every update", lambda: sum(hit["_version"] for hit in index.hits()) >= keys * steps)
    agent.stop()
    final = {f"f{step}": "0" for step in range(steps)} | {f"f{steps}": "1"}
    assert index.documents() == {str(key): {"key": key} | final for key in range(keys)}
    assert {hit["_version"] for hit in index.hits()} == {steps}
    assert index.server.rejections() > before + 10
    assert dead_letters(agent) == []


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_413_is_split_down_to_the_documents_that_are_too_large(index, compression):
    index.create({"padding": "binary"})
    agent, chance = index.agent(compression=compression), random.Random(1)
    too_large = []
    for share in 1.1, 20:
        agent.send(30, padding="A" * (REQUEST_BYTES_MAX // 16))
        too_large.append(agent.sent)
        noise = chance.randbytes(int(share * REQUEST_BYTES_MAX * 3 / 4))
        agent.send(1, padding=base64.b64encode(noise).decode())
    agent.send(30)
    agent.stop()
    assert index.ids() == [id for id in range(agent.sent) if id not in too_large]
    letters = dead_letters(agent)
    assert sorted(json.loads(letter["body"])["id"] for letter in letters) == too_large
    assert all("413 request_too_large" in letter["reason"] for letter in letters)


def test_a_400_for_the_whole_request_is_split_down_to_its_cause(index):
    agent = index.agent(action="upsert", id="%{id}", concurrency=1)
    events = lines({"id": id} for id in range(100))
    # The server parses the body of an update before it applies any action.
    agent.post(events.replace(b'{"id": 37}', b'{"id": 37, "a": 1, "a": 2}'))
    agent.stop()
    assert index.ids() == [id for id in range(100) if id != 37]
    [letter] = dead_letters(agent)
    assert "Duplicate field 'a'" in letter["reason"]


def block(name):
    return lambda index, is_on: index.set(f"index.blocks.{name}", is_on)


def close(index, is_on):
    index.server.call("POST", f"{index.name}/{'_close' if is_on else '_open'}")


def cluster_setting(name, value):
    def switch(index, is_on):
        if is_on:
            index.server.call("PUT", f"other-{index.name}")
            index.server.call("DELETE", index.name)
        change = {"transient": {name: value if is_on else None}}
        index.server.call("PUT", "_cluster/settings", change)

    return switch


OBSTACLES = {
    "index write (api)": block("write"),
    "read-only-allow-delete": block("read_only_allow_delete"),
    "closed (index t": close,
    "shard limit": cluster_setting("cluster.max_shards_per_node", 1),
    "index_not_found_exception": cluster_setting("action.auto_create_index", False),
    "cluster read-only": cluster_setting("cluster.blocks.read_only", True),
}


@pytest.mark.parametrize("words", OBSTACLES)
def test_the_sink_reports_an_obstacle_once_and_waits_until_it_is_lifted(index, words):
    index.create()
    agent = index.agent()
    OBSTACLES[words](index, True)
    try:
        agent.send(100)
        wait_for_message(agent, words)
        agent.send(100)
    finally:
        OBSTACLES[words](index, False)
    index.wait_for_count(200)
    agent.stop()
    assert index.ids() == list(range(200))
    assert dead_letters(agent) == []
    assert agent.messages().count(words) == 1


@pytest.mark.parametrize("is_running", [True, False])
def test_replay_delivers_a_mapping_conflict_once_the_mapping_is_fixed(index, is_running):
    server, old, new = index.server, f"{index.name}-1", f"{index.name}-2"
    for name, kind in (old, "long"), (new, "keyword"):
        server.call("PUT", name, {"mappings": {"properties": {"size": {"type": kind}}}})
    server.call("PUT", f"{old}/_alias/{index.name}")
    agent = index.agent()
    agent.post(lines({"id": id, "size": size} for id, size in enumerate([1, "large", 3])))
    if not is_running:
        agent.stop()
    [letter] = wait_for("the dead letter", lambda: dead_letters(agent))
    assert "failed to parse field [size]" in letter["reason"]
    assert index.ids() == [0, 2]

    moves = [("remove", old), ("add", new)]
    actions = [{move: {"index": name, "alias": index.name}} for move, name in moves]
    server.call("POST", "_aliases", {"actions": actions})
    replayed = logweir("dead-letters", "replay", agent.config)
    assert replayed.returncode == 0, replayed.stderr
    index.wait_for_count(3)
    assert index.ids() == [0, 1, 2]
    assert dead_letters(agent) == []


def test_on_error_replaces_an_outcome(index):
    index.create({"id": "byte"})
    agent = index.agent('on_error.mapper_parsing_exception = "ignore"')
    agent.send(200)
    agent.stop()
    assert index.ids() == list(range(128))
    assert dead_letters(agent) == []


def test_delivery_moves_on_from_endpoints_that_are_down_or_lose_a_reply(index):
    with Relay(index.server.port) as first, Relay(index.server.port) as second:
        ports = [free_port(), first.port, second.port]
        agent = index.agent(endpoints=[f"127.0.0.1:{port}" for port in ports], concurrency=1)
        first.doomed = b"_bulk"
        agent.send(100)
        wait_for("a second write", lambda: index.count() and index.hits()[0]["_version"] == 2)
        second.__exit__()
        second.hang_up()
        agent.send(100)
        agent.stop()
    assert index.ids() == list(range(200))
    assert "cannot deliver" not in agent.messages()
