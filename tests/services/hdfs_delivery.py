"""An agent that delivers to a folder of HDFS, and the verdict of Hadoop's own client on it."""

import json
import subprocess
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from agent import Agent
from hdfs import Cluster, File, HadoopError
from tools import BINARIES, wait_for

QUICK_ROLL = 'roll = { interval = "300ms" }'
QUICK_STORE = {"call_timeout": "3s", "settle": "1s"}


def logweir(cluster: Cluster, *arguments: object) -> subprocess.CompletedProcess[str]:
    command = [str(BINARIES / "logweir"), *map(str, arguments)]
    env = cluster.client_env()
    return subprocess.run(
        command, env=env, capture_output=True, text=True, timeout=120, check=False
    )


class Delivery(Agent):
    """Writes text files. `sink` is more of its TOML.

    `store` holds the keys of `[sinks.lake.hdfs]`, and None leaves one out.
    """

    def __init__(
        self,
        cluster: Cluster,
        home: Path,
        url: str | None = None,
        sink: str = QUICK_ROLL,
        env: Mapping[str, str] | None = None,
        **store: object,
    ) -> None:
        self.cluster = cluster
        self.folder = f"/{home.parent.name}/{home.name}"
        keys = (QUICK_STORE | store).items()
        sink = f'path = "{url or cluster.url}{self.folder}"\nformat = "text"\n{sink}\n'
        sink += "[sinks.lake.hdfs]\n"
        sink += "".join(
            f"{key} = {json.dumps(value)}\n" for key, value in keys if value is not None
        )
        super().__init__(home, sink, env or cluster.client_env())

    def published(self) -> list[File]:
        def listed() -> tuple[list[File]] | None:
            try:
                return ([file for file in self.cluster.files(self.folder) if not file.is_hidden],)
            except HadoopError as error:
                # A temporary file was renamed between two calls of the listing.
                if "FileNotFoundException" not in str(error):
                    raise
                return None

        return wait_for("a listing", listed)[0]

    def ids(self) -> Counter[int]:
        with tempfile.TemporaryDirectory() as copy:
            self.cluster.fetch(self.folder, Path(copy))
            lines = [
                line for file in Path(copy).iterdir() for line in file.read_bytes().splitlines()
            ]
        return Counter(json.loads(line)["id"] for line in lines)

    def problems(self) -> list[str]:
        """The agent's warnings and errors."""
        return [line for line in self.messages().splitlines() if "WARN" in line or "ERROR" in line]

    def wait_for_problem(self, text: str) -> None:
        wait_for(f"a message with {text!r}", lambda: any(text in line for line in self.problems()))

    def wait_for_files(self, count: int = 2) -> None:
        """Waits until that many more are published."""
        wanted = len(self.published()) + count
        wait_for(f"{count} more files", lambda: len(self.published()) >= wanted)

    def wait_until_delivered(self) -> None:
        def is_delivered() -> bool:
            assert self.process.poll() is None, self.messages()
            try:
                return len(self.ids()) == self.sent
            except HadoopError:
                return False

        wait_for("every event to be readable", is_delivered)

    def finish(self) -> None:
        """Checks that every event lands once while the agent runs, and that nothing else stays."""
        self.wait_until_delivered()
        self.stop()
        ids = self.ids()
        assert ids.total() == len(ids) == self.sent > 0
        files = self.cluster.files(self.folder)
        assert [file for file in files if file.is_hidden or file.is_open or not file.size] == []

    @contextmanager
    def under_load(self) -> Iterator[None]:
        """Sends about 1 MB a second meanwhile. Every request must be accepted."""
        done = threading.Event()

        def send() -> None:
            while not done.wait(0.05):
                self.send(25, padding="x" * 2000)

        with ThreadPoolExecutor(1) as pool:
            sender = pool.submit(send)
            try:
                yield
            finally:
                done.set()
            sender.result()
