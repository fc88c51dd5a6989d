"""Chat-completions providers on loopback, written from the API's documentation. A script says how each behaves."""

import json
import select
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "upstream-internals"  # in every error that a provider sends
DONE = b"data: [DONE]\n\n"


def event(value):
    return f"data: {json.dumps(value)}\n\n".encode()


def delta(finish_reason=None, **fields):
    choice = {"index": 0, "delta": fields, "finish_reason": finish_reason}
    return event({"object": "chat.completion.chunk", "choices": [choice], "usage": None})


def usage(prompt_tokens, completion_tokens, **more):
    counts = {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens, **more}
    return event({"object": "chat.completion.chunk", "choices": [], "usage": counts})


def stream(*steps):
    """Each step is bytes, a piece of text, or a function to call with the exchange."""

    def script(exchange):
        exchange.begin(200, {"Content-Type": "text/event-stream; charset=utf-8", "Transfer-Encoding": "chunked"})
        exchange.chunk(delta(role="assistant", content=""))
        for step in steps:
            if callable(step):
                step(exchange)
            else:
                exchange.chunk(step if isinstance(step, bytes) else delta(content=step))
        exchange.chunk(b"")

    return script


def answer(*steps, tokens=(10, 2)):
    return stream(*steps, delta("stop"), *([usage(*tokens)] if tokens else []), DONE)


def talkative(exchange):
    """Uses every token that it may, and counts each byte of the prompt as one."""
    size = sum(len(message["content"].encode()) + 5 for message in exchange.body["messages"]) + 30
    stream("word", delta("length"), usage(size, exchange.body["max_tokens"]), DONE)(exchange)


def reply(status, body, headers):
    def script(exchange):
        exchange.begin(status, {"Content-Length": len(body), **headers})
        exchange.wfile.write(body)

    return script


def refuse(status, **headers):
    def script(exchange):
        body = json.dumps({"error": {"message": f"{SECRET}\n\x1b[2J{exchange.headers['Authorization']}"}}).encode()
        reply(status, body, {name.replace("_", "-"): value for name, value in headers.items()})(exchange)

    return script


def error(status, body, **headers):
    """A refusal with a body of its own, as JSON unless it is text."""
    text = body if isinstance(body, str) else json.dumps(body)
    return reply(status, text.encode(), {name.replace("_", "-"): value for name, value in headers.items()})


def by_model(**scripts):
    return lambda exchange: scripts[exchange.body["model"]](exchange)


def stall(exchange):
    """Send nothing until the gateway hangs up."""
    exchange.provider.stalled.set()
    if select.select([exchange.connection], [], [], 20)[0]:
        exchange.provider.hung_up.set()


def keep_alive(exchange):
    while not select.select([exchange.connection], [], [], 0.005)[0]:
        exchange.chunk(b": still here\n\n")


def break_off(exchange):
    raise ConnectionAbortedError


def until(gate):
    return lambda exchange: gate.wait(20)


class FakeProvider:
    def __init__(self, script):
        self.script = script
        self.bodies, self.exchanges = [], []
        self.stalled, self.hung_up = threading.Event(), threading.Event()


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.close_connection = True
        self.provider = self.server.providers[int(self.path.split("/")[1])]
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.provider.exchanges.append(self)
        self.provider.bodies.append(self.body)
        with suppress(ConnectionError):
            self.provider.script(self)

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *arguments):
        pass


class Providers(ThreadingHTTPServer):
    """Many providers on one port, each under its own path."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.providers = []

    def add(self, script):
        provider = FakeProvider(script)
        provider.url = f"http://127.0.0.1:{self.server_port}/{len(self.providers)}/v1"
        self.providers.append(provider)
        return provider
