"""Spark, Trino, DuckDB and pyarrow run what `schema` prints, whatever the names."""

import os
import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pytest
from engines import Table, plain, statements
from pyspark.errors import AnalysisException
from test_spark import lines
from tools import logweir, manual_block
from trino.exceptions import TrinoUserError

both_formats = pytest.mark.parametrize("format", ["orc", "parquet"])

# Hive's catalog, and so Trino's, takes these anywhere.
HIVE_NAMES = ["select", "CamelCase", "id.orig_h", "two words", "$ref", "9", "Größe", "名前"]
# It takes these for columns, but not for the members of a struct.
COLUMN_NAMES = ["User-Agent", "app.kubernetes.io/name", "@timestamp", "aws:arn", "नाम", "🔥", "m²"]
COLUMN_NAMES += ["it's", 'say "x"', "back\\slash", "a<b>(c)", "${env:PATH}", "x;\nSELECT 1;--"]
# It takes these for members, but not for columns.
MEMBER_NAMES = [" padded ", "$path"]
NAMES = [*HIVE_NAMES, "last, first", *COLUMN_NAMES, *MEMBER_NAMES]


def load_names(load, names, format):
    """Loads an event with the names as columns and members. Inference might make maps instead."""
    members = ",".join(f"`{name}`:string" for name in names)
    declared = f"id:int,{members},s:struct<{members}>,l:array<struct<{members}>>,end:int"

    def values(place):
        return {name: f"{place} {n}" for n, name in enumerate(names)}

    event = {"id": 1, **values("top"), "s": values("s"), "l": [values("l")], "end": 2}
    load(lines([event]), "--format", format, "--schema", f"struct<{declared}>")
    return event


@both_formats
def test_names_that_hive_takes_make_a_hive_table(spark, trino, load, tmp_path, format):
    event = load_names(load, HIVE_NAMES, format)
    table = Table(tmp_path / "out", f"hive_names_{format}")
    assert f"STORED AS {format.upper()}" in table.ddl()
    for engine, rows in table.in_every_engine(spark, trino).items():
        assert rows == [plain(event)], engine


@both_formats
def test_any_name_is_read_and_trino_is_told_what_it_cannot_name(
    spark, trino, load, tmp_path, format
):
    event = load_names(load, NAMES, format)
    found = Table(tmp_path / "out", f"any_names_{format}").in_every_engine(spark, trino)
    in_trino = found.pop("Trino")
    for engine, rows in found.items():
        assert rows == [plain(event)], engine

    members = ["last, first", *COLUMN_NAMES]
    columns = ["last, first", *MEMBER_NAMES] if format == "parquet" else []
    for names, holder in [(members, event["s"]), (members, event["l"][0]), (columns, event)]:
        for name in names:
            del holder[name]
    assert in_trino == [plain(event)]
    warnings = logweir("schema", tmp_path / "out", "--ddl=trino").stderr
    assert warnings.count("Left out") == 2 * len(members) + len(columns)
    assert '"s.User-Agent"' in warnings


@both_formats
def test_a_struct_that_trino_can_name_nothing_of_moves_no_column(trino, load, tmp_path, format):
    declared = "struct<id:int,s:struct<`a-b`:int>,end:int>"
    load(lines([{"id": 1, "s": {"a-b": 2}, "end": 3}]), "--format", format, "--schema", declared)
    [row] = Table(tmp_path / "out", f"nameless_{format}").in_trino(trino)
    assert row == {"id": 1, "end": 3}


@both_formats
def test_running_the_ddl_again_brings_the_table_up_to_date(spark, trino, load, tmp_path, format):
    table, events = Table(tmp_path / "out", f"again_{format}"), []
    for event in [
        {"id": 1, "day": "007", "peer": {"port": 53}, "steps": [{"n": 1}]},
        {"id": 2, "day": "a/b é+%", "peer": {"port": 80}},
        {"id": 3, "day": "007", "peer": {"up": True}, "steps": [{"m": "x"}], "new": 1.5},
        {"id": 4, "@new": "x"},
    ]:
        load(lines([event]), "--format", format, to="out/day=%{day}")
        events.append(event)
        assert table.in_spark_catalog(spark) == table.in_trino(trino, "stock") == events
    for engine, rows in table.in_every_engine(spark, trino).items():
        assert rows == events, engine


def test_a_hive_table_gives_way_to_one_of_sparks_own(spark, load, tmp_path):
    table, events = Table(tmp_path / "out", "gives_way"), [{"id": 1}, {"id": 2, "a,b": 3}]
    for count in (1, 2):
        load(lines(events[count - 1 : count]), to="out/%Y")
        assert table.in_spark_catalog(spark) == events[:count]


def test_hive_runs_the_ddl_too(spark, load, tmp_path):
    table = Table(tmp_path / "out", "by_hive")
    events = [{"id": 1, "k": "a", "select": {"a": 1}}, {"id": 2, "k": "b", "@new": "x"}]
    # Spark has Hive 2.3 inside, and lends its driver to tests.
    hive = spark._jsparkSession.sharedState().externalCatalog().unwrapped().client()
    spark._jvm.System.setProperty("spark.testing", "true")
    try:
        for event in events:
            load(lines([event]), to="out/k=%{k}")
            for statement in 2 * statements(table.ddl()):
                hive.runSqlHive(statement)
    finally:
        spark._jvm.System.clearProperty("spark.testing")
    assert plain(spark.table("by_hive").orderBy("id").collect()) == events


def test_a_managed_table_of_the_same_name_is_left_alone(spark, trino, load, tmp_path):
    spark.sql("CREATE TABLE managed USING orc AS SELECT 1 AS id")
    [folder] = spark.sql("DESCRIBE EXTENDED managed").where("col_name = 'Location'").collect()
    table = Table(folder.data_type.removeprefix("file:"), "managed")
    load(lines([{"id": 2}]), to=table.folder)
    with pytest.raises(AnalysisException, match="managed"):
        table.create_in_spark(spark)
    spark.sql("REFRESH TABLE managed")
    assert sorted(row.id for row in spark.table("managed").collect()) == [1, 2]

    trino.run("CREATE TABLE hive.default.managed AS SELECT 3 AS id")
    with pytest.raises(TrinoUserError, match="already exists"):
        table.create_in_trino(trino)
    assert trino.run("SELECT * FROM hive.default.managed") == [{"id": 3}]


@both_formats
def test_folders_and_keys_stay_text(spark, trino, load, tmp_path, format):
    folder = "it's a [x] *;é"
    event = {"id": 1, "Service": "A b", "event-type": "x:y", "select": "1"}
    keys = "Service=%{Service}/event-type=%{event-type}/select=%{select}"
    load(lines([event]), "--format", format, to=f"{folder}/{keys}")
    load(lines([event | {"id": 2}]), "--format", format, to=f"it's a x other;é/{keys}")
    table = Table(tmp_path / folder, f"odd_folders_{format}")
    for engine, rows in table.in_every_engine(spark, trino).items():
        assert rows == [plain(event)], engine


@pytest.mark.parametrize("folders", ["%Y/%m", "k=%{header:k}/%H", "%Y/k=%{header:k}"])
def test_folders_that_are_no_partitions_hide_no_row(spark, trino, load, tmp_path, folders):
    events = [{"id": 1, "ts": "2023-03-05T07:00:00Z"}, {"id": 2, "ts": "2024-03-05T08:00:00Z"}]
    load(lines(events), "--time-field", "ts", "--format", "parquet", to=f"out/{folders}")
    table = Table(tmp_path / "out", "plain")
    for engine, rows in table.in_every_engine(spark, trino).items():
        assert [row["id"] for row in rows] == [1, 2], engine
    assert spark.newSession().table("plain").count() == 2


def test_sparks_shell_in_new_york_gives_one_instant_with_the_manuals_settings(load, tmp_path):
    # The second is an hour that New York's clocks skip.
    times = ["2024-07-05T07:08:09.123456Z", "2024-03-10T02:30:00Z"]
    odd = dict.fromkeys(NAMES, "x")
    script = ""
    for format in ("orc", "parquet"):
        events = [{"ts": time, "k": "a"} | odd for time in times]
        load(lines(events), "--format", format, to=f"{format}/k=%{{k}}")
        script += Table(tmp_path / format, format).ddl()
        values = "concat_ws('', * EXCEPT (ts, k, _rescued))"
        script += f"SELECT unix_micros(ts), string(ts), {values} FROM {format} ORDER BY 1 DESC;\n"
    (tmp_path / "script.sql").write_text(script, "utf-8")
    (tmp_path / "spark.conf").write_text(manual_block("conf") + "spark.ui.enabled false\n")
    programs = Path(sys.executable).parent
    env = {"TZ": "America/New_York", "LC_ALL": "C.UTF-8", "SPARK_LOCAL_IP": "127.0.0.1"}
    env |= {"PATH": f"{programs}:{os.environ['PATH']}"}
    env |= {"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1"}
    command = "spark-sql -S --master local[1] --properties-file spark.conf -f script.sql"
    done = subprocess.run(
        command.split(), cwd=tmp_path, env=env, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr[-4000:]
    assert [line.split("\t") for line in done.stdout.splitlines() if "\t" in line] == 2 * [
        ["1720163289123456", "2024-07-05 03:08:09.123456", "x" * len(NAMES)],
        ["1710037800000000", "2024-03-09 21:30:00", "x" * len(NAMES)],
    ]


# Each type with a value as it is sent, and as Trino returns it.
TYPES = {
    "boolean": (True, True),
    "tinyint": (-128, -128),
    "smallint": (300, 300),
    "int": (70_000, 70_000),
    "bigint": (2**62, 2**62),
    "float": (1.5, 1.5),
    "double": (0.1, 0.1),
    "decimal(9,2)": ("1.25", Decimal("1.25")),
    "decimal(20,0)": (2**64, Decimal(2**64)),
    "char(3)": ("a", "a  "),
    "varchar(3)": ("abc", "abc"),
    "binary": ("AP8=", b"\x00\xff"),
    "date": ("2024-03-05", date(2024, 3, 5)),
    "timestamp": (
        "2024-03-05T07:08:09.123456Z",
        datetime.fromisoformat("2024-03-05 07:08:09.123456"),
    ),
    "timestamp with local time zone": (1709622489, datetime.fromisoformat("2024-03-05 07:08:09")),
    "map<string,array<timestamp>>": (
        {"k": ["2024-03-05"]},
        {"k": [datetime.fromisoformat("2024-03-05")]},
    ),
}


@both_formats
def test_trino_reads_every_type(trino, load, tmp_path, format):
    declared = "struct<id:int," + ",".join(f"c{n}:{ty}" for n, ty in enumerate(TYPES)) + ">"
    sent, wanted = ({f"c{n}": pair[i] for n, pair in enumerate(TYPES.values())} for i in (0, 1))
    load(lines([{"id": 1} | sent]), "--format", format, "--schema", declared)
    table = Table(tmp_path / "out", f"types_{format}")
    [row] = table.in_trino(trino)
    if format == "orc":
        del wanted[f"c{list(TYPES).index('timestamp with local time zone')}"]
    assert row == {"id": 1} | wanted

    for precision in ("MILLISECONDS", "NANOSECONDS"):
        setting = f"SET SESSION hive.timestamp_precision = '{precision}'"
        assert len(trino.run(setting, f"SELECT * FROM hive.default.{table.name}")) == 1
