"""Four agents add clashing fields to one table while they are killed, and every engine agrees.

LOGWEIR_TEST_KILLS sets the number of kills, for a longer run.
"""

import http.client
import json
import os
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from agent import Agent
from engines import Table
from s3 import BUCKET

AGENTS = 4
KILLS = int(os.environ.get("LOGWEIR_TEST_KILLS", "200"))
GENERATIONS = 8
FORMATS = ("orc", "parquet")


def event(id, agent, generation):
    """Each generation brings new fields, on which no two agents agree. No value occurs twice."""
    turn = (agent + generation) % AGENTS
    clash = [id, id + 0.5, f"text {id}", {"inner": -id}]
    fields = {
        f"price{generation}": [id + 1, id + 1.25][turn % 2],
        f"shape{generation}": clash[turn],
        ["user", "User", "USER", "uSer"][turn] + str(generation): f"user {id}",
        f"own{generation}by{agent}": f"own {id}",
        "peer": {"port": id + 2, f"member{generation // 2}": clash[turn - 1], f"by{agent}": id + 3},
        "steps": [{"n": id + 4, f"step{turn}": f"step {id}"}],
    }
    names = list(fields)[turn:] + list(fields)[:turn]
    return {name: fields[name] for name in names} | {"id": id, "half": f"0{generation % 2}"}


def leaves(value, path=()):
    """Each value with the path of its field, whether it is in a column, in JSON text or rescued."""
    if isinstance(value, str) and path != ("half",) and re.match(r"[\[{\d-]", value):
        value = json.loads(value)
    if isinstance(value, list):
        value = {str(index): item for index, item in enumerate(value)}
    if not isinstance(value, dict):
        return {(path, value)}
    found = set()
    for name, item in value.items():
        # A field whose name differs from a column's only in case gets a number.
        inner = () if name == "_rescued" else (*path, re.sub(r"_\d+$", "", name.lower()))
        found |= leaves(item, inner)
    return found


class Writer:
    """An agent that is sent events, none of them twice, and killed again and again."""

    def __init__(self, number, home, root, env):
        sink = 'path = "{0}/{1}/half=%{{half}}"\nformat = "{1}"\nroll.interval = "150ms"\n'
        sinks = '[sinks.other]\ntype = "files"\n'.join(sink.format(root, f) for f in FORMATS)
        self.agent = Agent(home / f"agent{number}", sinks, env)
        self.number, self.sent, self.acknowledged = number, {}, set()

    def send(self, generation):
        ids = [((len(self.sent) + n) * AGENTS + self.number + 1) * 10 for n in range(3)]
        self.sent |= {id: event(id, self.number, generation) for id in ids}
        assert self.agent.post("\n".join(json.dumps(self.sent[id]) for id in ids).encode()) == 3
        self.acknowledged.update(ids)

    def run(self, together):
        dice, lives = random.Random(self.number), KILLS // AGENTS
        try:
            for life in range(lives):
                self.agent.start()
                # So that all four meet a generation's new fields at the same moment.
                together.wait()
                killer = threading.Timer(dice.uniform(0.02, 0.4), self.agent.process.kill)
                killer.start()
                try:
                    while True:
                        self.send(life * GENERATIONS // lives)
                        time.sleep(0.04)
                except (OSError, http.client.HTTPException):
                    killer.join()
                assert self.agent.process.wait() == -9, self.agent.messages()
            self.agent.start()
            for generation in range(GENERATIONS):
                self.send(generation)
            self.agent.stop()
        except BaseException:
            together.abort()
            raise
        finally:
            self.agent.kill()


@pytest.mark.parametrize("store", ["disk", "s3"])
def test_all_engines_find_every_value_once(store, request, spark, trino, tmp_path):
    lake = tmp_path / "lake"
    s3 = request.getfixturevalue("s3") if store == "s3" else None
    root, env = (f"s3://{BUCKET}/shared", s3.client_env()) if s3 else (lake, None)
    writers = [Writer(number, tmp_path, root, env) for number in range(AGENTS)]
    together = threading.Barrier(AGENTS)
    with ThreadPoolExecutor(AGENTS) as pool:
        runs = [pool.submit(writer.run, together) for writer in writers]
    assert [run.exception() for run in runs] == [None] * AGENTS
    if s3:
        # Spark and DuckDB come without their S3 clients, so all read a copy.
        s3.fetch("shared", lake)

    sent = {id: fields for writer in writers for id, fields in writer.sent.items()}
    acknowledged = set().union(*(writer.acknowledged for writer in writers))
    for format in FORMATS:
        table = Table(lake / format, f"shared_{store}_{format}")
        found = table.in_every_engine(spark, trino)
        rows = found["pyarrow"]
        ids = [row["id"] for row in rows]
        assert len(ids) == len(set(ids)) and acknowledged <= set(ids)
        for row in rows:
            assert leaves(row) == leaves(sent[row["id"]]), row
            # What only one agent sends has nothing to clash with.
            assert "own" not in row.get("_rescued", ""), row
        for engine, its_rows in found.items():
            for its_row, row in zip(its_rows, rows, strict=True):
                assert its_row == row, engine
        files, rescued = len(list(table.folder.glob("half=*/part*"))), str(rows).count("_rescued")
        print(f"{format}: {len(rows)} rows in {files} files, {rescued} with rescued values")
