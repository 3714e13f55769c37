"""What events become in a real OpenSearch."""

import base64
import json
import random
import re
import signal
import subprocess
from datetime import UTC, datetime, timedelta

from opensearch import dead_letters, lines, wait_for_message
from tools import BINARIES, free_port, logweir


def deliver(agent, events):
    """Returns the reasons of the dead letters."""
    agent.post(events if isinstance(events, bytes) else lines(events))
    agent.stop()
    return [letter["reason"] for letter in dead_letters(agent)]


def test_orders_sent_shuffled_and_twice_end_at_their_newest_state(index):
    start, states, newest = datetime(2026, 1, 20, tzinfo=UTC), [], {}
    for order in range(300):
        created = start + timedelta(hours=5 * order)
        # The first updates are a millisecond apart, and the last is in another month.
        for step, millis in enumerate([0, 1, 2, 3, 40 * 86_400_000][: 2 + order % 4]):
            updated = created + timedelta(milliseconds=millis)
            times = {"created": created.isoformat(), "updated": updated.isoformat()}
            states.append({"order": order, "step": step} | times)
        newest[f"{index.name}-{created:%Y-%m}", str(order)] = states[-1]
    states *= 2
    random.Random(1).shuffle(states)
    agent = index.agent(suffix="-%Y-%m", time_field="created", id="%{order}", version="%{updated}")
    assert deliver(agent, states) == []
    assert {(hit["_index"], hit["_id"]): hit["_source"] for hit in index.hits()} == newest


def test_a_field_chooses_the_action(index):
    agent = index.agent('actions = { d = "delete" }', action="%{op}", id="%{key}")
    steps = [
        ("index", "replaced", {"a": 1}),
        ("index", "replaced", {"b": 2}),
        ("create", "kept", {"a": 1}),
        ("create", "kept", {"b": 2}),
        ("index", "merged", {"a": 1}),
        ("update", "merged", {"b": 2}),
        ("upsert", "upserted", {"a": 1}),
        ("upsert", "upserted", {"b": 2}),
        ("index", "deleted", {}),
        ("d", "deleted", {}),
        ("delete", "never there", {}),
        ("update", "missing", {}),
        ("merge", "unknown", {}),
    ]
    reasons = deliver(agent, [{"op": op, "key": key} | fields for op, key, fields in steps])
    found = {key: (doc.get("a"), doc.get("b")) for key, doc in index.documents().items()}
    assert found == {"replaced": (None, 2), "kept": (1, None), "merged": (1, 2), "upserted": (1, 2)}
    unknown, missing = sorted(reasons)
    assert "merge" in unknown and "document_missing_exception" in missing


def test_an_old_version_neither_replaces_nor_revives_nor_deletes(index):
    agent = index.agent(action="%{op}", id="%{key}", version="%{v}")
    steps = [("index", "a", 5), ("index", "a", 4), ("delete", "a", 3)]
    steps += [("index", "b", 1), ("delete", "b", 3), ("index", "b", 2)]
    assert deliver(agent, [{"op": op, "key": key, "v": v} for op, key, v in steps]) == []
    assert [(hit["_id"], hit["_version"]) for hit in index.hits()] == [("a", 5)]


def test_an_event_without_its_id_version_or_time_is_a_dead_letter(index):
    agent = index.agent(id="%{key}", version="%{rev}", time_field="made")
    whole = {"key": 'a "b"/ü\n', "rev": 1, "made": "2026-01-01T00:00:00Z"}
    lacking = [{name: whole[name] for name in whole if name != gone} for gone in whole]
    reasons = deliver(agent, [*lacking, whole])
    assert all(name in reason for name, reason in zip(whole, reasons, strict=True))
    assert index.documents() == {whole["key"]: whole}


def test_a_data_stream_waits_for_the_action_create(index):
    template = {"index_patterns": [index.name], "data_stream": {}}
    index.server.call("PUT", f"_index_template/{index.name}", template)
    agent = index.agent()
    agent.post(b'{"@timestamp": "2026-01-01T00:00:00Z"}\nplain text\n')
    wait_for_message(agent, 'set action = "create"')
    agent.kill()
    agent.config.write_text(agent.config.read_text() + 'action = "create"\n')
    agent.start()
    assert deliver(agent, [{"no": "timestamp"}]) != []
    assert [hit["_index"] for hit in index.hits()] == [f".ds-{index.name}-000001"] * 2


def test_routing_and_pipeline_come_from_fields(index):
    pipelines = {
        "mark": {"set": {"field": "marked", "value": True}},
        "drop": {"drop": {}},
        "fail": {"fail": {"message": "not wanted"}},
        "convert": {"convert": {"field": "user", "type": "integer"}},
        "script": {"script": {"source": "ctx.a = ctx.absent.length()"}},
        "json": {"json": {"field": "user"}},
    }
    for name, processor in pipelines.items():
        index.server.call("PUT", f"_ingest/pipeline/{name}", {"processors": [processor]})
    agent = index.agent(routing="%{user}", pipeline="%{via}")
    reasons = deliver(agent, [{"user": "ann", "via": via} for via in [*pipelines, "absent"]])
    [hit] = index.hits()
    assert (hit["_routing"], hit["_source"]["marked"]) == ("ann", True)
    assert len(reasons) == 5 and "not wanted" in "".join(reasons)


def test_the_sink_waits_for_a_pipeline_that_all_events_need(index):
    agent = index.agent(pipeline=index.name)
    agent.send(10)
    wait_for_message(agent, "does not exist; the events stay in the log")
    index.server.call("PUT", f"_ingest/pipeline/{index.name}", {"processors": []})
    index.wait_for_count(10)
    agent.stop()
    assert dead_letters(agent) == []


def test_a_value_that_the_server_quotes_can_neither_stall_the_sink_nor_forge_a_log_line(index):
    index.create({"id": "long"})
    agent = index.agent()
    assert len(deliver(agent, [{"id": "type is missing\nERROR forged"}, {"id": 1}])) == 1
    assert "type is missing ERROR forged" in agent.messages()


def test_the_index_follows_the_time_of_the_event_in_a_zone(index):
    agent = index.agent(suffix="-%{app}-%Y.%m.%d", time_field="ts", time_zone="Asia/Kolkata")
    times = ["2026-03-31T18:29:59Z", "2026-03-31T18:30:00Z", "2026-03-30T23:59:59"]
    events = [{"app": "Shop", "ts": time} for time in times] + [{"app": "*", "ts": times[0]}]
    assert len(deliver(agent, events)) == 1
    found = {hit["_source"]["ts"]: hit["_index"].split("-", 1)[1] for hit in index.hits()}
    assert [found[time] for time in times] == [
        f"shop-2026.{d}" for d in ("03.31", "04.01", "03.30")
    ]


def test_json_passes_unchanged_and_other_bodies_are_wrapped(index):
    exact = b'{"z": 1.10, "a":"\\u00fc",  "big": 12345678901234567890.0}'
    texts = ['disk "full" \\ größe', '{"cut": ', "42"]
    body = b"\n".join([exact, *(text.encode() for text in texts), b"\xff\xfe!"])
    assert deliver(index.agent(compression="gzip"), body) == []
    documents = index.documents()
    [key] = [key for key, document in documents.items() if "z" in document]
    assert index.server.ask("GET", f"{index.name}/_source/{key}") == (200, exact)
    del documents[key]
    wrapped = [
        d.get("message") or base64.b64decode(d["message_base64"]) for d in documents.values()
    ]
    assert set(wrapped) == {*texts, b"\xff\xfe!"}
    mapping = index.server.call("GET", f"{index.name}/_mapping")[index.name]["mappings"]
    assert mapping["properties"]["@timestamp"]["type"] == "date"


def test_a_new_log_does_not_replace_the_documents_of_an_old_one(index):
    for number in range(2):
        assert deliver(index.agent(), [{"id": number}]) == []
    assert index.ids() == [0, 1]


def load_arguments(index, content):
    (index.home / "events.json").write_bytes(content)
    return ["load", index.home / "events.json", "--data-dir", index.home / "data", "--to"]


def test_load_takes_pretty_json_and_names_the_line_that_was_refused(index):
    index.create({"n": "long"})
    events = [{"key": "a", "n": 1, "text": "two\nlines"}, {"key": "b", "n": "many"}]
    content = json.dumps(events, indent=2).replace("\n", "\r\n").encode()
    done = logweir(*load_arguments(index, content), index.url, "--store", "id=%{key}")
    print(done.stderr)
    assert done.returncode == 1
    assert "events.json" in done.stderr and "failed to parse field [n]" in done.stderr
    assert index.documents() == {"a": events[0]}


def test_a_load_that_is_killed_and_repeated_lands_each_event_once(index):
    count = 30_000
    arguments = load_arguments(index, lines({"id": id} for id in range(count)))
    arguments += [index.url, "--store", "flush.actions=100", "--store", "concurrency=1"]
    for _ in range(3):
        before = index.count()
        with subprocess.Popen([BINARIES / "logweir", *arguments]) as load:
            try:
                index.wait_for_count(min(before + 200, count))
            finally:
                load.kill()
        assert before or index.count() < count, "the first kill came too late"
    for _ in range(2):
        done = logweir(*arguments)
        print(done.stderr)
        assert done.returncode == 0
        assert index.ids() == list(range(count))


def test_a_repeated_load_adds_what_the_index_lacks(index):
    def load(count, *flags):
        events = [{"id": id, "day": "2024-03-05"} for id in range(count)]
        events[0]["at"] = "2024-04-05"
        return logweir(*load_arguments(index, lines(events)), f"{index.url}-%m", *flags)

    assert load(2, "--time-field=at").returncode == 1
    assert load(3, "--time-field=day").returncode == 0
    assert index.ids() == [0, 1, 2]

    index.server.call("DELETE", f"{index.name}-03")
    index.server.call("POST", f"{index.name}-04/_close")
    assert "Skipped" in load(3, "--time-field=day").stdout
    index.server.call("DELETE", f"{index.name}-04")
    assert "The table is empty" in load(3, "--time-field=day").stdout
    assert index.ids() == [0, 1, 2]


def test_an_index_whose_pipeline_sends_all_elsewhere_is_not_taken_for_emptied(index):
    move = {"set": {"field": "_index", "value": f"{index.name}-moved"}}
    index.server.call("PUT", f"_ingest/pipeline/{index.name}", {"processors": [move]})
    arguments = [*load_arguments(index, b'{"id": 1}'), index.url, f"--store=pipeline={index.name}"]
    for _ in range(2):
        assert logweir(*arguments).returncode == 0
    assert index.ids() == [1]


def test_ctrl_c_ends_a_load_that_waits_and_it_resumes_later(index):
    index.create(**{"blocks.write": True})
    arguments = [*load_arguments(index, b'{"id": 1}'), index.url]
    with subprocess.Popen([BINARIES / "logweir", *arguments], stderr=subprocess.PIPE) as load:
        assert b"cluster_block_exception" in load.stderr.readline()
        load.send_signal(signal.SIGINT)
        assert load.wait(timeout=30) == 1
    index.set("blocks.write", False)
    assert logweir(*arguments).returncode == 0
    assert index.ids() == [1]


def test_check_notices_a_server_that_is_no_cluster(index):
    other = index.agent()
    [address] = re.findall("listening on (.*)", other.messages())
    done = logweir("check", index.configure(endpoints=[address]).config, "--connect")
    assert done.returncode == 1 and "is no bulk reply" in done.stderr


def test_check_and_load_name_an_endpoint_that_is_down(index):
    assert logweir("check", index.configure().config, "--connect").returncode == 0
    down = f"http://127.0.0.1:{free_port()}"
    config = index.configure(endpoints=[index.server.endpoint, down]).config
    assert logweir("check", config).returncode == 0
    for arguments in ["check", config, "--connect"], [*load_arguments(index, b"{}"), f"{down}/a"]:
        done = logweir(*arguments)
        print(done.stdout, done.stderr)
        assert done.returncode == 1 and f"{down}: Connection refused" in done.stdout + done.stderr


def test_load_warns_of_an_asynchronous_translog(index):
    index.create(**{"translog.durability": "async"})
    done = logweir(*load_arguments(index, b"{}"), index.url)
    assert done.returncode == 0 and "asynchronous translog" in done.stderr
