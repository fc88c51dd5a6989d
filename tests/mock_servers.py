"""Servers on loopback that follow a script."""

import json
from http.server import BaseHTTPRequestHandler

from a2a_core import Agent, Request


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.call = json.loads(self.body or "{}")
        self.rpc = self.call.get("method")
        self.server.headers.append(self.headers)
        port = self.client_address[1]
        self.server.seen.append((self.rpc or self.path, self.headers.get("Authorization"), port))
        self.server.script(self)

    do_GET = do_CONNECT = do_POST

    def reply(self, value, status=200, **headers):
        body = value if isinstance(value, bytes) else json.dumps(value).encode()
        self.send_response(status)
        for name, text in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(text))
        self.end_headers()
        self.wfile.write(body)

    def result(self, value):
        self.reply({"jsonrpc": "2.0", "id": self.call["id"], "result": value})

    def stream(self, *results):
        """A stream of these results, with SSE ids that count from 1."""
        frames = [
            f"id: {number}\ndata: {json.dumps({'id': self.call['id'], 'result': result})}\n\n"
            for number, result in enumerate(results, 1)
        ]
        self.reply("".join(frames).encode(), Content_Type="text/event-stream")

    def relay(self, agent, cut=None, ids=True):
        """Answer as `agent` does. A stream breaks off after `cut` bytes."""
        response = agent.handle(Request(self.command, self.path, self.headers.items(), self.body))
        if not response.stream:
            kind = response.headers["content-type"]
            return self.reply(response.body, response.status, Content_Type=kind)
        self.send_response(200)
        for name, text in {**response.headers, "Transfer-Encoding": "chunked"}.items():
            self.send_header(name, text)
        self.end_headers()
        for chunk in response:
            chunk = chunk if ids else chunk.replace(b"id: ", b": ")
            self.wfile.write(b"%x\r\n%s" % (len(chunk), chunk[:cut]))
            if cut is not None and (cut := cut - len(chunk)) <= 0:
                self.close_connection = True
                return response.close()
            self.wfile.write(b"\r\n")
        return self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *arguments):
        pass


def agent_with(skill, **options):
    agent = Agent("Remote", **options)
    agent.skill(skill, id="act")
    return agent
