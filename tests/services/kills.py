"""Runs the crash harness against sinks in a remote store."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

from tools import BINARIES

KILLS = 100


def survive_kills(
    url: str, fetch: str, env: Mapping[str, str], home: Path, sink_keys: str = ""
) -> None:
    """Raises unless an ORC sink and a text sink under `url` both pass."""
    sinks = "".join(
        f"""
        [sinks.{format}]
        type = "files"
        path = "{url}/{format}/service=%{{service}}"
        format = "{format}"
        roll = {{ interval = "100ms" }}
        {sink_keys}
        """
        for format in ("orc", "text")
    )
    config = home / "agent.toml"
    config.write_text(f'[channels.main]\nmax_size = "1MiB"\n[sources.web]\ntype = "http"\n{sinks}')
    arguments = ["kill", "--config", str(config), "--kills", str(KILLS), "--fetch", fetch]
    env = {**env, "TMPDIR": str(home)}
    subprocess.run([BINARIES / "logweir-crashtest", *arguments], env=env, check=True)
