"""A WSGI and an ASGI host without sockets, behind one interface."""

import asyncio
import io
import json
import queue
import threading
from urllib.parse import unquote
from wsgiref.util import setup_testing_defaults

from .wire import eventually, rpc, sse_events, state_of


class Reply:
    def __init__(self, status, headers, chunks, leave):
        self.status, self.headers, self.chunks, self.leave = status, headers, chunks, leave
        self._body = None
        self._events = []

    @property
    def body(self):
        if self._body is None:
            self._body = b"".join(self.chunks)
        return self._body

    @property
    def json(self):
        return json.loads(self.body)

    def next_event(self, comments=False):
        """The next SSE event, or None at the end."""
        while True:
            while self._events:
                event = self._events.pop(0)
                if comments or "data" in event:
                    return event
            chunk = next(self.chunks, None)
            if chunk is None:
                return None
            self._events = sse_events(chunk)

    def next(self):
        return json.loads(self.next_event()["data"])

    def rest(self):
        return [json.loads(event["data"]) for event in iter(self.next_event, None)]

    def results(self):
        return [frame["result"] for frame in self.rest()]


class Host:
    def __init__(self, agent):
        self.agent = agent

    def request(self, method, path, body=b"", headers=None, token=None, **options):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        defaults = {"host": "agent.test", "content-length": str(len(body))}
        defaults |= {"authorization": f"Bearer {token}"} if token else {}
        headers = {name.lower(): value for name, value in {**defaults, **(headers or {})}.items() if value is not None}
        path, _, query = path.partition("?")
        return self.exchange(method, unquote(path), query, headers, body, **options)

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, body, path="/a2a", **options):
        return self.request("POST", path, body, **options)

    def call(self, method, params=None, **options):
        return self.post(rpc(method, params), **options)

    def result(self, method, params=None, **options):
        reply = self.call(method, params, **options).json
        assert "error" not in reply, reply
        return reply["result"]

    def error(self, method, params=None, **options):
        return self.call(method, params, **options).json["error"]

    def send(self, params, **options):
        return self.result("SendMessage", params, **options)["task"]

    def task(self, task_id, state=None, **options):
        """The task, once it is in `state`."""
        if state:
            eventually(lambda: state_of(self.task(task_id, **options)) == state)
        return self.result("GetTask", {"id": task_id}, **options)

    def stop(self):
        pass


class WsgiHost(Host):
    def exchange(self, method, path, query, headers, body, prefix="", principal=None, app=None):
        environ = {"HTTP_" + name.upper().replace("-", "_"): value for name, value in headers.items()}
        for name in ("CONTENT_LENGTH", "CONTENT_TYPE"):
            environ[name] = environ.pop("HTTP_" + name, "")
        environ |= {"REQUEST_METHOD": method, "SCRIPT_NAME": prefix, "QUERY_STRING": query}
        environ |= {"PATH_INFO": path.encode().decode("latin-1"), "wsgi.input": io.BytesIO(body)}
        environ |= {"a2a.principal": principal} if principal else {}
        setup_testing_defaults(environ)
        started = []
        result = (app or self.agent.wsgi)(environ, lambda *arguments: started.extend(arguments))
        return Reply(int(started[0][:3]), dict(started[1]), iter(result), getattr(result, "close", None))


class AsgiHost(Host):
    def __init__(self, agent):
        super().__init__(agent)
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()

    def exchange(self, method, path, query, headers, body, prefix="", principal=None, app=None):
        scope = {"type": "http", "method": method, "path": prefix + path, "root_path": prefix, "scheme": "http"}
        scope |= {"headers": [(k.encode(), v.encode("latin-1")) for k, v in headers.items()]}
        scope |= {"query_string": query.encode(), **({"a2a.principal": principal} if principal else {})}
        incoming, outgoing = asyncio.Queue(), queue.SimpleQueue()
        incoming.put_nowait({"type": "http.request", "body": body[:7], "more_body": True})
        incoming.put_nowait({"type": "http.request", "body": body[7:]})

        async def send(event):
            outgoing.put(event)

        call = asyncio.run_coroutine_threadsafe((app or self.agent.asgi)(scope, incoming.get, send), self.loop)
        call.add_done_callback(lambda _: outgoing.put(None))

        def chunks():
            while event := outgoing.get(timeout=20):
                yield event["body"]
            call.result()

        def leave():
            self.loop.call_soon_threadsafe(incoming.put_nowait, {"type": "http.disconnect"})
            call.result(10)

        start = outgoing.get(timeout=20) or call.result()
        return Reply(start["status"], {k.decode(): v.decode() for k, v in start["headers"]}, chunks(), leave)

    def stop(self):
        async def finish():
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(finish(), self.loop).result(10)
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()
