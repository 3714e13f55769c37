"""Iceberg's Java REST server on 127.0.0.1, without authentication.

`python tests/services/iceberg_rest.py DIR` runs one until it is interrupted.
"""

import os
import signal
import sys
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

if __name__ == "__main__":
    sys.path.append(str(Path(__file__).resolve().parents[1]))

import requests
from daemon import Daemon
from hdfs import CHEAP_JVM, JVM
from s3 import KEY_ID, SECRET
from tools import free_port, libraries


class RestCatalog:
    """Starts on entering a `with`. Its `daemon` can be killed and started again.

    `warehouse` is a `file://` or `hdfs://` URL, or an `s3://` URL on the server at `s3_endpoint`.
    By default it is a folder in `home`.
    """

    def __init__(self, home: Path, warehouse: str = "", s3_endpoint: str = "") -> None:
        home.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.warehouse = warehouse or f"file://{home}/warehouse"
        properties = {
            "warehouse": self.warehouse,
            "uri": f"jdbc:sqlite:{home}/catalog.db",
            "jdbc.schema-version": "V1",
            # SQLite refuses a second writer instead of making it wait.
            "clients": "1",
            "io-impl": "org.apache.iceberg.hadoop.HadoopFileIO",
        }
        if self.warehouse.startswith("s3://"):
            assert s3_endpoint, "a warehouse on S3 needs the endpoint of the tests' server"
            properties |= {
                "io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
                "s3.endpoint": s3_endpoint,
                "s3.path-style-access": "true",
                "s3.access-key-id": KEY_ID,
                "s3.secret-access-key": SECRET,
                "client.region": "us-east-1",
            }
        file = home / "catalog.properties"
        file.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        command = ["java", *CHEAP_JVM, f"-Djava.io.tmpdir={home}"]
        command += ["-cp", f"{libraries(JVM / 'iceberg-rest.xml')}/*"]
        command += [str(JVM / "IcebergRest.java"), str(self.port), str(file)]
        env = {"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8", "AWS_EC2_METADATA_DISABLED": "true"}
        self.daemon = Daemon(command, self.port, home / "catalog.log", env)

    def __enter__(self) -> Self:
        try:
            self.heal()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.daemon.kill()

    def heal(self) -> None:
        self.daemon.start()
        self.daemon.wait_until_listening()

    def call(self, method: str, path: str, body: Any = None) -> Any:
        """Returns the answer to a request for `/v1/PATH`, which must succeed."""
        with requests.Session() as direct:
            direct.trust_env = False
            answer = direct.request(method, f"{self.url}/v1/{path}", json=body, timeout=60)
        assert answer.ok, answer.text
        return answer.json() if answer.content else None

    def load(self, table: str) -> Any:
        """The `metadata` and the `metadata-location` of `NAMESPACE.TABLE`."""
        *levels, name = (quote(part, safe="") for part in table.split("."))
        return self.call("GET", f"namespaces/{'%1F'.join(levels)}/tables/{name}")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with RestCatalog(Path(sys.argv[1]).resolve()) as catalog:
        print(f"URL: {catalog.url}\nWarehouse: {catalog.warehouse}", flush=True)
        signal.pause()
