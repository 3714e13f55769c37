"""Reads Iceberg tables in Spark, Trino, PyIceberg and DuckDB, from a folder or a REST catalog."""

import json
import os
import socket
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime, time
from decimal import Decimal
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self
from uuid import UUID

from agent import Agent
from engines import Rows, by_id
from hdfs import JVM
from iceberg_rest import RestCatalog
from tools import INSTALLED, OTHER_ZONE, libraries, logweir, wait_for
from trino_server import Trino

NAMESPACE = "logs"
CATALOGS = ("folder", "rest")
FORMATS = ("parquet", "orc")
# Each catalog and each format once, where the two have no bearing on each other.
PAIRS = list(zip(CATALOGS, FORMATS, strict=True))
# A column, `IS` or a comparison, and a value.
Filter = tuple[str, str, Any]


class EngineError(Exception):
    pass


class Engines:
    """Spark and Trino have the catalogs `folder` and `rest`. Trino must be told a folder's tables."""

    def __init__(self, home: Path, rest: RestCatalog, trino: Trino) -> None:
        self.home, self.rest, self.trino = home, rest, trino
        self.folder = home / "lake"

    def __enter__(self) -> Self:
        self.rest.call("POST", "namespaces", {"namespace": [NAMESPACE]})
        self._add_trinos_catalogs()
        ours, theirs = socket.socketpair()
        command = [f"{INSTALLED}/iceberg/bin/python", f"{Path(__file__).parent}/iceberg_worker.py"]
        env = {"PATH": os.environ["PATH"], "HOME": str(self.home), "LC_ALL": "C.UTF-8"}
        # PySpark gives times in the zone of its Python process.
        env |= {"TZ": "UTC", "SPARK_LOCAL_IP": "127.0.0.1"}
        with theirs, (self.home / "worker.log").open("wb") as log:
            command.append(str(theirs.fileno()))
            self._process = subprocess.Popen(
                command, pass_fds=[theirs.fileno()], cwd=self.home, env=env, stdout=log, stderr=log
            )
        self._worker = Connection(ours.detach())
        self._worker.send(self._spark_settings())
        return self

    def __exit__(self, *_: object) -> None:
        # Spark's JVM ends with it.
        self._process.kill()
        self._process.wait()
        self._worker.close()

    def _add_trinos_catalogs(self) -> None:
        live = {"iceberg.catalog.type": "rest", "iceberg.rest-catalog.uri": self.rest.url}
        self.trino.add_catalog("rest", "iceberg", live)
        registered = {
            "iceberg.catalog.type": "TESTING_FILE_METASTORE",
            "hive.metastore.catalog.dir": f"file://{self.home}/metastore",
            "iceberg.register-table-procedure.enabled": "true",
        }
        self.trino.add_catalog("folder", "iceberg", registered)
        self.trino.run(f"CREATE SCHEMA folder.{NAMESPACE}")

    def _spark_settings(self) -> dict[str, str]:
        package = "org.apache.iceberg.spark"
        settings = {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.extraClassPath": f"{libraries(JVM / 'iceberg-spark.xml')}/*",
            "spark.driver.extraJavaOptions": f"-Duser.timezone={OTHER_ZONE} "
            "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=256m",
            "spark.sql.extensions": f"{package}.extensions.IcebergSparkSessionExtensions",
            "spark.sql.ansi.doubleQuotedIdentifiers": "true",
            # For tables this small, compiling a query takes longer than running it.
            "spark.sql.codegen.wholeStage": "false",
            "spark.sql.codegen.factoryMode": "NO_CODEGEN",
            "spark.sql.adaptive.enabled": "false",
            "spark.sql.shuffle.partitions": "1",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.catalog.folder.type": "hadoop",
            "spark.sql.catalog.folder.warehouse": str(self.folder),
            "spark.sql.catalog.rest.type": "rest",
            "spark.sql.catalog.rest.uri": self.rest.url,
        }
        for catalog in CATALOGS:
            settings[f"spark.sql.catalog.{catalog}"] = f"{package}.SparkCatalog"
            settings[f"spark.sql.catalog.{catalog}.cache-enabled"] = "false"
        return settings

    def call(self, method: str, *arguments: object) -> Any:
        """Calls a method of `iceberg_worker.Worker`."""
        self._worker.send((method, arguments))
        if not self._worker.poll(600):
            self._process.kill()
            raise TimeoutError(f"{method}{arguments}")
        result, error = self._worker.recv()
        if error:
            raise EngineError(error)
        return result

    def spark(self, *statements: str) -> Rows:
        """Returns the rows of the last."""
        return list(self.call("spark", *statements))

    def table(self, catalog: str, name: str) -> "Table":
        """`name` must be new to the catalog, which all tests share."""
        return Table(self, catalog, name)


def exact(value: Any) -> Any:
    """Gives a value the same form from any engine. NaN then equals itself, and -0.0 is not 0.0."""
    match value:
        case dict():
            return {key: exact(item) for key, item in value.items()}
        case list():
            return [exact(item) for item in value]
        case datetime() if value.tzinfo:
            return value.astimezone(UTC).replace(tzinfo=None)
        case float() if value != value or str(value) == "-0.0":  # noqa: PLR0124
            return str(value)
        case UUID():
            return str(value)
        case _:
            return value


def without_empty_lists(value: Any) -> Any:
    match value:
        case dict():
            return {key: without_empty_lists(item) for key, item in value.items() if item != []}
        case list():
            return [without_empty_lists(item) for item in value]
        case _:
            return value


def literal(value: Any, engine: str) -> str:
    match value:
        case None:
            return "NULL"
        case datetime():
            return f"{'TIMESTAMPTZ' if engine == 'DuckDB' else 'TIMESTAMP'} '{value}'"
        case date() | time() | UUID():
            return f"{type(value).__name__} '{value}'"
        case str():
            return f"'{value}'"
        case bytes():
            return f"X'{value.hex()}'"
        case float():
            return f"{value:.17e}"
        case int() | Decimal():
            return str(value)
    raise TypeError(value)


class Table:
    def __init__(self, engines: Engines, catalog: str, name: str) -> None:
        self.engines, self.catalog, self.name = engines, catalog, f"{NAMESPACE}.{name}"
        self.sql = f"{catalog}.{self.name}"
        self._is_rest = catalog == "rest"
        self._address = engines.rest.url if self._is_rest else engines.folder
        root = path_of(engines.rest.warehouse) if self._is_rest else engines.folder
        self.folder = root / NAMESPACE / name
        self._home = engines.home / self.sql
        self._home.mkdir()
        self._registered: Path | None = None

    def load(self, events: Iterable[dict[str, Any]], *flags: str, status: int = 0) -> str:
        """Runs `logweir load`, and returns its messages."""
        file = self._home / f"events{len(list(self._home.glob('events*')))}.json"
        file.write_text("".join(json.dumps(event) + "\n" for event in events))
        if self._is_rest:
            # By default it would be in the home folder.
            flags += ("--data-dir", str(self._home / "data"))
        done = logweir("load", file, "--catalog", self._address, "--to", self.name, *flags)
        assert done.returncode == status, done.stderr
        return done.stderr

    def agent(self, keys: str, name: str = "agent") -> Agent:
        sink = f'catalog = "{self._address}"\ntable = "{self.name}"\n{keys}'
        return Agent(self._home / name, sink, kind="iceberg")

    def commit_each(self, events: Iterable[dict[str, Any]], keys: str) -> None:
        """Has an agent make a commit of each event."""
        agent = self.agent(f'commit_interval = "1ms"\n{keys}')
        try:
            agent.start()
            for goal, event in enumerate(events, self.commits() + 1):
                agent.post(json.dumps(event).encode())
                self.wait_for_commit(goal)
            agent.stop()
        finally:
            agent.kill()

    def commits(self) -> int:
        return int(self.metadata()["last-sequence-number"])

    def wait_for_commit(self, number: int) -> None:
        wait_for(f"commit {number} of {self.sql}", lambda: self.commits() >= number)

    def metadata_file(self) -> Path:
        if self._is_rest:
            return path_of(self.engines.rest.load(self.name)["metadata-location"])
        versions = self.folder.glob("metadata/v*.metadata.json")
        return max(versions, key=lambda file: int(file.name[1:].split(".")[0]))

    def metadata(self) -> Any:
        try:
            return json.loads(self.metadata_file().read_bytes())
        except FileNotFoundError:
            # Later commits have removed that version.
            return json.loads(self.metadata_file().read_bytes())

    def readers(self, but: tuple[str, ...] = ()) -> list[str]:
        """DuckDB reads no ORC."""
        if self.metadata()["properties"].get("write.format.default", "").lower() == "orc":
            but += ("DuckDB",)
        return [engine for engine in ("Spark", "Trino", "PyIceberg", "DuckDB") if engine not in but]

    def query(self, engine: str, query: str) -> Rows:
        """Runs SQL in which `$table` stands for this table."""
        if engine == "DuckDB":
            # Given a table's folder, it follows the version hint.
            source = self.metadata_file() if self._is_rest else self.folder
            scan = f"iceberg_scan('{source}')"
            return list(self.engines.call("duckdb", query.replace("$table", scan)))
        if engine == "Spark":
            return self.engines.spark(query.replace("$table", self.sql))
        if not self._is_rest:
            self._register_in_trino()
        return self.engines.trino.run(query.replace("$table", self.sql))

    def _register_in_trino(self) -> None:
        if self._registered == self.metadata_file():
            return
        name = "'{}', '{}'".format(*self.name.split("."))
        if self._registered:
            self.engines.trino.run(f"CALL folder.system.unregister_table({name})")
        location = self.metadata()["location"]
        self.engines.trino.run(f"CALL folder.system.register_table({name}, '{location}')")
        self._registered = self.metadata_file()

    def rows(self, engine: str) -> Rows:
        """In the order of `id`, without nulls, and with names in lower case."""
        if engine == "PyIceberg":
            rows = self.engines.call("pyiceberg", str(self.metadata_file()))
        else:
            rows = self.query(engine, "SELECT * FROM $table")
        return list(exact(by_id(rows)))

    def assert_holds(self, expected: Rows, but: tuple[str, ...] = ()) -> None:
        wrong = []
        for engine in self.readers(but):
            both = [self.rows(engine), exact(by_id(expected))]
            if engine == "PyIceberg":
                # It reads a null list of structs as an empty one, in Spark's files too.
                both = list(map(without_empty_lists, both))
            assert len(both[0]) == len(both[1]), engine
            for row, wanted in zip(both[0], both[1], strict=True):
                wrong += [
                    f"{engine} has {row.get(key)!r} for {wanted.get(key)!r} in {key} of {wanted.get('id')}"
                    for key in row | wanted
                    if row.get(key) != wanted.get(key)
                ]
        assert not wrong, "\n".join(wrong[:20])

    def ids_where(self, engine: str, filters: Sequence[Filter]) -> list[list[int]]:
        """The ids of the rows that pass each filter."""
        if engine == "PyIceberg":
            scans = (self.engines.call("pyiceberg", str(self.metadata_file()), *f) for f in filters)
            return [sorted(row["id"] for row in rows) for rows in scans]
        scans = (
            f"SELECT {n} AS n, id FROM $table WHERE {column} {test} {literal(value, engine)}"
            for n, (column, test, value) in enumerate(filters)
        )
        rows = self.query(engine, " UNION ALL ".join(scans))
        return [sorted(row["id"] for row in rows if row["n"] == n) for n in range(len(filters))]

    @contextmanager
    def without(self, files: Iterable[Path]) -> Iterator[None]:
        """Takes data files away for a while, so that a query fails unless it skips them."""
        places = {file: file.with_suffix(".away") for file in files}
        for file, away in places.items():
            file.rename(away)
        try:
            yield
        finally:
            for file, away in places.items():
                away.rename(file)

    def assert_has_no_orphan_and_lacks_no_file(self) -> None:
        needed = self.engines.call("reachable_files", str(self.metadata_file()))
        stored = {file for file in self.folder.rglob("*") if file.is_file()}
        # Hadoop's checksums, and the hint, are named by no metadata.
        stored = {f for f in stored if f.suffix != ".crc" and f.name != "version-hint.text"}
        assert stored == set(map(path_of, needed))


def path_of(uri: str) -> Path:
    return Path("/" + uri.removeprefix("file:").lstrip("/"))
