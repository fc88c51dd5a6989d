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
from typing import Any
from wsgiref.simple_server import ServerHandler, WSGIRequestHandler, WSGIServer

from ..agent import Agent
from ..errors import HTTPError, Unavailable
from ..jsonrpc import failure

READ_SECONDS = 30.0  # for a whole request to arrive, and for a caller to take each write
LINGER_SECONDS = 2.0  # for unread input to be discarded, and for the last replies at shutdown
_MAX_REQUEST_LINE = 65536


class _TimedInput(RawIOBase):
    """A socket's input with one time limit for all reads, so a trickle cannot hold a thread."""

    def __init__(self, connection: socket.socket, seconds: float) -> None:
        self._connection = connection
        self._seconds = seconds
        self._end = time.monotonic() + seconds

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        left = self._end - time.monotonic()
        if left <= 0:
            raise TimeoutError
        self._connection.settimeout(left)
        try:
            return self._connection.recv_into(buffer)
        finally:
            self._connection.settimeout(self._seconds)


class _Reply(ServerHandler):
    # wsgiref would pass the process's HTTP_PROXY on as a request header.
    os_environ: dict[str, str] = {}

    def handle_error(self) -> None:
        if not isinstance(sys.exception(), OSError):  # that is a caller who stopped reading
            super().handle_error()


class _Handler(WSGIRequestHandler):
    server: Server
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.rfile.close()
        self.rfile = BufferedReader(_TimedInput(self.connection, self.server.read_seconds))
        self.requestline = self.request_version = self.command = ""
        with suppress(OSError):
            self.raw_requestline = self.rfile.readline(_MAX_REQUEST_LINE + 1)
            if len(self.raw_requestline) > _MAX_REQUEST_LINE:
                self.send_error(414)
            elif self.parse_request():
                self._run_app()
            self._discard_input()

    def _run_app(self) -> None:
        environ = self.get_environ()
        # wsgiref makes up a type where there is none, and joins cookies with commas.
        environ["CONTENT_TYPE"] = self.headers.get("content-type", "")
        if cookies := self.headers.get_all("cookie"):
            environ["HTTP_COOKIE"] = "; ".join(cookies)
        self._send_continue()
        reply: Any = _Reply(self.rfile, self.wfile, sys.stderr, environ)  # type: ignore[arg-type]
        reply.request_handler = self
        reply.run(self.server.agent.wsgi)

    def _discard_input(self) -> None:
        """Closing on unread input resets the connection, and the caller may miss the refusal."""
        self.connection.shutdown(socket.SHUT_WR)
        rest = _TimedInput(self.connection, LINGER_SECONDS)
        while rest.read(1 << 16):
            pass

    def _send_continue(self) -> None:
        length = self.headers.get("content-length", "")
        too_large = length.isdecimal() and int(length[:20]) > self.server.agent.limits.body
        if not too_large and self.headers.get("expect", "").lower() == "100-continue":
            self.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        problem = message or HTTPStatus(code).phrase
        self.wfile.write(_refusal(HTTPError(code, f"Invalid request: {problem}")))

    def log_message(self, format: str, *args: Any) -> None:
        """No access log: the query may hold a key."""


class Server(ThreadingMixIn, WSGIServer):
    """One thread for each connection, up to `connections`, and one request on each.

    The default is past what the agent's limits let callers hold, since those are shared fairly.
    """

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, agent: Agent, host: str, port: int, connections: int = 0) -> None:
        connections = connections or int(agent.limits.streams + agent.limits.running) + 1000
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.agent = agent
        self.read_seconds = READ_SECONDS
        self._slots = threading.BoundedSemaphore(connections)
        self._open: set[object] = set()
        super().__init__((host, port), _Handler)

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer would look its own name up in the DNS
        self.server_name, self.server_port = self.socket.getsockname()[:2]
        self.setup_environ()

    def process_request(self, request: Any, client_address: Any) -> None:
        if self._slots.acquire(blocking=False):
            self._open.add(request)
            super().process_request(request, client_address)
            return
        with suppress(OSError):
            request.sendall(_refusal(Unavailable("The server has too many open connections")))
        self.shutdown_request(request)

    def shutdown_request(self, request: Any) -> None:
        super().shutdown_request(request)
        if request in self._open:
            self._open.remove(request)
            self._slots.release()

    def stop(self) -> None:
        """Close the agent with grace, and let the last replies out."""
        self.agent.close()
        self.shutdown()
        self.server_close()
        deadline = time.monotonic() + LINGER_SECONDS
        while self._open and time.monotonic() < deadline:
            time.sleep(0.01)


def _refusal(error: HTTPError | Unavailable) -> bytes:
    """A whole HTTP reply, for a request that never reaches the agent."""
    body = failure(None, error, flat=True)  # the dialect is not known yet
    lines = [
        f"HTTP/1.1 {error.status} {HTTPStatus(error.status).phrase}",
        "content-type: application/json",
    ]
    if isinstance(error, Unavailable):
        lines.append("retry-after: 1")
    lines += [f"content-length: {len(body)}", "connection: close", "", body]
    return "\r\n".join(lines).encode()


def serve(agent: Agent, host: str, port: int, ready: Callable[[int], object]) -> None:
    """Serve `agent` at `host` and `port` until Ctrl-C or SIGTERM, and then close it with grace.

    Args:
        ready: Is called with the port once it listens.

    Raises:
        OSError: It cannot listen there.
        UnusableStore: As for `Agent.start`.
    """
    server = Server(agent, host, port)
    try:
        agent.start()
    except BaseException:
        server.server_close()
        raise
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    ready(server.server_port)
    while not stop.wait(0.2):  # on Windows, only a timed wait lets Ctrl-C in
        pass
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once
    server.stop()
