"""Our DDL for logs with untidy shapes runs in Spark's Hive catalog and in Trino."""

import random
from collections import Counter

import pytest
from engines import Table
from shapes import SHAPES
from test_spark import lines

# For each shape, a deep value in SQL that both engines take, and its path in an event.
VALUES = {
    "cloudtrail": ("requestParameters['Host']", ["requestParameters", "Host"]),
    "suricata": ("alert.severity", ["alert", "severity"]),
    "kubernetes_audit": (
        "responseObject.metadata.labels['app.kubernetes.io/name']",
        ["responseObject", "metadata", "labels", "app.kubernetes.io/name"],
    ),
    "journald": ("_SYSTEMD_UNIT", ["_SYSTEMD_UNIT"]),
}


def value_at(path, value):
    for key in path:
        value = (value or {}).get(key)
    return value


@pytest.mark.parametrize("format", ["orc", "parquet"])
@pytest.mark.parametrize("shape", SHAPES)
def test_both_engines_count_a_deep_value_right(spark, trino, load, tmp_path, shape, format):
    events = list(SHAPES[shape](random.Random(15), 1000))
    for part in (events[:700], events[700:]):
        load(lines(part), "--format", format, to="out/dt=%Y-%m-%d")
    table = Table(tmp_path / "out", f"{shape}_{format}")
    assert "Left out" not in table.ddl("--ddl=trino")
    expression, path = VALUES[shape]
    wanted = Counter(value_at(path, event) for event in events)
    assert set(wanted) - {None}

    # `*` has them read every column too.
    rows = table.create_in_spark(spark).selectExpr(f"{expression} AS deep", "*").collect()
    assert Counter(row["deep"] for row in rows) == wanted
    # Trino's brackets fail on a missing key.
    rows = trino.run(f"SELECT try({expression}) AS deep, * FROM {table.create_in_trino(trino)}")
    assert Counter(row["deep"] for row in rows) == wanted
