"""Our client reads the answer of LangGraph's Agent Server, however it asks for it."""

import json
import shutil
from pathlib import Path

import pytest

from a2a_core import Client, TaskFailed

from ..envs import LANGGRAPH_SERVER, python_with
from ..processes import listening
from ..replies import read

ANSWER = "Hello there."
QUIET = {
    "no_proxy": "*",
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_API_KEY": "",
    "LANGCHAIN_API_KEY": "",
    "LANGGRAPH_CLOUD_LICENSE_KEY": "",
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("langgraph")
    shutil.copy(Path(__file__).with_name("langgraph_app.py"), folder)
    config = {"dependencies": ["."], "graphs": {"greeter": "./langgraph_app.py:graph"}}
    (folder / "langgraph.json").write_text(json.dumps(config))
    command = (python_with(*LANGGRAPH_SERVER), "-m", "langgraph_cli", "dev", "--no-browser", "--no-reload")
    with listening(*command, "--port", "{port}", cwd=folder, env=QUIET) as server:
        (assistant,) = server.post({}, "/assistants/search").json
        yield Client(f"{server.url}/a2a/{assistant['assistant_id']}")


def test_every_call_gives_the_answer_alone(client):
    task = client.send("hi")
    stream = client.stream("hi again", context_id=task.context_id)
    assert task.text == read(stream) == stream.result.text == ANSWER
    for task_id in (task.id, stream.result.id):
        stored = client.get(task_id)
        assert (stored.text, stored.data) == (ANSWER, None)
        assert client.wait(task_id).text == read(client.subscribe(task_id)) == ANSWER
    assert [each.text for each in client.list(context_id=task.context_id).tasks] == [ANSWER] * 2


def test_a_slow_send(client):
    assert client.send("slow").text == ANSWER


def test_a_question_is_data_and_can_be_answered(client):
    waiting = client.send("question")
    assert (waiting.state, waiting.data["value"]) == ("input-required", "Who?")
    assert client.answer(waiting, "Ada").text == client.get(waiting.id).text == "Hello Ada."


def test_a_failure_is_no_answer(client):
    with pytest.raises(TaskFailed):
        read(client.stream("failure"))
