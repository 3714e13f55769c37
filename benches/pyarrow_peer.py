"""pyarrow's side of logweir-bench. Each command prints one JSON value.

version                   pyarrow's version
convert JSON FOLDER MODE  the rows written, the wall and CPU seconds that it took, and the bytes
check IDS FOLDER          the bytes of ORC in FOLDER, if it has each of the 64-bit IDS once
count FOLDER              the numbers of ORC files and of rows in FOLDER
"""

import json
import sys
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as pj
from pyarrow import orc


def convert(source: str, folder: str, mode: str) -> tuple[int, float, float, int]:
    """Convert JSON lines to ORC with zstd and dictionaries."""
    threads = 2 if "two threads" in mode else 1
    target = Path(folder) / "peer.orc"
    pa.set_cpu_count(threads)
    reading = pj.ReadOptions(use_threads=threads > 1)
    # Left to infer, pyarrow keeps `ts` as text: a larger file, and not logweir's table.
    parsing = pj.ParseOptions(explicit_schema=pa.schema({"ts": pa.timestamp("ns", "UTC")}))

    wall, cpu = time.perf_counter(), time.process_time()
    # Dictionaries are off by default. Forcing them, with 1, costs CPU and bytes.
    with orc.ORCWriter(target, compression="zstd", dictionary_key_size_threshold=0.8) as writer:
        if "streaming" in mode:
            for batch in pj.open_json(source, reading, parsing):
                writer.write(pa.Table.from_batches([batch]))
        else:
            writer.write(pj.read_json(source, reading, parsing))
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return orc.ORCFile(target).nrows, wall, cpu, target.stat().st_size


def check(ids: str, folder: str) -> int:
    """Exit with an error unless the ORC files hold exactly these ids."""
    packed = pa.py_buffer(Path(ids).read_bytes())
    sent = pa.chunked_array([pa.Array.from_buffers(pa.int64(), packed.size // 8, [None, packed])])
    files = list(Path(folder).rglob("*.orc"))
    if not files:
        sys.exit("no ORC file was published")
    # Reading every column shows that whole files decode, not only their ids.
    tables = (orc.read_table(file).select(["id"]) for file in files)
    landed = pa.concat_tables(tables)["id"].cast(pa.int64())
    if not landed.sort().equals(sent.sort()):
        found = pc.sum(pc.is_in(sent, landed), min_count=0).as_py()
        sys.exit(
            f"{len(sent)} events were sent: {len(sent) - found} are missing, "
            f"and {len(landed) - found} rows are repeated or unknown"
        )
    return sum(file.stat().st_size for file in files)


def main() -> None:
    """Run the command that the arguments name."""
    match sys.argv[1:]:
        case ["version"]:
            print(json.dumps(pa.__version__))
        case ["convert", source, folder, mode]:
            print(json.dumps(convert(source, folder, mode)))
        case ["check", ids, folder]:
            print(json.dumps(check(ids, folder)))
        case ["count", folder]:
            rows = [orc.ORCFile(file).nrows for file in Path(folder).rglob("*.orc")]
            print(json.dumps([len(rows), sum(rows)]))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
