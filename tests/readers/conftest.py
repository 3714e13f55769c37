"""Runs the real binaries, so that other people's readers can judge what they write."""

import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest
from tools import BINARIES, libraries

JVM = Path(__file__).parent / "jvm"


@pytest.fixture
def load(tmp_path: Path) -> Callable[..., list[Path]]:
    """Loads bytes into `tmp_path/out`, and returns the published files in order."""

    def run(content: bytes, *flags: str, to: str = "out") -> list[Path]:
        (tmp_path / "input").write_bytes(content)
        command = [str(BINARIES / "logweir"), "load", "input", "--to", to, *flags]
        subprocess.run(command, cwd=tmp_path, check=True)
        return sorted((tmp_path / "out").rglob("*.orc"))

    return run


@pytest.fixture(scope="session")
def java() -> Callable[..., str]:
    """Runs `jvm/PROGRAM.java` with the libraries of `jvm/POM.xml`, and returns its output."""

    def run(pom: str, program: str, *arguments: object, zone: str = "UTC") -> str:
        jars = libraries(JVM / f"{pom}.xml")
        command = ["java", f"-Duser.timezone={zone}", "-cp", f"{jars}/*"]
        command += map(str, [JVM / f"{program}.java", *arguments])
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    return run
