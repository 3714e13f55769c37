"""rsyslog and syslog-ng as relays: each reads lines from a file, and forwards them to a port."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tools import INSTALLED

UNPACKED = INSTALLED / "syslog"


def _folder_of(library: str) -> Path:
    return next(UNPACKED.rglob(library)).parent


@contextmanager
def _running(command: Sequence[str | Path], log: Path) -> Iterator[None]:
    folders = {str(library.parent) for library in UNPACKED.rglob("lib*.so*")}
    environment = {"LD_LIBRARY_PATH": os.pathsep.join(sorted(folders)), "TZ": "UTC"}
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
    try:
        yield
    finally:
        process.kill()
        process.wait()
        print(log.read_text())


@contextmanager
def rsyslog(lines: Path, port: int, action: str) -> Iterator[None]:
    """`action` has the parameters of an action besides its address. The tag is `app:`."""
    config = lines.with_name("rsyslog.conf")
    config.write_text(
        f'global(workDirectory="{lines.parent}" localHostname="relay")\n'
        'module(load="imfile")\nmodule(load="omrelp")\n'
        f'input(type="imfile" file="{lines}" tag="app:")\n'
        f'if $inputname == "imfile" then action(target="127.0.0.1" port="{port}" {action})\n'
    )
    program, modules = UNPACKED / "usr/sbin/rsyslogd", _folder_of("imfile.so")
    command: list[str | Path] = [program, "-n", "-iNONE", "-M", modules, "-f", config]
    with _running(command, lines.with_name("rsyslog.log")):
        yield


@contextmanager
def syslog_ng(lines: Path, port: int, driver: str, options: str) -> Iterator[None]:
    """`driver` is `network` or `syslog`. The program's name is `app`."""
    config = lines.with_name("syslog-ng.conf")
    config.write_text(
        "@version: current\noptions { keep-hostname(yes); use-dns(no); };\n"
        f'log {{ source {{ file("{lines}" flags(no-parse) program-override("app")); }};\n'
        'rewrite { set("relay" value("HOST")); };\n'
        f'destination {{ {driver}("127.0.0.1" port({port}) {options}); }}; }};\n'
    )
    command: list[str | Path] = [UNPACKED / "usr/sbin/syslog-ng", "--foreground", "--stderr"]
    command += ["--no-caps", "--module-path", _folder_of("libaffile.so"), "--cfgfile", config]
    command += [f"--{kind}={config}.{kind}" for kind in ["persist-file", "pidfile", "control"]]
    with _running(command, lines.with_name("syslog-ng.log")):
        yield
