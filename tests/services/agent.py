"""Runs the real agent with one HTTP source and one sink, and sends it numbered events."""

import json
import signal
import subprocess
import urllib.request
from collections.abc import Mapping
from pathlib import Path

from tools import BINARIES, free_port, wait_for


class Agent:
    """`sink` is the TOML that follows the `type` in `[sinks.lake]`."""

    def __init__(
        self, home: Path, sink: str, env: Mapping[str, str] | None = None, kind: str = "files"
    ) -> None:
        home.mkdir(parents=True, exist_ok=True)
        self.config = home / "agent.toml"
        self.sent = 0
        self._port = free_port()
        self._env = env
        self._log = home / "agent.log"
        self._process: subprocess.Popen[bytes] | None = None
        self.config.write_text(
            f'[sources.web]\ntype = "http"\nlisten = "127.0.0.1:{self._port}"\n\n'
            f'[sinks.lake]\ntype = "{kind}"\n{sink}\n'
        )

    @property
    def process(self) -> subprocess.Popen[bytes]:
        assert self._process, "the agent was never started"
        return self._process

    def start(self) -> None:
        before = len(self.messages())
        with self._log.open("ab") as log:
            command = [str(BINARIES / "logweir"), "run", str(self.config)]
            self._process = subprocess.Popen(command, stderr=log, env=self._env)

        def listens() -> bool:
            assert self.process.poll() is None, self.messages()
            return f"127.0.0.1:{self._port}" in self.messages()[before:]

        wait_for("the agent to listen", listens)

    def send(self, count: int, **fields: object) -> None:
        """Posts events with the next ids. On return, all ids below `sent` are acknowledged."""
        ids = range(self.sent, self.sent + count)
        body = "".join(json.dumps({"id": id} | fields) + "\n" for id in ids).encode()
        assert self.post(body) == count
        self.sent += count

    def post(self, body: bytes) -> int:
        """Returns how many events were acknowledged."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self._port}/", body, timeout=30) as answer:
            return int(json.load(answer)["accepted"])

    def messages(self) -> str:
        return self._log.read_text() if self._log.exists() else ""

    def stop(self) -> None:
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(timeout=90) == 0, self.messages()

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
