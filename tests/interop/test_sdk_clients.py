"""The official clients against the example servers, with a bearer token."""

import subprocess
from pathlib import Path

import pytest

from ..envs import SDK_03, SDK_1, python_with
from ..processes import EXAMPLES, environment, example, listening

CLIENTS = {
    "1.4.1-rest": (SDK_1, "sdk_client_1.py", "HTTP+JSON"),
    "1.4.1": (SDK_1, "sdk_client_1.py", "JSONRPC"),
    "0.3.26": (SDK_03, "sdk_client_03.py", "JSONRPC"),
}


@pytest.mark.parametrize("module", EXAMPLES)
@pytest.mark.parametrize("client", CLIENTS)
def test_an_official_client_gets_its_answers(module, client):
    packages, script, binding = CLIENTS[client]
    command = [python_with(*packages), Path(__file__).with_name(script)]
    with example(module, env={"A2A_API_KEY": "s3cret"}) as server:

        def run(token):
            arguments = [*command, server.url, token, binding]
            return subprocess.run(arguments, env=environment(no_proxy="*"), capture_output=True, text=True, timeout=90)

        done = run("s3cret")
        assert done.stdout == "ok\n", done.stderr
        assert "401" in run("wrong").stderr


def test_the_official_client_is_served_by_the_four_pieces():
    python = python_with(*SDK_1)
    with listening(python, "-m", "uvicorn", "examples.pieces_server:app", "--port", "{port}") as server:
        command = [python, Path(__file__).with_name("sdk_client_pieces.py"), server.url]
        done = subprocess.run(command, env=environment(no_proxy="*"), capture_output=True, text=True, timeout=90)
    assert done.stdout == "ok\n", done.stderr
