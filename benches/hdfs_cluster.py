"""The HDFS of `logweir-bench flume`: the tests' cluster in the folder DIR, until the input ends.

It prints the cluster's URL, its configuration folder and the folder of Flume's jars. Then it
answers each line of its input, a JSON list, with a line of JSON.

bytes FOLDER      the size of the visible files in FOLDER
take FOLDER TO    null, once those are copied to the local folder TO, and FOLDER is removed
"""

import functools
import json
import sys
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1] / "tests"
sys.path += [str(TESTS), str(TESTS / "services")]

import hdfs
from tools import libraries


@functools.lru_cache(maxsize=1)
def visible_bytes(cluster: hdfs.Cluster, folder: str, _changes: int) -> int:
    """List a folder. That costs the shared cores 10 ms, so it is done only after a change."""
    return sum(file.size for file in cluster.files(folder) if not file.is_hidden)


def answer(cluster: hdfs.Cluster, command: list[str]) -> int | None:
    """Run one command."""
    match command:
        case ["bytes", folder]:
            audit = cluster.name_nodes[0].log.read_bytes()
            return visible_bytes(
                cluster, folder, audit.count(b"cmd=rename") + audit.count(b"cmd=delete")
            )
        case ["take", folder, to]:
            cluster.fetch(folder, Path(to))
            cluster.run("fs", "-rm", "-r", "-skipTrash", folder)
            return None
        case _:
            sys.exit(__doc__)


def main() -> None:
    """Start the cluster, and serve."""
    # The tests' flags turn the optimising compiler off, which would make the DataNode the limit.
    hdfs.CHEAP_JVM[:] = ["-Xmx1g"]
    flume = libraries(hdfs.JVM / "flume.xml")
    with hdfs.Cluster(Path(sys.argv[1])) as cluster:
        print(json.dumps([cluster.url, str(cluster.conf_dir), str(flume)]), flush=True)
        for line in sys.stdin:
            print(json.dumps(answer(cluster, json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
