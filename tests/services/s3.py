"""A real S3 server, SeaweedFS, with boto3 as its reader. As a script, it is the harness's --fetch."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from daemon import Daemon
from tools import INSTALLED, free_port, wait_for

WEED = INSTALLED / "seaweedfs/bin/weed"
BUCKET = "lake"
KEY_ID = "key-id-for-tests"
SECRET = "secret-for-tests"


class Reader:
    def __init__(self, endpoint: str) -> None:
        session = boto3.Session(KEY_ID, SECRET, region_name="us-east-1")
        # SeaweedFS has no sessions, even for a bucket that is named like a directory bucket.
        s3 = {"disable_s3_express_session_auth": True}
        config = Config(proxies={}, retries={"total_max_attempts": 1}, read_timeout=20, s3=s3)
        self.client = session.client("s3", endpoint_url=endpoint, config=config)

    def _list(self, call: str, field: str, folder: str) -> list[dict[str, Any]]:
        pages = self.client.get_paginator(call).paginate(Bucket=BUCKET, Prefix=f"{folder}/")
        return [entry for page in pages for entry in page.get(field, [])]

    def objects(self, folder: str) -> list[str]:
        """Tables' schema records are left out, unless `folder` is theirs."""
        keys = [entry["Key"] for entry in self._list("list_objects_v2", "Contents", folder)]
        return [key for key in keys if "/.logweir-schema/" not in key.removeprefix(folder)]

    def uploads(self, folder: str) -> list[tuple[str, str]]:
        """The key and the id of each unfinished upload."""
        found = self._list("list_multipart_uploads", "Uploads", folder)
        return [(upload["Key"], upload["UploadId"]) for upload in found]

    def read(self, key: str) -> bytes:
        return bytes(self.client.get_object(Bucket=BUCKET, Key=key)["Body"].read())

    def fetch(self, folder: str, target: Path) -> None:
        """Copies a folder. An unfinished upload becomes a hidden file."""

        def save(key: str, content: bytes) -> None:
            path = target / key.removeprefix(f"{folder}/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

        for key, _ in self.uploads(folder):
            parent, name = key.rsplit("/", 1)
            save(f"{parent}/.{name}.tmp", b"")
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda key: save(key, self.read(key)), self.objects(folder)))


class Server(Reader):
    """The `gateway` is the process that speaks S3, and another one keeps the data."""

    def __init__(self, home: Path) -> None:
        self.port, self.tls_port = free_port(), free_port()
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.certificate = home / "certificate.pem"
        self._home = home
        super().__init__(self.endpoint)

        ports = {
            f"{part}.port{kind}": free_port()
            for part in ("master", "volume", "filer")
            for kind in ("", ".grpc")
        }
        storage: dict[str, object] = {
            "dir": home,
            "ip": "127.0.0.1",
            "filer": "true",
            "filer.localSocket": home / "filer.sock",
            "master.telemetry": "false",
            "master.raftHashicorp": "true",
            "master.electionTimeout": "1s",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 32,
            "volume.minFreeSpace": "100MiB",
        }
        self._storage = self._daemon("server", ports["filer.port"], storage | ports)

        credentials = [{"accessKey": KEY_ID, "secretKey": SECRET}]
        identity = {"name": "tests", "credentials": credentials, "actions": ["Admin"]}
        (home / "identities.json").write_text(json.dumps({"identities": [identity]}))
        request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=tests -keyout key.pem"
        request += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        command = ["openssl", *request.split(), "-out", str(self.certificate)]
        subprocess.run(command, cwd=home, check=True, capture_output=True)
        gateway: dict[str, object] = {
            "filer": f"127.0.0.1:{ports['filer.port']}.{ports['filer.port.grpc']}",
            "ip.bind": "127.0.0.1",
            "port": self.port,
            "port.grpc": free_port(),
            "port.https": self.tls_port,
            "port.iceberg": 0,
            "localSocket": home / "s3.sock",
            "config": home / "identities.json",
            "cert.file": self.certificate,
            "key.file": home / "key.pem",
        }
        self.gateway = self._daemon("s3", self.port, gateway)
        self._grpc_ports = [port for name, port in (ports | gateway).items() if "grpc" in name]

    def _daemon(self, role: str, port: int, flags: dict[str, object]) -> Daemon:
        command = [str(WEED), "-logtostderr", role]
        command += [f"-{name}={value}" for name, value in flags.items()]
        # A new master waits 15 seconds before it makes a second volume.
        env = {"HOME": str(self._home), "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        return Daemon(command, port, self._home / f"{role}.log", env)

    def __enter__(self) -> Self:
        try:
            self._storage.start()
            self._storage.wait_until_listening()
            # A write that comes sooner hangs.
            wait_for("a volume", lambda: "added volume server" in self._storage.log.read_text())
            self.heal()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.gateway.kill()
        self._storage.kill()
        for port in self._grpc_ports:
            for socket in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                socket.unlink()

    def heal(self) -> None:
        def takes_files() -> bool:
            try:
                if not self.client.list_buckets()["Buckets"]:
                    self.client.create_bucket(Bucket=BUCKET)
                self.client.put_object(Bucket=BUCKET, Key="ready", Body=bytes(4096))
            except (BotoCoreError, ClientError):
                return False
            return True

        self.gateway.start()
        self.gateway.wait_until_listening()
        wait_for("S3 to take files", takes_files)

    def client_env(self, **changes: object) -> dict[str, str]:
        """An environment that leads only here, even if keys are missing. None unsets a name."""
        env: dict[str, object] = {
            "PATH": os.environ["PATH"],
            "HOME": self._home,
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_METADATA_ENDPOINT": self.endpoint,
        }
        return {name: str(value) for name, value in (env | changes).items() if value is not None}

    def fetch_command(self) -> str:
        return f"env PYTHONPATH={INSTALLED.parent} {sys.executable} {__file__} {self.endpoint}"


if __name__ == "__main__":
    endpoint, url, target = sys.argv[1:]
    Reader(endpoint).fetch(url.split("/", 3)[3].rstrip("/"), Path(target))
