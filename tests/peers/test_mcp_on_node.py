"""MCP's TypeScript clients, and its official conformance suite."""

import json
import re
import subprocess
import sys

import pytest

from ..agents import served
from ..envs import MCP_CONFORMANCE, MCP_TYPESCRIPT, node_with
from ..mcp.shop import make_agent
from ..processes import QUIET, environment, listening
from ..wire import eventually

# Scenarios, and checks within others, for what an agent does not serve.
OUT_OF_SCOPE = re.compile(
    "resource(s-|-not)|prompts|completion|logging|sampling|roots|custom-header|non-tool|skills"
    "|multiple-input-requests|capability-check|undeclared-capability|missing-capability"  # these need sampling
)


@pytest.mark.parametrize(
    ("client", "version"), [("sdk", "2025-11-25"), ("legacy", "2025-11-25"), ("modern", "2026-07-28")]
)
def test_a_typescript_client_calls_answers_and_cancels(run_node, client, version):
    agent = make_agent()
    with served(agent) as url:
        assert run_node(MCP_TYPESCRIPT, "mcp_clients.mjs", client, f"{url}/mcp") == {
            "version": version,
            "tools": ["add", "order", "slow", "thumbnail", "continue_task"],
            "sum": {"result": 3},
            "misfit": True,
            "order": {"day": "2030-01-31", "to": {"city": "Rome"}, "lines": [{"item": "tea", "count": 2}]},
            "slow": "Rested",
            "notes": ["Halfway"],
        }
        eventually(lambda: agent.stats()["counts"]["canceled"] == 1)


@pytest.mark.parametrize("version", ["2025-11-25", "2026-07-28"])
def test_the_conformance_suite(tmp_path, version):
    node = node_with(*MCP_CONFORMANCE)
    with listening(sys.executable, "-m", "tests.mcp_conformance_agent", "--port", "{port}") as server:
        command = [node.program, node.folder / "node_modules/.bin/conformance", "server", "-o", tmp_path]
        command += ["--url", f"{server.url}/mcp", "--requirements", version]
        subprocess.run(command, env=environment(**QUIET), timeout=300)
    results = {}
    for file in tmp_path.glob("*/checks.json"):
        scenario = re.fullmatch(r"server-(.*)-\d{4}-\d\d-\d\dT.*", file.parent.name)[1]
        results |= {f"{scenario}: {check['id']}": check["status"] for check in json.loads(file.read_text())}
    in_scope = {name: status for name, status in results.items() if not OUT_OF_SCOPE.search(name)}
    assert [name for name, status in in_scope.items() if status == "FAILURE"] == []
    assert "SUCCESS" in in_scope.values()
