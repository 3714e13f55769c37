"""Spark, PyIceberg and DuckDB, in the environment of `requirements-iceberg.txt`.

`iceberg_engines` runs this file, and calls the methods of `Worker` through the socket that it names.
"""

import os
import sys
from functools import cached_property
from importlib.resources import files
from multiprocessing.connection import Connection
from typing import Any

import duckdb
from pyiceberg import expressions
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import StaticTable
from pyspark.sql import SparkSession

Rows = list[dict[str, Any]]
TESTS: dict[str, Any] = {
    "IS": lambda column, _: expressions.IsNull(column),
    "=": expressions.EqualTo,
    "<=": expressions.LessThanOrEqual,
    ">=": expressions.GreaterThanOrEqual,
}


class Worker:
    def __init__(self, spark_settings: dict[str, str]) -> None:
        self._spark_settings = spark_settings

    @cached_property
    def _spark(self) -> SparkSession:
        builder = SparkSession.builder.master("local[1]").config(map=dict(self._spark_settings))
        return builder.getOrCreate()

    @cached_property
    def _duckdb(self) -> duckdb.DuckDBPyConnection:
        connection = duckdb.connect(config={"autoinstall_known_extensions": False})
        for name in ("avro", "iceberg"):
            folder = files(f"duckdb_extension_{name}") / f"extensions/v{duckdb.__version__}"
            connection.load_extension(f"{folder}/{name}.duckdb_extension")
        # Otherwise a test could not tell which files a query opens.
        connection.execute("SET enable_external_file_cache = false")
        return connection

    def spark(self, *statements: str) -> Rows:
        results = [self._spark.sql(statement) for statement in statements]
        return [row.asDict(recursive=True) for row in results[-1].collect()]

    def duckdb(self, query: str) -> Rows:
        return list(self._duckdb.sql(query).to_arrow_table().to_pylist(maps_as_pydicts="strict"))

    def pyiceberg(self, metadata: str, column: str = "", test: str = "", value: Any = None) -> Rows:
        row_filter: Any = expressions.AlwaysTrue()
        if test:
            row_filter = TESTS[test](column, value)
        rows = StaticTable.from_metadata(metadata).scan(row_filter).to_arrow()
        return list(rows.to_pylist(maps_as_pydicts="strict"))

    def create_in_pyiceberg(
        self, url: str, name: str, columns: Rows, partition: Rows, properties: dict[str, str]
    ) -> None:
        schema = Schema.model_validate({"type": "struct", "fields": columns})
        spec = PartitionSpec.model_validate({"fields": partition})
        catalog = RestCatalog("rest", uri=url)
        catalog.create_table(name, schema, partition_spec=spec, properties=properties)

    def reachable_files(self, metadata: str) -> set[str]:
        """Every file that some snapshot needs, and the earlier versions of the metadata."""
        table = StaticTable.from_metadata(metadata)
        manifests = {m.manifest_path: m for s in table.snapshots() for m in s.manifests(table.io)}
        entries = (e for m in manifests.values() for e in m.fetch_manifest_entry(table.io))
        return {
            metadata,
            *(version.metadata_file for version in table.metadata.metadata_log),
            *(snapshot.manifest_list for snapshot in table.snapshots()),
            *manifests,
            *(entry.data_file.file_path for entry in entries),
        }


def main(socket: int) -> None:
    # Spark's JVM must not keep it open.
    os.set_inheritable(socket, False)
    with Connection(socket) as caller:
        worker = Worker(caller.recv())
        while call := caller.recv():
            method, arguments = call
            try:
                caller.send((getattr(worker, method)(*arguments), None))
            except Exception as error:  # noqa: BLE001
                lines = f"{type(error).__name__}: {error}".splitlines()
                caller.send((None, "\n".join(it for it in lines if not it.startswith("\t"))))


if __name__ == "__main__":
    main(int(sys.argv[1]))
