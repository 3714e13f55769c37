"""Whose fault a refusal of a real OpenSearch is: the event's, or the cluster's."""

import json
from contextlib import closing
from datetime import UTC, datetime
from urllib.error import HTTPError

import pytest
from opensearch import dead_letters, lines, wait_for_message
from tools import logweir, wait_for

LATE = "2020-01-15T00:00:00Z"
BY_MONTH = {"suffix": "-%Y-%m", "time_field": "at"}


def now():
    return datetime.now(UTC).isoformat()


def block_the_old_month(index):
    index.server.call("PUT", f"{index.name}-2020-01", {"settings": {"blocks.write": True}})


def dead_ids(agent):
    return sorted(json.loads(letter["body"])["id"] for letter in dead_letters(agent))


def check(agent):
    done = logweir("check", agent.config, "--connect")
    print(done.stdout, done.stderr)
    return done.returncode, done.stdout + done.stderr


def send_when_there_is_room(agent, count, **fields):
    def is_accepted():
        try:
            agent.send(count, **fields)
        except HTTPError as error:
            assert error.code == 503
            return False
        return True

    wait_for("room in the log", is_accepted)


def test_a_late_event_for_a_blocked_index_holds_up_none_of_100_000_others(index):
    block_the_old_month(index)
    agent = index.agent('[channels.main]\nmax_size = "8MiB"', concurrency=1, **BY_MONTH)
    agent.send(1, at=LATE)
    # Together they are several times the size of the log.
    for _ in range(100):
        send_when_there_is_room(agent, 1000, at=now(), padding=" " * 200)
    index.wait_for_count(100_000)
    wait_for("the log to drain", lambda: backlog(agent) == 0)
    agent.stop()
    assert index.count() == 100_000
    [letter] = dead_letters(agent)
    assert json.loads(letter["body"])["id"] == 0 and "index write (api)" in letter["reason"]


def backlog(agent):
    [sink] = json.loads(logweir("status", agent.config, "--json").stdout)["sinks"]
    return sink["waiting"]


def test_a_late_event_for_a_closed_index_is_judged_on_a_quiet_stream(index):
    index.server.call("PUT", f"{index.name}-2020-01")
    index.server.call("POST", f"{index.name}-2020-01/_close")
    agent = index.agent(**BY_MONTH)
    agent.send(1, at=now())
    wait_for("the first event", lambda: backlog(agent) == 0)
    agent.send(1, at=LATE)
    agent.stop()
    assert dead_ids(agent) == [1]
    index.server.call("DELETE", f"{index.name}-2020-01")
    assert [hit["_version"] for hit in index.hits()] == [1], "the rehearsal wrote"


def test_the_current_index_is_waited_for_though_late_events_succeed(index):
    at = now()
    current = f"{index.name}-{at[:7]}"
    index.server.call("PUT", current, {"settings": {"blocks.write": True}})
    agent = index.agent(**BY_MONTH)
    for _ in range(5):
        agent.send(20, at=at)
        agent.send(1, at=LATE)
    index.wait_for_count(5)
    wait_for_message(agent, "index write (api)")
    assert logweir("status", agent.config).returncode == 4
    index.server.call("PUT", f"{current}/_settings", {"blocks.write": False})
    index.wait_for_count(105)
    agent.stop()
    assert (index.ids(), dead_letters(agent)) == (list(range(105)), [])


def test_events_that_a_pipeline_drops_do_not_show_that_the_index_works(index):
    drop = {"drop": {"if": "ctx.id % 2 == 1"}}
    index.server.call("PUT", f"_ingest/pipeline/{index.name}", {"processors": [drop]})
    index.create(**{"blocks.write": True})
    agent = index.agent(pipeline=index.name)
    agent.send(10)
    wait_for_message(agent, "index write (api)")
    index.set("blocks.write", False)
    index.wait_for_count(5)
    agent.stop()
    assert (index.ids(), dead_letters(agent)) == ([0, 2, 4, 6, 8], [])


def test_a_500_from_a_pipeline_waits_while_all_get_it_and_is_a_dead_letter_once_others_pass(index):
    by_field = {"pipeline": {"name": index.name + "-{{k}}"}}
    index.server.call("PUT", f"_ingest/pipeline/{index.name}", {"processors": [by_field]})
    agent = index.agent(pipeline=index.name, concurrency=1)
    agent.send(1, k="unknown")
    agent.send(100, k="known")
    wait_for_message(agent, "500 illegal_state_exception")
    index.server.call("PUT", f"_ingest/pipeline/{index.name}-known", {"processors": []})
    index.wait_for_count(100)
    agent.send(1, k="unknown")
    agent.send(100, k="known")
    wait_for("the log to drain", lambda: backlog(agent) == 0)
    agent.stop()
    assert (index.count(), dead_ids(agent)) == (200, [0, 101])


@pytest.mark.parametrize("send_ids", [True, False])
def test_an_event_that_fails_in_a_pipeline_is_not_taken_for_one_that_was_dropped(index, send_ids):
    """The server answers for these in another order than it was asked."""
    processors = [{"convert": {"field": "n", "type": "integer"}}, {"drop": {"if": "ctx.n == 0"}}]
    index.server.call("PUT", f"_ingest/pipeline/{index.name}", {"processors": processors})
    agent = index.agent(pipeline=index.name, send_ids=send_ids)
    agent.post(lines({"id": id, "n": ["bad", "0", "1"][id % 3]} for id in range(30)))
    index.wait_for_count(10)
    if not send_ids:
        # Without ids, the refused events end up in requests of their own, which show nothing.
        wait_for_message(agent, "unable to convert")
        agent.post(lines([{"id": 32, "n": "1"}]))
    wait_for("the log to drain", lambda: backlog(agent) == 0)
    agent.stop()
    assert dead_ids(agent) == list(range(0, 30, 3))


def test_a_load_ends_though_its_first_and_last_events_are_late(index):
    block_the_old_month(index)
    times = [LATE] * 250 + [now()] * 50 + [LATE]
    file = index.home / "events.json"
    file.write_bytes(lines({"id": id, "at": at} for id, at in enumerate(times)))
    options = ["--data-dir", index.home / "data", "--time-field=at", "--store=flush.actions=100"]
    done = logweir("load", file, "--to", f"{index.url}-%Y-%m", *options)
    print(done.stderr)
    assert done.returncode == 1 and "251" in done.stderr and "while it took other" in done.stderr
    assert index.ids() == list(range(250, 300))


# Each of these breaks the cluster, yields the sink's keys, and then repairs it.


def alias_without_a_write_index(index):
    for number in 1, 2:
        index.server.call("PUT", f"{index.name}-{number}", {"aliases": {index.name: {}}})
    yield {}
    index.server.call("PUT", f"{index.name}-2/_alias/{index.name}", {"is_write_index": True})


def missing_default_pipeline(index):
    index.create(default_pipeline=index.name)
    yield {}
    index.server.call("PUT", f"_ingest/pipeline/{index.name}", {"processors": []})


def routing_on_a_data_stream(index):
    template = {"index_patterns": [index.name], "data_stream": {}}
    index.server.call("PUT", f"_index_template/{index.name}", template)
    yield {"action": "create", "routing": "%{id}"}
    # OpenSearch has no data stream that takes it, so an alias takes the name over.
    index.server.call("PUT", f"{index.name}-plain")
    index.server.call("PUT", f"{index.name}-plain/_settings", {"blocks.write": True})
    index.server.call(
        "PUT", "_cluster/settings", {"transient": {"action.auto_create_index": False}}
    )
    try:
        index.server.call("DELETE", f"_data_stream/{index.name}")
        index.server.call("PUT", f"{index.name}-plain/_alias/{index.name}")
    finally:
        index.server.call("PUT", "_cluster/settings", {"transient": {"action.*": None}})
    index.server.call("PUT", f"{index.name}-plain/_settings", {"blocks.write": False})


def required_routing(index):
    body = {"mappings": {"_routing": {"required": True}}, "aliases": {index.name: {}}}
    index.server.call("PUT", f"{index.name}-1", body)
    yield {}
    index.server.call("PUT", f"{index.name}-1/_alias/{index.name}", {"routing": "all"})


def no_explicit_index(index):
    index.server.restart_with({"rest.action.multi.allow_explicit_index": False})
    try:
        yield {}
    finally:
        index.server.restart_with({})


FAULTS = {
    "no write index is defined": alias_without_a_write_index,
    "] does not exist": missing_default_pipeline,
    "specifies a custom routing": routing_on_a_data_stream,
    "routing_missing_exception": required_routing,
    "explicit index in bulk is not allowed": no_explicit_index,
}


@pytest.mark.parametrize("words", FAULTS)
def test_a_fault_of_the_cluster_fails_the_check_and_keeps_events_waiting(index, words):
    with closing(FAULTS[words](index)) as fault:
        agent = index.configure(**next(fault))
        code, said = check(agent)
        assert code == 1 and words in said
        agent.start()
        agent.send(100, **{"@timestamp": now()})
        wait_for_message(agent, words)
        agent.send(100, **{"@timestamp": now()})
        assert logweir("status", agent.config).returncode == 4
        next(fault, None)
    index.wait_for_count(200)
    assert check(agent)[0] == 0
    agent.stop()
    assert (index.ids(), dead_letters(agent)) == (list(range(200)), [])


CHECKED = {
    "index": {},
    "create": {"action": "create"},
    "no ids": {"send_ids": False},
    "version": {"id": "%{id}", "version": "%{v}", "routing": "%{id}"},
    "update": {"id": "%{id}", "action": "update"},
    "upsert": {"id": "%{id}", "action": "upsert"},
    "delete": {"id": "%{id}", "action": "delete"},
    "chosen": {"id": "%{id}", "action": "%{op}", "pipeline": "%{via}"},
    "strict pipeline": {"pipeline": "strict"},
    "mending pipeline": {"pipeline": "mending"},
    "create, mending pipeline": {"action": "create", "pipeline": "mending"},
}


@pytest.mark.parametrize("kind", CHECKED)
def test_the_check_leaves_no_document_and_notices_a_block(index, kind):
    strict = {"processors": [{"rename": {"field": "absent", "target_field": "other"}}]}
    index.server.call("PUT", "_ingest/pipeline/strict", strict)
    mending = {"processors": [{"remove": {"field": "_field_names"}}]}
    index.server.call("PUT", "_ingest/pipeline/mending", mending)
    agent = index.configure(**CHECKED[kind])
    index.create()
    assert check(agent)[0] == 0
    assert index.count() == 0
    assert "properties" not in str(index.server.call("GET", f"{index.name}/_mapping"))
    index.set("blocks.write", True)
    code, said = check(agent)
    assert code == 1 and "index write (api)" in said


def test_the_check_creates_only_an_index_that_delivery_would_and_says_so(index):
    assert check(index.configure(suffix="-%{app}"))[0] == 0
    assert index.server.call("GET", f"{index.name}*") == {}
    assert check(index.configure(suffix="-%{app}", pipeline="absent"))[0] == 1
    code, said = check(index.configure(suffix="-%Y"))
    [created] = index.server.call("GET", f"{index.name}*")
    assert code == 0 and f"created the index {created}" in said and index.count() == 0


def test_without_ids_each_event_gets_one_from_the_server(index):
    agent = index.agent(send_ids=False)
    agent.send(100)
    agent.stop()
    assert index.ids() == list(range(100))
    assert {len(id) for id in index.documents()} == {20}
