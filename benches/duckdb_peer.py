"""DuckDB's side of logweir-bench. Each command prints one JSON value.

version                   DuckDB's version
convert JSON FOLDER MODE  the rows written, the wall and CPU seconds that it took, and the bytes
"""

import json
import sys
import time
from pathlib import Path

import duckdb

SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "threads": 2,
    "preserve_insertion_order": False,
    "autoinstall_known_extensions": False,
}


def convert(source: str, folder: str, mode: str) -> tuple[int, float, float, int]:
    """Convert JSON lines to Parquet with zstd, under an inferred schema."""
    database = duckdb.connect(config=SETTINGS)
    target = str(Path(folder) / "peer.parquet")

    wall, cpu = time.perf_counter(), time.process_time()
    events = database.read_json(source, format="newline_delimited")
    events.write_parquet(target, compression="zstd", per_thread_output=mode == "a file a thread")
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu

    files = [file for file in Path(folder).rglob("*") if file.is_file()]
    rows = len(database.read_parquet([str(file) for file in files]))
    return rows, wall, cpu, sum(file.stat().st_size for file in files)


def main() -> None:
    """Run the command that the arguments name."""
    match sys.argv[1:]:
        case ["version"]:
            print(json.dumps(duckdb.__version__))
        case ["convert", source, folder, mode]:
            print(json.dumps(convert(source, folder, mode)))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
