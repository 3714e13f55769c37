"""A server process that a test can kill, freeze and start again."""

import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from tools import wait_for


class Daemon:
    def __init__(
        self, command: Sequence[str | Path], port: int, log: Path, env: Mapping[str, str]
    ) -> None:
        self.port = port
        self.log = log
        self._command = command
        self._env = env
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> None:
        """Starts it unless it runs, and thaws it if it is frozen."""
        if self.is_running:
            self._signal(signal.SIGCONT)
            return
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self._env
            )

    def wait_until_listening(self) -> None:
        def listens() -> bool:
            assert self.is_running, f"{self.log} ends with:\n{self.log.read_text()[-4000:]}"
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        # A JVM can take minutes to start while the other lanes have the cores.
        wait_for(f"the server that writes {self.log}", listens, 300)

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def _signal(self, number: signal.Signals) -> None:
        assert self._process
        self._process.send_signal(number)
