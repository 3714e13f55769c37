"""Spark makes tables from our DDL, and reads and filters what `load` writes."""

import json
import re
import subprocess
from decimal import Decimal

import pytest
from engines import Table
from pyorc import TypeKind as Kind
from pyspark.sql import functions
from test_orc_readers import normaliser, schema
from tools import BINARIES, OTHER_ZONE


def lines(events):
    return "".join(json.dumps(event) + "\n" for event in events).encode()


def create_table(spark, folder, name):
    return Table(folder, name).create_in_spark(spark)


@pytest.mark.parametrize("format", ["orc", "parquet"])
def test_our_ddl_reads_a_partitioned_folder_whose_schema_grew(spark, load, tmp_path, format):
    flags = ["--time-field", "ts", "--format", format]
    to = "out/dt=%Y-%m-%d/service=%{service}"
    first = {"id": 1, "ts": "2024-03-05T07:08:09.5Z", "service": "a/b", "peer": {"port": 53}}
    load(lines([first]), *flags, to=to)
    later = {"id": "x", "ts": "2024-03-06T00:00:00Z", "id.orig_h": "h", "select": [1.5], "dt": 7}
    load(lines([later | {"peer": {"port": 80, "up": True}}]), *flags, to=to)

    table = create_table(spark, tmp_path / "out", f"grown_{format}").orderBy("dt")
    columns = ["id", "peer.*", "`id.orig_h`", "`select`", "dt_2", "_rescued", "dt", "service"]
    assert [tuple(row) for row in table.selectExpr(*columns).collect()] == [
        (1, 53, None, None, None, None, None, "2024-03-05", "a/b"),
        (None, 80, True, "h", [1.5], 7, '{"id":"x"}', "2024-03-06", None),
    ]


def test_a_load_adopts_the_columns_of_a_table_that_spark_wrote(spark, load, tmp_path):
    query = "select 1 as userid, cast(1.5 as decimal(9,2)) as price, 'a' as k"
    spark.sql(query).write.partitionBy("k").orc(str(tmp_path / "out"))
    load(lines([{"price": 2.25, "userId": 2, "k": "b", "new": True}]), to="out/k=%{k}")
    table = create_table(spark, tmp_path / "out", "adopted").orderBy("k")
    assert table.dtypes[:2] == [("userid", "int"), ("price", "decimal(9,2)")]
    assert [tuple(row) for row in table.select("userid", "price", "new").collect()] == [
        (1, Decimal("1.50"), None),
        (2, Decimal("2.25"), True),
    ]


def test_our_ddl_declares_every_type(spark, load, tmp_path):
    declared = "struct<at:timestamp with local time zone,v:varchar(3),m:map<string,decimal(4,1)>>"
    load(lines([{"at": 1709622489, "v": "abc", "m": {"k": 1.5}}]), "--schema", declared)
    row = create_table(spark, tmp_path / "out", "typed").selectExpr("unix_seconds(at)", "v", "m")
    assert tuple(row.first()) == (1709622489, "abc", {"k": Decimal("1.5")})


def spark_type(ty):
    """Spark's parser fails on a file with both a char or varchar and a name that needs quotes."""
    match ty.kind:
        case Kind.STRUCT:
            members = (f"`{name}`:{spark_type(member)}" for name, member in ty.fields.items())
            return f"struct<{','.join(members)}>"
        case Kind.LIST:
            return f"array<{spark_type(ty.type)}>"
        case Kind.MAP:
            return f"map<{spark_type(ty.key)},{spark_type(ty.value)}>"
        case Kind.CHAR | Kind.VARCHAR:
            return "string"
        case _:
            return str(ty)


def pick(ty, on_the_wall, in_utc):
    """Of two spellings of a value, takes instants from the one and all else from the other."""
    match on_the_wall:
        case dict():
            inner = ty.fields.get if ty.kind == Kind.STRUCT else lambda _: ty.value
            return {key: pick(inner(key), item, in_utc[key]) for key, item in on_the_wall.items()}
        case list():
            return [pick(ty.type, *pair) for pair in zip(on_the_wall, in_utc, strict=True)]
        case str() if ty.kind == Kind.CHAR:
            # Spark pads a char, or strips it if it reads it as a string.
            return on_the_wall.rstrip(" ")
        case str() if ty.kind == Kind.TIMESTAMP_INSTANT:
            # Spark shifts an instant from before its own zone had standard time.
            return in_utc if in_utc > "1907" else "long ago"
        case _:
            return on_the_wall


def test_the_seeded_sample_has_the_same_values_to_the_microsecond(spark, tmp_path):
    subprocess.run([BINARIES / "examples/orc_sample", tmp_path], check=True)
    paths = [*tmp_path.glob("random-*.orc"), *tmp_path.glob("integers-*.orc")]
    assert len(paths) >= 100
    decode = json.JSONDecoder(parse_float=Decimal).decode
    time = re.compile(r'(T\d\d:\d\d:\d\d)\.?(\d*)Z"')
    spelling = {"timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS'Z'"}
    spelled = [
        functions.to_json(functions.struct("*"), spelling | {"timeZone": zone})
        for zone in (OTHER_ZONE, "UTC")
    ]
    for path in paths:
        ty = schema(path)
        columns = ",".join(f"`{name}` {spark_type(member)}" for name, member in ty.fields.items())
        rows = spark.read.schema(columns).orc(str(path)).select(*spelled).collect()
        found = [pick(ty, *map(decode, row)) for row in rows]
        wanted = [
            decode(time.sub(lambda match: f'{match[1]}.{match[2]:0<6.6}Z"', line.decode()))
            for line in path.with_suffix(".jsonl").read_bytes().splitlines()
        ]
        wanted = [pick(ty, row, row) for row in wanted]
        assert list(map(normaliser(ty), found)) == list(map(normaliser(ty), wanted)), path.name


ROWS = 60_000
# Each type with an ascending value for row n, and the same as a literal of Spark's.
TYPES = {
    "boolean": (lambda n: n > ROWS // 2, str),
    "tinyint": (lambda n: n // 500 - 60, "{}Y".format),
    "smallint": (lambda n: n - 30_000, "{}S".format),
    "int": (lambda n: (n - 30_000) * 70_000, str),
    "bigint": (lambda n: (n - 30_000) * 2**48, "{}L".format),
    "float": (lambda n: (n - 30_000) / 4, "{}F".format),
    "double": (lambda n: (n - 30_000) / 7, "{}D".format),
    "decimal(30,4)": (lambda n: f"{(n - 30_000) * 10**20}.1250", "{}BD".format),
    "string": (lambda n: f"é{n:05}", "'{}'".format),
    "varchar(9)": (lambda n: f"v{n:05}", "'{}'".format),
    "char(9)": (lambda n: f"c{n:05}", "'{}'".format),
    "date": (lambda n: f"{1900 + n // 300}-03-{n // 15 % 20 + 1:02}", "date'{}'".format),
    "timestamp": (
        lambda n: f"{1940 + n // 600}-06-05T12:{n // 10 % 60:02}:00.00025{n % 10}",
        "timestamp'{}'".format,
    ),
}


def scanned_rows(frame):
    """Runs a query, and returns its rows and how many the file reader gave it."""
    rows = frame.collect()
    scan = frame._jdf.queryExecution().executedPlan().collectLeaves().head()
    return rows, scan.metrics().get("numOutputRows").get().value()


def test_a_filter_on_any_type_equals_a_full_scan_and_skips_row_groups(spark, load):
    declared = "struct<n:int," + ",".join(f"c{i}:{ty}" for i, ty in enumerate(TYPES)) + ">"
    values = [value for value, _ in TYPES.values()]
    events = [
        {"n": n} | {f"c{i}": value(n) for i, value in enumerate(values) if n != 45_000 + i}
        for n in range(ROWS)
    ]
    blooms = ",".join(f"c{i}" for i in range(1, len(TYPES)))
    [path] = load(lines(events), "--schema", declared, "--bloom-filter-columns", blooms)
    table = spark.read.orc(str(path))
    assert table.where("_rescued is not null").count() == 0

    # Spark pushes down a filter, but computes a projection on every row.
    filters = []
    for i, (value, literal) in enumerate(TYPES.values()):
        low, high = literal(value(10_000)), literal(value(49_999))
        filters += [f"c{i} = {low}", f"c{i} <= {low}", f"c{i} >= {high}", f"c{i} is null"]
    sums = [f"count_if({test}), sum(if({test}, n, 0))" for test in filters]
    totals = spark.sql(f"select {', '.join(sums)} from {{table}}", table=table).first()
    for test, count, total in zip(filters, totals[::2], totals[1::2], strict=True):
        rows, scanned = scanned_rows(table.where(test).select("n"))
        assert (len(rows), sum(row.n for row in rows)) == (count, total), test
        assert 0 < count <= scanned, test
        # Spark pads char columns before it compares them, and so pushes no filter on them down.
        assert scanned < ROWS or test.startswith("c10 "), test
