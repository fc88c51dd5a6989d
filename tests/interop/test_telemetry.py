"""The recipes for OpenTelemetry and Prometheus, as they stand in the manual.

The expected spans are from docs/gen-ai/a2a.md in open-telemetry/semantic-conventions-genai.
"""

import json
import re
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import ANY

import pytest

from a2a_core import Client, errors

from ..envs import ROOT, TELEMETRY, python_with
from ..processes import environment, listening
from ..wire import eventually
from .manual import extend, write_recipes

CALL_TO_A = ["CLIENT SendMessage", "SERVER SendMessage"]


class Rig:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        self.python = python_with(*TELEMETRY)
        self.env = {"PYTHONPATH": str(ROOT)}

    def serve(self, app):
        command = [self.python, "-m", "uvicorn", app, "--port", "{port}", "--log-level", "warning"]
        return self.stack.enter_context(listening(*command, cwd=self.folder, env=self.env))

    def call(self, server, skill):
        command = [self.python, "traced_app.py", "call", server.url, skill]
        return subprocess.check_output(command, cwd=self.folder, env=environment(**self.env), text=True).split()

    def spans(self, count):
        def read():
            lines = (self.folder / "spans").read_text().split("\n")[:-1]
            return len(lines) >= count and list(map(json.loads, lines))

        return eventually(read)


@pytest.fixture
def rig(tmp_path):
    write_recipes("observability.md", tmp_path)
    shutil.copy(Path(__file__).with_name("traced_app.py"), tmp_path)
    with ExitStack() as stack:
        yield Rig(tmp_path, stack)


@pytest.fixture
def agent_a(rig):
    rig.env["B"] = rig.serve("traced_app:b.asgi").url
    return rig.serve("traced_app:a.asgi")


def tree(spans, parent=None, depth=0):
    """The spans under a parent, as indented lines."""
    for span in sorted(spans, key=lambda span: span["start_time"]):
        if span["parent_id"] == parent:
            yield f"{' ' * depth}{span['kind'].removeprefix('SpanKind.')} {span['name']}"
            yield from tree(spans, span["context"]["span_id"], depth + 1)


def nested(*lines, depth=0):
    return [" " * level + line for level, line in enumerate(lines, depth)]


def trace_of(spans, task_id):
    (trace_id,) = {s["context"]["trace_id"] for s in spans if s["name"][:3] == "run" and task_id in str(s)}
    return [span for span in spans if span["context"]["trace_id"] == trace_id]


def test_one_trace_across_two_agents_has_the_conventions_spans(rig, agent_a):
    task_id, context_id = rig.call(agent_a, "plan")
    spans = sorted(rig.spans(6), key=lambda span: span["start_time"])
    to_b = ["CLIENT SendStreamingMessage", "SERVER SendStreamingMessage", "INTERNAL run search"]
    assert list(tree(spans)) == nested(*CALL_TO_A, "INTERNAL run plan", *to_b)
    assert trace_of(spans, task_id) == spans
    assert "secret" not in str(spans)

    client, server, _, stream_client, stream_server, search = (span["attributes"] for span in spans)
    assert server == {
        "a2a.method.name": "SendMessage",
        "a2a.protocol.version": "1.0",
        "a2a.message.id": ANY,
        "a2a.task.id": task_id,
        "a2a.task.state": "TASK_STATE_COMPLETED",
        "gen_ai.conversation.id": context_id,
        "gen_ai.agent.name": "A",
        "gen_ai.agent.description": "Plans.",
        "gen_ai.agent.version": "2.0",
    }
    assert client == {**server, "server.address": "127.0.0.1", "server.port": agent_a.port}
    assert stream_client == {**stream_server, "server.address": "127.0.0.1", "server.port": ANY}
    assert (stream_server["a2a.task.id"], stream_server.get("a2a.task.state")) == (search["a2a.task.id"], None)


def test_the_manuals_wiring_works_with_no_sdk_set_up(rig):
    url = rig.serve("traced_app:b.asgi").url
    app = rig.folder / "traced.py"
    app.write_text(app.read_text().replace("http://127.0.0.1:8001", url))
    extend(app, "@agent.skill\nasync def plan(ctx):\n    return (await agent_b.send(ctx.text)).text\n")
    assert Client(rig.serve("traced:agent.asgi").url).send("hi").text == "x" * 50
    assert list(tree(rig.spans(2))) == nested("SERVER SendMessage", "INTERNAL run search")


def test_a_break_from_a_stream_is_no_error(rig):
    command = [rig.python, "traced_app.py", "peek", rig.serve("traced_app:b.asgi").url]
    subprocess.run(command, cwd=rig.folder, env=environment(**rig.env), check=True)
    spans = rig.spans(3)
    assert [span["status"]["status_code"] for span in spans] == ["UNSET"] * 3
    assert len({span["attributes"]["a2a.task.id"] for span in spans}) == 1


def test_the_trace_goes_on_through_a_queue_a_question_and_a_crash(rig, agent_a):
    task_id, _ = rig.call(agent_a, "queued")
    assert Client(agent_a.url, timeout=40).answer(task_id, "yes").text == "x" * 50  # it sends no trace
    to_b = nested("INTERNAL run queued", *CALL_TO_A, "INTERNAL run search", depth=2)
    assert list(tree(trace_of(rig.spans(8), task_id))) == [*nested(*CALL_TO_A, "INTERNAL run queued"), *to_b]


def test_the_trace_goes_on_through_a_deploy(rig, agent_a):
    task_id, _ = rig.call(agent_a, "slow")
    eventually((rig.folder / "begun").exists)
    agent_a.process.terminate()
    agent_a.process.wait(10)
    rig.serve("traced_app:a.asgi")
    to_b = nested("INTERNAL run slow", *CALL_TO_A, "INTERNAL run search", depth=2)
    assert list(tree(trace_of(rig.spans(7), task_id))) == [*nested(*CALL_TO_A, "INTERNAL run slow"), *to_b]


def test_a_failed_request_and_a_failed_run_are_errors(rig, agent_a):
    rig.call(agent_a, "broken")
    spans = rig.spans(5)
    outcomes = [
        (span["name"], span["status"]["status_code"], *map(span["attributes"].get, ("a2a.task.state", "error.type")))
        for span in spans
    ]
    assert sorted(outcomes) == [
        *[("CancelTask", "ERROR", None, "TASK_NOT_CANCELABLE")] * 2,
        *[("SendMessage", "UNSET", "TASK_STATE_FAILED", None)] * 2,
        ("run broken", "ERROR", None, ANY),
    ]


SKILLS = """
agent.skill(lambda ctx: ctx.wait(float(ctx.text)) and None, id="wait")
agent.skill(lambda ctx: "pong", id="ping", task=False)
"""


def test_prometheus_has_tasks_durations_refusals_and_streams(rig):
    extend(rig.folder / "metrics_app.py", SKILLS)
    server = rig.serve("metrics_app:app")
    client = Client(server.url, timeout=20)

    def scrape():
        samples = re.findall(r"^a2a_(\S+) (\S+)$", server.get("/metrics").body.decode(), re.MULTILINE)
        return {name.replace('"', ""): float(value) for name, value in samples}

    assert server.get("/healthz").json == {"status": "Healthy"}
    client.send("0.6", skill="wait")
    client.send("not a number", skill="wait")
    client.send("", skill="ping")
    with pytest.raises(errors.TaskNotFound):
        client.get("none")
    with client.stream("60", skill="wait") as stream:
        next(iter(stream))
        assert scrape()["open_streams"] == 1
    eventually(lambda: scrape()["open_streams"] == 0)
    client.cancel(stream.result)

    metrics = scrape()
    assert {name: value for name, value in metrics.items() if "_total" in name} == {
        "tasks_total{error=,skill=wait,state=submitted}": 3,
        "tasks_total{error=,skill=wait,state=working}": 3,
        "tasks_total{error=,skill=wait,state=completed}": 1,
        "tasks_total{error=ValueError,skill=wait,state=failed}": 1,
        "tasks_total{error=,skill=wait,state=canceled}": 1,
        "tasks_total{error=,skill=ping,state=completed}": 1,
        "refusals_total{error=TASK_NOT_FOUND}": 1,
    }
    assert metrics["state_seconds_count{skill=wait,state=working}"] == 3
    assert metrics["state_seconds_sum{skill=wait,state=working}"] >= 0.6
    assert metrics["state_seconds_count{skill=ping,state=working}"] == 1
