"""The agent of load_app.py in a process of its own, and raw connections to it."""

import json
import resource
import socket
import subprocess
import sys

import pytest

from ..processes import listening
from ..wire import v1

resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
every_server = pytest.mark.parametrize("kind", ["wsgiref", "asyncio", "uvicorn"])


def serving(kind, limits=None, **env):
    env = {"LIMITS": json.dumps(limits or {}), **{name: str(value) for name, value in env.items()}}
    return listening(sys.executable, "-m", "tests.interop.load_app", kind, "{port}", env=env, stderr=subprocess.PIPE)


def vitals(server, **how):
    return server.result("SendMessage", v1(skill="vitals"), **how)["message"]["parts"][0]["data"]


def connect(server, request=None, stack=None, token=None):
    connection = stack.enter_context(socket.socket())
    connection.settimeout(30)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.connect(("127.0.0.1", server.port))
    if request:
        body = json.dumps(request)
        connection.sendall(head(len(body), token) + body.encode())
    return connection


def head(length, token=None):
    credentials = f"Authorization: Bearer {token}\r\n" if token else ""
    return f"POST /a2a HTTP/1.1\r\nHost: x\r\n{credentials}Content-Length: {length}\r\n\r\n".encode()
