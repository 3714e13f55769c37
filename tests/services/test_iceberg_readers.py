"""Spark, Trino, PyIceberg and DuckDB read the tables that `logweir load` makes, value for value."""

import json
import operator
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from iceberg_engines import CATALOGS, FORMATS, PAIRS
from shapes import SHAPES, holds
from tools import ROOT

LAST_CHARACTER = "\U0010ffff"
COMPARE = {"=": operator.eq, "<=": operator.le, ">=": operator.ge, "IS": operator.is_}


def with_time(event):
    """The row of an event whose only time is `ts`. Python cuts a time to microseconds too."""
    nanos = event["ts"].partition(".")[2].removesuffix("Z")[6:]
    return event | {"ts": datetime.fromisoformat(event["ts"]), "ts_nanos": int(nanos or 0) or None}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("catalog", CATALOGS)
def test_every_value_is_read_back_while_the_schema_grows(iceberg, catalog, format):
    first = [
        {"id": 1, "ts": "2024-03-05T07:08:09.123456Z", "ok": True, "n": -(2**63), "x": -0.0},
        {"id": 2, "ts": "1969-12-31T23:59:58.5Z", "n": 2**63 - 1, "x": 1.7976931348623157e308},
        {"id": 3, "ts": "1678-01-01T00:00:00Z", "text": "", "big": 2**64, "x": float("nan")},
        {"id": 4, "ts": "2261-12-31T23:59:59.999999Z", "text": "größe \0 日本語 🦦" * 500},
        {"id": 5, "ts": "1970-01-01T00:00:00Z", "peer": {"port": 80, "geo": {"lat": 5e-324}}},
        {"id": 6, "ts": "2024-03-05T23:59:59+00:00", "grid": [[1, None], [], None], "ok": False},
        {"id": 7, "ts": "2024-03-06T01:00:00+02:00", "steps": [{"n": 1, "tags": ["a"]}, None]},
        {"id": 8, "ts": "2024-03-06T00:00:00Z", "labels": {"app.io/name": "x", "": "empty"}},
    ]
    second = [
        {"id": 9, "ts": "2024-03-05T07:08:09.123456789Z", "peer": {"geo": {"lon": 2.5}, "up": 1}},
        {"id": 10, "ts": "1955-11-05T06:15:00.999999001Z", "steps": [{"n": 2, "note": "new"}]},
        {"id": 11, "ts": "2024-03-05T07:08:09Z", "late": {"list": [{"deep": [0.1]}]}, "n": "text"},
        {"id": 12, "ts": "1969-12-31T23:59:59.5Z"},
    ]
    table = iceberg.table(catalog, f"values_{format}")
    table.load(first, "--time-field", "ts", "--format", format)
    table.load(second, "--time-field", "ts")

    assert {file.suffix for file in table.folder.glob("data/*/*")} == {f".{format}"}
    rows = list(map(with_time, first + second))
    rows[-2] |= {"n": None, "_rescued": '{"n":"text"}'}
    # ORC cannot hold a fraction of the last second before 1970, so no table does.
    rows[-1] |= {"ts": None, "_rescued": '{"ts":"1969-12-31T23:59:59.5Z"}'}
    table.assert_holds(rows)


def test_the_quick_starts_events_are_read_back(iceberg):
    lines = (ROOT / "docs/examples/events.json").read_text().splitlines()
    events = [json.loads(line) | {"id": id} for id, line in enumerate(lines)]
    table = iceberg.table("folder", "web")
    table.load(events, "--time-field", "ts")
    table.assert_holds(list(map(with_time, events)))


@pytest.mark.parametrize("catalog,format", PAIRS)
def test_untidy_logs_of_four_kinds_share_a_table(iceberg, catalog, format):
    table, events = iceberg.table(catalog, "untidy"), []
    for shape in SHAPES.values():
        more = enumerate(shape(random.Random(17), 150), len(events))
        more = [{"id": id, "ts": "2024-03-05T07:08:09Z"} | event for id, event in more]
        table.load(more, "--time-field", "ts", "--format", format)
        events += more

    rows = sorted(table.query("Spark", "SELECT * FROM $table"), key=lambda row: row["id"])
    for row, event in zip(rows, events, strict=True):
        assert holds(row, event, json.loads(row["_rescued"] or "{}")), (row, event)
    table.assert_holds(rows, but=("Spark",))


@pytest.mark.parametrize("catalog,format", PAIRS)
def test_columns_may_have_odd_names(iceberg, catalog, format):
    names = ["ts_day", "log.level", "Mixed", "with space", "größe", "9lives", "select", "@version"]
    names += ['quo"te', "a:b,c<d>", "_id"]
    event = {"id": 1, "ts": "2024-03-05T07:08:09Z", "a": {"b": 1, "größe": 2, "_file": 3}}
    event |= {name: f"in {name}" for name in names}
    # These clash with another column, or with one that Spark or Trino adds to every table.
    taken = ["mixed", "a.b", "_file", "_POS", "_spec_id", "_partition", "_deleted", "_row_id"]
    taken += ["_last_updated_sequence_number", "$path", "$file_modified_time"]
    table = iceberg.table(catalog, "names")
    for id in (1, 2):
        more = {name: f"in {name}" for name in taken} | {"id": id}
        table.load([event | more], "--time-field", "ts", "--format", format)

    numbered = {f"{name}_2": f"in {name}" for name in taken}
    table.assert_holds([with_time(event) | numbered | {"id": id} for id in (1, 2)])
    columns = table.query("Spark", "DESCRIBE $table")
    assert set(names) | set(numbered) <= {column["col_name"] for column in columns}


# Each is one file. Bounds keep 16 characters, so these strings meet every way to round one up.
RANGES = [
    [
        ("1969-12-30T00:00:00.001Z", -(2**63), -1e300, "", "-99999.99", "0001-01-01"),
        ("1969-12-30T23:59:59.999999Z", -1, -0.5, "a" * 16 + "z", "-0.01", "1583-01-01"),
    ],
    [
        ("1970-01-01T00:00:00Z", 0, 0.25, "é" * 40, "0.00", "1969-12-31"),
        ("1970-01-01T00:00:00.000001Z", 255, 2.5, "é" * 15 + "\ud7ff" * 2, "1.28", "1970-01-01"),
    ],
    [
        ("2024-03-05T07:08:09.000999Z", 256, 3.0, "日" * 17, "327.68", "2024-03-05"),
        (
            "2024-03-05T07:08:09.9999Z",
            2**31,
            4.0,
            "🦦" + LAST_CHARACTER * 20,
            "400.00",
            "2024-03-06",
        ),
    ],
    [
        ("2261-01-01T00:00:00Z", 2**63 - 1, 1e300, LAST_CHARACTER * 17, "99999.99", "9999-12-31"),
        ("2261-01-01T00:00:01Z", None, None, None, None, None),
    ],
]


@pytest.mark.parametrize("catalog,format", PAIRS)
def test_filters_equal_full_scans_and_skip_files(iceberg, catalog, format):
    events, rows = [], []
    for id, (ts, n, x, text, price, day) in enumerate(row for file in RANGES for row in file):
        event = {"id": id, "ts": ts, "peer": {"n": n}, "x": x, "text": text}
        events.append(event | {"price": price, "day": day})
        typed = {"price": price and Decimal(price), "day": day and date.fromisoformat(day)}
        rows.append(event | typed | {"peer.n": n, "ts": datetime.fromisoformat(ts).astimezone(UTC)})
    table = iceberg.table(catalog, "filters")
    types = ["--type", "price=decimal(7,2)", "--type", "day=date"]
    table.load(events, "--time-field", "ts", "--format", format, *types)

    def check(filters, engines):
        def passes(cell, test, value):
            return (cell is not None or test == "IS") and COMPARE[test](cell, value)

        for engine in engines:
            for filter, ids in zip(filters, table.ids_where(engine, filters), strict=True):
                column, test, value = filter
                # DuckDB looks for a time before 1970 in the next day's partition, in any table.
                if (engine, filter) != ("DuckDB", ("ts", ">=", rows[1]["ts"])):
                    expected = [row["id"] for row in rows if passes(row[column], test, value)]
                    assert ids == expected, (engine, filter)

    columns = ["ts", "peer.n", "x", "text", "price", "day"]
    # A bound that is too tight loses the value that lies on it.
    edges = [(">=", 1), ("<=", 4)]
    filters = [(column, test, rows[id][column]) for column in columns for test, id in edges]
    filters += [("text", "=", rows[id]["text"]) for id in (0, 3, 5, 6)]
    check([*filters, ("text", "IS", None), ("peer.n", "IS", None)], table.readers())

    files = sorted(table.folder.glob(f"data/*/*.{format}"))
    assert len(files) == len(RANGES)
    filters = [(column, "=", rows[2][column]) for column in columns]
    with table.without([files[0], *files[2:]]):
        check(filters, table.readers(but=("DuckDB",)))
        # DuckDB uses no bounds of a struct's members, and no lower bound without an upper one.
        if format == "parquet":
            check([it for it in filters if it[0] not in ("peer.n", "text")], ["DuckDB"])
