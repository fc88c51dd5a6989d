"""A receiver of push notifications, on loopback."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        is_up = self.server.is_up
        (self.server.taken if is_up else self.server.refused).append(body)
        self.send_response(204 if is_up else 503)
        self.end_headers()

    def log_message(self, *arguments):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def receiver():
    """It puts each body posted to `url` in `refused`, and from when `is_up` is set, in `taken`."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/hook"
        server.is_up = False
        server.taken = []
        server.refused = []
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
