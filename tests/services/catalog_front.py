"""What Iceberg's Java REST server lacks, on 127.0.0.1: TLS, authentication, faults and vending.

Every secret that is made here starts with `hush`.
"""

import http.client
import json
import re
import time
from collections import Counter, deque
from contextlib import closing
from itertools import count
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from s3 import KEY_ID, SECRET
from s3_gate import refusal
from tls_front import Authority, Front, Handler

# As S3 Tables has it. A signature encodes it once more.
PREFIX = "arn%3Aaws%3As3tables%3Abucket%2Flake"
WAREHOUSE = "arn:aws:s3tables:bucket/lake"
CLIENT = {"client_id": "logweir", "client_secret": "hush &=+é"}
REGION = "eu-west-1"

Answer = tuple[int, bytes]


def error(status: int, kind: str, message: str) -> Answer:
    body = {"error": {"code": status, "type": kind, "message": message}}
    return status, json.dumps(body).encode()


class Relay(Handler):
    def read_body(self) -> bytes:
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def forward(
        self, path: str, body: bytes, headers: dict[str, str]
    ) -> tuple[http.client.HTTPResponse, bytes]:
        with closing(http.client.HTTPConnection("127.0.0.1", self.server.target)) as server:
            server.request(self.command, path, body, headers)
            answer = server.getresponse()
            return answer, answer.read()


class StorageHandler(Relay):
    server: "StorageFront"

    def relay(self) -> None:
        body, url = self.read_body(), urlsplit(self.path)
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        subject = f"s3:/{url.path.rstrip('/')}/{query.get('prefix', '')}"
        if code := self.complaint(subject, query, body):
            self.server.refusals[code] += 1
            self.answer(403, refusal(403, code)[1].encode())
            return
        if self.server.failing and re.match(self.server.failing, f"{self.command} {self.path}"):
            self.server.failures += 1
            self.answer(503, refusal(503, "SlowDown")[1].encode())
            return
        own = {name: value for name, value in query.items() if not name.startswith("X-Amz-")}
        path = url.path + "?" * bool(own) + urlencode(own)
        headers = {k: v for k, v in self.headers.items() if k.lower().startswith("x-amz-checksum")}
        request = AWSRequest(
            self.command, f"http://127.0.0.1:{self.server.target}{url.path}", headers, body, own
        )
        S3SigV4Auth(Credentials(KEY_ID, SECRET), "s3", "us-east-1").add_auth(request)
        answer, content = self.forward(path, body, dict(request.headers))
        self.send_response_only(answer.status)
        for name, value in answer.getheaders():
            if name.lower() != "transfer-encoding":
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def complaint(self, path: str, query: dict[str, str], body: bytes) -> str | None:
        key = re.search(r"vended\d+", self.headers.get("Authorization", self.path))
        if not key:
            return "InvalidAccessKeyId"
        keys, folder, expiry = self.server.keys[key[0]]
        self.server.used.add(key[0])
        is_presigned = query.get("X-Amz-Security-Token") == keys.token
        if not is_presigned and self.check_signature(S3SigV4Auth(keys, "s3", REGION), body):
            return "SignatureDoesNotMatch"
        if time.time() > expiry:
            return "ExpiredToken"
        return None if path.startswith(f"{folder}/") else "AccessDenied"

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = relay


class StorageFront(Front):
    """Lets keys that it has vended reach one folder of the S3 server, until they expire."""

    request_queue_size = 64

    def __init__(self, target: int, authority: Authority) -> None:
        super().__init__(target, authority)
        self.RequestHandlerClass = StorageHandler
        self.lifetime = 60.0
        self.keys: dict[str, tuple[Credentials, str, float]] = {}
        self.used: set[str] = set()
        self.refusals: Counter[str] = Counter()
        self.failing: str | None = None
        """A pattern for `METHOD PATH` of the requests that get a 503."""
        self.failures = 0
        self._serials = count()

    def vend(self, folder: str) -> dict[str, Any]:
        name, expiry = f"vended{next(self._serials)}", time.time() + self.lifetime
        keys = Credentials(name, f"hush-key-{name}", f"hush-session-{name}")
        self.keys[name] = keys, folder, expiry
        config = {
            "s3.access-key-id": name,
            "s3.secret-access-key": keys.secret_key,
            "s3.session-token": keys.token,
            "s3.session-token-expires-at-ms": str(int(expiry * 1000)),
        }
        return {
            "config": {"s3.endpoint": self.endpoint, "client.region": REGION},
            "storage-credentials": [{"prefix": folder, "config": config}],
        }


class CatalogHandler(Relay):
    server: "CatalogFront"

    def relay(self) -> None:
        body = self.read_body()
        if answer := self.server.outage or self.authenticate(body) or self.route(body):
            self.server.statuses[answer[0]] += 1
            self.answer(*answer)

    def authenticate(self, body: bytes) -> Answer | None:
        front, given = self.server, self.headers.get("Authorization", "")
        if self.path == "/v1/oauth/tokens":
            wanted = CLIENT | {"grant_type": "client_credentials", "scope": "catalog"}
            if dict(parse_qsl(body.decode())) != wanted:
                return 401, b'{"error": "invalid_client"}'
            token = f"hush-oauth-{len(front.tokens)}"
            front.tokens[f"Bearer {token}"] = time.time() + front.token_lifetime
            return 200, json.dumps(
                {"access_token": token, "expires_in": front.token_lifetime}
            ).encode()
        if front.signer:
            complaint = self.check_signature(front.signer, body)
            return (403, json.dumps({"message": complaint}).encode()) if complaint else None
        if given != front.authorization and time.time() > front.tokens.get(given, 0):
            return error(401, "NotAuthorizedException", f"Refused: {given}")
        return None

    def route(self, body: bytes) -> Answer | None:
        """None loses the reply."""
        url = urlsplit(self.path)
        if url.path == "/v1/config":
            if dict(parse_qsl(url.query)) != {"warehouse": WAREHOUSE}:
                return error(404, "NoSuchWarehouseException", "Which warehouse?")
            _, content = self.forward(url.path, body, {})
            config = json.loads(content)
            config["overrides"]["prefix"] = PREFIX
            return 200, json.dumps(config).encode()
        assert self.path.startswith(f"/v1/{PREFIX}/"), self.path
        path, headers = self.path.replace(f"/{PREFIX}", ""), {"Content-Type": "application/json"}
        faults = self.server.faults
        fault = faults.popleft() if faults and b'"add-snapshot"' in body else None
        if fault == "lost request":
            return None
        if fault == "repeated":
            self.forward(path, body, headers)
        answer, content = self.forward(path, body, headers)
        if fault == "lost reply":
            return None
        if fault == "gateway timeout":
            return 504, b"<html><title>Gateway Timeout</title></html>"
        wish = self.headers["X-Iceberg-Access-Delegation"]
        if self.server.storage and wish == "vended-credentials" and b'"metadata"' in content:
            reply = json.loads(content)
            reply |= self.server.storage.vend(reply["metadata"]["location"])
            content = json.dumps(reply).encode()
        return answer.status, content

    do_GET = do_POST = relay


class CatalogFront(Front):
    def __init__(self, target: int, authority: Authority) -> None:
        super().__init__(target, authority)
        self.RequestHandlerClass = CatalogHandler
        self.authorization = "Bearer hush-fixed"
        self.token_lifetime = 60
        self.tokens: dict[str, float] = {}
        """When each of the OAuth2 tokens expires."""
        self.storage: StorageFront | None = None
        self.outage: Answer | None = None
        """The answer to every request."""
        self.faults: deque[str] = deque()
        """What happens to the next commits."""
        self.statuses: Counter[int] = Counter()
