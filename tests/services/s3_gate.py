"""An HTTP relay on 127.0.0.1 that gives the replies that a real S3 will not give on demand."""

import http.client
import re
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

Reply = tuple[int, str]

START = r"POST .*\?uploads"
PART = r"PUT .*partNumber="
COMPLETION = r"POST .*uploadId="
UPLOAD_LISTING = r"GET .*[?&]uploads"


def refusal(status: int, code: str, more: str = "", message: str = "No.") -> Reply:
    error = f"<Error><Code>{code}</Code><Message>{message}</Message>{more}</Error>"
    return status, f'<?xml version="1.0" encoding="UTF-8"?>\n{error}'


class Handler(BaseHTTPRequestHandler):
    server: "Gate"

    def relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        line = f"{self.command} {self.path}"
        sent = {name.lower(): value for name, value in self.headers.items()}
        self.server.seen.append((line, sent))
        rules = [rule for pattern, rule in self.server.rules.items() if re.match(pattern, line)]
        if reply := rules[0]() if rules else self.server.judge(line, sent):
            status, content = reply[0], reply[1].encode()
            headers = [("Content-Length", str(len(content)))]
        else:
            with closing(http.client.HTTPConnection("127.0.0.1", self.server.target)) as server:
                server.request(self.command, self.path, body, dict(self.headers))
                answer = server.getresponse()
                status, headers, content = answer.status, answer.getheaders(), answer.read()
        with suppress(ConnectionError):
            self.send_response_only(status)
            for name, value in headers:
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


class Gate(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, target: int) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.endpoint = f"http://127.0.0.1:{self.server_address[1]}"
        self.target = target
        self.rules: dict[str, Callable[[], Reply | None]] = {}
        """By a pattern for `METHOD PATH`. A rule that returns None lets the request pass."""
        self.judge: Callable[[str, dict[str, str]], Reply | None] = lambda _line, _headers: None
        """A rule for all other requests, which sees their headers too."""
        self.seen: list[tuple[str, dict[str, str]]] = []

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def headers_of(self, pattern: str) -> list[dict[str, str]]:
        return [headers for line, headers in self.seen if re.match(pattern, line)]
