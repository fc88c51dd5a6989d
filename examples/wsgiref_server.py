"""Serve the demo agent on wsgiref, as any WSGI host can with `agent.wsgi`."""

import argparse
import signal
import threading
from collections.abc import Callable
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import ServerHandler, WSGIRequestHandler, WSGIServer, make_server

from a2a_core import Agent, cli

# wsgiref would pass variables such as HTTP_PROXY on as a request's headers.
ServerHandler.os_environ = {}


class Server(ThreadingMixIn, WSGIServer):
    """Each stream holds a thread, so with only one a cancel could never get in."""

    request_queue_size = 1024


class Handler(WSGIRequestHandler):
    """One request."""

    timeout = 30  # for each read and write
    disable_nagle_algorithm = True  # or a stream's chunks would wait for each other

    def get_environ(self) -> dict[str, Any]:
        """wsgiref makes up a content type where there is none."""
        return super().get_environ() | {"CONTENT_TYPE": self.headers.get("content-type", "")}

    def log_message(self, format: str, *args: Any) -> None:
        """No access log: the query may hold a key."""


def serve(agent: Agent, host: str, port: int, ready: Callable[[int], object]) -> None:
    """Serve until Ctrl-C or SIGTERM, and then close the agent with grace."""
    # To leave this block waits for the last replies.
    with make_server(host, port, agent.wsgi, Server, Handler) as server:
        agent.start()
        stop = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        ready(server.server_port)
        while not stop.wait(0.2):  # on Windows, only a timed wait lets Ctrl-C in
            pass
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once
        agent.close()  # first, since that is what ends the streams
        server.shutdown()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    cli.add_arguments(parser)
    arguments = parser.parse_args()
    cli.run(serve, cli.demo_agent(**cli.agent_options(arguments)), arguments)
