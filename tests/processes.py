"""Real servers on loopback, behind the same interface as the hosts without sockets."""

import http.client
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from urllib.parse import quote

from .envs import ROOT
from .fake_hosts import Host, Reply
from .wire import eventually

HARDENED = ["tests.demo_server", "examples.asyncio_server"]  # these answer broken HTTP themselves
EXAMPLES = [*HARDENED, "examples.wsgiref_server"]

# Keeps other projects from calling home.
QUIET = {
    "no_proxy": "*",
    "OTEL_SDK_DISABLED": "true",
    "ANONYMIZED_TELEMETRY": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "CREWAI_TESTING": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "DO_NOT_TRACK": "1",
    "MASTRA_TELEMETRY_DISABLED": "1",
}


class Remote(Host):
    def __init__(self, port, process=None, prefix=""):
        self.port, self.process, self.prefix = port, process, prefix
        self.url = f"http://127.0.0.1:{port}{prefix}"

    def exchange(self, method, path, query, headers, body):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=40)
        target = self.prefix + quote(path, "/:") + (f"?{query}" if query else "")
        connection.request(method, target, body, {**headers, "host": f"127.0.0.1:{self.port}"})
        response = connection.getresponse()

        def leave():
            response.close()
            connection.close()

        def frames():
            frame = b""
            for line in response:
                frame += line
                if line == b"\n":
                    yield frame
                    frame = b""
            leave()
            yield frame

        return Reply(response.status, {name.lower(): value for name, value in response.getheaders()}, frames(), leave)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def environment(**variables):
    unwanted = ("A2A_API_KEY", "OMNIROUTE_API_KEY", "PYTHONDONTWRITEBYTECODE")  # compiling would be most of each start
    return {name: value for name, value in os.environ.items() if name not in unwanted} | variables


@contextmanager
def running(*command, env=None, cwd=ROOT, **options):
    """A process in a group of its own, all of which ends with the block."""
    arguments = [str(argument) for argument in command]
    with subprocess.Popen(
        arguments, cwd=cwd, env=environment(**env or {}), start_new_session=True, **options
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def example(module, *arguments, python=(sys.executable, "-S"), **options):
    """A server that prints its address. `-S` hides every installed package from it."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with running(*python, "-m", module, *arguments, "--port", "0", **pipes, **options) as process:
        greeting = process.stdout.readline()
        assert greeting, process.stderr.read()
        remote = Remote(int(re.search(r"http://127\.0\.0\.1:(\d+)", greeting)[1]), process)
        remote.has_console = greeting.startswith("Console: ")
        remote.curl = next(line for line in process.stdout if line.startswith("curl"))
        yield remote


@contextmanager
def listening(*command, port=None, **options):
    """A server whose command has {port} in it."""
    port = port or free_port()

    def is_up():
        assert process.poll() is None, f"{command} ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with running(*(str(word).replace("{port}", str(port)) for word in command), **options) as process:
        eventually(is_up, 60)
        yield Remote(port, process)
