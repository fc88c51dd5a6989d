"""The requests that real clients make, with their headers, recorded afresh for each run."""

import subprocess
from functools import cache
from typing import NamedTuple

from ..agents import served
from ..envs import FRAMEWORKS_03, FRAMEWORKS_1, MCP_CLIENTS, ROOT, SDK_03, SDK_1, python_with
from ..processes import QUIET, environment
from .apps import make_agent

CALLERS = {"sdk_1": SDK_1, "sdk_03": SDK_03, "adk": FRAMEWORKS_1, "strands": FRAMEWORKS_03, "mcp": MCP_CLIENTS}


class Captured(NamedTuple):
    path: str
    headers: dict
    body: bytes


@cache
def captured(caller):
    """One caller's requests, by name."""
    requests = []

    def record(request):
        if "/mcp" not in request.path or b"tools/call" in request.body:
            headers = {name: text for name, text in request.headers.items() if name not in ("host", "content-length")}
            requests.append(Captured(request.path, headers, request.body))
        return "anyone"

    with served(make_agent(auth=record)) as url:
        command = [python_with(*CALLERS[caller]), "-W", "ignore", "-m", "tests.benchmarks.real_callers", caller, url]
        names = subprocess.check_output(command, cwd=ROOT, env=environment(**QUIET), text=True).splitlines()
    return dict(zip(names, requests, strict=True))
