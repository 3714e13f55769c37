"""TLS and authentication on 127.0.0.1, before a server that has neither."""

import hashlib
import http.client
import json
import ssl
import subprocess
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest


class Authority:
    def __init__(self, home: Path, name: str) -> None:
        self._home = home / name
        self._home.mkdir()
        self.certificate, self._key = self._make(name)

    def issue(self, name: str) -> tuple[Path, Path]:
        """A certificate for 127.0.0.1, and its key."""
        extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        return self._make(name, "-CA", self.certificate, "-CAkey", self._key, *extensions.split())

    def _make(self, name: str, *more: str | Path) -> tuple[Path, Path]:
        certificate, key = self._home / f"{name}.pem", self._home / f"{name}.key"
        request = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}"
        files: list[str | Path] = ["-out", certificate, "-keyout", key]
        subprocess.run(
            ["openssl", *request.split(), *files, *more], check=True, capture_output=True
        )
        return certificate, key


class Handler(BaseHTTPRequestHandler):
    server: "Front"

    def relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.paths.add(self.path.split("?")[0])
        if self.server.signer and (complaint := self.check_signature(self.server.signer, body)):
            self.answer(403, json.dumps({"message": complaint}).encode())
        elif not self.server.signer and self.headers["Authorization"] != self.server.authorization:
            self.refuse(401, "unable to authenticate")
        elif self.server.forbidden and self.server.forbidden in self.path:
            self.refuse(403, "no permissions")
        else:
            self.server.encodings.add(self.headers.get("Content-Encoding"))
            with closing(http.client.HTTPConnection("127.0.0.1", self.server.target)) as server:
                server.request(self.command, self.path, body, dict(self.headers))
                answer = server.getresponse()
                self.answer(answer.status, answer.read())

    def check_signature(self, signer: SigV4Auth, body: bytes) -> str | None:
        """Signs the request again with botocore. The complaints are worded as AWS's are."""
        if not (authorization := self.headers["Authorization"]):
            return "User: anonymous is not authorized to perform: es:ESHttpPost"
        names = authorization.split("SignedHeaders=")[1].split(",")[0].split(";")
        headers = {name: self.headers[name] for name in names}
        request = AWSRequest(self.command, self.server.endpoint + self.path, headers, body)
        request.context["timestamp"] = headers["x-amz-date"]
        canonical = signer.canonical_request(request)
        signature = signer.signature(signer.string_to_sign(request, canonical), request)
        is_right = (
            authorization.startswith(f"AWS4-HMAC-SHA256 Credential={signer.scope(request)},")
            and authorization.endswith(f"Signature={signature}")
            and headers["x-amz-content-sha256"] == hashlib.sha256(body).hexdigest()
            and headers.get("x-amz-security-token") == signer.credentials.token
            # Serverless refuses a signature that covers it.
            and "content-length" not in names
        )
        wrong = "The request signature we calculated does not match the signature you provided."
        return (
            None if is_right else f"{wrong}\n\nThe Canonical String should have been\n{canonical}"
        )

    def refuse(self, status: int, reason: str) -> None:
        error = {"error": {"type": "security_exception", "reason": reason}, "status": status}
        self.answer(status, json.dumps(error).encode())

    def answer(self, status: int, content: bytes) -> None:
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_POST = relay


class Front(ThreadingHTTPServer):
    def __init__(self, target: int, authority: Authority) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.endpoint = f"https://127.0.0.1:{self.server_address[1]}"
        self.target = target
        self.authorization: str | None = None
        """The header that a request must have."""
        self.signer: SigV4Auth | None = None
        """If it is set, a request must have the signature that this gives instead."""
        self.paths: set[str] = set()
        self.forbidden: str | None = None
        """A path with this in it gets a 403."""
        self.encodings: set[str | None] = set()
        self.certify(authority)

    def certify(self, authority: Authority, clients: Authority | None = None) -> None:
        """Takes a new certificate, and demands one from `clients` if that is given."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*authority.issue("server"))
        if clients:
            context.load_verify_locations(clients.certificate)
            context.verify_mode = ssl.CERT_REQUIRED
        self._context = context

    def finish_request(self, client: Any, address: Any) -> None:
        with suppress(OSError), self._context.wrap_socket(client, server_side=True) as secured:
            super().finish_request(secured, address)

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
