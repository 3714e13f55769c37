"""Reads a table in each engine, with the statements and queries that `logweir schema` prints."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import duckdb
from pyspark.sql import DataFrame, Row, SparkSession
from tools import logweir
from trino.types import NamedRowTuple
from trino_server import Trino

Rows = list[dict[str, Any]]


def statements(script: str) -> list[str]:
    """Cuts a script at each `;` outside of quotes and comments."""
    return re.findall(r"""((?:--.*\n|"[^"]*"|`[^`]*`|'(?:\\.|[^'\\])*'|[^;"`'])+);""", script)


def plain(value: Any) -> Any:
    """Makes dicts of structs and maps alike, without nulls, and with keys in Trino's lower case."""
    match value:
        case Row():
            return plain(value.asDict())
        case NamedRowTuple():
            return plain(dict(zip(value._names, value, strict=True)))
        case dict():
            return {key.lower(): plain(item) for key, item in value.items() if item is not None}
        case list():
            return [plain(item) for item in value]
        case _:
            return value


def by_id(rows: Iterable[Any]) -> Rows:
    return sorted(map(plain, rows), key=lambda row: row["id"])


def run_in_spark(spark: SparkSession, script: str) -> DataFrame:
    return [spark.sql(statement) for statement in statements(script)][-1]


class Table:
    """`name` must be new to the engines, which all tests share."""

    def __init__(self, folder: Path, name: str) -> None:
        self.folder, self.name = folder, name

    def _schema(self, *flags: str) -> tuple[str, str]:
        done = logweir("schema", self.folder, *flags)
        assert done.returncode == 0, done.stderr
        return done.stdout, done.stderr

    def ddl(self, flag: str = "--ddl", prefix: str = "") -> str:
        return self._schema(flag, "--name", prefix + self.name)[0]

    def query(self, engine: str) -> str:
        blocks = self._schema()[1].split("\n\n")
        [block] = (block for block in blocks if re.match(rf"(--|#) {engine}\b", block))
        return block

    def create_in_spark(self, spark: SparkSession) -> DataFrame:
        run_in_spark(spark, self.ddl())
        return spark.table(self.name)

    def create_in_trino(self, trino: Trino, catalog: str = "hive") -> str:
        """Returns the name to select from."""
        trino.run(*statements(self.ddl("--ddl=trino", f"{catalog}.default.")))
        return f"{catalog}.default.{self.name}"

    def in_spark_catalog(self, spark: SparkSession) -> Rows:
        return by_id(self.create_in_spark(spark).collect())

    def in_trino(self, trino: Trino, catalog: str = "hive") -> Rows:
        return by_id(trino.run(f"SELECT * FROM {self.create_in_trino(trino, catalog)}"))

    def in_spark(self, spark: SparkSession) -> Rows:
        # The query changes a setting, and makes a temporary view.
        return by_id(run_in_spark(spark.newSession(), self.query("Spark")).collect())

    def in_trino_as_printed(self, trino: Trino) -> Rows:
        """Under the default name, which another test may have used."""
        script = self._schema("--ddl=trino")[0] + self.query("Trino")
        return by_id(trino.run(*statements(script)))

    def _dataset(self) -> Any:
        variables: dict[str, Any] = {}
        exec(self.query("pyarrow"), variables)  # noqa: S102
        return variables["dataset"]

    def in_pyarrow(self) -> Rows:
        return by_id(self._dataset().to_table().to_pylist(maps_as_pydicts="strict"))

    def in_duckdb(self) -> Rows:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            query = self.query("DuckDB")
            if "FROM dataset" in query:
                connection.register("dataset", self._dataset())
            return by_id(connection.sql(query).to_arrow_table().to_pylist(maps_as_pydicts="strict"))

    def in_every_engine(self, spark: SparkSession, trino: Trino) -> dict[str, Rows]:
        return {
            "Spark's catalog": self.in_spark_catalog(spark),
            "Spark": self.in_spark(spark),
            "Trino": self.in_trino_as_printed(trino),
            "DuckDB": self.in_duckdb(),
            "pyarrow": self.in_pyarrow(),
        }
