"""Starting each contestant on the same uvicorn, and loading it. Linux only: it reads /proc."""

import json
import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ..envs import ROOT, SDK_1, python_with
from ..processes import free_port, listening
from ..wire import rpc

APPS = {
    "ours": "tests.benchmarks.apps:ours",
    "floor": "tests.benchmarks.apps:floor",
    "sdk": "tests.interop.sdk_server:app",
    "fasta2a": "tests.benchmarks.fasta2a_app:app",
    "typed": "tests.benchmarks.typed_apps:ours",
    "fastapi": "tests.benchmarks.typed_apps:fastapi",
}
VERSION = {"A2A-Version": "1.0", "Content-Type": "application/json"}
FAIR = {"OTEL_INSTRUMENTATION_A2A_SDK_ENABLED": "false"}


def python(name=""):
    if name in ("typed", "fastapi"):
        return python_with("uvicorn[standard]", "fastapi")
    return python_with(*SDK_1, "fasta2a==2.1.1")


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
        return time.clock_gettime((~self.remote.process.pid << 3) | 2)  # Linux's id for a process's CPU clock

    def resident_kib(self):
        return (
            int(Path(f"/proc/{self.remote.process.pid}/statm").read_text().split()[1])
            * os.sysconf("SC_PAGE_SIZE")
            / 1024
        )

    def load(self, method, params, seconds):
        # fasta2a answers a send before the task has run, so that is all that can be asked of it.
        expect = "TASK_STATE_" if (self.name, method) == ("fasta2a", "SendMessage") else "TASK_STATE_COMPLETED"
        return self.post(self.path, rpc(method, params), expect, seconds)

    def post(self, path, body, expect, seconds):
        """wrk at 32 connections. Only replies that hold `expect` count; any other ends the run, except the SDK's."""
        env = {**os.environ, "BODY": json.dumps(body), "EXPECT": expect}
        script = Path(__file__).with_name("check.lua")
        command = ["wrk", "-t1", "-c32", f"-d{seconds}s", "--timeout", "20s", "-s", script, self.remote.url + path]
        before = self.cpu_seconds()
        good, bad, microseconds = map(
            int, subprocess.check_output(command, env=env, text=True).split("RESULT")[1].split()
        )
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
        command = (python(name), "-m", "uvicorn", APPS[name], "--port", port, "--no-access-log")
        command += ("--log-level", "critical")
        options = {"cwd": ROOT, "stderr": subprocess.DEVNULL}
        with listening(*command, "--backlog", "8192", port=port, env=env, **options) as remote:
            yield Contestant(name, remote)
