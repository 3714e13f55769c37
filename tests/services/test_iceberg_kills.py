"""Kills an agent that commits to Iceberg's REST server.

LOGWEIR_TEST_KILLS sets the number of kills, for a longer run.
"""

import os
import subprocess

from iceberg_rest import RestCatalog
from tools import BINARIES

KILLS = os.environ.get("LOGWEIR_TEST_KILLS", "15")


def test_kills_lose_repeat_and_leave_nothing(tmp_path):
    with RestCatalog(tmp_path / "catalog") as catalog:
        command = [BINARIES / "logweir-crashtest", "kill", "--catalog", catalog.url]
        env = {"PATH": os.environ["PATH"], "TMPDIR": str(tmp_path)}
        subprocess.run([*command, "--kills", KILLS], env=env, check=True)

        namespaces = [name for [name] in catalog.call("GET", "namespaces")["namespaces"]]
        assert all(name.startswith("logweir_crashtest_") for name in namespaces)
        tables = [
            catalog.load(f"{namespace}.{table['name']}")["metadata"]
            for namespace in namespaces
            if f"_{KILLS}_crashes_" in namespace
            for table in catalog.call("GET", f"namespaces/{namespace}/tables")["identifiers"]
        ]
    assert len(tables) == 4
    # Snapshots were expired between the kills.
    assert any(table["last-sequence-number"] > len(table["snapshots"]) for table in tables)
