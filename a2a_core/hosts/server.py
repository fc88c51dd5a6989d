"""A threaded server on `wsgiref`, for development and small deployments."""

from __future__ import annotations

import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from io import BufferedReader, RawIOBase
from socketserver import TCPServer, ThreadingMixIn
from typing import Any, Protocol
from wsgiref.simple_server import ServerHandler, WSGIRequestHandler, WSGIServer

from ..errors import HTTPError, Unavailable
from ..jsonrpc import failure
from ..model.limits import Limits

READ_SECONDS = 30.0  # for a whole request to arrive, and for a caller to take each write
LINGER_SECONDS = 2.0


class Servable(Protocol):
    name: str
    path: str
    limits: Limits
    wsgi: Any

    def start(self) -> None: ...

    def close(self) -> None: ...


class _Deadline(RawIOBase):
    """A socket's input with one time limit for all reads, so that a trickle cannot hold a thread."""

    def __init__(self, connection: socket.socket, seconds: float) -> None:
        self._connection, self._seconds, self._end = connection, seconds, time.monotonic() + seconds

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if (left := self._end - time.monotonic()) <= 0:
            raise TimeoutError
        self._connection.settimeout(left)
        try:
            return self._connection.recv_into(buffer)
        finally:
            self._connection.settimeout(self._seconds)


class _Reply(ServerHandler):
    os_environ: dict[str, str] = {}  # wsgiref would pass the process's HTTP_PROXY on as a request header

    def handle_error(self) -> None:
        if not isinstance(sys.exception(), OSError):  # that is a caller who stopped reading
            super().handle_error()


class _Handler(WSGIRequestHandler):
    server: Server
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.rfile.close()
        self.rfile = BufferedReader(_Deadline(self.connection, self.server.read_seconds))
        self.requestline = self.request_version = self.command = ""
        with suppress(OSError):
            self.raw_requestline = self.rfile.readline(65537)
            if len(self.raw_requestline) > 65536:
                self.send_error(414)
            elif self.parse_request():
                environ = self.get_environ()
                environ["CONTENT_TYPE"] = self.headers.get("content-type", "")  # wsgiref makes up text/plain
                if cookies := self.headers.get_all("cookie"):  # wsgiref joins them with commas
                    environ["HTTP_COOKIE"] = "; ".join(cookies)
                self._invite_body()
                reply = _Reply(self.rfile, self.wfile, sys.stderr, environ, multithread=True)  # type: ignore[arg-type]
                reply.request_handler = self  # type: ignore[attr-defined]
                reply.run(self.server.agent.wsgi)
            # Closing on unread input resets the connection, and the caller may never see the refusal.
            self.connection.shutdown(socket.SHUT_WR)
            rest = _Deadline(self.connection, LINGER_SECONDS)
            while rest.read(1 << 16):
                pass

    def _invite_body(self) -> None:
        length = self.headers.get("content-length", "")
        too_large = length.isdecimal() and int(length[:20]) > self.server.agent.limits.body
        if not too_large and self.headers.get("expect", "").lower() == "100-continue":
            self.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        self.wfile.write(refusal(HTTPError(code, f"Invalid request: {message or self.responses[code][0]}")))

    def log_message(self, format: str, *args: Any) -> None:
        """No access log: the query may hold a key."""


class Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, agent: Servable, host: str, port: int, connections: int = 2000) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.agent, self.read_seconds = agent, READ_SECONDS
        self._places = threading.BoundedSemaphore(connections)
        self._open: set[object] = set()
        super().__init__((host, port), _Handler)

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer would look its own name up in the DNS
        self.server_name, self.server_port = self.socket.getsockname()[:2]
        self.setup_environ()

    def process_request(self, request: Any, client_address: Any) -> None:
        if self._places.acquire(blocking=False):
            self._open.add(request)
            super().process_request(request, client_address)
            return
        with suppress(OSError):
            request.sendall(refusal(Unavailable("The server has too many open connections")))
        self.shutdown_request(request)

    def shutdown_request(self, request: Any) -> None:
        super().shutdown_request(request)
        if request in self._open:
            self._open.remove(request)
            self._places.release()

    def stop(self) -> None:
        """Close the agent with grace, and let the last replies out."""
        self.agent.close()
        self.shutdown()
        self.server_close()
        deadline = time.monotonic() + LINGER_SECONDS
        while self._open and time.monotonic() < deadline:
            time.sleep(0.01)


def refusal(error: HTTPError | Unavailable) -> bytes:
    """A whole HTTP reply, for a request that never reaches the agent."""
    body = failure(None, error, flat=True)  # the dialect is not known yet
    retry = "retry-after: 1\r\n" if isinstance(error, Unavailable) else ""
    head = f"HTTP/1.1 {error.status} {HTTPStatus(error.status).phrase}\r\ncontent-type: application/json\r\n{retry}"
    return f"{head}content-length: {len(body)}\r\nconnection: close\r\n\r\n{body}".encode()


def serve(agent: Servable, host: str, port: int, ready: Callable[[int], object]) -> None:
    """Serve until Ctrl-C or SIGTERM. `ready` gets the port. Raises OSError if it cannot listen there."""
    server = Server(agent, host, port)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    agent.start()
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    ready(server.server_port)
    while not stop.wait(0.2):  # on Windows, only a timed wait lets Ctrl-C in
        pass
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once
    server.stop()
