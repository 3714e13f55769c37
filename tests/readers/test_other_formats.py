"""Other people's readers read every format but ORC, and `cat` reads what they write."""

import base64
import json
import math
import random
import shutil
import subprocess
import time
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tools import BINARIES

HADOOP = "org.apache.hadoop.io.compress."
# Each codec's extension, and the class that Hadoop's factory picks for it.
CODECS = {
    "none": ("", "none"),
    "gzip": (".gz", HADOOP + "GzipCodec"),
    "deflate": (".deflate", HADOOP + "De"),  # DefaultCodec, or its alias DeflateCodec.
    "bzip2": (".bz2", HADOOP + "BZip2Codec"),
    "snappy": (".snappy", HADOOP + "SnappyCodec"),
    "lz4": (".lz4", HADOOP + "Lz4Codec"),
    "zstd": (".zst", "io.airlift.compress.zstd.ZstdCodec"),
    "lzo": (".lzo_deflate", "io.airlift.compress.lzo.LzoCodec"),
    "lzop": (".lzo", "io.airlift.compress.lzo.LzopCodec"),
}
SEQUENCE_FILES = [
    (codec, values) for codec in CODECS if codec != "lzop" for values in ("writable", "text")
]
AVRO_CODECS = ["null", "deflate", "snappy", "bzip2", "zstandard"]
FLUME_LINES = ["größe", "", "long " * 100_000, "last"]


def make_lines():
    """Several blocks, with runs that no codec can shrink and lengths of one to three bytes."""
    dice = random.Random(4)
    lines = [f"{n} GET /größe/{dice.random()} ".encode() * (n % 9 + 1) for n in range(4000)]
    for index, length in [(100, 300_000), (2000, 127), (2001, 128), (3000, 400_000)]:
        lines[index] = dice.randbytes(length).replace(b"\n", b"n").replace(b"\r", b"r")
    # Repeats from near and far, since LZO has an instruction for each range.
    words = [dice.randbytes(dice.randint(2, 20)).hex().encode() for _ in range(3000)]
    lines += [b" ".join(dice.choices(words, k=9)) for _ in range(1000)]
    return b"".join(line + b"\n" for line in lines)


LINES = make_lines()


def logweir(*arguments):
    command = [BINARIES / "logweir", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def land(source, folder, *flags):
    """Loads a file, and returns the one file that it becomes."""
    logweir("load", source, "--to", folder, *flags)
    (file,) = (path for path in folder.iterdir() if not path.name.startswith("."))
    return file


def cat_rows(path):
    return [json.loads(line) for line in logweir("cat", path).split(b"\n")[:-1]]


@pytest.fixture(scope="module")
def flume_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flume")
    (folder / "input").write_text("".join(line + "\n" for line in FLUME_LINES), "utf-8")
    return folder


@pytest.fixture(scope="module")
def read_back(tmp_path_factory, java, flume_folder):
    """For each kind of file: its path, what Java said of it, and the bodies that Java read."""
    folder = tmp_path_factory.mktemp("formats")
    (folder / "input").write_bytes(LINES)
    kinds = [("text", codec) for codec in CODECS] + [("avro", codec) for codec in AVRO_CODECS]
    files = {}
    for kind in kinds + [("sequencefile", *pair) for pair in SEQUENCE_FILES]:
        flags = zip(["--format", "--compression", "--value-class"], kind, strict=False)
        flags = [f"{flag}={value}" for flag, value in flags]
        files[kind] = land(folder / "input", folder / "-".join(kind), "--decode=text", *flags)
    output = java("hadoop", "HadoopFiles", flume_folder, *files.values())
    seen = dict(line.split("\t") for line in output.splitlines())
    return {
        kind: (file, seen[str(file)], file.with_name(file.name + ".bodies").read_bytes())
        for kind, file in files.items()
    }


def assert_cat_gives_the_bodies(file):
    def body(row):
        return row["body"].encode() if "body" in row else base64.b64decode(row["body_base64"])

    assert b"".join(body(row) + b"\n" for row in cat_rows(file)) == LINES


@pytest.mark.parametrize("codec", CODECS)
def test_hadoop_picks_the_codec_by_extension_and_reads_the_text(read_back, codec):
    file, seen, bodies = read_back["text", codec]
    extension, java_class = CODECS[codec]
    assert file.name.endswith(".txt" + extension)
    assert seen.startswith(java_class)
    assert bodies == LINES
    assert logweir("cat", file) == LINES


@pytest.mark.parametrize(("codec", "values"), SEQUENCE_FILES)
def test_hadoop_reads_a_sequence_file_in_two_splits(read_back, codec, values):
    file, seen, bodies = read_back["sequencefile", codec, values]
    value_class = {"writable": "BytesWritable", "text": "Text"}[values]
    assert seen.startswith(f"{value_class} {'NONE' if codec == 'none' else 'BLOCK'} split ")
    assert abs(int(seen.split()[-1]) / 1000 - time.time()) < 3600
    assert bodies == LINES
    assert_cat_gives_the_bodies(file)


@pytest.mark.parametrize("codec", AVRO_CODECS)
def test_java_avro_reads_the_events(read_back, codec):
    file, seen, bodies = read_back["avro", codec]
    assert seen == codec
    assert bodies == LINES
    assert_cat_gives_the_bodies(file)


@pytest.mark.usefixtures("read_back")
def test_cat_reads_what_hadoop_and_avro_write(flume_folder):
    texts = list(flume_folder.glob("text.*"))
    assert len(texts) == 5
    for file in texts:
        assert logweir("cat", file) == (flume_folder / "input").read_bytes(), file
    for pattern, count, rest in [
        ("*.seq", 3, {"timestamp": 7}),
        ("*.avro", 5, {"headers": {"host": "a"}}),
    ]:
        expected = [{**rest, "body": line} for line in FLUME_LINES]
        assert [cat_rows(file) for file in flume_folder.glob(pattern)] == [expected] * count


@pytest.mark.skipif(not shutil.which("lzop"), reason="the lzop program is not installed")
def test_the_lzop_program_and_logweir_read_each_other(read_back, tmp_path):
    def lzop(*flags, data):
        return subprocess.run(["lzop", *flags], input=data, check=True, capture_output=True).stdout

    assert lzop("-d", data=read_back["text", "lzop"][0].read_bytes()) == LINES
    (tmp_path / "a.lzo").write_bytes(lzop(data=LINES) + lzop("--crc32", data=LINES))
    assert logweir("cat", tmp_path / "a.lzo") == LINES * 2


def test_text_takes_its_options(tmp_path):
    (tmp_path / "input").write_text("a\nb\n")
    flags = ["--decode=text", "--format=text", "--prepend-headers=true", "--append-newline=false"]
    assert land(tmp_path / "input", tmp_path / "out", *flags).read_text() == "{} a{} b"


# Each column's type, and the values that it takes besides null.
COLUMNS = {
    "flag": ("boolean", [True, False]),
    "tiny": ("tinyint", [-128, 127]),
    "small": ("smallint", [-32768, 32767]),
    "medium": ("int", [-(2**31), 2**31 - 1]),
    "big": ("bigint", [-(2**63), 0, 2**63 - 1]),
    "single": ("float", [-1.5, 2.0**100]),
    "wide": ("double", [0.1, -1e300]),
    "price": ("decimal(7,2)", [Decimal("-99999.99"), Decimal("0.01"), Decimal("1.28")]),
    "exact": ("decimal(38,9)", [Decimal("9" * 29 + "." + "9" * 9), Decimal("-1.000000001")]),
    "words": ("string", ["", "größe 😀", "z" * 200]),
    "code": ("char(2)", ["ab", "éé"]),
    "name": ("varchar(3)", ["a", "ééé"]),
    "blob": ("binary", [b"", b"\xff\x00"]),
    "born": ("date", [date(1, 1, 1), date(1969, 12, 31), date(9999, 12, 30)]),
    "stamp": (
        "timestamp",
        [datetime(1900, 1, 1, 0, 0, 0, 1, UTC), datetime(2200, 2, 3, 4, 5, 6, 999_999, UTC)],
    ),
    "instant": ("timestamp with local time zone", [datetime(2024, 3, 31, 1, 30, tzinfo=UTC)]),
    "grid": ("array<array<int>>", [[], [[]], [None, [1, None], [], [2]]]),
    "tags": ("map<string,array<string>>", [{}, {"a": None, "b": [], "c": ["x", None]}]),
    "deep": (
        "struct<a:int,b:array<struct<c:map<string,int>>>>",
        [{"a": None, "b": None}, {"a": 1, "b": [None, {"c": None}, {"c": {"k": 2}}]}],
    ),
}
SCHEMA = "struct<id:bigint," + ",".join(f"{name}:{ty}" for name, (ty, _) in COLUMNS.items()) + ">"


def make_rows():
    dice = random.Random(4)
    return [
        {"id": n, **{name: dice.choice([None, *values]) for name, (_, values) in COLUMNS.items()}}
        for n in range(3000)
    ]


ROWS = make_rows()


def spell(value):
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return f"{value:f}" if isinstance(value, Decimal) else value.isoformat()


def land_rows(folder, *flags):
    folder.mkdir()
    (folder / "input").write_text("".join(json.dumps(row, default=spell) + "\n" for row in ROWS))
    flags = ["--schema", SCHEMA, "--on-mismatch=dead-letter", "--stripe-size=64KiB", *flags]
    return land(folder / "input", folder / "out", *flags)


def in_utc(value):
    return value.replace(tzinfo=UTC) if isinstance(value, datetime) else value


@pytest.mark.parametrize("codec", ["zstd", "gzip", "snappy", "lz4", "none"])
def test_duckdb_reads_every_parquet_value(tmp_path, codec):
    file = land_rows(tmp_path / "parquet", "--format=parquet", f"--compression={codec}")
    names = ["id", *COLUMNS]
    times = "stamp at time zone 'UTC' as stamp, instant at time zone 'UTC' as instant"
    table = f"(select * replace ({times}) from '{file}')"
    rows = duckdb.execute(f"select {', '.join(names)} from {table} order by id").fetchall()
    assert [dict(zip(names, map(in_utc, row), strict=True)) for row in rows] == ROWS
    stored = duckdb.execute(f"select distinct compression from parquet_metadata('{file}')")
    assert stored.fetchall() == [
        ({"none": "UNCOMPRESSED", "lz4": "SNAPPY"}.get(codec, codec.upper()),)
    ]


def test_parquet_has_statistics_and_bloom_filters_that_hide_no_row(tmp_path):
    flags = ["--format=parquet", "--bloom-filter-columns=Words,deep.a,absent"]
    file = land_rows(tmp_path / "parquet", *flags)

    def query(sql, *values):
        return duckdb.execute(sql.replace("FILE", f"'{file}'"), values).fetchall()

    chunks = "select distinct path_in_schema from parquet_metadata(FILE) where {} order by 1"
    assert query(chunks.format("bloom_filter_offset is not null")) == [("deep, a",), ("words",)]
    assert query(chunks.format("stats_min_value is null")) == []
    probe = "select distinct bloom_filter_excludes from parquet_bloom_probe(FILE, 'words', ?)"
    assert query(probe, "never written") == [(True,)]
    for name, (ty, values) in COLUMNS.items():
        for value in values if "<" not in ty else []:
            count = sum(row[name] == value for row in ROWS)
            assert query(f"select count(*) from FILE where {name} = ?", value) == [(count,)], name


def test_cat_prints_parquet_as_it_prints_orc(tmp_path):
    parquet, orc = (land_rows(tmp_path / name, f"--format={name}") for name in ("parquet", "orc"))
    assert logweir("cat", parquet) == logweir("cat", orc)


def test_int96_keeps_nanoseconds(tmp_path):
    (tmp_path / "input").write_text('{"at":"2024-03-05T07:08:09.123456789Z"}\n')
    flags = ["--format=parquet", "--timestamps=int96", "--schema=struct<at:timestamp>"]
    file = land(tmp_path / "input", tmp_path / "out", *flags)
    assert pq.read_table(file)["at"].cast(pa.int64()).to_pylist() == [1709622489123456789]


TIMES = [
    datetime(1, 1, 1, tzinfo=UTC),
    datetime(1753, 1, 1, 0, 0, 0, 1, UTC),
    datetime(9999, 12, 31, 23, 59, 59, 999_999, UTC),
]
MICROS = [(at - datetime(1970, 1, 1, tzinfo=UTC)) // datetime.resolution for at in TIMES]


def land_times(folder, *flags):
    lines = (json.dumps({"ts": at, "day": at.date()}, default=spell) + "\n" for at in TIMES)
    (folder / "input").write_text("".join(lines))
    flags = ["--format=parquet", "--schema=struct<ts:timestamp,day:date>", *flags]
    return land(folder / "input", folder / "out", *flags)


def land_nan(folder):
    """Most of its row groups have bounds, and one holds NaN."""
    numbers = [math.nan if n == 5000 else n / 1000 for n in range(9000)]
    (folder / "input").write_text(
        "".join(json.dumps({"x": x, "s": {"y": x}}) + "\n" for x in numbers)
    )
    return land(folder / "input", folder / "out", "--format=parquet", "--stripe-size=16KiB")


def test_pyarrow_and_duckdb_read_times_of_any_year_and_their_bounds(tmp_path):
    file = land_times(tmp_path)
    assert pq.read_table(file)["ts"].to_pylist() == TIMES
    bounds = pq.read_metadata(file).row_group(0).column(0).statistics
    assert (bounds.min, bounds.max) == (TIMES[0], TIMES[-1])
    assert duckdb.execute(f"select list(epoch_us(ts)) from '{file}'").fetchall() == [(MICROS,)]


@pytest.mark.parametrize("timestamps", ["int64", "int96"])
def test_spark_reads_old_times_with_the_defaults_of_spark_3(spark, tmp_path, timestamps):
    file = land_times(tmp_path, f"--timestamps={timestamps}")
    reader = spark.read.options(datetimeRebaseMode="EXCEPTION", int96RebaseMode="EXCEPTION")
    rows = reader.parquet(str(file)).selectExpr("unix_micros(ts)", "string(day)").collect()
    assert [row[0] for row in rows] == MICROS
    assert [row[1] for row in rows] == [at.date().isoformat() for at in TIMES]


def test_filters_find_the_row_with_nan(spark, tmp_path):
    file = land_nan(tmp_path)
    for condition in ["x > 100", "s.y > 100", "x = cast('NaN' as double)", "isnan(x)"]:
        assert spark.read.parquet(str(file)).where(condition).count() == 1, condition
        query = f"select count(*) from '{file}' where {condition}"
        assert duckdb.execute(query).fetchall() == [(1,)], condition
    assert duckdb.execute(f"select isnan(max(x)) from '{file}'").fetchall() == [(True,)]


def test_a_copy_with_a_wider_type_sums_what_was_rescued(tmp_path):
    def load(lines, to, *flags):
        command = [BINARIES / "logweir", "load", "-", "--format=parquet", "--to", tmp_path / to]
        subprocess.run([*command, *flags], input=lines, check=True)

    def query(columns, table):
        return duckdb.execute(f"select {columns} from '{tmp_path / table}/*/*.parquet'").fetchall()

    for price in [10, 10.5]:
        event = {"ts": "2024-03-05T07:08:09Z", "shop": "a", "price": price}
        load(json.dumps(event).encode(), "old/shop=%{shop}", "--time-field=ts")
    assert query("sum(price), count(_rescued)", "old") == [(10, 1)]
    events = logweir("cat", tmp_path / "old", "--events")
    load(events, "new/dt=%Y-%m-%d", "--time-field=ts", "--type=price=double")
    columns = "sum(price), count(_rescued), max(shop), max(dt)"
    assert query(columns, "new") == [(20.5, 0, "a", date(2024, 3, 5))]


@pytest.mark.parametrize("page_version", ["1.0", "2.0"])
def test_cat_reads_parquet_from_pyarrow(tmp_path, page_version):
    columns = [
        pa.array([2**64 - 1, 0], pa.uint64()),
        pa.array([-1, None], pa.timestamp("us")),
        pa.array([[1, None], []], pa.list_(pa.int8())),
    ]
    schema = [pa.field(n, c.type, n != "a") for n, c in zip("abc", columns, strict=True)]
    table = pa.Table.from_arrays(columns, schema=pa.schema(schema))
    pq.write_table(table, tmp_path / "a.parquet", data_page_version=page_version)
    assert cat_rows(tmp_path / "a.parquet") == [
        {"a": 2**64 - 1, "b": "1969-12-31T23:59:59.999999Z", "c": [1, None]},
        {"a": 0, "c": []},
    ]
