"""A real Trino with its Iceberg connector, and its Hive connector over a metastore in a folder."""

import os
from pathlib import Path
from typing import Any, Self

import requests
from daemon import Daemon
from tools import INSTALLED, OTHER_ZONE, free_port, manual_block, wait_for
from trino.dbapi import Connection

SERVER = INSTALLED / "trino/opt/trino-server"


class Trino:
    """The catalog `hive` has the manual's settings, and `stock` has Trino's defaults."""

    def __init__(self, home: Path) -> None:
        self._port = free_port()
        (home / "plugin").mkdir()
        for plugin in ("hive", "iceberg"):
            (home / "plugin" / plugin).symlink_to(SERVER / "plugin" / plugin)
        (home / "catalog").mkdir()
        for name, settings in [("hive", manual_block("properties")), ("stock", "")]:
            (home / f"catalog/{name}.properties").write_text(
                "connector.name=hive\nhive.security=allow-all\nhive.metastore=file\n"
                f"hive.metastore.catalog.dir=file://{home}/{name}\n{settings}"
            )
        config = {
            "node.environment": "tests",
            "node.bind-ip": "127.0.0.1",
            "node.internal-address": "127.0.0.1",
            "http-server.http.port": self._port,
            "http-server.log.enabled": "false",
            "discovery.uri": f"http://127.0.0.1:{self._port}",
            "plugin.dir": home / "plugin",
            "catalog.management": "dynamic",
            "catalog.config-dir": home / "catalog",
            "web-ui.enabled": "false",
        }
        (home / "config").write_text("".join(f"{key}={value}\n" for key, value in config.items()))
        java = "java -Xmx1g -XX:+UseG1GC -XX:TieredStopAtLevel=1 -Djdk.attach.allowAttachSelf=true"
        command = [*java.split(), f"-Duser.timezone={OTHER_ZONE}", f"-Dconfig={home}/config"]
        command += ["-cp", f"{SERVER}/lib/*", "io.trino.server.TrinoServer"]
        env = {"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8"}
        self._daemon = Daemon(command, self._port, home / "trino.log", env)

    def __enter__(self) -> Self:
        def has_started() -> bool:
            log = self._daemon.log.read_text()
            assert self._daemon.is_running, log[-4000:]
            return "SERVER STARTED" in log

        try:
            self._daemon.start()
            wait_for("Trino to start", has_started, seconds=300)
            self.run("CREATE SCHEMA hive.default", "CREATE SCHEMA stock.default")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._daemon.kill()

    def add_catalog(self, name: str, connector: str, settings: dict[str, str]) -> None:
        pairs = ", ".join(f"\"{key}\" = '{value}'" for key, value in settings.items())
        self.run(f"CREATE CATALOG {name} USING {connector} WITH ({pairs})")

    def run(self, *statements: str) -> list[dict[str, Any]]:
        """Runs statements in a session of their own, and returns the rows of the last."""
        direct = requests.Session()
        direct.trust_env = False
        with Connection("127.0.0.1", self._port, user="tests", http_session=direct) as session:
            cursor = session.cursor()
            for statement in statements:
                rows = cursor.execute(statement).fetchall()
            names = [column.name for column in cursor.description or []]
            return [dict(zip(names, row, strict=False)) for row in rows]
