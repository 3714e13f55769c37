"""The commands and the settings against a real HDFS, judged by Hadoop's own client."""

import json
import shutil

import pytest
from hdfs_delivery import logweir
from kills import survive_kills
from tools import free_port, wait_for

EVENTS = [
    {
        "id": n,
        "ts": f"2024-03-0{5 + n % 2}T07:08:09.{n**3 % 997:03}Z",
        "service": ["a/b", "größe", "c d:e"][n % 3],
    }
    for n in range(3000)
]
PARTITIONS = "dt=%Y-%m-%d/service=%{service}"


@pytest.fixture
def events(tmp_path):
    path = tmp_path / "events.json"
    path.write_text("".join(json.dumps(event) + "\n" for event in EVENTS))
    return path


def load(hdfs, events, to, *flags):
    data = events.parent / "data"
    done = logweir(hdfs, "load", events, "--to", to, "--data-dir", data, *flags)
    assert done.returncode == 0, done.stderr
    return done


def load_quickly(hdfs, events, to, *flags):
    return load(hdfs, events, to, "--store", "settle=0s", *flags)


def cat(hdfs, path):
    done = logweir(hdfs, "cat", path)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("format", ["orc", "parquet", "text", "avro", "sequencefile"])
def test_every_format_is_loaded_and_printed(hdfs, events, tmp_path, format):
    url = f"{hdfs.url}/formats/{format}"
    load_quickly(hdfs, events, url, "--format", format, "--store", "block_size=1KiB")

    [file] = hdfs.files(url)
    assert len(file.replicas) > 1
    hdfs.fetch(url, tmp_path / "copy")
    printed = cat(hdfs, url)
    assert printed == cat(hdfs, tmp_path / "copy") == cat(hdfs, f"{url}/{file.name}")
    rows = [json.loads(line) for line in printed.splitlines()]
    rows = [json.loads(row["body"]) if "body" in row else row for row in rows]
    assert [(row["id"], row["service"]) for row in rows] == [
        (event["id"], event["service"]) for event in EVENTS
    ]


def test_a_table_is_printed_as_its_events(hdfs, events):
    url = f"{hdfs.url}/copied"
    load_quickly(hdfs, events, f"{url}/{PARTITIONS}", "--time-field", "ts")
    lines = logweir(hdfs, "cat", url, "--events").stdout.splitlines()
    printed = sorted(map(json.loads, lines), key=lambda event: event["id"])
    # A time is printed without the zeros at its end.
    assert printed == [
        event | {"ts": event["ts"][:-1].rstrip("0").rstrip(".") + "Z"} for event in EVENTS
    ]


def test_a_load_is_repeated_into_an_emptied_table_but_not_a_compacted_one(hdfs, events):
    url = f"{hdfs.url}/emptied"
    load_quickly(hdfs, events, url)
    [file] = hdfs.files(url)
    hdfs.run("fs", "-mv", f"{url}/{file.name}", f"{url}/000000_0")
    assert "Skipped" in load_quickly(hdfs, events, url).stdout

    hdfs.run("fs", "-rm", "-r", "-skipTrash", url)
    assert "The table is empty" in load_quickly(hdfs, events, url).stdout
    assert len(cat(hdfs, url).splitlines()) == len(EVENTS)


def test_spark_reads_partitioned_orc(hdfs, spark, events):
    url = f"{hdfs.url}/warehouse/events"
    load_quickly(hdfs, events, f"{url}/{PARTITIONS}", "--time-field", "ts")

    table = spark.read.orc(url).selectExpr("id", "string(dt)", "service").orderBy("id")
    assert [tuple(row) for row in table.collect()] == [
        (event["id"], event["ts"][:10], event["service"]) for event in EVENTS
    ]


def test_cat_gives_partitions_back_and_skips_markers(hdfs, events):
    url = f"{hdfs.url}/partitioned"
    load_quickly(hdfs, events, f"{url}/{PARTITIONS}", "--time-field", "ts", "--success-marker")

    hidden = [file.name for file in hdfs.files(url) if file.is_hidden]
    assert hidden == ["dt=2024-03-05/_SUCCESS", "dt=2024-03-06/_SUCCESS"]
    rows = [json.loads(line) for line in cat(hdfs, url).splitlines()]
    assert sorted((row["id"], row["dt"], row["service"]) for row in rows) == [
        (event["id"], event["ts"][:10], event["service"]) for event in EVENTS
    ]


def test_a_repeated_load_adds_nothing(hdfs, events):
    url = f"{hdfs.url}/repeated"
    load(hdfs, events, url, "--store", "settle=1s")
    [file] = hdfs.files(url)
    load(hdfs, events, url, "--store", "settle=1s")
    assert hdfs.files(url) == [file]


def test_a_load_adopts_the_columns_of_the_files_that_are_there(hdfs, events):
    url = f"{hdfs.url}/adopted"
    load_quickly(hdfs, events, url, "--schema", "struct<id:string,ts:string,service:string>")
    other = events.parent / "other/events.json"
    other.parent.mkdir()
    other.write_text('{"id": 3000}\n')
    load_quickly(hdfs, other, url)
    ids = {json.loads(line)["id"] for line in cat(hdfs, url).splitlines()}
    assert ids == set(map(str, range(3001)))


def test_an_old_file_that_has_lost_its_block_is_passed_over(hdfs, events):
    def blocks():
        return set(hdfs.storage(0).rglob("finalized/**/blk_*"))

    url, before = f"{hdfs.url}/damaged", blocks()
    load_quickly(hdfs, events, f"{url}/day=1")
    lost = blocks() - before
    load_quickly(hdfs, events, f"{url}/day=2", "--again")
    assert lost
    for block in lost:
        block.unlink()
    # A new log, which does not know the table's columns.
    shutil.rmtree(events.parent / "data")
    done = load_quickly(hdfs, events, f"{url}/day=%e")
    assert "day=1" in done.stderr and "not adopted" in done.stderr


def test_cat_names_a_path_that_is_not_there(hdfs):
    done = logweir(hdfs, "cat", f"{hdfs.url}/no/such/folder")
    assert done.returncode == 1 and "/no/such/folder" in done.stderr


@pytest.mark.parametrize("source", ["environment", "setting"])
def test_a_url_without_a_host_means_the_default_file_system(hdfs, delivery, source):
    env, conf_dir = hdfs.client_env(), None
    if source == "setting":
        conf_dir = env.pop("HADOOP_CONF_DIR")
    agent = delivery(hdfs, url="hdfs://", env=env, conf_dir=conf_dir)
    agent.start()
    agent.send(10)
    agent.finish()


@pytest.mark.parametrize(
    ("store", "env", "owner"),
    [
        ({"user": "alice"}, {}, "alice"),
        ({}, {"HADOOP_USER_NAME": "carol"}, "carol"),
    ],
)
def test_files_belong_to_the_configured_user(hdfs, delivery, store, env, owner):
    agent = delivery(hdfs, env=hdfs.client_env() | env, **store)
    agent.start()
    agent.send(10)
    agent.finish()
    assert {file.owner for file in agent.published()} == {owner}


def test_check_connects_and_leaves_no_file(hdfs, delivery):
    agent = delivery(hdfs)
    done = logweir(hdfs, "check", "--connect", agent.config)
    assert done.returncode == 0, done.stderr
    assert hdfs.files(agent.folder) == []


def test_check_names_a_name_node_that_is_not_there(hdfs, delivery):
    address = f"127.0.0.1:{free_port()}"
    agent = delivery(hdfs, url=f"hdfs://{address}")
    assert logweir(hdfs, "check", agent.config).returncode == 0
    done = logweir(hdfs, "check", "--connect", agent.config)
    assert done.returncode == 1 and address in done.stderr


def test_a_forbidden_folder_is_named_and_delivery_follows_the_permission(hdfs, delivery):
    agent = delivery(hdfs, user="alice")
    hdfs.run("fs", "-mkdir", "-p", agent.folder)
    done = logweir(hdfs, "check", "--connect", agent.config)
    assert done.returncode == 1
    assert "Permission denied" in done.stderr and agent.folder in done.stderr

    agent.start()
    agent.send(10)
    agent.wait_for_problem("Permission denied")
    hdfs.run("fs", "-chown", "alice", agent.folder)
    agent.finish()


def test_an_erasure_coded_folder_gets_replicated_files_or_none(hdfs, delivery):
    """Such files cannot be synced."""
    agent = delivery(hdfs)
    hdfs.run("fs", "-mkdir", "-p", agent.folder)
    hdfs.run("ec", "-setPolicy", "-path", agent.folder, "-policy", "RS-6-3-1024k")
    agent.start()
    agent.send(10)
    agent.wait_for_problem("erasure")
    assert agent.published() == []

    hdfs.run("ec", "-unsetPolicy", "-path", agent.folder)
    agent.finish()
    assert not any(file.is_erasure_coded for file in agent.published())


def test_a_file_that_a_job_moves_away_while_it_settles_is_not_written_again(hdfs, delivery):
    agent = delivery(hdfs, settle="3s")
    agent.start()
    agent.send(10)
    [file] = wait_for("a file", agent.published)
    hdfs.run("fs", "-mv", f"{agent.folder}/{file.name}", "/taken")
    agent.stop()
    assert hdfs.files(agent.folder) == []


def test_a_hundred_kills_lose_repeat_and_leave_nothing(hdfs, tmp_path):
    keys = 'hdfs = { settle = "200ms", block_size = "64KiB" }'
    survive_kills(f"{hdfs.url}/kills", hdfs.fetch_command(), hdfs.client_env(), tmp_path, keys)
