"""Real MCP clients, and agent frameworks with a stub model."""

import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs

import pytest

from a2a_core import BearerAuth

from ..agents import served
from ..envs import MCP_1, MCP_CLIENTS, ROOT, python_with
from ..mcp.shop import make_agent
from ..processes import QUIET, environment
from ..wire import eventually

ORDER = '{"day": "2030-01-31", "to": {"city": "Rome"}, "lines": [{"item": "tea", "count": 2}]}'


def run(name, url, packages=MCP_CLIENTS, **env):
    env = environment(**QUIET, **env)
    command = [python_with(*packages), "-m", "tests.interop.mcp_clients", name, f"{url}/mcp"]
    subprocess.run(command, cwd=ROOT, env=env, check=True, timeout=120)


@pytest.mark.parametrize(
    ("name", "packages"), [("official", MCP_CLIENTS), ("fastmcp", MCP_CLIENTS), ("official_1", MCP_1)]
)
def test_a_client_calls_answers_and_gets_progress(name, packages):
    agent = make_agent()
    with served(agent) as url:
        run(name, url, packages)
        counts = agent.stats()["counts"]
        assert counts["completed"] == agent.stats()["total"] >= 3


def test_a_client_that_gives_up_cancels_the_task():
    agent = make_agent()
    with served(agent) as url:
        run("giving_up", url)
        eventually(lambda: agent.stats()["counts"]["canceled"] == 2)


def model(handler):
    last = handler.call["messages"][-1]
    said = last["content"] if isinstance(last["content"], str) else json.dumps(last["content"])
    way_on = dict(re.findall(r'(task_id|question_id) \\*"([^"\\]+)', said))
    message = {"role": "assistant", "content": said}
    if way_on or said.startswith('["'):
        name, arguments = ("continue_task", {**way_on, "answer": ORDER}) if way_on else json.loads(said)
        function = {"name": name, "arguments": json.dumps(arguments)}
        message = {"role": "assistant", "tool_calls": [{"id": name, "type": "function", "function": function}]}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
    reply = {"id": "chat", "object": "chat.completion", "created": 1, "model": "gpt-5", "choices": [choice]}
    handler.reply(reply, Content_Type="application/json")


@pytest.mark.parametrize("name", ["openai_agents", "pydantic_ai", "langchain"])
def test_a_framework_gets_a_result_and_gets_past_a_question(name, mock):
    agent = make_agent()
    with served(agent) as url:
        run(name, url, OPENAI_BASE_URL=f"{mock(model).url}/v1", OPENAI_API_KEY="stub")
        assert agent.stats()["counts"]["completed"] == 2


class Issuer(BaseHTTPRequestHandler):
    def do_GET(self):
        url = self.server.url
        self.reply({"issuer": url, "authorization_endpoint": f"{url}/authorize", "token_endpoint": f"{url}/token"})

    def do_POST(self):
        self.server.asked = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.reply({"access_token": "issued", "token_type": "Bearer"})

    def reply(self, value):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())


def test_a_client_finds_the_issuer_and_signs_in():
    with HTTPServer(("127.0.0.1", 0), Issuer) as issuer:
        issuer.url = f"http://127.0.0.1:{issuer.server_port}"
        threading.Thread(target=issuer.serve_forever, args=(0.01,), daemon=True).start()
        scheme = {"type": "openIdConnect", "openIdConnectUrl": f"{issuer.url}/.well-known/openid-configuration"}
        with served(make_agent(auth=BearerAuth("issued"), auth_scheme=scheme)) as url:
            run("signing_in", url, ISSUER=issuer.url)
        issuer.shutdown()
    assert issuer.asked["resource"] == [f"{url}/mcp"]
