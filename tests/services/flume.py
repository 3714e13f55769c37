"""A real Flume 1.11 agent, with the file channel, the HDFS sink and the TAILDIR source."""

import os
import signal
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self, TypeVar

from daemon import Daemon
from hdfs import CHEAP_JVM, JVM
from tools import libraries, wait_for

T = TypeVar("T")


class Flume(Daemon):
    """Runs the agent `name` of the text `properties`, from entering a `with` to leaving it.

    `port` is one that a source listens on, and entering waits for it. `flags` go to the JVM.
    Flume's default folders, which are under `~/.flume`, go into `home`.
    """

    def __init__(
        self,
        home: Path,
        properties: str,
        port: int = 0,
        name: str = "a1",
        flags: Sequence[str] = (),
    ) -> None:
        home.mkdir(parents=True, exist_ok=True)
        self.config = home / "flume.conf"
        self.config.write_text(properties)
        command: list[str | Path] = ["java", *CHEAP_JVM, f"-Duser.home={home}", *flags]
        command += ["-cp", f"{libraries(JVM / 'flume.xml')}/*", "org.apache.flume.node.Application"]
        command += ["--name", name, "--conf-file", self.config, "--no-reload-conf"]
        super().__init__(command, port, home / "flume.log", os.environ)

    def __enter__(self) -> Self:
        self.start()
        try:
            if self.port:
                self.wait_until_listening()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        print(self.messages())

    def messages(self) -> str:
        return self.log.read_text(errors="replace")

    def wait_for(self, what: str, probe: Callable[[], T | None]) -> T:
        """Polls until `probe` returns something true, and fails at once if Flume has ended."""

        def while_running() -> T | None:
            assert self.is_running, self.messages()
            return probe()

        return wait_for(what, while_running)

    def stop(self) -> None:
        """Shuts it down cleanly, which closes its files and saves its positions."""
        self._signal(signal.SIGTERM)
        wait_for("Flume to stop", lambda: not self.is_running)
