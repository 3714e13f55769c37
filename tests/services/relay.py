"""A TCP relay on 127.0.0.1 that loses the replies that a test names."""

import select
import socket
import socketserver
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Self


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target_port: int) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.port = self.server_address[1]
        self.doomed: bytes | None = None
        """The next request with these bytes is passed on, and its reply ends the connection."""
        self.before: tuple[bytes, Callable[[], object]] | None = None
        """The next request with these bytes waits until this function has run."""
        self._clients: list[socket.socket] = []
        self._target = ("127.0.0.1", target_port)

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def hang_up(self) -> None:
        """Ends every connection."""
        while self._clients:
            with suppress(OSError):
                self._clients.pop().shutdown(socket.SHUT_RDWR)

    def finish_request(
        self, client: socket.socket | tuple[bytes, socket.socket], _: object
    ) -> None:
        assert isinstance(client, socket.socket)
        self._clients.append(client)
        with suppress(ConnectionError), socket.create_connection(self._target) as server:
            is_doomed = False
            while True:
                [source, *_rest], _, _ = select.select([client, server], [], [])
                data = source.recv(1 << 16)
                if not data or (source is server and is_doomed):
                    return
                if source is client and self.before and self.before[0] in data:
                    action, self.before = self.before[1], None
                    action()
                if source is client and self.doomed and self.doomed in data:
                    is_doomed, self.doomed = True, None
                (server if source is client else client).sendall(data)
