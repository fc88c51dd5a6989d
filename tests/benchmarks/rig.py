"""Starting each contestant on the same uvicorn, and loading it. Linux only: it reads /proc."""

import json
import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ..envs import MCP_CLIENTS, ROOT, SDK_1, python_with
from ..processes import free_port, listening
from ..wire import rpc

APPS = {
    **{name: f"--factory tests.benchmarks.apps:{name}" for name in ("ours", "guarded", "threaded", "floor")},
    **{name: f"--factory tests.benchmarks.mcp_apps:{name}" for name in ("official", "fastmcp")},
    "sdk": "tests.interop.sdk_server:app",
    "fasta2a": "tests.benchmarks.fasta2a_app:app",
    "typed": "tests.benchmarks.typed_apps:ours",
    "fastapi": "tests.benchmarks.typed_apps:fastapi",
}
VERSION = {"A2A-Version": "1.0", "Content-Type": "application/json"}
FAIR = {"OTEL_INSTRUMENTATION_A2A_SDK_ENABLED": "false", "FASTMCP_CHECK_FOR_UPDATES": "off", "WITH_03": "1"}


def python(name=""):
    if name in ("typed", "fastapi"):
        return python_with("uvicorn[standard]", "fastapi")
    if name in ("official", "fastmcp"):
        return python_with(*MCP_CLIENTS)
    return python_with(*SDK_1, "fasta2a==2.1.1", "gunicorn")


def message(text="hello", skill=None, **configuration):
    params = {"message": {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": text}]}}
    return (
        params
        | ({"metadata": {"skill": skill}} if skill else {})
        | ({"configuration": configuration} if configuration else {})
    )


class Load(NamedTuple):
    count: int
    per_second: float
    cpu_microseconds: float


class Contestant:
    def __init__(self, name, remote):
        self.name, self.remote, self.path = name, remote, "/" if name == "fasta2a" else "/a2a"

    def call(self, method, params):
        return self.remote.call(method, params, path=self.path, headers=VERSION)

    def cpu_seconds(self):
        pid = self.remote.process.pid
        workers = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return sum(time.clock_gettime((~int(one) << 3) | 2) for one in (pid, *workers))  # Linux's ids for CPU clocks

    def resident_kib(self):
        return (
            int(Path(f"/proc/{self.remote.process.pid}/statm").read_text().split()[1])
            * os.sysconf("SC_PAGE_SIZE")
            / 1024
        )

    def load(self, method, params, seconds):
        return self.post(self.path, rpc(method, params), "TASK_STATE_COMPLETED", seconds)

    def post(self, path, body, expect, seconds, headers=VERSION):
        """wrk at 32 connections. Only replies that hold `expect` count; any other ends the run, except the SDK's."""
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        connections = 4 if len(body) > 500_000 or b"count" in body else 32  # or many would be open at the end
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "20s"]
        command += [f"-H{name}: {value}" for name, value in headers.items()]
        command += ["-s", Path(__file__).with_name("check.lua"), self.remote.url + path]
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(body)
            before = self.cpu_seconds()
            printed = subprocess.check_output(
                command, env={**os.environ, "BODY": file.name, "EXPECT": expect}, text=True
            )
        good, bad, microseconds = map(int, printed.split("RESULT")[1].split())
        cpu = self.cpu_seconds() - before
        assert good and (not bad or self.name == "sdk"), f"{self.name}: {good} good replies and {bad} bad"
        if bad:
            print(f"  ({self.name}: {bad} replies were not successes, and are not counted)")
        return Load(good, good / microseconds * 1e6, cpu / good * 1e6)


@contextmanager
def started(name, sqlite=False, **env):
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        env |= {"PORT": str(port), **FAIR, **({"DATABASE": f"{folder}/tasks.db"} if sqlite else {})}
        if name == "wsgi":
            host = f"gunicorn tests.benchmarks.apps:wsgi() --bind 127.0.0.1:{port} --threads 32"
        else:
            host = f"uvicorn {APPS[name]} --port {port} --no-access-log"
        command = (python(name), "-m", *host.split(), "--log-level", "critical")
        options = {"cwd": ROOT, "stderr": subprocess.DEVNULL}
        with listening(*command, "--backlog", "8192", port=port, env=env, **options) as remote:
            yield Contestant(name, remote)
