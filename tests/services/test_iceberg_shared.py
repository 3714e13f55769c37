"""Spark writes to our tables and maintains them, also while agents append."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from iceberg_engines import PAIRS, EngineError, exact

AGENTS = 3
DAYS = [datetime(2024, 3, day, tzinfo=UTC) for day in (5, 6)]


def row(id, **fields):
    return {"id": id, "ts": DAYS[id % 2]} | fields


def event(id, **fields):
    return row(id, **fields) | {"ts": DAYS[id % 2].isoformat()}


def maintain(table, procedure, arguments=""):
    call = f"CALL {table.catalog}.system.{procedure}(table => '{table.name}'{arguments})"
    return table.engines.spark(call)


def compact(table):
    [result] = maintain(table, "rewrite_data_files", ", options => map('rewrite-all', 'true')")
    return result["rewritten_data_files_count"]


def expire(table):
    now = datetime.now(UTC)
    [result] = maintain(table, "expire_snapshots", f", older_than => TIMESTAMP '{now}'")
    return result["deleted_data_files_count"]


@pytest.mark.parametrize("catalog,format", PAIRS)
def test_spark_and_we_take_turns_at_our_table(iceberg, catalog, format):
    table = iceberg.table(catalog, "turns")
    table.load(map(event, range(6)), "--time-field", "ts", "--format", format)
    iceberg.spark(
        f"ALTER TABLE {table.sql} CREATE TAG loaded",
        f"INSERT INTO {table.sql} (id, ts) VALUES (6, TIMESTAMP '{DAYS[0]}')",
        f"ALTER TABLE {table.sql} SET TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')",
        f"DELETE FROM {table.sql} WHERE id = 2",
    )
    table.load([event(7, new="column")], "--time-field", "ts")
    rows = [*map(row, [0, 1, 3, 4, 5, 6]), row(7, new="column")]
    table.assert_holds(rows)

    assert compact(table) == 4
    maintain(table, "rewrite_manifests")
    # Our upkeep removes what Spark has replaced, apart from the two files that a tag still has.
    table.commit_each(map(event, range(8, 12)), 'time_field = "ts"\nkeep_snapshots = 2')
    table.assert_holds([*rows, *map(row, range(8, 12))])
    table.assert_has_no_orphan_and_lacks_no_file()
    assert len(list(table.folder.glob(f"data/*/[!.]*.{format}"))) == 2 + 2 + 4
    tagged = table.query("Spark", "SELECT id FROM $table VERSION AS OF 'loaded'")
    assert sorted(found["id"] for found in tagged) == list(range(6))

    totals = max(table.metadata()["snapshots"], key=lambda it: it["sequence-number"])["summary"]
    [files] = table.query(
        "Spark", "SELECT count(*) AS count, sum(record_count) AS rows FROM $table.data_files"
    )
    assert (totals["total-data-files"], totals["total-records"]) == tuple(map(str, files.values()))


def send_until(done, agent, number):
    """Returns the ids that were acknowledged."""
    ids = []
    while not done.is_set():
        more = [(len(ids) + n) * AGENTS + number for n in range(5)]
        events = (event(id, label=f"of {id}", **{f"by{number}": id}) for id in more)
        assert agent.post("\n".join(map(json.dumps, events)).encode()) == len(more)
        ids += more
        time.sleep(0.1)
    agent.stop()
    return ids


@pytest.mark.parametrize("catalog,format", PAIRS)
def test_three_agents_append_while_spark_compacts_expires_and_alters(iceberg, catalog, format):
    table = iceberg.table(catalog, "busy")
    table.load([event(-1, label="of -1")], "--time-field", "ts", "--format", format)
    # Spark gives up after four conflicts, and these agents commit far more often than is usual.
    retries = "'commit.retry.num-retries' = '100', 'commit.retry.max-wait-ms' = '200'"
    table.query("Spark", f"ALTER TABLE $table SET TBLPROPERTIES ({retries})")
    keys = 'time_field = "ts"\ncommit_interval = "700ms"'
    agents = [table.agent(keys, f"agent{number}") for number in range(AGENTS)]
    done, compacted, expired = threading.Event(), 0, 0

    def alter(change):
        """Spark does not repeat a change of the schema that has met another commit."""
        for _ in range(50):
            try:
                return table.query("Spark", f"ALTER TABLE $table {change}")
            except EngineError as error:
                assert "CommitFailedException" in str(error)
        pytest.fail(f"Spark could not {change}")

    with ThreadPoolExecutor(AGENTS) as pool:
        try:
            for agent in agents:
                agent.start()
            senders = [pool.submit(send_until, done, agent, n) for n, agent in enumerate(agents)]
            for change in ("ADD COLUMN note string", "RENAME COLUMN label TO old_label"):
                table.wait_for_commit(table.commits() + 2 * AGENTS)
                alter(change)
                compacted += compact(table)
                expired += expire(table)
            table.wait_for_commit(table.commits() + 2 * AGENTS)
            done.set()
            ids = sorted([-1, *(id for sender in senders for id in sender.result())])
        finally:
            done.set()
            for agent in agents:
                agent.kill()
                print(agent.messages())

    assert compacted > 0 and expired > 0
    rows = table.rows("Spark")
    assert [found["id"] for found in rows] == ids
    # After the renaming, the events' `label` gets a new column.
    assert "old_label" in rows[0] and "label" in rows[-1]
    for id, found in zip(ids, rows, strict=True):
        label = "label" if "label" in found else "old_label"
        own = {f"by{id % AGENTS}": id} if id >= 0 else {}
        assert found == exact(row(id, **{label: f"of {id}"}, **own))
    table.assert_holds(rows, but=("Spark",))
    commits = table.commits()
    print(f"{len(ids)} events, {commits} commits, {compacted} files compacted, {expired} expired")
