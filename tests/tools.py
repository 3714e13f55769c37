"""Where the tests find our binaries and other people's Java libraries, and how they wait."""

import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[1]
BINARIES = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug"
INSTALLED = ROOT / "tests/.tools"
# Half an hour off the hour, and without the gaps that summer time leaves in a clock.
OTHER_ZONE = "Asia/Kolkata"

T = TypeVar("T")


def libraries(pom: Path) -> Path:
    """Returns a folder with the jars that `pom` depends on, which Maven fetches the first time."""
    jars = INSTALLED / "jvm" / pom.stem
    fetched = jars / "pom.xml"
    if not fetched.exists() or fetched.read_bytes() != pom.read_bytes():
        shutil.rmtree(jars, ignore_errors=True)
        fetch = ["dependency:copy-dependencies", f"-DoutputDirectory={jars}"]
        subprocess.run(["mvn", "--batch-mode", "--quiet", "--file", pom, *fetch], check=True)
        shutil.copy(pom, fetched)
    return jars


def fetch_all_libraries() -> None:
    """Fetches them ahead of the tests, since Maven must not run twice at once."""
    for pom in sorted(ROOT.glob("tests/[rs]*/jvm/*.xml")):
        libraries(pom)


def logweir(*arguments: object) -> subprocess.CompletedProcess[str]:
    """Runs the command to its end, whatever its exit status."""
    command = [str(word) for word in (BINARIES / "logweir", *arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def manual_block(language: str) -> str:
    """The first block in that language of the page on querying, so that tests use its settings."""
    page = (ROOT / "docs/guide/querying.md").read_text()
    return page.split(f"```{language}\n")[1].split("```")[0]


def _unclaimed_ports() -> list[int]:
    # The kernel gives ports from 32768 up to outgoing connections, one of which could take that
    # of a server that is being restarted. Test runs side by side start at different places.
    ports = list(range(10_000, 32_000))
    start = os.getpid() * 499 % len(ports)
    return ports[start:] + ports[:start]


_PORTS = iter(_unclaimed_ports())


def free_port() -> int:
    """Returns a port of 127.0.0.1 that is not in use, and that no earlier call returned."""
    for port in _PORTS:
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port
    raise RuntimeError("no port is free")


def wait_for(what: str, probe: Callable[[], T | None], seconds: float = 90) -> T:
    """Polls until `probe` returns something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.1)
    return found
