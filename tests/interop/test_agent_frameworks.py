"""The recipes for agent frameworks, as they stand in the manual, with a stub model."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from a2a_core import Client

from ..envs import AGENT_FRAMEWORKS, ROOT, python_with
from ..processes import QUIET, listening
from .manual import write_recipes
from .stub_model import StubModel


@pytest.fixture
def model():
    return StubModel()


@pytest.fixture(params=["langgraph_app", "pydantic_app", "openai_app"])
def recipe(request, tmp_path, mock, model):
    write_recipes("agent-frameworks.md", tmp_path)
    url = mock(model).url + "/v1"
    env = {"PYTHONPATH": str(ROOT), "OPENAI_BASE_URL": url, "OPENAI_API_KEY": "stub", **QUIET}
    command = [python_with(*AGENT_FRAMEWORKS), "-m", "uvicorn", f"{request.param}:agent.asgi", "--port", "{port}"]

    @contextmanager
    def start():
        with open(tmp_path / "log", "w") as log, listening(*command, cwd=tmp_path, env=env, stderr=log) as server:
            try:
                yield server.url, Client(server.url, timeout=25)
                server.process.terminate()
                assert server.process.wait(20) in (0, -signal.SIGTERM)
            finally:
                print(logged := (tmp_path / "log").read_text())
        assert "Traceback" not in logged
        assert "Warning" not in logged  # as of a retired model, or a deprecated call

    return start


def answer_all(client, task, text):
    questions = ""
    while task.state == "input-required":
        questions += task.text
        assert len(questions) < 200
        task = client.answer(task, text)
    return questions, task.text


def test_streaming_memory_cancel_and_approval(recipe, model, tmp_path):
    """One test, since each start of a framework takes seconds."""
    with recipe() as (url, client):
        stream = client.stream("one")
        assert next(update.text for update in stream if update.text) == "> "  # the model has sent no more
        model.go_on.set()
        assert "".join(update.text for update in stream) == "user: one;"

        context = {"context_id": stream.result.context_id}
        assert client.send("two", **context).text == "> user: one;assistant: > user: one;;user: two;"
        assert client.send("three").text == "> user: three;"

        hanging = client.stream("hang")
        next(update for update in hanging if update.text)
        assert not model.hung_up.wait(0.2)
        assert client.cancel(hanging.result).state == "canceled"
        assert model.hung_up.wait(5)
        hanging.close()

        approved = client.send("refund A1 B2", **context)
        declined = client.send("refund C3", **context)
        assert (approved.state, declined.state) == ("input-required", "input-required")

    with recipe() as (url, client):
        questions, answer = answer_all(client, approved, "Yes\n")
        assert (questions.count("A1"), questions.count("B2"), answer) == (1, 1, "> Refunded A1;Refunded B2;")
        questions, answer = answer_all(client, declined, "no")
        assert "C3" in questions
        assert answer in ("> Declined;", "> The tool call was denied.;", "> Tool execution was not approved.;")

        # The model speaks before each call, and an approval covers no later one.
        task = client.answer(client.send("queue D4 E5"), "yes")
        assert (task.state, "E5" in task.status.text, "D4" in task.status.text) == ("input-required", True, False)
        answer = client.answer(task, "no").text
        assert (answer.count("Next. "), "Refunded D4" in answer, "Refunded E5" in answer) == (2, True, False)
        remembered = client.send("more", context_id=task.context_id).text
        assert ("user: queue D4 E5" in remembered, "Refunded D4" in remembered) == (True, True)

        caller = (tmp_path / "ask.py").read_text().replace("http://127.0.0.1:8000", url)
        output = subprocess.check_output([sys.executable, "-c", caller], input="yes\n", text=True, cwd=ROOT)
        assert ("yes or no. > Refunded A1;\n" in output, "user: refund A1;" in output) == (True, True)
