"""Trino reads every codec, and its filters, which skip data by statistics, lose no row."""

from datetime import datetime

import pytest
from engines import Table
from test_spark import lines

CODECS = {
    "orc": ["zstd", "zlib", "snappy", "lz4", "none"],
    "parquet": ["zstd", "gzip", "snappy", "lz4", "none"],
}
TIMES = ["0001-01-01 00:00:00", "1753-01-01 00:00:00", "1969-12-31 23:59:58.500001"]
TIMES += ["2024-03-05 07:08:09.123456", "9999-12-31 23:59:59.999999"]


@pytest.mark.parametrize("format", CODECS)
def test_every_codec(trino, load, tmp_path, format):
    events = []
    for codec in CODECS[format]:
        ids = range(len(events), len(events) + 2000)
        events += [{"id": id, "codec": codec, "text": f"größe {id} " * (id % 20)} for id in ids]
        flags = ["--format", format, "--compression", codec]
        load(lines(events[-2000:]), *flags, to="out/codec=%{codec}")
    assert Table(tmp_path / "out", f"codecs_{format}").in_trino(trino) == events


@pytest.mark.parametrize("kind", ["orc", "parquet", "parquet --timestamps int96"])
def test_times_from_the_year_1_to_9999(trino, load, tmp_path, kind):
    events = [{"id": id, "ts": time.replace(" ", "T") + "Z"} for id, time in enumerate(TIMES)]
    flags = ["--format", *kind.split(), "--schema", "struct<id:int,ts:timestamp>"]
    load(lines(events), *flags, to="out/file=%{id}")
    name = Table(tmp_path / "out", f"times_{kind.split()[-1]}").create_in_trino(trino)
    found = trino.run(f"SELECT ts FROM {name} ORDER BY id")
    assert [row["ts"] for row in found] == list(map(datetime.fromisoformat, TIMES))
    for id, time in enumerate(TIMES):
        assert trino.run(f"SELECT id FROM {name} WHERE ts = timestamp '{time}'") == [{"id": id}]


@pytest.mark.parametrize("format", CODECS)
def test_filters_on_a_column_with_nan(trino, load, tmp_path, format):
    files = [[1.5, float("nan")], [float("nan"), 1.5], [float("nan")], [200.5]]
    events = [{"file": file, "x": x} for file, values in enumerate(files) for x in values]
    load(lines(events), "--format", format, to="out/file=%{file}")
    name = Table(tmp_path / "out", f"nan_{format}").create_in_trino(trino)
    # In Trino, NaN is unequal to everything, and neither above nor below anything.
    counts = {"is_nan(x)": 3, "x <> 1.5": 4, "x = 1.5": 2, "x > 100": 1, "x IS NOT NULL": 6}
    for test, count in counts.items():
        assert len(trino.run(f"SELECT x FROM {name} WHERE {test}")) == count, test
