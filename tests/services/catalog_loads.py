"""Loads numbered events into an Iceberg table on any store, and reads them back with PyIceberg."""

import json
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from tools import BINARIES, INSTALLED

ENV = {"PATH": os.environ["PATH"], "AWS_EC2_METADATA_DISABLED": "true"}
# Arguments: a table's metadata file, a URL, and a local copy of what is there.
READER = """
import sys
from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.table import StaticTable
metadata, url, copy = sys.argv[1:]
read = PyArrowFileIO.new_input
PyArrowFileIO.new_input = lambda io, path: read(io, path.replace(url, copy))
print(sorted(StaticTable.from_metadata(metadata).scan().to_arrow()["id"].to_pylist()))
"""


def ids_in(metadata: str, url: str = "", copy: Path | str = "") -> list[int]:
    command = [f"{INSTALLED}/iceberg/bin/python", "-c", READER, metadata, url, str(copy)]
    return list(json.loads(subprocess.check_output(command)))


def run(*arguments: object, succeeds: bool = True, env: Mapping[str, str] = ENV) -> str:
    """Returns all output of a command, which must not have the word `hush`."""
    command = [str(word) for word in (BINARIES / "logweir", *arguments)]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=90, check=False)
    output = done.stdout + done.stderr
    assert (done.returncode == 0) == succeeds and "hush" not in output, output
    return output


def events(folder: Path, ids: range) -> Path:
    path = folder / f"events{ids[0]}.json"
    path.write_text("".join(json.dumps({"id": id}) + "\n" for id in ids))
    return path
