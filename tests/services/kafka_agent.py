"""Real agents that read a test's topic into one table."""

import json
import signal
import subprocess
from pathlib import Path
from typing import Any, Self

import pyarrow.orc
from kafka_broker import Topic
from tools import BINARIES, logweir, wait_for

QUICK_GROUP = {
    "heartbeat.interval.ms": 200,
    "session.timeout.ms": 6000,
    "fetch.wait.max.ms": 50,
    "reconnect.backoff.max.ms": 500,
}


def toml(keys: dict[str, Any]) -> str:
    """Leaves out the keys whose value is None."""

    def spelled(value: object) -> str:
        if isinstance(value, dict):
            return "{" + toml(value).strip().replace("\n", ", ") + "}"
        if isinstance(value, list):
            return "[" + ", ".join(map(spelled, value)) + "]"
        return json.dumps(value, default=str)

    return "".join(f'"{key}" = {spelled(it)}\n' for key, it in keys.items() if it is not None)


def kafka_sink(topic: Topic, **keys: Any) -> dict[str, Any]:
    """Keys that make a reader's sink write to this topic."""
    own = {"type": "kafka", "path": None, "brokers": topic.broker.address, "topic": topic.name}
    return own | keys


class Reader:
    """`source`, `sink` and `channel` override keys of those tables. `other` is a second sink."""

    def __init__(self, topic: Topic, home: Path, table: Path, **tables: dict[str, Any]) -> None:
        home.mkdir(parents=True)
        self.config, self._log = home / "agent.toml", home / "agent.log"
        source = {"type": "kafka", "brokers": topic.broker.address, "topics": topic.name}
        source |= {"group": topic.name}
        self.config.write_text(
            f"[channels.main]\n{toml(tables.get('channel', {}))}"
            f"[sources.bus]\n{toml(source | {'properties': QUICK_GROUP} | tables.get('source', {}))}"
            f"[sinks.lake]\n{toml({'type': 'files', 'path': table} | tables.get('sink', {}))}"
            + (f"[sinks.other]\n{toml(tables['other'])}" if "other" in tables else "")
        )
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> Self:
        self._log.write_text("")
        with self._log.open("ab") as log:
            self.process = subprocess.Popen([BINARIES / "logweir", "run", self.config], stderr=log)
        return self

    def messages(self) -> str:
        return self._log.read_text() if self._log.exists() else ""

    def status(self) -> Any:
        return json.loads(logweir("status", self.config, "--json").stdout)

    def check(self) -> str:
        """What `check --connect` objects to."""
        checked = logweir("check", "--connect", self.config)
        assert (checked.returncode == 0) == (checked.stderr == ""), checked.stderr
        return checked.stderr

    def wait_for_words(self, words: str) -> Self:
        wait_for(f"the agent to say {words!r}", lambda: words in self.messages())
        return self

    def signal(self, number: signal.Signals) -> None:
        assert self.process
        self.process.send_signal(number)

    def stop(self) -> None:
        self.signal(signal.SIGTERM)
        assert self.process and self.process.wait(timeout=90) == 0, self.messages()

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()


class Readers:
    """Makes the agents of one test, and ends them after it."""

    def __init__(self, topic: Topic, home: Path) -> None:
        self._topic, self._home = topic, home
        self.table = home / "table"
        self._made: list[Reader] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for reader in self._made:
            reader.kill()
            print(reader.messages())

    def new(self, **tables: dict[str, Any]) -> Reader:
        home = self._home / f"agent{len(self._made)}"
        self._made.append(Reader(self._topic, home, self.table, **tables))
        return self._made[-1]

    def read(self, count: int, reader: Reader | None = None, **tables: dict[str, Any]) -> Reader:
        """Runs an agent until the group's offsets add up to `count`."""
        reader = (reader or self.new(**tables)).start().wait_for_words("partitions")
        self._topic.wait_until_read(count)
        reader.stop()
        return reader

    def ids(self) -> list[int]:
        files = self.table.rglob("[!.]*.orc")
        return sorted(id for file in files for id in pyarrow.orc.read_table(file)["id"].to_pylist())

    def events(self) -> list[Any]:
        """The headers and bodies that a sink with the format `avro` wrote."""
        return [json.loads(line) for line in logweir("cat", self.table).stdout.splitlines()]
