"""Apache ORC's Java and C++ readers judge the sample that the example `orc_sample` writes."""

import base64
import functools
import gc
import hashlib
import json
import struct
import subprocess
from collections import namedtuple
from datetime import date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyorc
import pytest
from pyorc import TypeKind as Kind
from tools import BINARIES, OTHER_ZONE

FILTERED = "random-.*|integers-.*|edges|sorted-(none|zstd)|spiked-.*"
EPOCH = datetime(1970, 1, 1)
STRIDE = 1000
SPIKED_ROWS = 10_500
SORTED_ROWS = 44_500
# The columns of the sorted and spiked files that have bounds and bloom filters.
COMPARABLE = ["tiny", "small", "medium", "large", "single", "wide", "price", "huge"]
COMPARABLE += ["repeated", "distinct_later", "code", "label", "day", "at", "instant"]

Check = namedtuple("Check", "kind file column what outcome rows_read")


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    subprocess.run([BINARIES / "examples/orc_sample", folder], check=True)
    return folder


def files(sample):
    found = sorted(sample.glob("*.orc"))
    assert len(found) > 100
    return found


def normaliser(ty):
    """A function that gives equal values of `ty` one form, whichever reader spelled them."""
    match ty.kind:
        case Kind.STRUCT:
            members = [(name, normaliser(member)) for name, member in ty.fields.items()]
            return nullable(lambda row: [member(row.get(name)) for name, member in members])
        case Kind.LIST:
            item = normaliser(ty.type)
            return nullable(lambda items: list(map(item, items)))
        case Kind.MAP:
            item = normaliser(ty.value)
            return nullable(lambda entries: [(str(k), item(v)) for k, v in entries.items()])
        case Kind.FLOAT | Kind.DOUBLE:
            pack = struct.Struct("f" if ty.kind == Kind.FLOAT else "d").pack
            return nullable(lambda x: pack(float(x)) if float(x) == float(x) else "NaN")
        case Kind.BINARY:
            return nullable(lambda x: base64.b64decode(x) if isinstance(x, str) else x)
        case Kind.DATE:
            return nullable(str)
        case _:
            return lambda value: value


def nullable(convert):
    return lambda value: None if value is None else convert(value)


def schema(path):
    with path.open("rb") as file:
        return pyorc.Reader(file).schema


# Many files hold the same large table, which is worth parsing only once.
PARSED = {}


@functools.cache
def rows_of(path, lines):
    """The rows in the JSON lines file `lines`, which has the schema of the ORC file `path`."""
    content = lines.read_bytes()
    key = path.with_suffix(".type").read_bytes(), hashlib.sha256(content).digest()
    if key not in PARSED:
        decode = json.JSONDecoder(parse_float=Decimal).decode
        rows = (decode(line.decode()) for line in content.splitlines())
        PARSED[key] = list(map(normaliser(schema(path)), rows))
        # The collector would otherwise walk these rows again and again.
        gc.freeze()
    return PARSED[key]


def assert_rows(path, found, start=0, count=None):
    wanted = rows_of(path, path.with_suffix(".jsonl"))[start:][:count]
    assert len(found) == len(wanted), path.name
    for number, (row, expected) in enumerate(zip(found, wanted), start):
        assert row == expected, f"row {number} of {path.name}"


@pytest.fixture(scope="module")
def java_run(java, sample, tmp_path_factory):
    """Runs `OrcCheck` once for each version and zone, and returns its files, output and checks."""

    @functools.cache
    def run(version, zone):
        paths = files(sample)
        if zone != "UTC":
            paths = [path for path in paths if not path.match("sorted-*")]
        out = tmp_path_factory.mktemp(version)
        with pytest.MonkeyPatch.context() as patch:
            # The run is too short for the optimising compiler to pay.
            patch.setenv("JDK_JAVA_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
            java(version, "OrcCheck", out, FILTERED, *paths, zone=zone)
        lines = (out / "checks").read_text().splitlines()
        return paths, out, [Check(*line.split("\t")) for line in lines]

    return run


versions = pytest.mark.parametrize("version", ["orc1", "orc2"])
zones = pytest.mark.parametrize("zone", ["UTC", OTHER_ZONE])


@versions
@zones
def test_java_reads_every_value(java_run, version, zone):
    paths, out, _ = java_run(version, zone)
    for path in paths:
        assert_rows(path, rows_of(path, out / f"{path.stem}.jsonl"))


@versions
@zones
@pytest.mark.parametrize("kind", ["seek", "filter"])
def test_java_seeks_and_filters_agree_with_a_full_scan(java_run, version, zone, kind):
    checks = [check for check in java_run(version, zone)[2] if check.kind == kind]
    assert len(checks) > 300
    assert [check for check in checks if check.outcome != "same"] == []


@versions
def test_java_skips_row_groups_by_statistics_and_by_bloom_filter(java_run, version):
    _, _, checks = java_run(version, "UTC")
    read = {(c.file, c.column): int(c.rows_read) for c in checks if c.what == "= middle"}
    assert read["sorted-zstd", "flag"] < SORTED_ROWS
    for column in COMPARABLE:
        assert read["sorted-zstd", column] <= 2 * STRIDE, column
        assert read["spiked-plain", column] == SPIKED_ROWS, column
        assert read["spiked-bloom", column] <= 3 * STRIDE, column


class Spelled:
    """Converts times to RFC 3339, which keeps the nanoseconds that a datetime would lose."""

    @staticmethod
    def from_orc(seconds, nanos, zone):
        return spell(seconds, nanos)

    @staticmethod
    def to_orc(text, zone):
        whole, _, fraction = text.removesuffix("Z").partition(".")
        seconds = (datetime.fromisoformat(whole) - EPOCH) // timedelta(seconds=1)
        return seconds, int(fraction.ljust(9, "0"))


def spell(seconds, nanos):
    fraction = f".{nanos:09}".rstrip("0").rstrip(".")
    return f"{(EPOCH + timedelta(seconds=seconds)).isoformat()}{fraction}Z"


def cpp_reader(file, **options):
    converters = {Kind.TIMESTAMP: Spelled}
    return pyorc.Reader(file, struct_repr=pyorc.StructRepr.DICT, converters=converters, **options)


def test_cpp_reads_every_value(sample):
    for path in files(sample):
        with path.open("rb") as file:
            reader = cpp_reader(file)
            assert_rows(path, list(map(normaliser(reader.schema), reader)))


def test_cpp_in_another_zone_keeps_clock_times_and_instants(sample):
    zone = ZoneInfo(OTHER_ZONE)
    path = sample / "spiked-plain.orc"
    with path.open("rb") as file:
        found = list(pyorc.Reader(file, column_names=["at", "instant"], timezone=zone))
    lines = path.with_suffix(".jsonl").read_bytes().splitlines()
    for (clock, instant), line in zip(found, lines, strict=True):
        written = datetime.fromisoformat(json.loads(line)["at"])
        assert (clock, instant) == (written.replace(tzinfo=zone), written)


def test_cpp_seeks_to_every_row_group(sample):
    for path in files(sample):
        with path.open("rb") as file:
            reader = cpp_reader(file, batch_size=20)
            normalise = normaliser(reader.schema)
            for stripe in reader.iter_stripes():
                end = stripe.row_offset + len(stripe)
                for start in reversed(
                    range(stripe.row_offset, end, reader.row_index_stride or end)
                ):
                    reader.seek(start)
                    assert_rows(path, list(map(normalise, reader.read(20))), start, 20)


def cpp_filter(path, column, row):
    """The values of `column` in the row groups that pass a test for its value in `row`."""
    ty = schema(path).fields[column]
    line = path.with_suffix(".jsonl").read_bytes().splitlines()[row]
    value = json.loads(line, parse_float=Decimal)[column]
    kind, sizes = ty.kind, {}
    match kind:
        case Kind.FLOAT:
            [value] = struct.unpack("f", struct.pack("f", value))
        case Kind.DOUBLE:
            value = float(value)
        case Kind.DECIMAL:
            sizes = {"precision": ty.precision, "scale": ty.scale}
        case Kind.DATE:
            value = date.fromisoformat(value)
        case Kind.CHAR | Kind.VARCHAR:
            kind = Kind.STRING
        case Kind.TIMESTAMP_INSTANT:
            kind = Kind.TIMESTAMP
    predicate = pyorc.PredicateColumn(kind, column, **sizes) == value
    with path.open("rb") as file:
        reader = cpp_reader(file, column_names=[column], predicate=predicate)
        return value, [found[column] for found in reader]


@pytest.mark.parametrize("column", COMPARABLE)
def test_cpp_skips_row_groups_by_statistics_and_by_bloom_filter(sample, column):
    for name, row in [("sorted-zstd", 24_001), ("spiked-bloom", 5555), ("spiked-bloom", 9999)]:
        value, found = cpp_filter(sample / f"{name}.orc", column, row)
        assert value in found
        assert len(found) <= 3 * STRIDE
    assert len(cpp_filter(sample / "spiked-plain.orc", column, 5555)[1]) == SPIKED_ROWS


def test_cpp_finds_each_time_around_1970(sample):
    for row in range(6):
        value, found = cpp_filter(sample / "edges.orc", "at", row)
        assert value in found
