"""We append to tables that Spark and Trino made, and describe our files as Iceberg's Java does."""

import base64
import json
from datetime import date, datetime, time
from decimal import Decimal
from itertools import product
from uuid import UUID

import pytest
from engines import by_id
from iceberg_engines import FORMATS, PAIRS, exact

NAN, INFINITY = float("nan"), float("inf")
TIMES = ["2017-11-16T22:31:08.000001", "1969-12-31T22:59:58.5", "1970-01-01", "2261-12-31T23:00"]
TIMES = list(map(datetime.fromisoformat, TIMES))
UUIDS = [UUID("f79c3e09-677c-4bbd-a479-3f349cb785e7"), UUID(int=0)]
UUIDS += [UUID(int=2**127 - 1), UUID(int=2**127)]
DATES = [date(2017, 11, 16), date(1969, 12, 31), date(1, 1, 1), date(9999, 12, 31)]


def decimals(precision, scale):
    return [Decimal(f"{n}e-{scale}") for n in (1420, -1, 10**precision - 1, -(10**precision) + 100)]


# For each type in Spark, the transforms that apply to it, and four values.
PLAIN, HASHED = ["{}"], ["{}", "bucket(1000, {})"]
CUT = [*HASHED, "truncate(10, {})"]
TYPES = {
    "boolean": (PLAIN, [True, False, True, False]),
    "int": (CUT, [34, -1, 2**31 - 1, -(2**31) + 8]),
    "bigint": (CUT, [34, -1, 2**63 - 1, -(2**63) + 8]),
    "float": (PLAIN, [1.5, -0.0, NAN, -INFINITY]),
    "double": (PLAIN, [0.1, NAN, 0.0, INFINITY]),
    "decimal(9,2)": (CUT, decimals(9, 2)),
    "decimal(18,0)": (CUT, decimals(18, 0)),
    "decimal(38,10)": (CUT, decimals(38, 10)),
    "string": (CUT, ["iceberg", "", "größe/日本語=🦦 %2F.." * 2, "../" + "🦦" * 17]),
    "binary": (CUT, [b"\0\1\2\3", b"", b"\xff" * 17, b"\x80" * 15 + b"\xff" * 3]),
    "date": ([*HASHED, "years({})", "months({})", "days({})"], DATES),
    "timestamp": ([*HASHED, "years({})", "months({})", "days({})", "hours({})"], TIMES),
    "timestamp_ntz": ([*HASHED, "years({})", "months({})", "days({})", "hours({})"], TIMES),
}


def as_event(row):
    def text(value):
        return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)

    return json.loads(json.dumps(row, default=text))


def rows_of(columns):
    """A row for each of the columns' values, and one of nulls."""
    rows = zip(*columns.values(), strict=True)
    return [{"id": id} | dict(zip(columns, row)) for id, row in enumerate(rows)] + [{"id": 99}]


def create(table, columns, format, partition="", **properties):
    properties |= {"write.format.default": format}
    pairs = ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())
    partition = partition and f"PARTITIONED BY ({partition})"
    table.query("Spark", f"CREATE TABLE $table ({columns}) {partition} TBLPROPERTIES ({pairs})")


def described(table):
    """What the manifests say of each file, in the order of the files' first ids."""
    files = table.query("Spark", "SELECT * FROM $table.files")
    files.sort(key=lambda file: int.from_bytes(file["lower_bounds"][1], "little"))
    keys = ["partition", "record_count", "value_counts", "null_value_counts", "nan_value_counts"]
    keys += ["lower_bounds", "upper_bounds"]
    return [exact({key: file.get(key) for key in keys}) for file in files]


def assert_is_described_as_by_java(table, twin):
    """Spark writes the same rows to the twin. That is in Parquet, where its metrics are exact."""
    twin.query("Spark", f"INSERT INTO $table SELECT * FROM {table.sql}")
    for ours, javas in zip(described(table), described(twin), strict=True):
        assert ours == javas


@pytest.mark.parametrize("catalog,format", PAIRS)
def test_sparks_types_get_their_values_and_metrics(iceberg, catalog, format):
    rows = rows_of({f"c{n}": values for n, (_, values) in enumerate(TYPES.values())})
    columns = ", ".join(["id bigint", *(f"c{n} {ty}" for n, ty in enumerate(TYPES))])
    table, twin = iceberg.table(catalog, "types"), iceberg.table(catalog, "types_twin")
    create(table, columns, format)
    create(twin, columns, "parquet")
    table.load(map(as_event, rows), "--on-mismatch", "dead-letter")

    assert {file.suffix for file in table.folder.glob("data/*")} == {f".{format}"}
    table.assert_holds(rows)
    assert_is_described_as_by_java(table, twin)


@pytest.mark.parametrize("catalog,format", PAIRS)
def test_every_transform_gives_javas_partitions_also_in_merged_manifests(iceberg, catalog, format):
    terms = [(ty, term, values) for ty, (terms, values) in TYPES.items() for term in terms]
    columns = ", ".join(["id bigint", *(f"c{n} {ty}" for n, (ty, _, _) in enumerate(terms))])
    partition = ", ".join(term.format(f"c{n}") for n, (_, term, _) in enumerate(terms))
    rows = rows_of({f"c{n}": values for n, (_, _, values) in enumerate(terms)})
    table, twin = iceberg.table(catalog, "transforms"), iceberg.table(catalog, "transforms_twin")
    create(table, columns, format, partition)
    create(twin, columns, "parquet", partition)
    table.load(map(as_event, rows), "--on-mismatch", "dead-letter")
    assert_is_described_as_by_java(table, twin)
    # Trino reads a partition value of -0.0 or of infinity as 0.0, whoever wrote it.
    assert table.rows("Trino") == twin.rows("Trino")

    before = described(table)
    more = [{"id": id} for id in range(100, 117)]
    table.commit_each(more, 'upkeep = true\non_mismatch = "dead-letter"')
    manifests = table.query("Spark", "SELECT * FROM $table.manifests")
    assert sum(manifest["existing_data_files_count"] for manifest in manifests) > len(rows)
    assert described(table)[: len(rows)] == before
    table.assert_holds(rows + more, but=("Trino",))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("partition", ["", "'t', 'u', 'bucket(t, 99)', 'bucket(u, 99)'"], ids=len)
def test_times_of_day_and_uuids_in_trinos_table(iceberg, format, partition):
    times = [time(22, 31, 8), time(0), time(23, 59, 59, 999999), time(0, 0, 0, 1)]
    rows = rows_of({"t": times, "u": UUIDS})
    name = f"trinos_{format}_{len(partition)}"
    table, twin = iceberg.table("rest", name), iceberg.table("rest", f"{name}_twin")
    for each in (table, twin):
        layout = f"format = '{format}', partitioning = ARRAY[{partition}]"
        each.query("Trino", f"CREATE TABLE $table (id bigint, t time(6), u uuid) WITH ({layout})")
    table.load(map(as_event, rows), "--on-mismatch", "dead-letter")

    # Spark has no time of day, and PyIceberg has none in ORC.
    table.assert_holds(rows, but=("Spark", "PyIceberg") if format == "orc" else ("Spark",))
    filters = [(column, "=", row[column]) for column in "tu" for row in rows[:4]]
    assert table.ids_where("Trino", filters) == [[0], [1], [2], [3]] * 2
    if partition:
        twin.query("Trino", f"INSERT INTO $table SELECT * FROM {table.sql}")
        query = 'SELECT data.id.min AS id, partition FROM rest.logs."{}$partitions"'
        ours, trinos = (iceberg.trino.run(query.format(t.folder.name)) for t in (table, twin))
        assert by_id(ours) == by_id(trinos)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("transforms", [[], ["identity", "bucket[99]"]])
def test_fixed_bytes_and_uuids_in_pyicebergs_table(iceberg, format, transforms):
    rows = rows_of({"f": [bytes([n] * 20) for n in (1, 0, 127, 255)], "u": UUIDS})
    types = {"id": "long", "f": "fixed[20]", "u": "uuid"}
    columns = [{"id": n, "name": name, "type": types[name]} for n, name in enumerate(types, 1)]
    spec = [
        {"source-id": source, "field-id": 1000 + n, "name": f"p{n}", "transform": transform}
        for n, (source, transform) in enumerate(product((2, 3), transforms))
    ]
    table = iceberg.table("rest", f"pyicebergs_{format}_{len(transforms)}")
    properties = {"write.format.default": format}
    iceberg.call("create_in_pyiceberg", iceberg.rest.url, table.name, columns, spec, properties)
    table.load(map(as_event, rows), "--on-mismatch", "dead-letter")

    # PyIceberg has no `fixed` in ORC.
    table.assert_holds(rows, but=("PyIceberg",) if format == "orc" else ())
    # Spark finds a row only if it is in the bucket that Java expects, and within the bounds.
    filters = [("f", "=", row["f"]) for row in rows[:4]]
    filters += [("u", "=", str(row["u"])) for row in rows[:4]]
    assert table.ids_where("Spark", filters) == [[0], [1], [2], [3]] * 2


@pytest.mark.parametrize("catalog,format", PAIRS)
def test_a_null_in_a_required_column_makes_a_dead_letter(iceberg, catalog, format):
    table = iceberg.table(catalog, "required")
    peer = "struct<port: int NOT NULL, name: string>"
    columns = f"id bigint NOT NULL, own {peer} NOT NULL, peer {peer}, hops array<{peer}>"
    create(table, columns, format)
    own = {"own": {"port": 1}}
    good = [
        {"id": 1, **own},
        {"id": 2, **own, "peer": {"port": 2, "name": "b"}, "hops": [{"port": 3}]},
        {"id": 3, **own, "hops": [], "new": "column"},
    ]
    bad = [own, {"id": 4}, {"id": "five", **own}, {"id": 6, **own, "peer": {"name": "b"}}]
    bad.append({"id": 7, **own, "hops": [{"port": 1}, {"name": "b"}]})
    assert f"{len(bad)} dead letters" in table.load(bad[:2] + good + bad[2:], status=1)
    table.assert_holds(good)


@pytest.mark.parametrize("catalog,format", PAIRS)
def test_columns_are_widened_and_the_spec_evolves_between_our_commits(iceberg, catalog, format):
    table = iceberg.table(catalog, "evolved")
    columns = "id bigint, n int, x float, price decimal(4,2), ts timestamp, gone string"
    create(table, columns, format, "n, x, truncate(50, price), bucket(7, n)")

    def append(ids, scale):
        more = [
            {"id": id, "n": -id * scale, "x": id / 4, "price": id * scale * Decimal("-0.25")}
            | {"ts": TIMES[id % 4]}
            for id in ids
        ]
        table.commit_each(map(as_event, more), "upkeep = true")
        return more

    def alter(*changes):
        iceberg.spark(*(f"ALTER TABLE {table.sql} {change}" for change in changes))

    rows = append(range(1, 10), 1)
    wider = ["n TYPE bigint", "x TYPE double", "price TYPE decimal(18,2)"]
    alter(*(f"ALTER COLUMN {change}" for change in wider), "DROP COLUMN gone")
    rows += append(range(10, 20), 2**33)
    manifests = table.query("Spark", "SELECT * FROM $table.manifests")
    assert sum(manifest["existing_data_files_count"] for manifest in manifests) > 10
    alter("DROP PARTITION FIELD x", "ADD PARTITION FIELD months(ts)")
    rows += append(range(20, 23), 3)

    table.assert_holds(rows)
    filters = [
        (column, "=", rows[n][column]) for column in ("n", "price", "x") for n in (2, 12, 20)
    ]
    for engine in table.readers():
        # Trino cannot filter a `float` in Parquet that has become a `double`, whoever wrote it.
        count = 6 if engine == "Trino" else 9
        assert table.ids_where(engine, filters[:count]) == [[3], [13], [21]] * (count // 3), engine
    system = f"{catalog}.system"
    misplaced = f"""SELECT id FROM $table WHERE NOT (
        _partition.n = n
        AND _partition.n_bucket = {system}.bucket(7, n)
        AND _partition.price_trunc = {system}.truncate(50, price)
        AND _partition.ts_month <=> if(id < 20, NULL, {system}.months(ts)))"""
    assert table.query("Spark", misplaced) == []
