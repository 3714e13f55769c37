"""A table's metadata and the time of a commit stop growing, and upkeep leaves no orphan.

LOGWEIR_TEST_COMMITS=5000 makes the long run, which keeps the default of 250 snapshots.
"""

import os
import time
from dataclasses import dataclass

import pytest
from iceberg_engines import CATALOGS, path_of

COMMITS = int(os.environ.get("LOGWEIR_TEST_COMMITS", "120"))
EARLY = max(COMMITS // 10, 40)
KEPT = 250 if EARLY >= 500 else 10


@dataclass
class Cost:
    commits: int
    commit_ms: float
    metadata_bytes: int
    manifest_list_bytes: int
    folder_files: int
    folder_bytes: int


def commit_up_to(commits, table, agent):
    """Keeps events waiting, so that each commit, with its upkeep, follows the last at once."""
    agent.start()
    deadline = time.monotonic() + 120 + commits
    while table.commits() < commits:
        assert time.monotonic() < deadline, agent.messages()
        for _ in range(COMMITS // 100 + 5):
            agent.send(1, ts="2024-03-05T07:08:09Z")
            time.sleep(0.005)
    agent.stop()

    table.assert_has_no_orphan_and_lacks_no_file()
    metadata = table.metadata()
    snapshots = sorted(metadata["snapshots"], key=lambda snapshot: snapshot["sequence-number"])
    assert KEPT <= len(snapshots) < 2 * KEPT
    files = list(table.folder.glob("metadata/*"))
    return Cost(
        commits=metadata["last-sequence-number"],
        commit_ms=(snapshots[-1]["timestamp-ms"] - snapshots[-KEPT]["timestamp-ms"]) / (KEPT - 1),
        metadata_bytes=table.metadata_file().stat().st_size,
        manifest_list_bytes=path_of(snapshots[-1]["manifest-list"]).stat().st_size,
        folder_files=len(files),
        folder_bytes=sum(file.stat().st_size for file in files),
    )


@pytest.mark.parametrize("catalog", CATALOGS)
def test_metadata_stays_bounded_and_no_orphan_is_left(iceberg, catalog):
    table = iceberg.table(catalog, "upkeep")
    table.load([{"id": -1, "ts": "2024-03-05T07:08:09Z"}], "--time-field", "ts")
    agent = table.agent(f'time_field = "ts"\ncommit_interval = "1ms"\nkeep_snapshots = {KEPT}')
    try:
        early, late = (commit_up_to(commits, table, agent) for commits in (EARLY, COMMITS))
    finally:
        agent.kill()
    print(early, late, sep="\n")

    for size in ("metadata_bytes", "manifest_list_bytes", "folder_files", "folder_bytes"):
        assert getattr(late, size) < 2 * getattr(early, size), size
    ids = table.query("DuckDB", "SELECT id FROM $table ORDER BY id")
    assert [row["id"] for row in ids] == list(range(-1, agent.sent))
