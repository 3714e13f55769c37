"""Fixtures for both `readers` and `services`. This file also puts `tools` on the import path."""

import os
import signal
import subprocess
from collections.abc import Callable, Iterator
from typing import Any

import pytest
from pyspark.sql import SparkSession
from tools import BINARIES, OTHER_ZONE
from trino_server import Trino


def pytest_configure() -> None:
    # So that a run that is told to end still stops its servers and unmounts its images.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.fixture(scope="session")
def standard_events() -> Callable[[int], bytes]:
    def make(count: int) -> bytes:
        command = [str(BINARIES / "logweir-bench"), "events", str(count)]
        return subprocess.run(command, check=True, capture_output=True).stdout

    return make


@pytest.fixture(scope="session")
def trino(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Trino]:
    with Trino(tmp_path_factory.mktemp("trino")) as server:
        yield server


@pytest.fixture(scope="session")
def spark(tmp_path_factory: pytest.TempPathFactory) -> Iterator[SparkSession]:
    home = tmp_path_factory.mktemp("spark")
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings: dict[str, Any] = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": f"-Duser.timezone={OTHER_ZONE} "
        f"-Dderby.stream.error.file={home}/derby.log -XX:TieredStopAtLevel=1",
        "spark.hadoop.javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
        "spark.sql.warehouse.dir": str(home),
        "spark.sql.shuffle.partitions": "1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    builder = SparkSession.builder.master("local[1]").config(map=settings)
    session = builder.enableHiveSupport().getOrCreate()
    yield session
    session.stop()
