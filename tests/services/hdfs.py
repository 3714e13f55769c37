"""A real HDFS on 127.0.0.1, with a JVM for each daemon so that each can fail alone.

Whatever bears on durability, or on noticing a dead DataNode, keeps Hadoop's default.
`python tests/services/hdfs.py DIR` runs a small cluster until it is interrupted.
"""

import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from xml.sax.saxutils import escape

if __name__ == "__main__":
    sys.path.append(str(Path(__file__).resolve().parents[1]))

from daemon import Daemon
from kdc import REALM, Kdc
from tools import free_port, libraries, wait_for

JVM = Path(__file__).resolve().parent / "jvm"
NAME_SERVICE = "lake"
NAME_NODE = "org.apache.hadoop.hdfs.server.namenode.NameNode"
DATA_NODE = "org.apache.hadoop.hdfs.server.datanode.DataNode"
# The user who may act for others.
GATEWAY = "gateway"
CHEAP_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx512m"]
QUICK_SERVERS = {
    "dfs.heartbeat.interval": "1s",
    "dfs.namenode.safemode.extension": "0",
    "dfs.namenode.fs-limits.min-block-size": "1024",
    "dfs.ha.tail-edits.period": "1s",
    # These checks look at the machine's load and free space, which are not under test.
    "dfs.namenode.redundancy.considerLoad": "false",
    "dfs.namenode.resource.du.reserved": "0",
}
IMPATIENT_CLIENT = {
    "ipc.client.connect.max.retries": "0",
    "dfs.client.retry.window.base": "50",
    "dfs.client.socket-timeout": "5000",
    "dfs.client.failover.sleep.base.millis": "50",
    "dfs.client.failover.max.attempts": "4",
}


class HadoopError(Exception):
    pass


@dataclass(frozen=True)
class File:
    name: str
    size: int
    owner: str
    replication: int
    block_size: int
    replicas: list[int]
    """How many sound replicas the NameNode knows of, for each block."""
    is_open: bool
    is_erasure_coded: bool

    @property
    def is_hidden(self) -> bool:
        return any(part.startswith((".", "_")) for part in self.name.split("/"))


def write_site(path: Path, properties: Mapping[str, str]) -> None:
    rows = "".join(
        f"  <property><name>{name}</name><value>{escape(value)}</value></property>\n"
        for name, value in properties.items()
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"<configuration>\n{rows}</configuration>\n")


def call(port: int, *command: str) -> Any:
    """Has the `HdfsClient` on `port` run a command."""
    with socket.create_connection(("127.0.0.1", port), timeout=180) as connection:
        connection.sendall(json.dumps(command).encode() + b"\n")
        answer = json.load(connection.makefile("rb"))
    if "error" in answer:
        raise HadoopError(answer["error"])
    return answer["result"]


class Cluster:
    """Starts on entering a `with`. Two NameNodes make it a name service."""

    def __init__(
        self,
        home: Path,
        name_nodes: int = 1,
        data_nodes: int = 1,
        kdc: Kdc | None = None,
        site: Mapping[str, str] | None = None,
    ) -> None:
        self.home = home
        self.conf_dir = home / "conf"
        self.kdc = kdc
        self._jars = libraries(JVM / "hdfs.xml")
        ports = [free_port() for _ in range(name_nodes)]
        self.url = f"hdfs://{NAME_SERVICE}" if name_nodes > 1 else f"hdfs://127.0.0.1:{ports[0]}"
        self._core = {"fs.defaultFS": self.url, "hadoop.tmp.dir": str(home / "tmp")}
        self._core |= {f"hadoop.proxyuser.{GATEWAY}.{key}": "*" for key in ("hosts", "users")}
        self._site = QUICK_SERVERS | {"dfs.replication": str(min(data_nodes, 3))}
        self._site |= site or {}
        if name_nodes > 1:
            self._add_name_service(ports)
        login = self._add_kerberos(kdc) if kdc else []
        write_site(self.conf_dir / "core-site.xml", self._core)
        write_site(self.conf_dir / "hdfs-site.xml", self._site)

        self.name_nodes = [self._name_node(n, port) for n, port in enumerate(ports)]
        self.data_nodes = [self._data_node(n) for n in range(data_nodes)]
        port = free_port()
        program = [str(JVM / "HdfsClient.java"), str(port), *login]
        self._client = self._daemon("client", port, IMPATIENT_CLIENT, *program)

    def __enter__(self) -> Self:
        try:
            self._client.start()
            command = self._java("nn0", NAME_NODE, "-format", "-nonInteractive")
            with (self.home / "format.log").open("wb") as log:
                subprocess.run(command, env=self._env(), check=True, stdout=log, stderr=log)
            for n in range(1, len(self.name_nodes)):
                shutil.copytree(self.home / "nn0/name", self.home / f"nn{n}/name")
            self.heal()
            self.run("fs", "-chmod", "777", "/")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for daemon in [self._client, *self.data_nodes, *self.name_nodes]:
            daemon.kill()

    def heal(self) -> None:
        """Starts or thaws every daemon, and waits until files can be written and read."""
        returning = [node for node in self.data_nodes if not node.is_running]
        seen = [self._block_reports(node) for node in returning]
        daemons = [*self.name_nodes, *self.data_nodes, self._client]
        for daemon in daemons:
            daemon.start()
        for daemon in daemons:
            daemon.wait_until_listening()

        def is_ready() -> bool:
            try:
                if len(self.name_nodes) > 1 and self.active() is None:
                    self.run("haadmin", "-transitionToActive", "nn0")
                report = self.run("dfsadmin", "-report", "-live")
            except HadoopError:
                return False
            return (
                f"Live datanodes ({len(self.data_nodes)})" in report
                and "Safe mode is ON" not in report
                and all(self._block_reports(node) > n for node, n in zip(returning, seen))
            )

        wait_for(f"the cluster in {self.home}", is_ready)

    def active(self) -> int | None:
        """The number of the active NameNode."""
        for n, node in enumerate(self.name_nodes):
            if node.is_running and "active" in self.run("haadmin", "-getServiceState", f"nn{n}"):
                return n
        return None

    def client_env(self) -> dict[str, str]:
        """An environment in which logweir finds this cluster, and no other."""
        env = self._env() | {"HADOOP_CONF_DIR": str(self.conf_dir)}
        return env | ({"KRB5_CONFIG": str(self.kdc.config)} if self.kdc else {})

    def run(self, tool: str, *arguments: str) -> str:
        """Runs `fs`, `dfsadmin`, `haadmin` or `ec` as the superuser, and returns its output."""
        return str(call(self._client.port, tool, *arguments))

    def files(self, folder: str) -> list[File]:
        """Everything under `folder`, hidden or not, apart from tables' schema records."""
        files = [File(**file) for file in call(self._client.port, "list", folder)]
        return [file for file in files if ".logweir-schema/" not in file.name]

    def fetch(self, folder: str, to: Path) -> None:
        """Copies the files that a query would read."""
        call(self._client.port, "fetch-visible", folder, str(to))

    def recover_lease(self, file: str) -> bool:
        """Begins to take an open file from its writer, and says whether it is closed yet."""
        return bool(call(self._client.port, "recover-lease", file))

    def calls(self, name: str, folder: str) -> int:
        """How often the NameNodes were asked to `create` or `delete`, say, in `folder`."""
        return sum(n.log.read_text().count(f"cmd={name}\tsrc={folder}/") for n in self.name_nodes)

    def fetch_command(self) -> str:
        """A command that copies all files, hidden or not, from one argument to the other."""
        return shlex.join([sys.executable, __file__, "--call", str(self._client.port), "fetch"])

    def storage(self, data_node: int) -> Path:
        return self.home / f"dn{data_node}/disk"

    @staticmethod
    def _block_reports(node: Daemon) -> int:
        return (
            node.log.read_text().count("Successfully sent block report") if node.log.exists() else 0
        )

    def _add_name_service(self, ports: list[int]) -> None:
        provider = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
        # The spaces and the variable are as sites write them, and Hadoop's own daemons read the same.
        self._site |= {
            "dfs.nameservices": NAME_SERVICE,
            "master": "127.0.0.1",
            f"dfs.ha.namenodes.{NAME_SERVICE}": ", ".join(f"nn{n}" for n in range(len(ports))),
            f"dfs.client.failover.proxy.provider.{NAME_SERVICE}": provider,
            "dfs.namenode.shared.edits.dir": (self.home / "edits").as_uri(),
        }
        for n, port in enumerate(ports):
            self._site |= {
                f"dfs.namenode.rpc-address.{NAME_SERVICE}.nn{n}": f"${{master}}:{port}",
                f"dfs.namenode.http-address.{NAME_SERVICE}.nn{n}": f"127.0.0.1:{free_port()}",
            }

    def _add_kerberos(self, kdc: Kdc) -> list[str]:
        principal, keytab = f"hdfs/localhost@{REALM}", str(kdc.add("hdfs/localhost"))
        self._core |= {"hadoop.security.authentication": "kerberos"}
        self._core |= {"hadoop.rpc.protection": "privacy"}
        self._site |= {
            "dfs.block.access.token.enable": "true",
            "dfs.data.transfer.protection": "privacy",
            "dfs.encrypt.data.transfer.cipher.suites": "AES/CTR/NoPadding",
            # Spares the web pages a certificate. No test reads them.
            "ignore.secure.ports.for.testing": "true",
        }
        for role in ("namenode", "datanode"):
            self._site[f"dfs.{role}.kerberos.principal"] = principal
            self._site[f"dfs.{role}.keytab.file"] = keytab
        return [principal, keytab]

    def _name_node(self, n: int, port: int) -> Daemon:
        own = {
            "dfs.namenode.name.dir": (self.home / f"nn{n}/name").as_uri(),
            "dfs.namenode.http-address": f"127.0.0.1:{free_port()}",
        }
        if "dfs.nameservices" in self._site:
            own["dfs.ha.namenode.id"] = f"nn{n}"
        return self._daemon(f"nn{n}", port, own, NAME_NODE)

    def _data_node(self, n: int) -> Daemon:
        port = free_port()
        own = {
            "dfs.datanode.data.dir": (self.storage(n) / "data").as_uri(),
            "dfs.datanode.hostname": "localhost",
            "dfs.datanode.address": f"127.0.0.1:{port}",
            "dfs.datanode.ipc.address": f"127.0.0.1:{free_port()}",
            "dfs.datanode.http.address": f"127.0.0.1:{free_port()}",
        }
        return self._daemon(f"dn{n}", port, own, DATA_NODE)

    def _daemon(self, name: str, port: int, own: Mapping[str, str], *program: str) -> Daemon:
        conf = self.home / name / "conf"
        write_site(conf / "core-site.xml", self._core | dict(own))
        write_site(conf / "hdfs-site.xml", self._site | dict(own))
        shutil.copy(JVM / "log4j.properties", conf)
        # The daemons insist on these, and Maven's jars lack them.
        for pages in ("hdfs", "datanode", "static"):
            (conf / "webapps" / pages).mkdir(parents=True)
        return Daemon(self._java(name, *program), port, self.home / f"{name}.log", self._env())

    def _java(self, name: str, *program: str) -> list[str]:
        command = ["java", *CHEAP_JVM, "-cp", f"{self._jars}/*:{self.home / name}/conf"]
        command += [f"-Djava.io.tmpdir={self.home / name}", "-Djava.net.preferIPv4Stack=true"]
        if self.kdc:
            command.append(f"-Djava.security.krb5.conf={self.kdc.config}")
        return [*command, *program]

    @staticmethod
    def _env() -> dict[str, str]:
        env = {name: value for name, value in os.environ.items() if not name.startswith("HADOOP_")}
        return env | {"LC_ALL": "C.UTF-8"}


def main(arguments: list[str]) -> None:
    match arguments:
        case ["--call", port, *command]:
            print(call(int(port), *command) or "", end="")
        case [home]:
            signal.signal(signal.SIGTERM, lambda *_: sys.exit())
            with Cluster(Path(home).resolve()) as cluster:
                shell = cluster.fetch_command().removesuffix("fetch") + "fs -ls -R /"
                print(f"URL: {cluster.url}\nHADOOP_CONF_DIR: {cluster.conf_dir}")
                print(f"Shell: {shell}\nFetch: {cluster.fetch_command()}", flush=True)
                signal.pause()
        case _:
            sys.exit("usage: hdfs.py DIR")


if __name__ == "__main__":
    main(sys.argv[1:])
