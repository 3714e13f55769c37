"""Servers and agents that several files of tests share."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
from hdfs import Cluster
from hdfs_delivery import Delivery
from iceberg_engines import Engines
from iceberg_rest import RestCatalog
from kafka_agent import Readers
from kafka_broker import Broker, Topic
from opensearch import Index, OpenSearch
from s3 import Server
from trino_server import Trino


@pytest.fixture(scope="session")
def small_cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    with Cluster(tmp_path_factory.mktemp("hdfs")) as cluster:
        yield cluster


@pytest.fixture
def hdfs(small_cluster: Cluster) -> Cluster:
    """One NameNode and one DataNode, whatever the last test did to them."""
    small_cluster.heal()
    return small_cluster


@pytest.fixture
def delivery(tmp_path: Path) -> Iterator[Callable[..., Delivery]]:
    """Makes agents with the arguments of `Delivery`, and ends them after the test."""
    made: list[Delivery] = []

    def make(cluster: Cluster, **settings: Any) -> Delivery:
        made.append(Delivery(cluster, tmp_path / f"agent{len(made)}", **settings))
        return made[-1]

    yield make
    for agent in made:
        agent.kill()
        print(agent.messages())


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    with Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def s3(s3_server: Server) -> Server:
    s3_server.heal()
    return s3_server


@pytest.fixture(scope="session")
def rest_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[RestCatalog]:
    with RestCatalog(tmp_path_factory.mktemp("rest")) as server:
        yield server


@pytest.fixture
def rest(rest_server: RestCatalog) -> RestCatalog:
    """A running Iceberg catalog with a local warehouse, which all tests share."""
    rest_server.heal()
    return rest_server


@pytest.fixture(scope="session")
def iceberg(tmp_path_factory: pytest.TempPathFactory, trino: Trino) -> Iterator[Engines]:
    home = tmp_path_factory.mktemp("iceberg")
    with RestCatalog(home / "rest") as catalog, Engines(home, catalog, trino) as engines:
        yield engines


@pytest.fixture(scope="session")
def search_node() -> Iterator[OpenSearch]:
    with OpenSearch() as node:
        yield node


@pytest.fixture
def index(search_node: OpenSearch, tmp_path: Path) -> Iterator[Index]:
    """A name that no other test uses, on a running server."""
    search_node.heal()
    with Index(search_node, tmp_path) as index:
        yield index


@pytest.fixture(scope="session")
def broker(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Broker]:
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture
def topic(broker: Broker) -> Topic:
    """Not yet created, on a running broker."""
    broker.heal()
    return Topic(broker)


@pytest.fixture
def readers(topic: Topic, tmp_path: Path) -> Iterator[Readers]:
    with Readers(topic, tmp_path) as readers:
        yield readers
