"""A real Kafka broker, and one test's topic on it."""

import json
import os
import subprocess
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic
from daemon import Daemon
from tls_front import Authority
from tools import free_port, libraries, wait_for

QUICK_START = "-Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1"
USER, PASSWORD = "ada", "open-sesame"
LOGIN = "org.apache.kafka.common.security"


class Broker:
    """One KRaft node. It listens in plain text, with mutual TLS, and with SASL with and without."""

    def __init__(self, home: Path) -> None:
        self.authority = Authority(home, "authority")
        self.ports = {
            name: free_port() for name in ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
        }
        self.address = f"127.0.0.1:{self.ports['PLAINTEXT']}"
        self.client: dict[str, Any] = {"bootstrap.servers": self.address, "log_level": 0}
        file = home / "server.properties"
        file.write_text("".join(f"{key}={value}\n" for key, value in self._settings(home).items()))
        jars = libraries(Path(__file__).parent / "jvm/kafka.xml")
        quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
        java = ["java", *QUICK_START.split(), quiet, "-cp", f"{jars}/*"]
        storage = ["format", "--cluster-id", "bG9nd2Vpci10ZXN0cy0wMQ", "--config", str(file)]
        for bits in (256, 512):
            storage += ["--add-scram", f"SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]"]
        subprocess.run([*java, "kafka.tools.StorageTool", *storage], check=True)
        command = [*java, "kafka.Kafka", str(file)]
        self.daemon = Daemon(command, self.ports["PLAINTEXT"], home / "server.log", os.environ)

    def _settings(self, home: Path) -> dict[str, object]:
        certificate, key = self.authority.issue("broker")
        (home / "broker.pem").write_text(key.read_text() + certificate.read_text())
        listeners = ",".join(f"{name}://127.0.0.1:{port}" for name, port in self.ports.items())
        controller = f"127.0.0.1:{free_port()}"
        plain = f'{LOGIN}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
        scram = f"{LOGIN}.scram.ScramLoginModule required;"
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,"
            + ",".join(f"{name}:{name}" for name in self.ports),
            "log.dirs": home / "data",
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
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": home / "broker.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.authority.certificate,
            "listener.name.ssl.ssl.client.auth": "required",
            "listener.name.sasl_plaintext.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256",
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


class Topic:
    """A name that no other test uses. A group has it too."""

    def __init__(self, broker: Broker) -> None:
        self.broker = broker
        self.name = f"t{uuid.uuid4().hex[:8]}"
        self.partitions = 0
        self.sent = 0

    def create(self, partitions: int = 1, settings: dict[str, str] | None = None) -> Self:
        self.partitions = partitions
        new = NewTopic(self.name, partitions, config=settings or {})
        self.broker.admin.create_topics([new])[self.name].result()
        wait_for("the topic", self._is_known)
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
