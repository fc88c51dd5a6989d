"""The commands: MCP on a pipe, for an agent of one's own and for a remote one."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from a2a_core import Agent, BearerAuth, Context, Part, Progress

from ..agents import served
from ..envs import ROOT
from ..processes import Remote, running
from ..wire import eventually
from .callers import FORMS, OURS, Modern, accept, words

APP = """
from a2a_core import Agent, Limits
print("Importing")
agent = Agent("Piped", auth=lambda request: None, limits=Limits(heartbeat=0.05, body=2000))
agent.skill(lambda ctx: print("Noise") or f"{ctx.origin} {ctx.principal}", id="who", scopes=["admin"], default=True)
agent.skill(lambda ctx: ctx.ask("city", "Where to?"), id="ask")
agent.skill(lambda ctx: ctx.wait(60), id="hang")
"""
MODERN = {OURS + "protocolVersion": "2026-07-28", OURS + "clientCapabilities": {}}
COMMAND = (sys.executable, "-m", "a2a_core")


class Pipe:
    def __init__(self, process):
        self.process = process

    def tell(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def next(self):
        return json.loads(self.process.stdout.readline())

    def request(self, method, id=1, **params):
        self.tell(id=id, method=method, params=params)
        return self.next()

    def call(self, name, /, _meta=None, **arguments):
        return self.request("tools/call", name=name, arguments=arguments, _meta=_meta)

    def rest(self):
        self.process.stdin.close()
        assert self.process.wait(15) == 0
        return self.process.stdout.read()


@contextmanager
def piped(target, **options):
    with running(
        *COMMAND, "mcp", target, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options
    ) as process:
        pipe = Pipe(process)
        pipe.request("initialize", protocolVersion="2025-11-25", capabilities=FORMS)
        pipe.tell(method="notifications/initialized")
        yield pipe


@pytest.fixture
def app(tmp_path):
    (tmp_path / "piped.py").write_text(APP)
    return {"cwd": tmp_path, "env": {"PYTHONPATH": str(ROOT)}}


def test_both_eras_on_a_pipe(app):
    with piped("piped:agent", **app) as pipe:
        assert words(pipe.call("who", message="")["result"]) == "stdio stdio"
        assert pipe.call("who", MODERN, message="")["result"]["resultType"] == "complete"
        pipe.tell(id=pipe.call("ask", message="")["id"], result=accept(answer="Rome"))
        assert words(pipe.next()["result"]) == "Rome"
        assert "Limits.body" in pipe.call("who", message="x" * 3000)["error"]["message"]
        pipe.tell(id="nothing:asked", result=accept())
        assert pipe.request("nothing", id="a")["id"] == "a"
        assert pipe.call("ask", message="")["method"] == "elicitation/create"
        assert pipe.rest() == ""  # it ends, though a question is open


@dataclass
class Quote:
    total: int


def quote(ctx: Context, price: int, photo: Part | None) -> Iterator[Quote | Progress]:
    """Quote a price."""
    yield Progress(50, "Counting")
    yield Quote(price * ctx.ask("count", "How many?", int) + len(photo.raw))


@pytest.mark.parametrize("dialect", ["1.0", "0.3"])
def test_a_remote_agent_as_tools(dialect):
    agent = Agent("Remote", auth=BearerAuth("s3cret"), dialects=[dialect])
    agent.skill(quote)
    agent.skill(lambda ctx: f"{len(ctx.conversation)} {ctx.text}", id="chat", default=True)
    agent.skill(lambda ctx: ctx.wait(60), id="hang")
    with served(agent) as url, piped(url, env={"A2A_API_KEY": "s3cret"}) as pipe:
        tool = pipe.request("tools/list")["result"]["tools"][0]
        assert (tool["name"], tool["inputSchema"]["properties"]["price"]) == ("quote", {"type": "integer"})
        assert "price must be an integer" in words(pipe.call("quote", price="much")["result"])

        note = pipe.call("quote", {"progressToken": 1}, price=5, files=["data:,a"])
        question = pipe.next()
        assert (note["params"]["message"], question["params"]["message"]) == ("Counting", "How many?")
        pipe.tell(id=question["id"], result=accept(answer=2))
        result = eventually(lambda: pipe.next().get("result"))
        assert result["structuredContent"] == {"result": [{"total": 11}]}

        context_id = pipe.call("chat", message="a", context_id="new")["result"]["_meta"]["a2a/contextId"]
        assert words(pipe.call("chat", message="b", context_id=context_id)["result"]).startswith("2 b")

        pipe.tell(id=9, method="tools/call", params={"name": "hang", "arguments": {"message": ""}, "_meta": MODERN})
        eventually(lambda: agent.running == 1)
        pipe.tell(method="notifications/cancelled", params={"requestId": 9})
        eventually(lambda: agent.stats()["counts"]["canceled"] == 1)
        pipe.call("quote", price=5)
        assert pipe.rest() == ""  # a canceled request gets no reply
        assert agent.stats()["counts"]["canceled"] == 2  # and nobody could answer that question now


@pytest.mark.parametrize(("options", "status"), [([], 200), (["--no-mcp"], 404)])
def test_serve_mounts_it_on_loopback(options, status):
    with running(*COMMAND, "serve", "--port", "0", *options, stdout=subprocess.PIPE, text=True) as server:
        port = int(server.stdout.readline().rstrip("/\n").rpartition(":")[2])
        is_announced = server.stdout.readline() == f"MCP: http://127.0.0.1:{port}/mcp\n"
        assert (Modern(Remote(port)).request("tools/list").status, is_announced) == (status, status == 200)
