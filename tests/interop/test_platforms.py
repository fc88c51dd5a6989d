"""The recipes for platforms, as they stand in the manual, against each platform's documented contract."""

import re
import shlex
import signal
import sys

import pytest

from a2a_core import Client

from ..envs import ROOT
from ..processes import listening
from ..wire import NOW, eventually, state_of, v03, v1
from .manual import extend, page, write_recipes

SKILLS = """
@agent.skill(default=True)
def wait(ctx):
    yield ctx.headers
    ctx.wait(float(ctx.text))

@agent.skill(restartable=True)
def long(ctx):
    ctx.wait(float(os.environ["SECONDS_OF_WORK"]))
    return "done"
"""
RUNTIME_URL = "https://agentcore.example/runtimes/arn%3Aaws%3Abedrock-agentcore%3Aruntime%2Fdesk/invocations"


@pytest.fixture
def platform(tmp_path):
    write_recipes("platforms.md", tmp_path)

    def start(module, port, **env):
        """The manual's command must name the contract's address. It is run on loopback instead."""
        extend(tmp_path / f"{module}.py", SKILLS * ("def wait" not in (tmp_path / f"{module}.py").read_text()))
        command = re.search(rf"exec (uvicorn {module}.*)", page("platforms.md"))[1]
        before, after = command.split(f"--host 0.0.0.0 --port {port}")
        words = shlex.split(f"{before} --host 127.0.0.1 --port {{port}} {after}")
        return listening(sys.executable, "-m", *words, cwd=tmp_path, env={"PYTHONPATH": str(ROOT), **env})

    return start


def test_agentcore(platform):
    with platform("agentcore_app", 9000, AGENTCORE_RUNTIME_URL=RUNTIME_URL) as server:
        card = server.get("/.well-known/agent-card.json").json
        assert card["url"] == card["supportedInterfaces"][0]["url"] == RUNTIME_URL
        assert (server.get("/ping").status, server.get("/ping").json) == (200, {"status": "Healthy"})

        session = {"x-amzn-bedrock-agentcore-runtime-session-id": "s" * 33}
        tokens = {"WorkloadAccessToken": "hidden", "X-Amz-Bedrock-AgentCore-Identity-WAT": "hidden"}
        task = server.call("message/send", v03("0"), path="/", headers=session | tokens).json["result"]
        assert (state_of(task), "hidden" in str(task)) == ("completed", False)

        task = server.call("SendMessage", v1("60", configuration=NOW), path="/").json["result"]["task"]
        assert (server.get("/ping").status, server.get("/ping").json) == (200, {"status": "HealthyBusy"})
        server.call("CancelTask", {"id": task["id"]}, path="/")
        eventually(lambda: server.get("/ping").json == {"status": "Healthy"})

        stream = server.call("SendStreamingMessage", v1("60"), path="/")
        server.process.terminate()
        assert server.process.wait(15) in (0, -signal.SIGTERM)
        assert state_of(stream.results()[-1]["statusUpdate"]) == "failed"


def test_cloud_run(platform, postgres):
    env = {"DATABASE_URL": postgres.new_database(), "A2A_API_KEY": "key"}
    with platform("cloudrun_app", "$PORT", SECONDS_OF_WORK="60", **env) as old:
        assert old.get("/health").status == 200
        card = old.get("/.well-known/agent-card.json", headers={"X-Forwarded-Proto": "https"}).json
        assert card["url"] == f"https://127.0.0.1:{old.port}/a2a"
        assert old.call("SendMessage", v1("0")).status == 401

        task = Client(old.url, token="key").send("", skill="long", wait=False)
        with platform("cloudrun_app", "$PORT", SECONDS_OF_WORK="0", **env) as new:
            headers = {"Authorization": "Bearer key"}
            streams = [old.call("SendStreamingMessage", v1(seconds), headers=headers) for seconds in ("2", "60")]
            old.process.terminate()
            assert old.process.wait(10) in (0, -signal.SIGTERM)  # SIGKILL would come now
            assert [state_of(stream.results()[-1]["statusUpdate"]) for stream in streams] == ["completed", "failed"]
            assert Client(new.url, token="key").wait(task, 20).text == "done"
