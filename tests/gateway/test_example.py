"""The command, the example server, and the requests that the manual shows."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from datetime import datetime, timedelta

from a2a_core.gateway import Gateway
from a2a_core.gateway.config import NO_PROVIDERS

from ..envs import ROOT
from ..processes import environment, example
from ..wire import omni, rpc
from .providers import answer

SERVER = "examples.gateway_server"
MANUAL = (ROOT / "docs" / "gateway.md").read_text(encoding="utf-8")
EXPECTED = {
    "message/send": "Paris",
    "fusion": "Paris",
    "cost-analysis": "- Requests: 4",
    "quota-management": "| local | unlimited |",
    "provider-discovery": "Recommended: local",
    "health-report": "Status: healthy",
    "list-capabilities": "| fusion | Fusion |",
}


def test_the_manuals_requests_work_with_its_configuration(providers, tmp_path):
    provider, config = providers.add(answer("Paris")), tmp_path / "gateway.toml"
    config.write_text(
        re.search("```toml\n(.*?)```", MANUAL, re.S)[1].replace("http://127.0.0.1:11434/v1", provider.url)
    )
    bodies = [json.loads(shlex.split(line)[-1]) for line in re.findall("^curl .*", MANUAL, re.M)]
    bodies += map(rpc, list(EXPECTED)[3:])  # the other reports, which it only names
    assert [body["method"] for body in bodies] == list(EXPECTED)
    with example("a2a_core", "gateway", config, "--db", tmp_path / "usage.db") as server:
        for body in bodies:
            result = server.post(body).json["result"]
            assert EXPECTED[body["method"]] in (result.get("completion") or result["artifacts"][0]["content"])
    restarted = Gateway.from_file(config, ledger=tmp_path / "usage.db").agent()
    assert restarted.send(skill="cost-analysis").metadata["totalRequests"] == 4


def test_without_a_file_it_starts_and_says_how_to_add_a_provider():
    with example(SERVER) as server:
        assert server.process.stderr.readline().startswith("No provider is configured")
        assert NO_PROVIDERS in server.error("message/send", omni())["message"]
    assert Gateway(tomllib.loads(NO_PROVIDERS.partition("\n\n")[2])).warnings() == []


def test_a_mistake_in_the_file_stops_it_with_one_line(tmp_path):
    config = tmp_path / "gateway.toml"
    config.write_text("[providers.local]")
    done = subprocess.run([sys.executable, "-m", SERVER, "--config", config], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert done.stderr.startswith(f"{config}: providers.local.base_url is required")


def command(*arguments, cwd=ROOT, env=(), **options):
    words = [sys.executable, "-S", "-m", "a2a_core", *arguments]
    return subprocess.run(words, cwd=cwd, env=environment(**dict(env)), capture_output=True, text=True, **options)


def test_the_command_serves_stdio_and_asks_no_key_there(providers, tmp_path):
    config = tmp_path / "gateway.toml"
    config.write_text(f'[providers.a]\nbase_url = "{providers.add(answer("Paris")).url}"\nmodels.m.input_price = 1')
    words = ("gateway", config, "--stdio", "--db", tmp_path / "usage.db")
    done = command(*words, input=json.dumps(rpc("smartRouting", omni())), env={"A2A_API_KEY": "k"})
    assert (json.loads(done.stdout)["result"]["completion"], done.returncode, done.stderr) == ("Paris", 0, "")
    report = json.loads(command(*words, input=json.dumps(rpc("costAnalysis"))).stdout)
    assert report["result"]["metadata"]["totalCost"] == 0.00001


def test_the_command_takes_omniroutes_key_and_a_retention(tmp_path):
    words = ("gateway", "--db", tmp_path / "usage.db", "--retention", "1d")
    with example("a2a_core", *words, env={"OMNIROUTE_API_KEY": "k"}) as server:
        assert "Bearer $OMNIROUTE_API_KEY" in server.curl and server.call("health").status == 401
        task_id = server.result("message/send", omni(skill="health"), token="k")["task"]["id"]
        task = server.result("tasks/get", {"taskId": task_id}, token="k")["task"]
    assert datetime.fromisoformat(task["expiresAt"]) - datetime.fromisoformat(task["updatedAt"]) == timedelta(days=1)


def test_the_command_line_works_without_the_gateways_folder(tmp_path):
    shutil.copytree(ROOT / "a2a_core", tmp_path / "a2a_core", ignore=shutil.ignore_patterns("gateway"))
    assert command("--version", cwd=tmp_path).returncode == 0
    done = command("gateway", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (2, "a2a-core: This copy of the package has no gateway folder\n")


def test_the_sample_file_loads(monkeypatch):
    monkeypatch.delenv("HOSTED_API_KEY", raising=False)
    [warning] = Gateway.from_file(ROOT / "examples" / "gateway.toml").warnings()
    assert warning.startswith("providers.hosted will be skipped")
