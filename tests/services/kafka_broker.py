"""Real Kafka brokers, and one test's topic on them."""

import json
import os
import subprocess
import uuid
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)
from confluent_kafka.cimpl import NewTopic
from daemon import Daemon
from kdc import REALM, Kdc
from tls_front import Authority
from tools import free_port, libraries, wait_for

QUICK_START = "-Xmx384m -XX:+UseSerialGC -XX:TieredStopAtLevel=1"
USER, PASSWORD = "ada", "open-sesame"
LOGIN = "org.apache.kafka.common.security"


SMALL_AND_QUICK = {
    "controller.listener.names": "CONTROLLER",
    "auto.create.topics.enable": "false",
    "num.network.threads": 1,
    "log.cleaner.dedupe.buffer.size": 4 << 20,
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "group.consumer.min.heartbeat.interval.ms": 200,
    "group.consumer.heartbeat.interval.ms": 200,
    "group.consumer.min.session.timeout.ms": 6000,
    "group.consumer.session.timeout.ms": 6000,
}


def node(home: Path, port: int, settings: dict[str, object], *java_options: str) -> Daemon:
    """Formats a node's storage, and returns the node, not yet started."""
    home.mkdir(exist_ok=True)
    file = home / "server.properties"
    settings = {"log.dirs": home / "data"} | SMALL_AND_QUICK | settings
    file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    jars = libraries(Path(__file__).parent / "jvm/kafka.xml")
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    java = ["java", *QUICK_START.split(), quiet, *java_options, "-cp", f"{jars}/*"]
    storage = ["format", "--cluster-id", "bG9nd2Vpci10ZXN0cy0wMQ", "--config", str(file)]
    for bits in (256, 512):
        storage += ["--add-scram", f"SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]"]
    subprocess.run([*java, "kafka.tools.StorageTool", *storage], check=True)
    return Daemon([*java, "kafka.Kafka", str(file)], port, home / "server.log", os.environ)


class Broker:
    """One KRaft node. It listens in plain text, with mutual TLS, and with SASL with and without.

    Its `kdc` runs only while a test needs it.
    """

    def __init__(self, home: Path) -> None:
        self.authority = Authority(home, "authority")
        self.kdc = Kdc(home / "kdc")
        self.ports = {
            name: free_port() for name in ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
        }
        self.address = f"127.0.0.1:{self.ports['PLAINTEXT']}"
        self.client: dict[str, Any] = {"bootstrap.servers": self.address, "log_level": 0}
        realm = f"-Djava.security.krb5.conf={self.kdc.config}"
        self.daemon = node(home, self.ports["PLAINTEXT"], self._settings(home), realm)

    def _settings(self, home: Path) -> dict[str, object]:
        certificate, key = self.authority.issue("broker")
        (home / "broker.pem").write_text(key.read_text() + certificate.read_text())
        listeners = ",".join(f"{name}://127.0.0.1:{port}" for name, port in self.ports.items())
        controller = f"127.0.0.1:{free_port()}"
        plain = f'{LOGIN}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
        scram = f"{LOGIN}.scram.ScramLoginModule required;"
        kerberos = (
            "com.sun.security.auth.module.Krb5LoginModule required isInitiator=false"
            f' useKeyTab=true storeKey=true keyTab="{self.kdc.add("kafka/127.0.0.1")}"'
            f' principal="kafka/127.0.0.1@{REALM}";'
        )
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,"
            + ",".join(f"{name}:{name}" for name in self.ports),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "allow.everyone.if.no.acl.found": "true",
            "super.users": "User:ANONYMOUS",
            "sasl.kerberos.service.name": "kafka",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": home / "broker.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.authority.certificate,
            "listener.name.ssl.ssl.client.auth": "required",
            "listener.name.sasl_plaintext.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,GSSAPI",
            "listener.name.sasl_plaintext.gssapi.sasl.jaas.config": kerberos,
            "listener.name.sasl_plaintext.plain.sasl.jaas.config": plain,
            "listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.sasl_ssl.sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.daemon.kill()

    def heal(self) -> None:
        """Starts the broker unless it runs, and waits until it serves."""
        self.daemon.start()
        self.daemon.wait_until_listening()
        self.admin = AdminClient(self.client)
        self.admin.list_topics(timeout=90)

    def allow(self, kind: ResourceType, name: str, operation: AclOperation) -> None:
        """From the first call for a topic or group on, `USER` may do only what was allowed."""
        pattern, permission = ResourcePatternType.LITERAL, AclPermissionType.ALLOW
        rule = AclBinding(kind, name, pattern, f"User:{USER}", "*", operation, permission)
        self.admin.create_acls([rule])[rule].result()


class Cluster:
    """Brokers 1, 2 and 3. The first is the controller and has the groups, so the others may die."""

    def __init__(self, home: Path) -> None:
        self._home = home
        ports = {id: free_port() for id in (1, 2, 3)}
        controller = f"127.0.0.1:{free_port()}"
        self.address = f"127.0.0.1:{ports[1]}"
        self.client: dict[str, Any] = {"bootstrap.servers": self.address, "log_level": 0}

        def prepare(id: int) -> Daemon:
            listener = f"PLAINTEXT://127.0.0.1:{ports[id]}"
            settings: dict[str, object] = {
                "node.id": id,
                "process.roles": "broker,controller" if id == 1 else "broker",
                "listeners": f"{listener},CONTROLLER://{controller}" if id == 1 else listener,
                "advertised.listeners": listener,
                "controller.quorum.voters": f"1@{controller}",
                "broker.heartbeat.interval.ms": 500,
                "broker.session.timeout.ms": 4000,
                "unclean.leader.election.interval.ms": 1000,
            }
            return node(home / str(id), ports[id], settings)

        with ThreadPoolExecutor() as pool:
            self._nodes = dict(zip(ports, pool.map(prepare, ports)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for daemon in self._nodes.values():
            daemon.kill()

    def heal(self) -> None:
        if not self._nodes[1].is_running:
            self._nodes[1].start()
            self._nodes[1].wait_until_listening()
            self.admin = AdminClient(self.client)
            self.admin.list_topics(timeout=90)
            # While it is alone, it gets the topic of the groups' offsets.
            Topic(self).create().group_offsets()
        self.start(2, 3)

    def start(self, *ids: int) -> None:
        for id in ids:
            self._nodes[id].start()
        wait_for(f"brokers {ids} to join", lambda: self._members().issuperset(ids))

    def kill(self, id: int) -> None:
        self._nodes[id].kill()
        wait_for(f"the cluster to miss broker {id}", lambda: id not in self._members())

    def _members(self) -> set[int]:
        # A client that knows no other broker cannot wait for a dead one.
        return set(AdminClient(self.client).list_topics(timeout=30).brokers)

    def segment(self, id: int, topic: str) -> Path:
        """The file in which a broker has the first records of a topic's partition 0."""
        return self._home / f"{id}/data/{topic}-0/{0:020}.log"


class Topic:
    """A name that no other test uses. A group has it too."""

    def __init__(self, broker: Broker | Cluster) -> None:
        self.broker = broker
        self.name = f"t{uuid.uuid4().hex[:8]}"
        self.partitions = 0
        self.sent = 0

    def create(self, partitions: int = 1, settings: dict[str, str] | None = None) -> Self:
        return self._create(NewTopic(self.name, partitions, config=settings or {}), partitions)

    def create_on(self, *replicas: list[int], settings: dict[str, str] | None = None) -> Self:
        """Each partition has the brokers that are given for it, and the first of them leads."""
        count, placed = len(replicas), list(replicas)
        new = NewTopic(self.name, count, replica_assignment=placed, config=settings or {})
        return self._create(new, count)

    def _create(self, new: NewTopic, partitions: int) -> Self:
        self.partitions = partitions
        self.broker.admin.create_topics([new])[self.name].result()
        wait_for("the topic", self._is_known)
        return self.connect()

    def connect(self) -> Self:
        """Makes a new producer. An idempotent one gives up when a broker has lost its records."""
        self.producer = Producer(self.broker.client | {"enable.idempotence": True})
        return self

    def delete(self) -> None:
        self.broker.admin.delete_topics([self.name])[self.name].result()
        wait_for("the topic to go", lambda: not self._is_known())

    def _is_known(self) -> bool:
        return self.name in self.broker.admin.list_topics(timeout=30).topics

    def produce(self, value: bytes | None, **more: Any) -> None:
        self.producer.produce(self.name, value, **more)
        assert self.producer.flush(60) == 0

    def send(self, count: int, **fields: object) -> None:
        """Spreads events with the next ids evenly over the partitions."""
        for id in range(self.sent, self.sent + count):
            value = json.dumps({"id": id} | fields).encode()
            self.producer.produce(self.name, value, partition=id % self.partitions)
        assert self.producer.flush(60) == 0
        self.sent += count

    def transact(self, *transactions: tuple[int, bool]) -> None:
        """Each transaction has one record with the given id, and commits or aborts."""
        producer = Producer(self.broker.client | {"transactional.id": self.name})
        producer.init_transactions(60)
        for id, commits in transactions:
            producer.begin_transaction()
            producer.produce(self.name, b'{"id": %d}' % id)
            producer.flush(60)
            (producer.commit_transaction if commits else producer.abort_transaction)(60)

    def records(self) -> list[Any]:
        """All that the topic holds."""
        settings = {"group.id": "reader", "enable.partition.eof": True, "enable.auto.commit": False}
        consumer = Consumer(self.broker.client | settings | {"fetch.wait.max.ms": 10})
        consumer.assign([TopicPartition(self.name, index, 0) for index in range(self.partitions)])
        records, ended = [], set[int | None]()
        while len(ended) < self.partitions:
            record = consumer.poll(60)
            assert record is not None
            if record.error():
                ended.add(record.partition())
            else:
                records.append(record)
        consumer.close()
        return records

    def group_offsets(self) -> list[int]:
        # The admin client crashes on this question after the broker has restarted.
        consumer = Consumer(self.broker.client | {"group.id": self.name})
        own = [TopicPartition(self.name, index) for index in range(self.partitions)]
        try:
            return [each.offset for each in consumer.committed(own, 30) if each.offset >= 0]
        except KafkaException:
            return []
        finally:
            consumer.close()

    def set_group_offsets(self, offsets: Iterable[int]) -> None:
        wanted = [TopicPartition(self.name, *each) for each in enumerate(offsets)]
        request = ConsumerGroupTopicPartitions(self.name, wanted)
        self.broker.admin.alter_consumer_group_offsets([request])[self.name].result()
        assert self.group_offsets() == [each.offset for each in wanted]

    def wait_until_read(self, count: int) -> None:
        wait_for(f"the group to reach {count}", lambda: sum(self.group_offsets()) == count)
