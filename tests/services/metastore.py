"""Real Hive Metastores on Derby, and a Spark that reads through them."""

import json
import os
import shutil
import socket
import struct
import subprocess
import sys
from pathlib import Path
from typing import Any

import pyspark
from daemon import Daemon
from hdfs import CHEAP_JVM, JVM, write_site
from kdc import REALM, Kdc
from tools import free_port, libraries

SPARK_JARS = Path(pyspark.__file__).parent / "jars"
TASK = "org.apache.hadoop.hive.metastore.events.EventCleanerTask"
# The defaults need the rest of Hive. Only Hive 4 knows the first of these.
STANDALONE = {
    "metastore.thrift.bind.host": "127.0.0.1",
    "metastore.expression.proxy": "org.apache.hadoop.hive.metastore.DefaultPartitionExpressionProxy",
    "metastore.task.threads.always": TASK,
    "metastore.task.threads.remote": TASK,
}


class Metastore:
    """With a `protection`, which is a value of `hadoop.rpc.protection`, it wants Kerberos."""

    def __init__(self, home: Path, kdc: Kdc, version: int, protection: str | None) -> None:
        self.port = free_port()
        self.uri = f"thrift://localhost:{self.port}"
        self.version = version
        self.client_settings = {"hive.metastore.uris": self.uri}
        self.principal = None
        core = {}
        site = {
            "javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
            "datanucleus.schema.autoCreateAll": "true",
            "datanucleus.connectionPoolingType": "HikariCP",
            "hive.async.log.enabled": "false",
            "hive.metastore.schema.verification": "false",
            "hive.metastore.server.min.threads": "2",
            "hive.metastore.warehouse.dir": (home / "warehouse").as_uri(),
            "hive.metastore.partition.name.whitelist.pattern": "(?s)(?!refused$).*",
        }
        if protection:
            core = {"hadoop.security.authentication": "kerberos"}
            core |= {"hadoop.rpc.protection": protection}
            # Each server's principal is its own, since adding one again would change its key.
            name = f"hive{self.port}/localhost"
            self.principal = f"hive{self.port}/_HOST@{REALM}"
            secure = {"hive.metastore.sasl.enabled": "true"}
            secure |= {"hive.metastore.kerberos.principal": f"{name}@{REALM}"}
            site |= secure | {"hive.metastore.kerberos.keytab.file": str(kdc.add(name))}
            self.client_settings |= secure | {"hadoop.rpc.protection": protection}
        jars = SPARK_JARS
        if version > 2:
            jars = libraries(JVM / f"long/hive{version}.xml")
            site |= STANDALONE
        if version < 4:
            sources = [JVM / "HiveAuthUtils.java", JVM / "long/SecurityUtils.java"][: version - 1]
            compile = ["javac", "-proc:none", "-cp", f"{jars}/*", "-d", f"{home}/conf"]
            subprocess.run([*compile, *sources], check=True)
        write_site(home / "conf/core-site.xml", core)
        write_site(home / "conf/hive-site.xml", site)
        shutil.copy(JVM / "log4j.properties", home / "conf")
        command = ["java", *CHEAP_JVM, "-cp", f"{home}/conf:{jars}/*", f"-Djava.io.tmpdir={home}"]
        command += [f"-Dderby.system.home={home}", f"-Djava.security.krb5.conf={kdc.config}"]
        command += ["-Djava.net.preferIPv4Stack=true", "--add-opens=java.base/java.net=ALL-UNNAMED"]
        command += ["org.apache.hadoop.hive.metastore.HiveMetaStore", "-p", str(self.port)]
        env = {"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8", "HIVE_CONF_DIR": f"{home}/conf"}
        self.daemon = Daemon(command, self.port, home / "metastore.log", env)

    def partition(self, database: str, table: str, name: str) -> bytes:
        """The answer to `get_partition_by_name`, undecoded. It needs a server without Kerberos."""

        def text(value: str) -> bytes:
            return struct.pack(">i", len(value)) + value.encode()

        fields = enumerate([database, table, name], 1)
        arguments = b"".join(struct.pack(">bh", 11, id) + text(value) for id, value in fields)
        call = b"\x80\1\0\1" + text("get_partition_by_name") + bytes(4) + arguments + b"\0"
        with socket.create_connection(("127.0.0.1", self.port), timeout=60) as connection:
            connection.sendall(call)
            connection.shutdown(socket.SHUT_WR)
            return connection.makefile("rb").read()


class Spark:
    """It has a process of its own, since a Kerberos login is for a whole JVM."""

    def __init__(self, home: Path, kdc: Kdc) -> None:
        home.mkdir()
        script = Path(__file__).with_name("metastore_spark.py")
        self._log = home / "spark.log"
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, script, kdc.config, f"spark@{REALM}", kdc.add("spark")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=home,
                text=True,
            )

    def run(self, metastore: Metastore, *statements: str) -> list[dict[str, Any]]:
        """Returns the rows of the last statement, without their nulls."""
        settings = metastore.client_settings
        if metastore.version == 4:
            jars = f"{libraries(JVM / 'long/hive4-client.xml')}/*"
            settings = settings | {"spark.sql.hive.metastore.version": "4.0.1"}
            settings |= {"spark.sql.hive.metastore.jars": jars}
        assert self._process.stdin and self._process.stdout
        print(json.dumps([settings, statements]), file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline() or "null")
        assert isinstance(answer, list), answer or self._log.read_text()[-4000:]
        return answer

    def stop(self) -> None:
        self._process.communicate(timeout=60)
