"""A stand-in for AWS Lambda on loopback: asynchronous invokes, and the runtime API of one process for each function.

As on AWS, a process is frozen from the moment that it asks for its next event until there is one.
"""

import json
import queue
import signal
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ..fake_hosts import Host, Reply


class Function(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.process = None
        self.events = queue.Queue()
        self.results = queue.Queue()
        self.invokes = []
        self.is_frozen = False


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):  # the next event
        function, process = self.server, self.server.process
        process.send_signal(signal.SIGSTOP)
        function.is_frozen = True
        while process.poll() is None:
            with suppress(queue.Empty):
                event = function.events.get(timeout=0.05)
                if process.poll() is not None:
                    function.events.put(event)
                    return
                function.is_frozen = False
                process.send_signal(signal.SIGCONT)
                deadline = round(time.time() + 900) * 1000
                headers = {"Lambda-Runtime-Aws-Request-Id": "id", "Lambda-Runtime-Deadline-Ms": deadline}
                self.reply(200, json.dumps(event).encode(), headers)
                return

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.endswith("/invocations"):
            assert self.headers["X-Amz-Invocation-Type"] == "Event"
            self.server.invokes.append(body)
            self.server.events.put(body)
        else:  # the handler's response or error
            self.server.results.put(body)
        self.reply(202, b"", {})

    def reply(self, status, body, headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def lambda_function():
    with Function() as function:
        threading.Thread(target=function.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield function
        finally:
            function.shutdown()


class FunctionURL(Host):
    """Calls a function with the events of a function URL, in payload format 2.0."""

    def __init__(self, function):
        self.function = function

    def exchange(self, method, path, query, headers, body):
        http = {"method": method, "path": path, "sourceIp": "127.0.0.1"}
        event = {"version": "2.0", "rawPath": path, "rawQueryString": query, "requestContext": {"http": http}}
        self.function.events.put(event | {"headers": headers, "body": body.decode(), "isBase64Encoded": False})
        result = self.function.results.get(timeout=40)
        return Reply(result["statusCode"], result["headers"], iter([result["body"].encode()]), lambda: None)
