"""A real OpenSearch node, and one test's indexes on it with the agents that write to them."""

import http.client
import json
import os
import re
import shutil
import subprocess
import tempfile
import uuid
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, Self

from agent import Agent
from daemon import Daemon
from tools import INSTALLED, free_port, logweir, wait_for

PREFIX = INSTALLED / "opensearch"
REQUEST_BYTES_MAX = 1 << 20
NOBODY = 65534
QUICK_START = "-Xms512m -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1"


def lines(events: Iterable[object]) -> bytes:
    return "".join(json.dumps(event) + "\n" for event in events).encode()


class OpenSearch:
    """Its limits are low, so that little load meets 413 and 429."""

    def __init__(self) -> None:
        self.port = free_port()
        self.endpoint = f"http://127.0.0.1:{self.port}"
        # The server refuses to run as root, and nobody else may enter pytest's folders.
        self._home = Path(tempfile.mkdtemp(prefix="logweir-opensearch-"))
        self.daemon = self._configure()

    def _configure(self) -> Daemon:
        home, installed = self._home, PREFIX / "libexec/opensearch"
        (installed / "plugins").mkdir(exist_ok=True)
        config = shutil.copytree(installed / "config", home / "config")
        flags = (config / "jvm.options").read_text().splitlines()
        flags = [flag for flag in flags if not re.search("gc.log|G1|PreTouch", flag)]
        flags += QUICK_START.split()
        (config / "jvm.options").write_text("\n".join(flags))
        (config / "opensearch.yml").write_text(json.dumps(self._settings(), indent=1))
        command: list[str | Path] = [installed / "bin/opensearch"]
        if os.geteuid() == 0:
            subprocess.run(["chown", "-R", str(NOBODY), home], check=True)
            command[:0] = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        env = {
            "PATH": os.environ["PATH"],
            "OPENSEARCH_JAVA_HOME": str(PREFIX / "lib/jvm"),
            "OPENSEARCH_PATH_CONF": str(config),
            "OPENSEARCH_TMPDIR": str(home),
        }
        return Daemon(command, self.port, home / "server.log", env)

    def _settings(self) -> dict[str, object]:
        return {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": self.port,
            "transport.port": free_port(),
            "path.data": str(self._home / "data"),
            "path.logs": str(self._home / "logs"),
            "cluster.routing.allocation.disk.threshold_enabled": False,
            "http.max_content_length": f"{REQUEST_BYTES_MAX}b",
            "thread_pool.write.size": 1,
            "thread_pool.write.queue_size": 4,
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.daemon.kill()
        shutil.rmtree(self._home)

    def heal(self) -> None:
        """Starts the server unless it runs, and waits for its shards."""
        self.daemon.start()
        self.daemon.wait_until_listening()
        health = "_cluster/health?wait_for_status=yellow&timeout=1s"
        wait_for("the shards to start", lambda: self.ask("GET", health)[0] == 200)

    def restart_with(self, settings: dict[str, object]) -> None:
        """For settings that are read only at the start. They replace those of the last call."""
        self.daemon.kill()
        (self._home / "config/opensearch.yml").write_text(json.dumps(self._settings() | settings))
        self.heal()

    def ask(self, method: str, path: str, body: object = None) -> tuple[int, bytes]:
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=90)) as server:
            server.request(method, f"/{path}", content, {"Content-Type": "application/json"})
            answer = server.getresponse()
            return answer.status, answer.read()

    def call(self, method: str, path: str, body: object = None) -> Any:
        status, answer = self.ask(method, path, body)
        assert status < 300, answer
        return json.loads(answer)

    def rejections(self) -> int:
        """How many writes have had a 429."""
        return int(self.call("GET", "_cat/thread_pool/write?format=json")[0]["rejected"])


class Index:
    """Stands for all indexes whose names start with `name`."""

    def __init__(self, server: OpenSearch, home: Path) -> None:
        self.server, self.home = server, home
        self.name = f"t{uuid.uuid4().hex[:8]}"
        self.url = f"{server.endpoint}/{self.name}"
        self._agents: list[Agent] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for agent in self._agents:
            agent.kill()
            print(agent.messages()[-8000:])
        if self.server.daemon.is_running:
            self.server.ask("DELETE", f"{self.name}*")

    def create(self, types: dict[str, str] | None = None, **settings: object) -> None:
        properties = {field: {"type": kind} for field, kind in (types or {}).items()}
        body = {"settings": settings, "mappings": {"properties": properties}}
        self.server.call("PUT", self.name, body)

    def set(self, setting: str, value: object) -> None:
        self.server.call("PUT", f"{self.name}/_settings", {setting: value})

    def configure(self, more: str = "", suffix: str = "", **keys: object) -> Agent:
        """An agent whose sink has these keys, and then the TOML `more`."""
        defaults = {
            "endpoints": [self.server.endpoint],
            "index": self.name + suffix,
            "flush.interval": "20ms",
            "backoff.max_delay": "200ms",
        }
        sink = "".join(f"{key} = {json.dumps(value)}\n" for key, value in (defaults | keys).items())
        home = self.home / f"agent{len(self._agents)}"
        self._agents.append(Agent(home, sink + more, kind="elasticsearch"))
        return self._agents[-1]

    def agent(self, more: str = "", suffix: str = "", **keys: object) -> Agent:
        agent = self.configure(more, suffix, **keys)
        agent.start()
        return agent

    def count(self) -> int:
        self.server.ask("POST", f"{self.name}*/_refresh")
        _, answer = self.server.ask("GET", f"{self.name}*/_count")
        return int(json.loads(answer).get("count", 0))

    def wait_for_count(self, count: int) -> None:
        wait_for(f"{count} documents", lambda: self.count() >= count)

    def hits(self) -> list[dict[str, Any]]:
        self.server.call("POST", f"{self.name}*/_refresh")
        query = {"size": 10_000, "sort": "_doc", "version": True}
        page, hits = self.server.call("POST", f"{self.name}*/_search?scroll=1m", query), []
        while page["hits"]["hits"]:
            hits += page["hits"]["hits"]
            following = {"scroll": "1m", "scroll_id": page["_scroll_id"]}
            page = self.server.call("POST", "_search/scroll", following)
        return hits

    def documents(self) -> dict[str, Any]:
        return {hit["_id"]: hit["_source"] for hit in self.hits()}

    def ids(self) -> list[int]:
        """The field `id` of each document, in order."""
        return sorted(hit["_source"]["id"] for hit in self.hits())


def dead_letters(agent: Agent) -> list[dict[str, Any]]:
    listed = logweir("dead-letters", "list", agent.config, "--json")
    assert listed.returncode == 0, listed.stderr
    return [json.loads(line) for line in listed.stdout.splitlines()]


def wait_for_message(agent: Agent, words: str) -> None:
    wait_for(f"the agent to say {words!r}", lambda: words in agent.messages(), 40)
