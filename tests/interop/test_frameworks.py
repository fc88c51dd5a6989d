"""Agent frameworks with stub models, the official SDKs and the released client each read the answer once."""

import json
import subprocess
import sys
from collections import ChainMap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ..envs import FRAMEWORKS_03, FRAMEWORKS_1, ROOT, python_with
from ..processes import QUIET, environment, example

ANSWER = "0,1,2,"
DATA = '{"city":"Zürich"}'
EXPECTED = {
    "yielded": ANSWER,
    "returned": ANSWER,
    "mixed": ANSWER,
    "progress": ANSWER,
    "artifacts": ANSWER,
    "data": DATA,
    "both": ANSWER + DATA,
    "question": "Which?" + ANSWER,
    "failure": "Noluck",
}
# These cannot answer a question. CrewAI shows its model the task's history after each turn.
AT_A_QUESTION = {
    "adk_tool": "Error:agent'remote'stoppedwaiting",
    "strands": "Which?",
    "litellm_send": "Which?",
    "litellm_stream": "Which?",
    "sdk_03": "Which?",
    "crew": "Which?Which?" + ANSWER,
}
CALLERS = [
    *("adk", "adk_tool", "microsoft", "microsoft_stream", "sdk"),
    *("strands", "litellm_send", "litellm_stream", "crew", "sdk_03"),
    *("released_1.0", "released_0.3"),
]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """What each caller read, for each way of answering."""
    home = tmp_path_factory.mktemp("home")
    archive = subprocess.run(["git", "archive", "deed9ee", "a2a_core"], cwd=ROOT, capture_output=True, check=True)
    subprocess.run(["tar", "x", "-C", home], input=archive.stdout, check=True)
    scripts = {
        "frameworks_1.py": python_with(*FRAMEWORKS_1),
        "frameworks_03.py": python_with(*FRAMEWORKS_03),
        "released_client.py": sys.executable,
    }
    ways = [*EXPECTED, "broken", "choice", "login", "slow", DATA]

    def run(script):
        command = [scripts[script], Path(__file__).with_name(script), server.url, *ways]
        env = environment(HOME=str(home), PYTHONPATH=str(home), **QUIET)
        done = subprocess.run(command, env=env, cwd=home, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    # Side by side, since each caller waits 7 s for the slow answer.
    with example("a2a_core", "serve", "tests.interop.answers_app:agent") as server, ThreadPoolExecutor() as pool:
        return ChainMap(*pool.map(run, scripts))


def compact(text):
    """Callers differ in how they lay out JSON, and in what they put between artifacts."""
    return "".join(text.split()).replace("\\u00fc", "ü")


@pytest.mark.parametrize("caller", CALLERS)
def test_text_arrives_exactly(read, caller):
    assert {read[caller][way] for way in ("yielded", "returned", "mixed", "progress", "slow")} == {ANSWER}


@pytest.mark.parametrize("way", ["artifacts", "data", "both", "failure"])
@pytest.mark.parametrize("caller", CALLERS)
def test_other_output_arrives_once(read, caller, way):
    assert compact(read[caller][way]) == EXPECTED[way]


@pytest.mark.parametrize("caller", CALLERS)
def test_a_typed_skill_takes_json_text_and_its_result_is_read(read, caller):
    shows_data_too = caller.startswith("sdk")  # these two scripts print both the data and the text
    assert compact(read[caller][DATA]) == DATA * (2 if shows_data_too else 1)


@pytest.mark.parametrize("caller", CALLERS)
def test_the_question_and_the_answer_after_it(read, caller):
    before_any_ids = compact(read[caller]["question"]).partition("onunresolved")[0]
    assert before_any_ids == AT_A_QUESTION.get(caller, EXPECTED["question"])


@pytest.mark.parametrize("caller", ["adk", "microsoft", "strands", "litellm_send", "litellm_stream", "crew"])
def test_a_question_that_is_data_or_a_request_to_log_in_is_shown(read, caller):
    assert '{"pick":["a"]}' in compact(read[caller]["choice"])
    assert "Which?" in read[caller]["login"]


@pytest.mark.parametrize("caller", CALLERS)
def test_a_failure_after_some_output_shows_its_reason(read, caller):
    assert read[caller]["broken"] in ("No luck", "0,No luck")
