"""Logs with untidy shapes load with no flags, and pyarrow finds every value again."""

import json
import random
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet
import pytest
from shapes import SHAPES, holds
from tools import logweir

Row = dict[str, Any]
COUNTS = [1500, 2500]


def load(events: list[Row], folder: Path, *flags: str) -> pa.Table:
    """Returns the file that the events become."""
    before = set(folder.glob("out/part-*"))
    source = folder / f"input-{len(before)}"
    source.write_text("".join(json.dumps(event) + "\n" for event in events))
    done = logweir("load", source, "--to", folder / "out", *flags)
    assert done.returncode == 0, done.stderr
    (file,) = set(folder.glob("out/part-*")) - before
    return (pyarrow.orc if file.suffix == ".orc" else pyarrow.parquet).read_table(file)


@pytest.mark.parametrize("file_format", ["orc", "parquet"])
@pytest.mark.parametrize("shape", SHAPES)
def test_two_loads_lose_nothing_and_rescue_under_one_row_in_a_hundred(
    shape: str, file_format: str, tmp_path: Path
) -> None:
    dice = random.Random(15)
    for count in COUNTS:
        events = list(SHAPES[shape](dice, count))
        table = load(events, tmp_path, "--format", file_format)
        rows = table.to_pylist(maps_as_pydicts="strict")
        assert sum(row["_rescued"] is not None for row in rows) < count / 100
        for row, event in zip(rows, events, strict=True):
            assert holds(row, event, json.loads(row["_rescued"] or "{}")), (row, event)


def test_cloudtrails_common_fields_can_be_had_by_name(tmp_path: Path) -> None:
    events = list(SHAPES["cloudtrail"](random.Random(15), 1500))
    table = load(events, tmp_path)
    assert table.schema.field("requestParameters").type == pa.map_(pa.string(), pa.string())
    assert pa.types.is_struct(table.schema.field("userIdentity").type)
    assert pa.types.is_timestamp(table.schema.field("eventTime").type)
    cells = table["requestParameters"].to_pylist(maps_as_pydicts="strict")
    sent = [(e["requestParameters"] or {}).get("userName") for e in events]
    names = [(name, cell) for name, cell in zip(sent, cells, strict=True) if isinstance(name, str)]
    assert len(names) > 100
    assert all(cell["userName"] == name for name, cell in names)
