"""The gRPC adapter, in an environment with grpcio and the official SDK."""

import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from ..envs import GRPC, ROOT, python_with
from ..processes import environment, example, free_port, listening

HERE = Path(__file__).parent
LOCAL = {"no_proxy": "*", "no_grpc_proxy": "127.0.0.1", "OTEL_INSTRUMENTATION_A2A_SDK_ENABLED": "false"}
CALL_AND_STOP = """
import asyncio, os, signal, sys, grpc
from a2a.types import a2a_pb2, a2a_pb2_grpc

async def main():
    async with grpc.aio.insecure_channel(sys.argv[1]) as channel:
        message = a2a_pb2.Message(message_id="1", role="ROLE_USER", parts=[{"text": "hi"}])
        request = a2a_pb2.SendMessageRequest(message=message)
        stub = a2a_pb2_grpc.A2AServiceStub(channel)
        async for event in stub.SendStreamingMessage(request, metadata=[("authorization", "Bearer s3cret")]):
            if event.HasField("task"):
                os.kill(int(sys.argv[2]), signal.SIGTERM)
            if event.HasField("artifact_update"):
                print(event.artifact_update.artifact.parts[0].text)
        print(a2a_pb2.TaskState.Name(event.status_update.status.state))

asyncio.run(main())
"""


@pytest.fixture(scope="module")
def python():
    return python_with(*GRPC)


def run(*command):
    return subprocess.run(command, cwd=ROOT, env=environment(**LOCAL), capture_output=True, text=True, timeout=180)


def test_the_adapter(python):
    done = run(python, "-m", "pytest", "-q", HERE / "with_grpc.py")
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_official_client_finds_the_example_by_its_card(python):
    arguments = ("--grpc-port", str(free_port()))
    with example("examples.grpc_server", *arguments, python=[python], env={"A2A_API_KEY": "s3cret"}) as server:
        done = run(python, HERE / "sdk_client_1.py", server.url, "s3cret", "GRPC")
        assert done.stdout == "ok\n", done.stderr
        assert "UNAUTHENTICATED" in run(python, HERE / "sdk_client_1.py", server.url, "wrong", "GRPC").stderr

        second = run(python, "-m", "examples.grpc_server", "--port", "0", *arguments)
        assert (second.returncode, "choose another port with --grpc-port" in second.stderr) == (1, True)

        server.process.send_signal(signal.SIGTERM)
        assert server.process.communicate(timeout=20) == ("Stopped.\n", "")


def test_the_recipe_finishes_a_stream_at_sigterm(python, tmp_path):
    port = free_port()
    page = (ROOT / "docs" / "grpc.md").read_text(encoding="utf-8")
    source = re.search(r"```python\n(# grpc_app.py\n.*?)```", page, re.DOTALL)[1]
    slow = source.replace("def greet(ctx):", "def greet(ctx):\n    ctx.wait(1)")
    (tmp_path / "grpc_app.py").write_text(slow.replace("50051", str(port)))
    shutil.copy(ROOT / "examples" / "grpc_adapter.py", tmp_path)
    command = (python, "-m", "uvicorn", "--port", "{port}", "grpc_app:app")
    with listening(*command, cwd=tmp_path, env={"PYTHONPATH": str(ROOT)}) as server:
        card = server.get("/.well-known/agent-card.json").json
        assert card["supportedInterfaces"][-1]["url"] == f"localhost:{port}"
        assert server.get("/healthz").json == {"status": "Healthy"}
        done = run(python, "-c", CALL_AND_STOP, f"127.0.0.1:{port}", str(server.process.pid))
        assert done.stdout == "Hello, ada\nTASK_STATE_COMPLETED\n", done.stderr
        server.process.wait(20)
